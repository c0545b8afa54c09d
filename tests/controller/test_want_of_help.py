"""When help runs out the gate closes: full queues, deadlines, spent repairs, and unserved routes."""

import json

import msgspec
import pytest

from gate.authority.ruling import Ruling
from gate.evaluation.losses import differences
from gate.evaluation.reprice import reprice
from gate.messages.receipts import DecisionReceipt
from gate.policy.load import policy_from

GRAVE = {"consequences": {"low": 1, "medium": 5, "high": 100}}
HUMAN, RETRIEVE = {"cost": 2, "duration": "1m"}, {"cost": 0.2, "timeout": "30s", "duration": 5}


def with_a_queue(open_desk, depth, capacity, **routes):
    desk = open_desk(**GRAVE, routes={"human": HUMAN | {"capacity": capacity}, **routes})
    for _ in range(depth):
        desk.credit(500).one("human")
    return desk


def assert_replay_agrees(desk, out):
    receipt = msgspec.json.decode(json.dumps(out.receipt), type=DecisionReceipt)
    assert list(differences(receipt)) == []
    assert (
        reprice(receipt, policy_from(desk.policy).policy, Ruling("allow", "granted")).route == receipt.route
    )


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize(("is_action", "confidence"), [(True, 0.05), (True, 0.9), (False, 0.05)])
def test_a_full_queue_releases_no_likely_wrong_work_and_no_action_worth_a_review(
    open_desk, depth, is_action, confidence
):
    desk, fields = with_a_queue(open_desk, depth, depth), {"consequence": "high", "confidence": confidence}
    out = desk.credit(5, **fields) if is_action else desk.propose(**fields)
    assert out.verdict == ("declined", "abstain", "queue_full")
    assert "the review queue is full" in out.decision["detail"]
    assert_replay_agrees(desk, out)


def test_a_full_queue_stops_neither_a_likely_right_text_nor_work_that_was_worth_no_review(open_desk):
    desk = with_a_queue(open_desk, 2, 2)
    assert desk.propose(consequence="high", confidence=0.9).one("answer")
    assert desk.propose(confidence=0.05).one("answer")
    assert desk.credit(5, confidence=0.6).one("answer")


def test_claims_that_are_likely_wrong_together_are_likely_wrong(open_desk):
    claims = [{"text": f"Aisle {name} is open.", "confidence": 0.75} for name in "ABCD"]
    out = with_a_queue(open_desk, 2, 2).propose(claims=claims, consequence="high")
    assert min(it["p"] for it in out.receipt["claims"]) > 0.5 and out.decision["route"] == "declined"


def test_the_price_of_a_nearly_full_queue_releases_nothing_either(open_desk):
    desk = with_a_queue(open_desk, 19, 20)
    assert desk.propose(family="orders", confidence=0.05).verdict == ("declined", "abstain", "queue_crowded")
    out = desk.credit(5, consequence="high", confidence=0.95)
    assert out.verdict == ("human", "review", "queue_crowded")
    assert_replay_agrees(desk, out)


def test_a_policy_that_prices_declining_gets_its_own_arithmetic(open_desk):
    desk = with_a_queue(open_desk, 2, 2, declined={"cost": 1_000})
    assert desk.credit(5, consequence="high", confidence=0.05).verdict == ("answer", "release", "least_loss")


@pytest.mark.parametrize(
    "ask",
    [
        lambda desk, **fields: desk.propose(consequence="high", confidence=0.03, **fields),
        lambda desk, **fields: desk.credit(5, consequence="high", confidence=0.9, **fields),
        lambda desk, **fields: desk.credit(500, **fields),
    ],
    ids=["likely wrong text", "granted action", "no grant"],
)
def test_a_review_is_offered_while_time_remains_and_its_time_out_releases_nothing(open_desk, ask):
    desk = with_a_queue(open_desk, 0, 10)
    assert desk.review(ask(desk, deadline=desk.now + 3).one("human")).one("answer")
    assert ask(desk, deadline=desk.now + 0.001).one("human")
    assert desk.wait(1).verdict == ("declined", "expire", "expired")
    assert desk.log.on("alerts") == []


