"""Plays agent, worker, reviewer and auditor around a real embedded gate, and checks every record's schema."""

import itertools
import json

from pydantic import BaseModel

from gate import Gate
from gate.messages.outputs import MODELS

START = 1_800_000_000.0
ROUTES = ("answer", "retrieve", "verify", "human", "declined")

POLICY = {
    "version": 1,
    "consequences": {"low": 1, "medium": 5, "high": 20},
    "routes": {
        "retrieve": {"cost": 0.2, "timeout": "30s"},
        "verify": {"cost": 0.5, "timeout": "2m"},
        "human": {"cost": 2, "error": 0.01, "timeout": "1h"},
    },
    "families": {"chat": {"consequence": "low"}, "orders": {"consequence": "medium"}},
    "agents": {"bot": {}, "other-bot": {}},
    "actions": {
        "credit": {"consequence": "low"},
        "erase": {"consequence": "high", "irreversible": True, "approvals": 2},
    },
    "grants": [
        {"id": "credits", "agent": "bot", "action": "credit", "resource": "cart/*", "max_amount": 100},
        {"id": "erasures", "agent": "bot", "action": "erase", "resource": "user/*"},
    ],
    "denials": [{"id": "held", "action": "credit", "resource": "cart/held-*"}],
    "audit_rate": 0,
}


def assert_all_fields_declared(value):
    if isinstance(value, BaseModel):
        assert not value.model_extra, f"{type(value).__name__} lacks {sorted(value.model_extra)}"
        value = [field for _, field in value]
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            assert_all_fields_declared(item)


class Emitted(list):
    """(topic, value) pairs."""

    def on(self, topic):
        return [value for name, value in self if name == topic]

    def one(self, topic):
        [value] = self.on(topic) or [None]
        assert value is not None, f"nothing on {topic}: {self}"
        return value

    @property
    def decisions(self):
        return [value for name, value in self if name in ROUTES]

    @property
    def decision(self):
        assert len(self.decisions) == 1, self
        return self.decisions[0]

    @property
    def verdict(self):
        return self.decision["route"], self.decision["operation"], self.decision["reason"]

    @property
    def receipt(self):
        [receipt] = [it for it in self.on("receipts") if it["kind"] == "decision"]
        return receipt

    @property
    def error(self):
        assert [topic for topic, _ in self] == ["dead-letter"], self
        return self[0][1]["error"]


class Desk:
    def __init__(self, folder, **changes):
        folder.mkdir(parents=True)
        self.folder, self.now, self.log = folder, START, Emitted()
        self.policy = {name: value for name, value in (POLICY | changes).items() if value is not None}
        self._ids = itertools.count(1)
        self.gate = self._open()

    def _open(self):
        (self.folder / "policy.json").write_text(json.dumps(self.policy))
        return Gate.open(self.folder / "policy.json", state=self.folder / "state")

    def restart(self, **changes):
        self.gate.close()
        self.policy |= changes
        self.gate = self._open()

    def close(self):
        self.gate.close()

    def _checked(self, records):
        for record in records:
            assert_all_fields_declared(MODELS[record.topic].model_validate_json(record.value))
        emitted = Emitted((record.topic, json.loads(record.value)) for record in records)
        self.log += emitted
        return emitted

    def raw(self, topic, value, headers=()):
        return self._checked(self.gate.handle(topic, value, self.now, headers))

    def send(self, topic, **fields):
        return self.raw(topic, json.dumps({"id": f"m{next(self._ids)}", "agent": "bot", **fields}).encode())

    def wait(self, seconds):
        self.now += seconds
        return self._checked(self.gate.tick(self.now))

    def propose(self, **fields):
        content = {} if {"claims", "action"} & fields.keys() else {"text": "Delivery takes two days."}
        return self.send("proposals", **{"family": "chat", "confidence": 0.99, **content, **fields})

    def credit(self, amount, resource="cart/1", key=None, **fields):
        action = {"name": "credit", "resource": resource, "amount": amount, "idempotency_key": key}
        return self.propose(action=action, **fields)

    def result(self, decision, status="done", **fields):
        link = {"agent": decision["agent"], "decision_id": decision["decision_id"]}
        return self.send("results", **{**link, "status": status, **fields})

    def review(self, decision, verdict="approve", reviewer="first", **fields):
        link = {name: decision[name] for name in ("agent", "decision_id", "digest")}
        return self.send("reviews", **{**link, "verdict": verdict, "reviewer": reviewer, **fields})

    def outcome(self, proposal_id, correct, source="audit", **fields):
        return self.send("outcomes", proposal_id=proposal_id, correct=correct, source=source, **fields)

    def control(self, command, **fields):
        return self.send("control", **{"agent": None, "operator": "on-call", "command": command, **fields})

    def set_policy(self, **changes):
        policy = self.policy | {"revision": self.gate.status()["policy"]["revision"] + 1} | changes
        return self.control("set_policy", policy=policy)

    def status(self, agent="bot"):
        return self.gate.status()["agents"][agent]
