"""The real core under faults, judged by the checker. GATE_SIMULATIONS=1000 makes a longer run."""

import json
import os
import random
from collections import Counter
from itertools import product
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import gate.state
from gate.controller.pricing import WANTS
from gate.state import parts_of
from tests.simulation.host import replay, simulate
from tests.simulation.world import Faults, RecordsWorld, ScarceWorld, World
from tests.support.checker import check
from tests.support.rulebook import instant

EXAMPLES = int(os.environ.get("GATE_SIMULATIONS", "20"))
SEEDS = st.integers(0, 2**32)
FAULT_RATES = [*[[0.05, 0.0, 0.15, 0.4]] * 3, [0.07, 0.0, 0.07, 0.3]]
FAULTS = st.builds(Faults, *map(st.sampled_from, FAULT_RATES))
# A smaller seed is no simpler a story, so there is nothing to shrink.
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)

SITUATIONS = [
    *("release low_risk", "release least_loss", "release approved", "release edited", "partial least_loss"),
    *("approve no_grant", "approve irreversible", "approve budget_exceeded", "approve unlisted_action"),
    *("deny denied", "deny not_canonical", "deny repeated_idempotency_key", "deny unlisted_agent"),
    *("review withdrawn", "review breaker_tripped", "review monitor_failed", "abstain queue_full"),
    *("expire expired", "reject rejected", "search exploration", "readback effect_unknown"),
    *("barred max_rounds", "barred max_spend", "barred futile", "barred too_slow", "barred bad_score"),
    *("effect confirmed", "effect unresolved", "outcome learned", "outcome corrected", "outcome complaint"),
    *("control set_policy", "control withdraw", "control reinstate"),
    *("two approvers", "results led to deny", "results led to approve", "reviews led to deny"),
    *("reviews led to approve", "timer led to readback", "repeat", "dead letter"),
    *("abstain cancelled", "control cancel", "backlog"),
    *(
        "solve verification_required",
        "abstain not_verified",
        "barred failed_check",
        "monitor-replies led to release",
    ),
    *(f"answer barred {want}" for want in ("queue_full", "queue_crowded", "max_rounds", "max_spend")),
    *(f"answer barred {want}" for want in ("futile", "suspended", "unserved", "max_error")),
    *("likely wrong, and declined", "likely right action, and declined", "review offered in haste"),
    *(f"{route} unserved" for route in ("retrieve", "verify", "human")),
    *("timer led to review", "check after calculate", "check after search", "check after solve"),
    *("outcome judged", "monitor skipped", "released under a cap"),
    *("overlapping holds", "hold ended by id", "withdrawn after another hold ended"),
]


def situations_in(run):
    yield from ["repeat"] * len(run.answers_to_repeats)
    yield from ("backlog" for *_, wall in run.inputs if wall)
    operations, overlaps = {}, []
    for record in run.outputs:
        if record.topic == "dead-letter":
            yield "dead letter"
        if record.topic == "alerts" and (alert := json.loads(record.value))["cause"] == "route_unserved":
            yield f"{alert['route']} unserved"
        if record.topic != "receipts":
            continue
        receipt = json.loads(record.value)
        if receipt["kind"] != "decision":
            yield f"{receipt['kind']} {receipt.get('status') or receipt.get('command')}"
            yield from ["hold ended by id"] * ("hold" in receipt)
            continue
        yield from wants_in(receipt)
        case, holds = (receipt["agent"], receipt["proposal_id"]), set(receipt.get("holds", ()))
        if receipt["reason"] == "verification_required" and case in operations:
            yield f"check after {operations[case]}"
        operations[case] = receipt["operation"]
        if len(holds) > 1:
            yield "overlapping holds"
            overlaps.append(holds)
        if receipt["reason"] == "withdrawn" and any(holds and holds < it for it in overlaps):
            yield "withdrawn after another hold ended"
        yield f"{receipt['operation']} {receipt['reason']}"
        yield f"{receipt['trigger']} led to {receipt['operation']}"
        yield from (f"barred {why}" for why in receipt["barred"].values())
        if receipt["route"] == "answer" and len(receipt.get("approved_by", ())) > 1:
            yield "two approvers"