def test_an_edit_is_offered_while_time_remains(open_desk):
    desk = with_a_queue(open_desk, 0, 10)
    asked = desk.credit(500, deadline=desk.now + 70).one("human")
    desk.wait(60)
    assert desk.review(asked, "edit", action=asked["proposal"]["action"] | {"amount": 400}).one("human")
    assert desk.wait(10).verdict == ("declined", "expire", "expired")


def test_a_likely_right_text_does_not_wait_for_a_review_that_is_too_slow(open_desk):
    desk = with_a_queue(open_desk, 0, 10)
    out = desk.propose(consequence="high", confidence=0.9, deadline=desk.now + 3)
    assert (out.decision["route"], out.receipt["barred"]) == ("answer", {"human": "too_slow"})


def test_a_text_of_which_nothing_is_known_waits_for_a_review_that_is_too_slow(open_desk):
    desk = with_a_queue(open_desk, 0, 10)
    out = desk.propose(consequence="high", confidence=None, deadline=desk.now + 3)
    assert (out.decision["route"], out.decision["p_correct"]) == ("human", pytest.approx(0.5))


def test_likely_wrong_work_tries_a_repair_that_is_usually_too_slow(open_desk):
    desk = open_desk(routes={"retrieve": RETRIEVE})
    out = desk.propose(family="orders", confidence=0.05, deadline=desk.now + 1)
    assert out.decision["route"] == "retrieve"
    assert_replay_agrees(desk, out)


@pytest.mark.parametrize(
    ("changes", "result", "reason"),
    [
        ({"max_rounds": 1}, {"text": "Or never."}, "max_rounds"),
        ({"max_spend": 0.3}, {"text": "Or never."}, "max_spend"),
        ({}, {}, "futile"),
    ],
)
def test_what_is_still_likely_wrong_when_repairs_are_used_up_is_declined(open_desk, changes, result, reason):
    desk = open_desk(routes={"retrieve": RETRIEVE}, **changes)
    asked = desk.propose(family="orders", confidence=0.05).one("retrieve")
    assert desk.result(asked, confidence=0.001, **result).verdict == ("declined", "abstain", reason)


@pytest.mark.parametrize(
    ("family", "ending"), [("chat", ("answer", "least_loss")), ("orders", ("human", "max_rounds"))]
)
def test_spent_repairs_hold_work_back_only_if_one_more_is_worth_its_price(open_desk, family, ending):
    """A first search pays at either stake, a second at the higher, and a review at neither."""
    human = {"cost": {"low": 0.95, "medium": 4.75, "high": 19}}
    desk = open_desk(routes={"retrieve": RETRIEVE, "human": human}, max_rounds=1)
    asked = desk.propose(family=family, confidence=0.05).one("retrieve")
    out = desk.result(asked, text="Or never.", confidence=0.001)
    assert out.decision["p_correct"] < 0.5 and (out.decision["route"], out.decision["reason"]) == ending


def test_a_suspended_route_releases_no_likely_wrong_work(open_desk):
    desk = open_desk(routes={"retrieve": RETRIEVE})
    desk.control("withdraw", agent="bot", route="retrieve")
    out = desk.propose(family="orders", confidence=0.05)
    assert out.verdict == ("declined", "abstain", "suspended")
    assert_replay_agrees(desk, out)
    assert desk.propose(family="orders", confidence=0.8).one("answer")


