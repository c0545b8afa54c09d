"""How a proposal's cost grows: with its claims and its text, and with other agents and their rules."""

import json
import random
from collections.abc import Callable
from itertools import count
from statistics import median
from typing import Any

from benchmarks.speed import workload
from benchmarks.speed.measure import START, Plan, cpu_per_item, show
from gate.controller.core import Core
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.store.sqlite import SqliteStore

Maker = Callable[[random.Random], dict[str, Any]]

_AGENT = workload.AGENTS[0]


def with_claims(claims: int) -> Maker:
    def make(draw: random.Random) -> dict[str, Any]:
        parts = [workload.proposal(draw, _AGENT, "delivery") for _ in range(claims // 3)]
        listed = [
            claim | {"id": f"{claim['id']}-{n}"} for n, it in enumerate(parts) for claim in it["claims"]
        ]
        return parts[0] | {"claims": listed, "text": " ".join(it["text"] for it in parts)}

    return make


def with_text(kilobytes: int) -> Maker:
    def make(draw: random.Random) -> dict[str, Any]:
        parts = [workload.proposal(draw, _AGENT, "delivery") for _ in range(kilobytes * 1000 // 135)]
        return parts[0] | {"text": " ".join(it["text"] for it in parts)}

    return make


def with_action(agents: int) -> Maker:
    """Every agent is active, so that each has state."""
    turns = count()

    def make(draw: random.Random) -> dict[str, Any]:
        action = {"name": "refund", "resource": f"order/{draw.randrange(10**6)}", "amount": 4}
        return workload.proposal(draw, f"assistant-{next(turns) % agents}", "delivery") | {"action": action}

    return make


def policy_with(agents: int, rules_each: int) -> dict[str, Any]:
    names = [f"assistant-{number}" for number in range(agents)]
    rules = [
        {"agent": name, "action": "refund", "resource": f"order/{number or ''}*"}
        for name in names
        for number in range(1 if name == _AGENT else rules_each)
    ]
    return workload.policy(names) | {
        "actions": {"refund": {"consequence": "low"}},
        "grants": [rule | {"id": f"g{n}", "max_amount": 50} for n, rule in enumerate(rules)],
        "denials": [rule | {"id": f"d{n}", "resource": f"order/held-{n}*"} for n, rule in enumerate(rules)],
    }


class _Trial:
    def __init__(self, make: Maker, policy: dict[str, Any], per_round: int, warm_up: int = 0) -> None:
        self._make, self._per_round, self._draw = make, per_round, random.Random(0)
        self._store = SqliteStore(None)
        self._core = Core(policy_from(policy), self._store)
        self._round(warm_up or per_round)

    def cost(self) -> float:
        return self._round(self._per_round)

    def _round(self, size: int) -> float:
        messages = [json.dumps(self._make(self._draw)).encode() for _ in range(size)]
        return cpu_per_item(self._handle, messages)

    def _handle(self, message: bytes) -> None:
        records = self._core.handle(decode("proposals", message), START)
        self._store.write(self._core.drain().changes)
        assert records[0].topic != "dead-letter", records


def run(plan: Plan) -> None:
    plain, rounds = workload.policy(), plan.sized(4 * plan.rounds)  # they are short
    _series("Claims", {n: _Trial(with_claims(n), plain, 192 // n) for n in (3, 12, 48, 192)}, rounds, True)
    _series("KB of text", {n: _Trial(with_text(n), plain, 64 // n) for n in (1, 4, 16, 64)}, rounds, True)
    agents = {n: _Trial(with_action(n), policy_with(n, 1), 50, n) for n in (1, 30, 1_000)}
    _series("Active agents", agents, rounds, False)
    rules = {n * 20: _Trial(with_action(1), policy_with(11, n), 50) for n in (1, 250)}
    _series("Other agents' rules", rules, rounds, False)


def _series(name: str, trials: dict[int, _Trial], rounds: int, should_grow: bool) -> None:
    times = [{size: trial.cost() for size, trial in trials.items()} for _ in range(rounds)]
    rows, sizes = [], list(trials)
    for before, size in zip([None, *sizes], sizes, strict=False):
        if before is None:
            note = ""
        elif should_grow:
            note = f"{median(each[size] - each[before] for each in times) / (size - before):.0f}"
        else:
            note = f"{median(each[size] / each[sizes[0]] for each in times):.2f}"
        rows.append((f"{size:,}", f"{median(each[size] for each in times):,.0f}", note))
    last = "µs for each one more" if should_grow else "Ratio"
    show(f"Growth: median of {rounds} rounds", (name, "CPU µs", last), rows)
