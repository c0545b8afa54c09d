"""Rules over the thread, the subject and free text."""

import pytest

from gate.policy.load import PolicyError

ACTIONS = {name: {"consequence": "low"} for name in ("look_up", "cancel", "mail")}
READS = {"id": "reads", "agent": "bot", "action": ["look_up", "mail"]}
CANCEL = {"id": "cancel", "agent": "bot", "action": "cancel"}
SAME_BOOKING = {"action": "look_up", "same": ["booking"]}


@pytest.fixture
def office(open_desk):
    def opened(grant=None, denials=()):
        desk = open_desk(actions=ACTIONS, grants=[READS, CANCEL | (grant or {})], denials=list(denials))
        desk.call = lambda name, thread="t", subject=None, **arguments: (
            desk.propose(
                action={"name": name, "arguments": arguments}, thread=thread, subject=subject
            ).decision
        )
        return desk

    return opened


def test_a_grant_needs_the_same_value_released_in_the_same_thread(office):
    desk = office({"after": SAME_BOOKING})
    said = [{"role": "assistant", "tool_calls": [{"name": "look_up", "arguments": {"booking": "K7"}}]}]
    action = {"name": "cancel", "arguments": {"booking": "K7"}}
    refused = desk.propose(action=action, thread="t", conversation=said).decision
    assert "needs look_up with the same booking" in refused["detail"], "a conversation grants nothing"
    desk.call("look_up", booking="K7")
    desk.restart()
    tries = [("t", "K7"), ("t", "K8"), ("t", "k7"), ("t", None), ("u", "K7"), (None, "K7")]
    assert [desk.call("cancel", thread, booking=it)["route"] for thread, it in tries] == ["answer"] + [
        "human"
    ] * 5
    desk.wait(31 * 86_400)
    assert desk.call("cancel", booking="K7")["route"] == "human"


def test_a_denial_holds_after_a_release_even_one_from_before_the_rule(office):
    desk = office()
    desk.call("look_up", booking="K7")
    desk.set_policy(denials=[{"id": "quiet", "action": "mail", "after": SAME_BOOKING}])
    tries = [("t", "K7"), ("t", " k7"), ("t", "\u041a7"), ("t", None), (None, "K8"), ("t", "K8"), ("u", "K7")]
    assert [desk.call("mail", thread, booking=it)["route"] for thread, it in tries] == ["declined"] * 5 + [
        "answer"
    ] * 2


def test_an_action_that_failed_counts_for_a_denial_but_for_no_grant(office):
    desk = office({"after": SAME_BOOKING}, [{"id": "quiet", "action": "mail", "after": SAME_BOOKING}])
    desk.result(desk.call("look_up", booking="K7"), "failed")
    assert [desk.call(it, booking="K7")["reason"] for it in ("cancel", "mail")] == ["no_grant", "denied"]
    desk.result(desk.call("look_up", booking="K7"), "done")
    assert desk.call("cancel", booking="K7")["route"] == "answer"


def test_a_flood_of_calls_does_not_wash_out_a_denial(office, monkeypatch):
    monkeypatch.setattr("gate.authority.releases._MOST_CALLS", 3)
    desk = office(denials=[{"id": "quiet", "action": "mail", "after": SAME_BOOKING}])
    desk.call("look_up", booking="K7")
    for number in range(5):
        desk.call("cancel", booking=number)
    assert desk.call("mail", booking="K7")["reason"] == "denied"


@pytest.mark.parametrize("each", ["thread", "subject"])
def test_a_budget_for_each(office, each):
    desk = office({"budget": {"count": 1, "per": "1h", "each": each}})
    reasons = [desk.call("cancel", **{each: it})["reason"] for it in ("anna", "anna", 7, "7", None)]
    assert reasons == ["low_risk", "budget_exceeded", "low_risk", "budget_exceeded", "no_grant"]
    assert each == "thread" or "anna" not in str(desk.log.on("receipts"))


@pytest.mark.parametrize(
    ("text", "route"),
    [
        *(
            (it, "answer")
            for it in ("It\u2019s \u201cfine\u201d \u2013 caf\u00e9 \U0001f642", "Привет", "東京の天気")
        ),
        *(
            (it, "declined")
            for it in ("PassWord", "\u0440\u0430ssword", "pass\u200bword", "\uff50assword", "p\u00e1ssword")
        ),
        *(
            (it, "declined")
            for it in ("\u202edrowssap", "pass\x00word", "don\u2019t  tell", "pass\U000e0077ord")
        ),
    ],
)
def test_contains_folds_look_alikes(office, text, route):
    when = {"argument": "body", "contains": ["password", "don't tell"]}
    assert (
        office(denials=[{"id": "leak", "action": "mail", "when": when}]).call("mail", body=text)["route"]
        == route
    )


def test_runs_in_a_grant_and_in_a_denial(office):
    denial = {"id": "rm", "action": "cancel", "when": {"argument": "line", "runs": "rm *"}}
    desk = office({"when": {"argument": "line", "runs": ["ls *"]}}, [denial])
    assert [desk.call("cancel", line=it)["route"] for it in ("ls -l", "ls; id", "ls; rm x", 7)] == [
        *("answer", "human", "declined", "declined")
    ]


@pytest.mark.parametrize(
    ("when", "cause"),
    [({"equals": 1}, "argument or fact"), ({"fact": "lost.x", "equals": 1}, "not one of the facts")],
)
def test_a_condition_must_say_what_it_reads(office, when, cause):
    with pytest.raises(PolicyError, match=cause):
        office({"when": when})
