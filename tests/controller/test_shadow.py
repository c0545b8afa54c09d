"""In shadow mode the agent makes every call, and the gate only says what it would have done."""

import pytest

from gate.worker.metrics import status_samples

DAY = 86_400
ACTIONS = {name: {"consequence": "low"} for name in ("look_up", "cancel", "credit")}
LOOKS = {"id": "looks", "agent": "bot", "action": "look_up"}
CANCELS = {"id": "cancels", "agent": "bot", "action": "cancel", "after": {"action": "look_up"}}
ONLY_PEOPLE = {"human": {"cost": 0.3, "error": 0.0}}


def call(desk, name, **fields):
    return desk.propose(action={"name": name}, **{"thread": "t", **fields}).receipt


@pytest.fixture
def desk(open_desk):
    return open_desk(shadow=True, actions=ACTIONS, grants=[LOOKS, CANCELS], denials=[])


def test_it_routes_nothing_and_asks_for_its_audits(open_desk):
    desk = open_desk(shadow=True, audit_rate=1)
    outs = [desk.propose(id="a"), desk.credit(500), desk.credit(5, "cart/held-1")]
    assert [out.receipt["route"] for out in outs] == ["answer", "human", "declined"]
    assert all(out.receipt["shadow"] for out in outs)
    assert [it["ending"] for it in desk.log.on("audit")] == ["shadow", "shadow"]
    assert outs[1].one("audit")["proposal"]["action"]["amount"] == 500
    assert desk.status()["learning"]["unanswered_audits"] == 2
    assert desk.outcome("a", True).one("receipts")["status"] == "learned"
    desk.wait(7_200)
    assert {topic for topic, _ in desk.log} == {"receipts", "audit"}
    assert desk.status()["reviews"]["depth"] == 0


def test_one_agent_can_be_in_shadow_while_another_is_gated(open_desk):
    desk = open_desk(agents={"bot": {"shadow": True}, "other-bot": {}})
    assert desk.propose().decisions == []
    assert desk.propose(agent="other-bot").decision["route"] == "answer"
    assert (desk.status()["shadow"], desk.status("other-bot")["shadow"]) == (True, False)


@pytest.mark.parametrize(
    ("changes", "fields", "route"),
    [
        ({}, {"confidence": 0.5}, "retrieve"),
        ({"grants": [CANCELS]}, {}, "human"),
        ({"denials": [{"id": "no", "action": "look_up"}]}, {}, "declined"),
        ({}, {"deadline": 1_700_000_000}, "declined"),
    ],
)
def test_a_call_counts_for_after_whatever_the_gate_would_have_done(desk, changes, fields, route):
    desk.set_policy(**changes)
    assert call(desk, "cancel")["reason"] == "no_grant"
    assert call(desk, "look_up", **fields)["route"] == route
    assert call(desk, "cancel")["route"] == "answer"
    assert call(desk, "cancel", thread="another")["reason"] == "no_grant"


def test_a_call_that_would_have_waited_uses_its_budget_and_its_key(open_desk):
    grant = {"id": "few", "agent": "bot", "action": "credit", "budget": {"count": 1, "per": "1h"}}
    desk = open_desk(shadow=True, grants=[grant])
    assert desk.credit(5, key="k", confidence=0.5).receipt["route"] != "answer"
    assert desk.credit(5).receipt["reason"] == "budget_exceeded"
    assert desk.credit(5, key="k").receipt["reason"] == "repeated_idempotency_key"


def test_a_call_that_failed_or_was_taken_back_does_not_count(desk):
    failed = desk.result(call(desk, "look_up"), "failed").one("receipts")
    assert (failed["kind"], failed["status"]) == ("effect", "failed")
    desk.send("proposals", cancels="late")
    assert call(desk, "look_up", id="late")["reason"] == "cancelled"
    assert call(desk, "cancel")["reason"] == "no_grant"


def test_a_call_that_cannot_be_read_is_declined_like_any_other(desk):
    assert call(desk, "Look_Up")["reason"] == "not_canonical"
    assert call(desk, "look_up", agent="stranger")["reason"] == "unlisted_agent"


def test_no_doubt_about_an_effect_reaches_a_worker_or_a_person(desk):
    desk.set_policy(actions=ACTIONS | {"look_up": {"consequence": "low", "confirm_within": "1m"}})
    desk.result(call(desk, "look_up"), "unknown")
    call(desk, "look_up", deadline=desk.now + 30)
    call(desk, "look_up", subject="ann")
    assert desk.control("erase", subject="ann").one("receipts")["command"] == "erase"
    desk.wait(DAY)
    assert {topic for topic, _ in desk.log} == {"receipts"}


def test_switching_on_keeps_the_threads_and_what_was_learned_and_the_figures_stay_apart(open_desk):
    rules = {"actions": ACTIONS, "grants": [LOOKS, CANCELS], "denials": [], "routes": ONLY_PEOPLE}
    desk, cold = (open_desk(shadow=it, audit_rate=1, **rules) for it in (True, False))
    held = 0
    for turn in range(40):
        held += desk.propose(id=turn, confidence=0.95).receipt["route"] == "human" and turn % 2 == 0
        desk.outcome(turn, turn % 2 == 1)
    call(desk, "look_up")
    desk.set_policy(shadow=False)
    routes = [it.propose(confidence=0.95).decision for it in (cold, desk)]
    assert [it["route"] for it in routes] == ["answer", "human"]
    desk.review(routes[1])
    assert call(desk, "cancel")["authority"]["verdict"] == "allow"

    model = desk.status()["learning"]["models"]["default"]
    shadow, live = model["shadow"], model["figures"]
    assert (shadow["proposals"], shadow["labels"], shadow["automatic"] + shadow["reviews"]) == (41, 40, 41)
    assert 0 < held < 20 and shadow["wrong_held"]["estimate"] == pytest.approx(held, abs=1)
    assert shadow["wrong_released"]["estimate"] == pytest.approx(20 - held, abs=1)
    assert (live["reviews"], live["costs"]["reviews"], live["accuracy"]) == (1, 0.3, None)
    series = {(name, *labels): value for name, labels, value in status_samples(desk.gate.status())}
    assert series["gate_shadow_window_proposals", "bot", "default", "human"] == shadow["reviews"]
    assert series["gate_window_cost", "bot", "default", "reviews"] == 0.3
