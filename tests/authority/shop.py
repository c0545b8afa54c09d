"""Opens a real embedded gate on a small shop's policy."""

import json

from gate import Gate

NOW = 1_800_000_000.0
ENDS = ("answer", "retrieve", "verify", "human", "declined", "dead-letter")
POLICY = {
    "version": 1,
    "consequences": {"low": 1},
    "routes": {"human": {"cost": 2}},
    "agents": {"bot": {}},
    "actions": {"refund": {}, "wire": {}},
    "grants": [
        {
            "id": "refunds",
            "agent": "bot",
            "action": "refund",
            "resource": "order/*",
            "purpose": "care",
            "max_amount": 100,
            "budget": {"amount": 500, "per": "24h"},
            "when": {"argument": "currency", "equals": "EUR"},
        }
    ],
    "denials": [{"id": "frozen", "resource": "order/frozen-*"}],
}
REFUND = {"name": "refund", "resource": "order/17", "amount": 100, "purpose": "care"}
REFUND["arguments"] = {"currency": "EUR"}


def open_gate(folder, state=None, **changes):
    path = folder / "policy.json"
    path.write_text(json.dumps(POLICY | changes))
    return Gate.open(path, state=state)


def message(name, action=REFUND, **fields):
    return json.dumps({"id": name, "agent": "bot", "confidence": 0.99, "action": action, **fields}).encode()


def end_of(records):
    """The one decision or dead letter among the records, with its topic as `route`."""
    (record,) = (record for record in records if record.topic in ENDS)
    return json.loads(record.value) | {"route": record.topic}
