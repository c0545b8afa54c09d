"""Writes the upgrade fixture of the current format, once: python -m tests.upgrade.make

A real core plays a history that leaves every kind of entry. Its changes go to a state folder and, in the
worker's encoding, to a changelog.
"""

import gzip
import itertools
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from gate.controller.core import Core
from gate.embedded import STATE_FILE
from gate.kafka.changelog import Checkpoint, checkpoint_change, encode_change
from gate.kafka.manifest import CONSUMED
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.state import FORMAT
from gate.store.outbox import Outbox
from gate.store.sqlite import SqliteStore
from gate.view.index import Index
from tests.support.desk import Desk, Emitted
from tests.upgrade.layout import STRUCTS, layout_of

# In 2099. The gate's clock never goes back, so on a real broker it stands still and the fixture does not age.
START = 4_100_000_000.0
FILE_POLICY = {
    "version": 1,
    "revision": 1,
    "consequences": {"low": 1, "medium": 5, "high": 20},
    "routes": {
        "retrieve": {"cost": 0.2, "duration": 1},
        "verify": {"cost": 3, "duration": 1},
        "human": {"cost": 2},
    },
    "families": {
        "chat": {"consequence": "low", "breaker": 1},
        "orders": {"consequence": "medium"},
        "drifted": {"consequence": "low"},
        "legal": {"consequence": "low"},
    },
    "agents": {"bot": {}, "other-bot": {}},
    "actions": {
        "credit": {"consequence": "low"},
        "note": {"consequence": "low"},
        "erase": {"consequence": "high", "irreversible": True, "approvals": 2},
    },
    "grants": [
        {"id": "credits", "agent": "bot", "action": "credit", "budget": {"amount": 100, "per": "1d"}},
        {"id": "erasures", "agent": "bot", "action": "erase"},
        {
            "id": "notes",
            "agent": "bot",
            "action": "note",
            "budget": {"count": 1, "per": "1d", "each": "subject"},
        },
    ],
    # Nothing calls this URL: the tests write the reply themselves.
    "monitors": {
        "slow": {
            "judge": {
                "scorer": "http",
                "url": "https://scorer.invalid/",
                "required": True,
                "families": ["legal"],
                "timeout": "1h",
            }
        }
    },
    "learning": {"exploration": {"rate": 0}, "max_models": 1},
    "withdrawal": {"silence": {"audits": 1, "wait": "1d"}},
    "audit_rate": 0.9,
    "retention": "1h",
}
PROBE = {"family": "orders", "text": "The parcel left today.", "confidence": 0.8}


class Recorder(Desk):
    """A desk around a bare core, which leaves a slow monitor's request unanswered."""

    def __init__(self, store):
        self.now, self.log, self.records, self.changelog = START, Emitted(), [], []
        self._ids, self._store = itertools.count(1), store
        self._core = Core(policy_from(FILE_POLICY), store)

    def raw(self, topic, value, headers=()):
        records = self._core.handle(decode(topic, value), self.now)
        assert "dead-letter" not in [it.topic for it in records], records
        self.records += records
        return self._checked(records)

    def fire_one_timer(self, seconds):
        """A worker may stop between two timers of one instant."""
        self.now += seconds
        self.records += self._core.tick(self.now - 1)
        self.records += self._core.tick(self.now, limit=1)

    def commit(self, *, is_compacted=False):
        changes = [it for it in self._core.drain().changes if it.value or not is_compacted]
        self._store.write(changes)
        checkpoint = Checkpoint("fixture", 1, len(self.changelog), self.now, dict.fromkeys(CONSUMED, 0))
        self.changelog += map(encode_change, [*changes, checkpoint_change(checkpoint)])


def learn(desk):
    """Calibrators, repair rates and a withdrawal for drift. The cases themselves pass their retention."""
    for number in range(40):
        decision = desk.propose(id=f"order-{number}", **PROBE | {"confidence": 0.5}).decision
        if decision["route"] == "retrieve":
            desk.result(decision, text=PROBE["text"], confidence=0.99)
        desk.outcome(f"order-{number}", number % 5 > 0, final_correct=True)
    for number in itertools.count():
        decision = desk.propose(id=f"drift-{number}", agent="other-bot", family="drifted").decision
        if decision["route"] == "retrieve":
            desk.result(decision, text="Delivery takes two days.", confidence=0.99)
        alerts = desk.outcome(f"drift-{number}", number < 5, agent="other-bot").on("alerts")
        if any(it["event"] == "withdrawn" for it in alerts):
            break
    desk.now += 2 * 3600
    desk.control("set_policy", policy=FILE_POLICY | {"revision": 2, "retention": "30d"})


