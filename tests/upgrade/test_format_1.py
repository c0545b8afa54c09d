"""What format 1 wrote still opens, and its work goes on. `make.py` tells the history behind the fixture."""

import gzip
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from gate import Gate
from gate.controller.lifecycle import Phase
from gate.kafka.changelog import decode_change
from gate.kafka.manifest import CHANGELOG
from gate.state import parts_of
from tests.support.desk import ROUTES, Emitted
from tests.upgrade.layout import STRUCTS, breaks, layout_of

FIXTURE = Path(__file__).parent / "format-1"
FACTS = json.loads((FIXTURE / "facts.json").read_text())
LAYOUT = (FIXTURE / "layout.txt").read_text().splitlines()
CHANGES = [
    (key.encode(), value and bytes.fromhex(value))
    for key, value in map(
        json.loads, gzip.decompress((FIXTURE / "changelog.jsonl.gz").read_bytes()).splitlines()
    )
]
SURE = {"agent": "bot", "family": "chat", "text": "Delivery takes two days.", "confidence": 0.99}


def reply(case, *names, **fields):
    return {"id": f"for-{case}", **{name: FACTS["links"][case][name] for name in ("agent", *names)}, **fields}


def credit(name, amount, **more):
    return SURE | {"id": name, "action": {"name": "credit", "resource": "cart/1", "amount": amount, **more}}


def verdict(case, word, reviewer):
    return "reviews", reply(case, "decision_id", "digest", verdict=word, reviewer=reviewer)


NEXT_INPUTS = [
    ("proposals", {"id": "probe", "agent": "bot", **FACTS["probe"]}),
    ("proposals", SURE | {"id": "scoring", "family": "legal"}),
    ("proposals", SURE | {"id": "closed"}),
    ("proposals", SURE | {"id": "late"}),
    ("proposals", SURE | {"id": "in-stuck-thread", "thread": "stuck"}),
    ("proposals", SURE | {"id": "by-operator", "agent": "other-bot"}),
    ("proposals", SURE | {"id": "by-drift", "agent": "other-bot", "family": "drifted"}),
    ("proposals", credit("over-budget", 60)),
    ("proposals", credit("same-key", 1, idempotency_key="once")),
    (
        "monitor-replies",
        reply(
            "scoring", "request_id", monitor="judge", signals={"text": {"judge.score": 0.99}}, status="done"
        ),
    ),
    (
        "results",
        reply("repairing", "decision_id", status="done", text=FACTS["probe"]["text"], confidence=0.99),
    ),
    ("results", reply("released", "decision_id", status="done")),
    ("results", reply("reading-back", "decision_id", status="done")),
    verdict("reviewing", "approve", "second"),
    verdict("miscalculated", "reject", "first"),
    verdict("resolving", "reject", "first"),
    (
        "outcomes",
        {"id": "new", "agent": "bot", "proposal_id": "repaired", "source": "audit", "correct": False},
    ),
]
NEXT_ROUTES = {
    "probe": "",  # any: it is there for its probability
    "late": "answer",
    "scoring": "answer",
    "repairing": "answer",
    "reviewing": "answer approved",
    "miscalculated": "declined rejected",
    "overdue-2": "declined expired",
    "same-key": "declined repeated_idempotency_key",
    "over-budget": "human budget_exceeded",
    "in-stuck-thread": "human breaker_tripped",
    "by-operator": "human withdrawn",
    "by-drift": "human withdrawn",
}


def assert_work_went_on(out):
    assert Counter(it["proposal_id"] for it in out.decisions) == Counter(list(NEXT_ROUTES))
    decisions = {it["proposal_id"]: it for it in out.decisions}
    for name, expected in NEXT_ROUTES.items():
        assert f"{decisions[name]['route']} {decisions[name]['reason']}".startswith(expected), name
    # A later release may weigh a little differently. A gate that had lost its calibrator would say 0.73.
    assert decisions["probe"]["p_correct"] == pytest.approx(FACTS["p_correct"], abs=0.03)
    receipts = {(it["kind"], it["proposal_id"]): it for it in out.on("receipts")}
    assert {it["policy"]["revision"] for it in receipts.values()} == {2}, "the file has revision 1"
    assert receipts["decision", "reviewing"]["approved_by"] == ["first", "second"]
    assert {key: it["status"] for key, it in receipts.items() if "status" in it} == {
        ("effect", "released"): "confirmed",
        ("effect", "reading-back"): "confirmed",
        ("effect", "resolving"): "failed",
        ("outcome", "late"): "learned",
        ("outcome", "repaired"): "learned",
    }
    assert [it["id"] for it in out.on("dead-letter")] == ["closed"], "its id was used for other content"


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(FIXTURE / "state", tmp_path / "old-state")


