"""A verify worker's yes or no, and `verify: required`."""

import random

import pytest

from gate.policy.load import PolicyError
from tests.support.desk import POLICY

CREDIT = {"name": "credit", "resource": "cart/1", "amount": 5}


@pytest.fixture
def strict(open_desk):
    return open_desk(actions={"credit": {"consequence": "low", "verify": "required"}}, max_rounds=0)


@pytest.mark.parametrize(
    ("result", "route"),
    [
        *(
            (it, "answer")
            for it in ({"correct": True}, {"confidence": 0.9}, {"correct": True, "action": CREDIT})
        ),
        *((it, "declined") for it in ({"correct": False}, {"confidence": 0.1}, {"status": "failed"})),
        ({"action": CREDIT, "confidence": 0.1}, "declined"),
    ],
)
def test_a_required_check_decides(strict, result, route):
    asked = strict.credit(5)
    assert asked.verdict == ("verify", "solve", "verification_required")
    assert strict.result(asked.decision, **result).verdict[0] == route


def test_people_come_after_it_and_an_edit_is_checked_again(strict):
    review = strict.result(strict.credit(500).decision, correct=True).decision
    assert review["reason"] == "no_grant"
    again = strict.review(review, "edit", action=CREDIT).decision
    assert again["route"] == "verify"
    ending = strict.result(again, correct=False, reason="The cart is empty.").decision
    assert (ending["reason"], ending["detail"]) == ("not_verified", "The cart is empty.")


def test_neither_a_time_out_nor_an_approval_stands_in_for_it(desk):
    waiting = desk.credit(500).decision
    routes = POLICY["routes"] | {"verify": {"cost": 0.5, "timeout": "2m", "on_timeout": "human"}}
    desk.set_policy(actions={"credit": {"consequence": "low", "verify": "required"}}, routes=routes)
    assert desk.review(waiting).verdict[0] == "verify"
    assert desk.wait(121).verdict == ("declined", "abstain", "not_verified")


def with_a_doubtful_sum(open_desk, **changes):
    desk = open_desk(actions={"credit": {"consequence": "medium", "verify": "required"}}, **changes)
    claims = [{"id": "sum", "text": "2 + 3 = 5", "kind": "calculation", "confidence": 0.5}]
    return desk, desk.credit(5, claims=claims, confidence=0.9999)


@pytest.mark.parametrize(
    "yes",
    [{"correct": True}, {"confidence": 0.999}, {"correct": True, "confidence": 0.999, "action": CREDIT}],
)
def test_a_yes_about_a_sum_is_not_the_check_of_the_action(open_desk, yes):
    desk, first = with_a_doubtful_sum(open_desk)
    assert (first.decision["operation"], first.decision["repair"]) == ("calculate", ["sum"])
    second = desk.result(first.decision, **yes)
    assert second.verdict == ("verify", "solve", "verification_required")
    assert second.decision["repair"] == ["action"] and "verified" not in second.receipt
    assert desk.result(second.decision, correct=False).verdict == ("declined", "abstain", "not_verified")


def test_the_check_asks_about_the_action_alone_and_its_yes_earns_a_sum_no_trust(open_desk):
    desk, first = with_a_doubtful_sum(open_desk, max_rounds=0)
    assert first.verdict == ("verify", "solve", "verification_required")
    passed = desk.result(first.decision, correct=True, confidence=0.9999)
    assert passed.receipt["claims"][0]["p"] == first.receipt["claims"][0]["p"]
    assert passed.receipt["verified"] is True


@pytest.mark.parametrize("reply", [{"correct": False}, {"status": "failed"}, None])
def test_trouble_with_a_sum_is_no_verdict_on_the_action_and_a_yes_does_not_clear_it(open_desk, reply):
    desk, out = with_a_doubtful_sum(open_desk, max_rounds=1)
    out = desk.wait(120) if reply is None else desk.result(out.decision, **reply)
    assert out.verdict == ("verify", "solve", "verification_required")
    after = desk.result(out.decision, correct=True)
    assert after.decision["route"] == "human"
    assert after.receipt["barred"]["answer"] in ("failed_check", "repair_failed")


def test_a_search_is_not_the_check(open_desk):
    desk = open_desk(actions={"credit": {"consequence": "medium", "verify": "required"}})
    asked = desk.credit(5, confidence=0.7).one("retrieve")
    assert "route verify" in desk.result(asked, correct=True).error
    assert desk.result(asked, confidence=0.9999).verdict == ("verify", "solve", "verification_required")