def leave_open(desk):
    """A case in every phase."""
    desk.propose(id="closed", model="first-model")
    desk.result(desk.log.decisions[-1])
    desk.outcome("closed", False, source="complaint")
    desk.propose(id="surplus", model="second-model")
    desk.commit()
    desk.propose(id="scoring", family="legal")
    desk.propose(id="repairing", **PROBE | {"confidence": 0.5})
    desk.propose(id="miscalculated", family="orders", text="So 17 * 3 = 52.")
    desk.review(desk.propose(id="reviewing", action={"name": "erase", "resource": "user/1"}).decision)
    for name in ("overdue-1", "overdue-2"):
        desk.propose(id=name, **PROBE | {"confidence": 0.5}, deadline=desk.now + 60)
    desk.result(
        desk.propose(id="repaired", **PROBE | {"confidence": 0.5}).decision, text="It left.", confidence=0.99
    )
    desk.credit(60, id="released", key="once")
    desk.result(desk.credit(1, id="reading-back").decision, "unknown")
    desk.result(desk.result(desk.credit(1, id="resolving").decision, "unknown").decision, "failed")
    desk.result(desk.credit(1, id="failed", thread="stuck").decision, "failed")
    for subject in ("kept", "erased"):
        about = {
            "subject": subject,
            "thread": f"with-{subject}",
            "conversation": [{"role": "user", "content": "Hi."}],
        }
        desk.propose(id=f"noted-{subject}", action={"name": "note"}, **about)
        desk.propose(id=f"waiting-{subject}", action={"name": "erase", "resource": "user/2"}, **about)
    desk.control("erase", agent=None, subject="erased")
    desk.outcome("repaired", True, source="judge", reporter="grader")
    desk.outcome("late", True)
    desk.control("withdraw", agent="other-bot", family="chat")
    desk.commit()
    desk.outcome("surplus", True)
    desk.propose(
        id="unlabelled", text="Parcels over twenty kilograms travel with another carrier on working days."
    )
    desk.fire_one_timer(60)
    desk.commit()


def write(folder):
    folder.mkdir()  # a fixture that exists is evidence of what a release wrote, and is never written again
    state = folder / "state"
    with closing(SqliteStore(state / STATE_FILE)) as store, closing(Index(state / "console.sqlite")) as index:
        desk = Recorder(store)
        learn(desk)
        desk.commit(is_compacted=True)
        desk.records = [it for it in desk.records if it.topic == "alerts"]
        desk.log = Emitted()
        leave_open(desk)
        index.add(desk.records, ("receipts", 0, len(desk.records)))
        outbox = Outbox(store, keep_all=True)
        with store.transaction():
            outbox.add([it for it in desk.records if it.key == b"released"], desk.now)
        last = {it["proposal_id"]: it for it in desk.log.decisions + desk.log.on("monitor-requests")}
        facts = {
            "time": desk.now,
            "probe": PROBE,
            "p_correct": desk.propose(**PROBE).decisions[-1]["p_correct"],
        }
    for file in state.iterdir():
        with closing(sqlite3.connect(file)) as db:
            db.execute("VACUUM")
    links = ("agent", "decision_id", "digest", "request_id")
    facts["links"] = {name: {key: it[key] for key in links if key in it} for name, it in last.items()}
    lines = [json.dumps([key.decode(), value and value.hex()]) + "\n" for key, value in desk.changelog]
    (folder / "changelog.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    (folder / "policy.json").write_text(json.dumps(FILE_POLICY, indent=1) + "\n")
    (folder / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
    layout = [line for kind, struct in STRUCTS.items() for line in layout_of(kind, struct)]
    (folder / "layout.txt").write_text("\n".join(layout) + "\n")


if __name__ == "__main__":
    target = Path(__file__).parent / f"format-{FORMAT}"
    if target.exists():
        sys.exit(f"{target} exists, and must stay as its release wrote it")
    write(target)
