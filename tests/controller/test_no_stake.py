"""With a stake of 0, authority alone decides."""

import json

import msgspec
import pytest

from gate.evaluation.losses import differences
from gate.messages.receipts import DecisionReceipt
from tests.support.desk import POLICY, Desk

ALLOWED = ("answer", "release", "no_stake")
FREE = {
    "consequences": POLICY["consequences"] | {"none": 0},
    "families": {"default": {"consequence": "none", "breaker": 2}, "orders": {"consequence": "medium"}},
    "agents": {"bot": {"max_error": 0.001}},
    "actions": {
        "look": {"consequence": "none"},
        "peek": {"consequence": "none", "verify": "required"},
        "credit": {"consequence": "low"},
    },
    "grants": [{"id": "all", "agent": "bot", "action": "*", "resource": "cart/*"}],
    "denials": [{"id": "held", "resource": "cart/held-*"}],
    "audit_rate": 1,
}


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path / "desk", **FREE)
    yield desk
    desk.close()


def call(desk, name="look", resource="cart/1", **fields):
    fields = {"family": "default", "confidence": 0.01, "text": "2 + 2 = 5", "thread": "t"} | fields
    return desk.propose(action={"name": name, "resource": resource}, **fields)


def faults(receipt):
    return list(differences(msgspec.json.decode(json.dumps(receipt), type=DecisionReceipt)))


def test_no_doubt_cap_or_withdrawal_stops_it_and_nobody_audits_it(desk):
    desk.control("withdraw", agent="bot")
    out = call(desk)
    assert out.verdict == ALLOWED
    assert not out.on("audit")
    assert (out.receipt["level"], out.receipt["authority"]["rules"]) == ("none", ["all"])
    assert not faults(out.receipt)
    assert call(desk, "credit", text=None).decision["reason"] == "withdrawn"


def test_the_table_still_rules(desk):
    assert call(desk, resource="cart/held-1").verdict == ("declined", "deny", "denied")
    assert call(desk, deadline=desk.now - 1).verdict == ("declined", "expire", "expired")
    asked = call(desk, resource="safe/1")
    assert asked.verdict == ("human", "approve", "no_grant")
    approved = desk.review(asked.decision)
    assert approved.verdict == ("answer", "release", "approved")
    assert not approved.on("audit")
    desk.outcome(asked.decision["proposal_id"], False, source="review")


@pytest.mark.parametrize(
    "raised",
    [
        {"family": "orders"},
        {"consequence": "low"},
        {"claims": [{"text": "It is so.", "consequence": "high"}]},
    ],
)
def test_any_stake_brings_the_weighing_back(desk, raised):
    assert call(desk, **raised).decision["route"] != "answer"


def test_a_required_check_is_still_required(desk):
    asked = call(desk, "peek")
    assert asked.verdict == ("verify", "solve", "verification_required")
    out = desk.result(asked.decision, correct=True)
    assert out.verdict == ALLOWED
    assert not out.on("audit")
    assert not faults(out.receipt)
    assert desk.result(call(desk, "peek").decision, correct=False).decision["reason"] == "not_verified"


def test_it_neither_trips_nor_clears_the_breaker(desk):
    for _ in range(2):
        desk.result(call(desk).decision, "failed")
    for _ in range(2):
        asked = call(desk, "credit", "safe/1")
        desk.review(asked.decision, "reject")
    read = call(desk)
    assert read.verdict == ALLOWED
    desk.result(read.decision)
    assert call(desk, "credit").decision["reason"] == "breaker_tripped"


def test_an_unknown_effect_is_recorded_and_troubles_nobody(desk):
    out = desk.result(call(desk).decision, "unknown")
    assert not out.decisions
    assert out.one("receipts")["status"] == "unknown"