def test_neither_a_judge_nor_an_auditor_is_the_checker(strict):
    asked = strict.credit(5).decision
    for source in ("judge", "audit", "review"):
        assert strict.outcome(asked["proposal_id"], True, source).decisions == []
    assert strict.wait(120).verdict == ("declined", "abstain", "not_verified")


def test_a_reply_to_what_was_asked_before_the_check_was_required_is_not_the_check(open_desk):
    desk = open_desk(repairs={"uncertain": ["solve"]})
    asked = desk.credit(5, family="orders", confidence=0.7).one("verify")
    desk.set_policy(actions={"credit": {"consequence": "low", "verify": "required"}})
    assert desk.result(asked, correct=True).verdict == ("verify", "solve", "verification_required")


def test_a_repair_that_would_ask_the_same_is_the_check(open_desk):
    actions = {"credit": {"consequence": "medium", "verify": "required"}}
    desk = open_desk(actions=actions, repairs={"uncertain": ["solve"]})
    asked = desk.credit(5, confidence=0.7)
    assert asked.verdict == ("verify", "solve", "verification_required")
    assert desk.result(asked.decision, correct=True).decision["route"] == "answer"


def test_a_yes_holds_for_the_action_that_was_sent_not_for_one_that_came_back(strict):
    again = strict.result(strict.credit(5).decision, correct=True, action=CREDIT | {"amount": 6}).decision
    assert (again["reason"], again["proposal"]["action"]["amount"]) == ("verification_required", 6)
    assert (
        strict.result(again, correct=True, confidence=0.99).one("answer")["proposal"]["action"]["amount"] == 6
    )


def test_a_checker_cannot_rewrite_for_ever(strict):
    decision = strict.credit(5).decision
    for amount in (6, 7, 8):
        decision = strict.result(decision, correct=True, action=CREDIT | {"amount": amount}).decision
    assert (decision["route"], decision["reason"]) == ("declined", "not_verified")


def test_it_needs_the_route(open_desk):
    with pytest.raises(PolicyError, match="needs the route verify"):
        open_desk(actions={"credit": {"verify": "required"}}, routes={})


@pytest.mark.parametrize(
    "word", [lambda ok: {"correct": ok}, lambda ok: {"confidence": 0.95 if ok else 0.05}]
)
def test_a_plain_yes_or_no_keeps_the_route_in_use(open_desk, word):
    routes = {name: POLICY["routes"][name] for name in ("verify", "human")}
    desk, draw, fates = open_desk(routes=routes, audit_rate=1), random.Random(0), []
    for number in range(150):
        is_right = draw.random() < 0.7
        first = last = desk.propose(id=number, action=CREDIT, family="orders", confidence=None).decision
        if first["route"] == "verify":
            last = desk.result(first, **word(is_right)).decision
        if last["route"] == "human":
            desk.review(last, "approve" if is_right else "reject")
        desk.outcome(number, is_right)
        fates.append((is_right, first["route"], last["route"]))
    assert set(fates[50:]) == {(True, "verify", "answer"), (False, "verify", "human")}


def test_a_no_holds_until_what_is_said_changes(desk):
    desk.set_policy(repairs={"uncertain": ["solve"]})
    asked = desk.propose(family="orders", confidence=0.7).decision
    assert "send no text" in desk.result(asked, correct=False, text="Other.").error
    refused = desk.result(asked, correct=False, reason="It takes three.")
    assert refused.receipt["barred"]["answer"] == "failed_check" and refused.receipt["verified"] is False
    assert refused.decision["findings"][0]["detail"] == "It takes three."


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"error": "down"},
        {"reason": "no"},
        {"text": "No.", "confidence": 0.99},
        {"correct": True, "error": "x"},
    ],
)
def test_only_a_yes_passes(strict, fields):
    ending = strict.result(strict.credit(5).decision, **fields).decision
    assert (ending["route"], ending["reason"]) == ("declined", "not_verified")
    assert ending["detail"].startswith("the checker gave no yes")


def test_a_no_on_a_readback_confirms_nothing(desk):
    readback = desk.result(desk.credit(5).decision, "unknown").decision
    assert desk.result(readback, correct=False).verdict == ("human", "resolve", "readback_failed")
