"""Holds the worked example of docs/concepts.md to what the gate does."""

import json
import re

import pytest

from gate import Gate
from tests.support.kafka import ROOT

PAGE = (ROOT / "docs/concepts.md").read_text(encoding="utf-8")
PROSE = " ".join(PAGE.split())
PROPOSAL, CHECK, RELEASE, OUTCOME, ALERT = map(json.loads, re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL))


def send(gate, topic, message):
    records = gate.handle(topic, json.dumps({"agent": "support-bot"} | message), now=1.8e9)
    sent = {it.topic: json.loads(it.value) for it in records}
    assert "dead-letter" not in sent, sent
    return sent


def agree(gate, decision):
    result = {"id": decision["decision_id"], "decision_id": decision["decision_id"]}
    return send(gate, "results", result | {"status": "done", "correct": True})


def rows(pattern):
    lines = (it for it in PAGE.splitlines() if re.match(pattern, it))
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "policy.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    scope = {name: PROPOSAL[name] for name in ("model", "family")}
    past = [
        scope | {"draft": {"action": PROPOSAL["action"], "confidence": said}, "correct": (n + 7) % one_in > 0}
        for n in range(250)
        for said, one_in in ((0.9, 5), (0.99, 50))
    ]
    with Gate.open(tmp_path / "policy.yaml") as gate:
        send(gate, "control", {"id": "c", "operator": "me", "command": "calibrate", "examples": past})
        yield gate


def test_the_refund_is_checked_released_and_audited_with_the_numbers_shown(gate):
    first = send(gate, "proposals", PROPOSAL)
    receipt = first["receipts"]
    p, losses = receipt["p_correct"], receipt["losses"]
    assert CHECK.items() <= first["verify"].items()
    assert receipt["authority"]["rules"] == ["small-refunds"]
    assert f"is right at **{p:.3f}**" in PROSE
    assert f"the chance of {1 - p:.3f} that" in PROSE
    assert f"a risk of {losses['verify'] - 1:.2f} that" in PROSE
    assert receipt["terms"]["verify"]["fix"] == pytest.approx(0.5)
    shown = {route: loss for route, _, loss in rows(r"\| `\w+` \|.*\d \|$")}
    assert shown == {route: f"{loss:.2f}" for route, loss in losses.items()}

    second = agree(gate, first["verify"])
    p, losses = second["receipts"]["p_correct"], second["receipts"]["losses"]
    assert RELEASE.items() <= second["answer"].items()
    assert f"raises the chance to **{p:.3f}**" in PROSE
    assert f"loss of {losses['answer']:.2f}, against {losses['verify']:.2f} for" in PROSE
    assert second["audit"]["probability"] == 0.05
    assert send(gate, "outcomes", OUTCOME)["receipts"]["status"] == "learned"


def test_the_other_refunds_take_the_routes_shown(gate):
    others = rows(r"\| 0\.\d+ \|")
    assert len(others) == 4
    for n, (confidence, amount, *shown) in enumerate(others):
        action = {"name": "refund", "arguments": {"order": "A1042", "amount": int(amount)}}
        changed = {"id": n, "confidence": float(confidence), "action": action}
        receipt = send(gate, "proposals", PROPOSAL | changed)["receipts"]
        assert [f"{receipt['p_correct']:.2f}", receipt["route"], receipt["reason"]] == shown


def test_the_worse_model_is_withdrawn_in_fewer_than_100_audits(gate):
    audits, alerts = 0, []
    for n in range(1_000):
        sent = send(gate, "proposals", PROPOSAL | {"id": n, "confidence": 0.99, "thread": str(n)})
        if "verify" in sent:
            sent = agree(gate, sent["verify"])
        if "human" in sent:
            asked = {name: sent["human"][name] for name in ("decision_id", "digest")}
            sent = send(gate, "reviews", asked | {"id": n, "reviewer": "me", "verdict": "approve"})
        if "audit" in sent:
            audits += 1
            sent = send(gate, "outcomes", OUTCOME | {"id": n, "proposal_id": n, "correct": audits % 3 > 0})
            alerts += [sent["alerts"]] if "alerts" in sent else []
        if len(alerts) == 2:
            break
    assert audits < 100
    assert alerts[0]["event"] == "warning"
    assert ALERT.items() <= alerts[1].items()
    later = send(gate, "proposals", PROPOSAL | {"confidence": 0.99})
    assert later["human"]["reason"] == "withdrawn"