def wants_in(receipt):
    route, review = receipt["route"], receipt["terms"].get("human")
    if receipt["path"] != "rule" and (barred := receipt["barred"].get("answer")):
        yield f"answer barred {barred}"
        if route == "declined" and barred in WANTS:
            fault = "likely wrong" if receipt["p_correct"] < 0.5 else "likely right action"
            yield f"{fault}, and declined"
    if route == "human" and review and receipt["time"] + review["seconds"] > receipt.get("deadline", inf):
        yield "review offered in haste"
    if receipt.get("skipped_monitors"):
        yield "monitor skipped"
    if route == "answer" and "max_error" in receipt and receipt["path"] != "rule":
        yield "released under a cap"


def born_expired(run):
    """Requests written after an outage and already past their time, though the proposal had no deadline."""
    restarts = {wall for *_, wall in run.inputs}
    requests = [
        (json.loads(value), at) for topic, value, at in run.log if topic in ("retrieve", "verify", "human")
    ]
    return [
        it
        for it, at in requests
        if "deadline" not in it["proposal"] and at in restarts and instant(it["expires_at"]) <= at
    ]


def is_kept_for_good(key):
    kind = parts_of(key)[0]
    return kind in ("policy", "clock", "route") or kind.startswith("learn")


def test_every_promise_holds_and_every_situation_is_reached():
    reached = Counter()
    # Not through Hypothesis, whose examples change with the constants in the source.
    for seed, kind in product(range(EXAMPLES), (World, ScarceWorld)):
        chance = random.Random(seed)
        run = simulate(seed, Faults(*map(chance.choice, FAULT_RATES)), kind=kind)
        assert check(run.policy, run.log) == []
        assert run.changed_by_dead_letters <= {"clock"}
        assert born_expired(run) == []
        assert not any(run.answers_to_repeats)
        assert [key for key in run.state if not is_kept_for_good(key)] == []
        reached.update(situations_in(run))
    assert [name for name in SITUATIONS if not reached[name]] == []


def test_every_promise_holds_where_facts_come_from_tools():
    reached = Counter()
    for seed in range(EXAMPLES // 2):
        run = simulate(seed, proposals=60, kind=RecordsWorld)
        assert check(run.policy, run.log) == []
        reached.update(situations_in(run))
    assert replay(run, seed, batch=5) == (run.outputs, run.state)
    assert all(
        reached[it] for it in ("release low_risk", "release approved", "approve no_grant", "deny denied")
    )


@settings(SEEDED, max_examples=max(1, EXAMPLES // 4))
@given(SEEDS, FAULTS, st.sampled_from([World, ScarceWorld]))
@example(300, Faults(lost=0.05, doubled=0.15, late=0.05, interrupted=0.3), World)
def test_batches_restarts_and_crashes_change_no_byte(seed, faults, kind):
    run = simulate(seed, faults, kind=kind)
    with TemporaryDirectory() as folder:
        assert replay(run, seed, batch=80, path=Path(folder, "gate.sqlite")) == (run.outputs, run.state)
    with pytest.MonkeyPatch.context() as patch:
        # As under load: the cache overflows and the timers are read a few at a time.
        patch.setattr(gate.state, "_MOST_CACHED", 10)
        patch.setattr(gate.state, "_TIMERS_PER_WINDOW", 2)
        assert replay(run, seed, batch=5) == (run.outputs, run.state)


def test_what_is_kept_for_good_does_not_grow_with_the_traffic():
    run = simulate(seed=1, proposals=400)
    assert check(run.policy, run.log) == []
    assert all(map(is_kept_for_good, run.state))
    names = {name for key in run.state for name in parts_of(key)[1:] if name.startswith("made-up")}
    assert 0 < len(names) <= 2 * run.policy["learning"]["max_models"]
    assert all(name.startswith("made-up-model") for name in names)
    assert max(map(len, run.state.values())) < 20_000