def entries(state):
    with closing(sqlite3.connect(state / "gate.sqlite")) as db:
        return {key: (value, due) for key, value, due in db.execute("SELECT key, value, due FROM entries")}


def emitted(records):
    return Emitted((it.topic, json.loads(it.value)) for it in records)


def test_no_stored_struct_has_changed_incompatibly():
    layout = [line for kind, struct in STRUCTS.items() for line in layout_of(kind, struct)]
    assert breaks(LAYOUT, layout) == [], "add fields at the end with a default, or raise FORMAT and migrate"


def test_every_struct_that_is_stored_as_an_array_has_a_layout():
    ours = [it for it in msgspec.Struct.__subclasses__() if it.__module__.startswith("gate.")]
    in_temporary_files = ("gate.report.accounts", "gate.transcripts.archive")
    ours = [it for it in ours if it.__module__ not in in_temporary_files]
    known = repr(msgspec.inspect.multi_type_info(list(STRUCTS.values())))
    assert [it for it in ours if it.__struct_config__.array_like and repr(it) not in known] == []


@pytest.mark.parametrize(
    ("fields", "is_compatible"),
    [
        ([("low", int), ("high", int), ("note", str, "")], True),
        ([("low", int), ("high", int | None, None)], True),
        ([("low", int), ("high", int), ("note", str)], False),
        ([("high", int), ("low", int)], False),
        ([("low", int), ("high", str)], False),
        ([("low", int)], False),
    ],
)
def test_the_layout_tells_a_safe_change_from_a_breaking_one(fields, is_compatible):
    old, new = (
        layout_of("kind", msgspec.defstruct("Entry", it, array_like=True))
        for it in ([("low", int), ("high", int)], fields)
    )
    assert (breaks(old, new) == []) == is_compatible


def test_the_state_and_the_changelog_hold_the_same_readable_entries_of_every_kind(state):
    changes = {key.decode(): decode_change(key, value) for key, value in CHANGES}
    logged = {key: (it.value, it.due) for key, it in changes.items() if it.value}
    read = {
        key: msgspec.msgpack.decode(it, type=STRUCTS[parts_of(key)[0]]) for key, (it, _) in logged.items()
    }
    assert {parts_of(key)[0] for key in read} == {
        it.split()[0] for it in LAYOUT if ":" not in it and it.endswith((" array", " map"))
    }
    assert {it.phase for key, it in read.items() if parts_of(key)[0] == "case"} == set(Phase) - {Phase.NEW}
    assert entries(state) == {key: it for key, it in logged.items() if parts_of(key)[0] != "worker"}


def test_an_embedded_gate_goes_on_from_the_state_folder(state):
    with Gate.open(FIXTURE / "policy.json", state) as gate:
        records = [
            it for topic, value in NEXT_INPUTS for it in gate.handle(topic, json.dumps(value), FACTS["time"])
        ]
    assert_work_went_on(emitted(records))


def test_every_timer_in_the_state_folder_still_fires(state):
    with Gate.open(FIXTURE / "policy.json", state) as gate:
        out = emitted(gate.tick(FACTS["time"] + 100 * 86_400))
        assert gate.status()["agents"]["bot"]["open_cases"] == 0
    ended = sorted(it["proposal_id"] for it in out.on("declined"))
    assert ended == ["miscalculated", "overdue-2", "repairing", "reviewing", "scoring"]
    assert {it["cause"] for it in out.on("alerts")} == {
        "effect_unresolved",
        "outcomes_silent",
        "route_unserved",
    }
    assert [key for key, (_, due) in entries(state).items() if due is not None] == []


def test_a_worker_goes_on_from_the_changelog(kafka):
    kafka.create_topics(1)
    kafka.send_all([(CHANGELOG, value, {"key": key}) for key, value in CHANGES])
    for topic, value in NEXT_INPUTS:
        kafka.send(topic, value)
    kafka.worker(FIXTURE / "policy.json")
    kafka.wait_for("receipts", kind="outcome", proposal_id="repaired")
    kafka.wait_for(ROUTES, len(NEXT_ROUTES))
    kafka.wait_for("receipts", 3, kind="effect")
    kafka.wait_for("dead-letter")
    topics = (*ROUTES, "receipts", "dead-letter")
    assert_work_went_on(Emitted((topic, value) for topic in topics for value in kafka.read(topic)))