def test_a_route_that_failures_have_priced_out_releases_no_likely_wrong_work(open_desk):
    desk = open_desk(routes={"retrieve": RETRIEVE})
    losses = desk.propose(family="orders", confidence=0.2).receipt["losses"]
    gain = losses["answer"] - losses["retrieve"] + RETRIEVE["cost"]
    desk = open_desk(routes={"retrieve": RETRIEVE | {"cost": 0.8 * gain}})
    while (out := desk.propose(family="orders", confidence=0.2)).decision["reason"] == "least_loss":
        assert out.decision["route"] == "retrieve"
        desk.result(out.decision, "failed")
    assert out.verdict == ("retrieve", "search", "repair_failing")
    assert_replay_agrees(desk, out)


def test_a_slow_monitor_beyond_the_spending_cap_releases_no_likely_wrong_work(open_desk):
    judge = {"scorer": "http", "url": "https://judge.invalid/", "cost": 0.001}
    desk = open_desk(routes={"human": {"cost": 3.5}}, monitors={"slow": {"judge": judge}}, max_spend=0)
    out = desk.propose(family="orders", confidence=0.3)
    assert out.verdict == ("human", "review", "max_spend")
    assert out.receipt["skipped_monitors"] == ["judge"]
    assert_replay_agrees(desk, out)


def unserved(desk):
    return [row["route"] for row in desk.status()["routes"] if row["unserved"]]


@pytest.mark.parametrize("route", ["retrieve", "verify"])
def test_work_for_a_route_that_nobody_serves_goes_to_a_person_and_the_route_is_named(
    open_desk, caplog, route
):
    desk = open_desk(routes={route: RETRIEVE, "human": HUMAN})
    for _ in range(4):
        desk.credit(5, family="orders", confidence=0.6, thread="t").one(route)
    out = desk.wait(30)
    assert [(it["route"], it["reason"]) for it in out.decisions] == [("human", "expired")] * 4
    alert = out.one("alerts")
    assert (alert["event"], alert["cause"], alert["route"]) == ("warning", "route_unserved", route)
    assert f"nobody serves the route {route}" in caplog.text and unserved(desk) == [route]
    assert desk.review(out.decisions[0]).one("answer")
    assert desk.propose(thread="t").one("answer")  # the thread's breaker has not tripped
    desk.set_policy(routes={"human": HUMAN})
    assert unserved(desk) == []


def test_an_unserved_route_stalls_one_case_now_and_then_until_it_replies(open_desk):
    desk = open_desk(routes={"retrieve": RETRIEVE})

    def ask():
        return desk.propose(family="orders", confidence=0.2)

    ask()
    for rest in (30, 90):
        desk.wait(30)
        desk.restart()
        desk.wait(rest - 1)
        out = ask()
        assert out.verdict == ("declined", "abstain", "unserved")
        assert_replay_agrees(desk, out)
        desk.wait(1)
        probe = ask().one("retrieve")
        assert ask().decision["reason"] == "unserved"
    desk.result(probe, confidence=0.99)
    assert unserved(desk) == [] and ask().one("retrieve") and ask().one("retrieve")
    assert len(desk.log.on("alerts")) == 1


def test_one_lost_request_among_answered_ones_is_no_unserved_route(open_desk):
    desk = open_desk(routes={"retrieve": RETRIEVE})
    _, answered = (desk.propose(family="orders", confidence=0.6).one("retrieve") for _ in range(2))
    desk.result(answered, "failed")
    assert desk.wait(30).on("alerts") == []


def test_an_unserved_repair_leaves_a_person_time_before_the_deadline(open_desk):
    desk = open_desk(routes={"retrieve": RETRIEVE | {"timeout": "5m"}, "human": HUMAN})
    desk.credit(5, family="orders", confidence=0.6, deadline=desk.now + 60).one("retrieve")
    out = desk.wait(30)
    assert out.one("alerts")["route"] == "retrieve" and desk.review(out.one("human")).one("answer")


def test_reviews_that_nobody_answers_are_named_and_still_offered(desk):
    desk.credit(500)
    assert desk.wait(3_600).one("alerts")["route"] == "human"
    desk.review(desk.credit(500).one("human"))
    assert unserved(desk) == []
