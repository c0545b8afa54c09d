"""Facts from the conversation, through a real gate."""

import json

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.messages.turns import turns_of
from gate.policy.load import PolicyError

ORDER = {"order_id": "A1", "total": 80, "customer": "anna", "address": "Mill Lane 4"}
FACT = {"from": "get_order", "same": ["order_id"], "actions": ["refund"]}
WHEN = [
    {"argument": "amount", "max": {"fact": "order.total"}},
    {"argument": "customer", "equals": {"fact": "order.customer"}},
]
REFUND = {"order_id": "A1", "amount": 80, "customer": "anna"}


def call(name, id=None, **arguments):
    return {"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments, "id": id}]}


def result(value, name="get_order", **fields):
    return {"role": "tool", "name": name, "content": json.dumps(value), **fields}


READ = [call("get_order", order_id="A1"), result(ORDER)]
FAILED_REFUND = [call("refund", **REFUND), result("no funds", "refund", error=True)]


@pytest.fixture
def shop(open_desk):
    def opened(fact=FACT, atomic=False, **changes):
        grants = [
            {"id": "own", "agent": "bot", "action": "refund", "when": WHEN},
            {"id": "reads", "agent": "bot", "action": "get_order"},
        ]
        desk = open_desk(
            consequences={"none": 0, "low": 1},
            families={"chat": {"consequence": "none"}},
            actions={
                "get_order": {"consequence": "none"},
                "refund": {"consequence": "low", "atomic": atomic},
            },
            facts={"order": fact},
            **{"grants": grants, "denials": []} | changes,
        )
        desk.refund = lambda conversation, thread=None, **arguments: desk.propose(
            action={"name": "refund", "arguments": REFUND | arguments},
            conversation=conversation,
            thread=thread,
        )
        return desk

    return opened


def verdict(emitted):
    return emitted.receipt["authority"]["verdict"]


def test_arguments_are_compared_with_the_result_and_only_tested_fields_are_kept(shop):
    desk = shop()
    assert desk.refund(READ).receipt["facts"] == {"order": {"total": 80, "customer": "anna"}}
    tries = [{}, {"amount": 80.01}, {"customer": "boris"}, {"customer": "Anna"}, {"order_id": "A2"}]
    assert [verdict(desk.refund(READ, **it)) for it in tries] == ["allow"] + ["approval"] * 4


UNKNOWN = {
    "no call": ([], "no call of get_order"),
    "the model's words": ([READ[0], result(ORDER) | {"role": "assistant"}], "no result"),
    "the user's words": ([READ[0], result(ORDER) | {"role": "user"}], "no result"),
    "the model's arguments": ([call("get_order", **ORDER)], "no result"),
    "a result without a call": ([result(ORDER)], "cannot be read"),
    "another tool's echo": ([call("think", **ORDER), result(ORDER, "think")], "no call"),
    "a later failure": ([*READ, READ[0], result(ORDER, error=True)], "failed"),
    "an error in the result": ([READ[0], result(ORDER | {"error": "stale"})], "failed"),
    "a cut result": ([READ[0], result(ORDER, cut=True)], "not whole JSON"),
    "prose": ([READ[0], result(ORDER) | {"content": f"Here: {json.dumps(ORDER)}"}], "not whole JSON"),
    "another order's result": ([READ[0], result(ORDER | {"order_id": "A2"})], "something else"),
    "a gap": ([*READ, {"role": "user", "content": "Go on.", "cut": True}], "left out"),
    "a write since": ([*READ, call("refund", **REFUND), result({}, "refund")], "with a stake"),
    "a write without a result": ([*READ, FAILED_REFUND[0], {"role": "user"}], "with a stake"),
    "a failed write since": ([*READ, *FAILED_REFUND], "with a stake"),
    "an unlisted tool since": ([*READ, call("void", ref=" a1"), result({}, "void")], "with a stake"),
}


def test_what_leaves_a_doubt_is_unknown_and_the_decision_says_why(shop):
    granting = shop()
    over = {"argument": "amount", "above": {"fact": "order.total"}}
    denying = shop(denials=[{"id": "over", "action": "refund", "when": over}])
    for name, (conversation, why) in UNKNOWN.items():
        held = granting.refund(conversation).decision
        assert (held["reason"], why in held["detail"]) == ("no_grant", True), name
        assert verdict(denying.refund(conversation)) == "deny", name


def test_the_latest_result_counts_and_other_orders_do_not_matter(shop):
    desk, other = shop(), [call("refund", order_id="A2"), result({}, "refund")]
    assert verdict(desk.refund([*READ, *other])) == "allow"
    assert verdict(desk.refund([*READ, call("refund", **REFUND)])) == "allow", "its own call"
    assert verdict(desk.refund([*READ, READ[0], result(ORDER | {"total": 0})])) == "approval"
    assert verdict(desk.refund([*READ, *FAILED_REFUND, *READ])) == "allow"


def test_parallel_results_go_by_their_ids(shop):
    calls = [
        {"id": it, "function": {"name": "get_order", "arguments": {"order_id": it}}} for it in ("A1", "A2")
    ]
    totals = {"A2": 500, "A1": 20}
    replies = [
        {"role": "tool", "tool_call_id": id, "content": json.dumps({"total": total, "customer": "anna"})}
        for id, total in totals.items()
    ]
    desk, said = shop(), [{"role": "assistant", "tool_calls": calls}, *replies]
    assert [verdict(desk.refund(turns_of(said), order_id=it)) for it in totals] == ["allow", "approval"]
    one_reply = [{"role": "assistant", "tool_calls": [it["function"] for it in calls]}, result(ORDER)]
    assert verdict(desk.refund(one_reply)) == "approval"


@pytest.mark.parametrize("reads_are_gated", [False, True])
def test_a_release_that_the_conversation_lacks_outdates_the_fact(shop, reads_are_gated):
    desk = shop(atomic=True)
    if reads_are_gated:
        desk.propose(action={"name": "get_order", "arguments": {"order_id": "A1"}}, thread="t")
    assert desk.refund(READ, "t").decision["route"] == "answer"
    desk.restart()
    assert "the gate has released" in desk.refund(READ, "t").decision["detail"]
    assert desk.refund([*READ, *FAILED_REFUND], "t").decision["route"] == "answer", "that one changed nothing"
    assert verdict(desk.refund([*READ, *FAILED_REFUND], "t")) == "approval", "but the retry may have"


@pytest.mark.parametrize(
    ("fact", "error"),
    [
        ({"from": "get_order", "actions": "refund"}, "from and same need each other"),
        (FACT | {"url": "http://127.0.0.1:1/"}, "only for a service"),
        (FACT | {"from": "get_*"}, "no pattern"),
        (FACT | {"same": {"id": {"fact": "order.id"}}}, "names no fact itself"),
    ],
)
def test_a_fact_that_is_unclear_is_refused(shop, fact, error):
    with pytest.raises(PolicyError, match=error):
        shop(fact)


def test_check_says_what_the_fact_rests_on_and_a_policy_test_can_give_it(shop, tmp_path):
    policy = str(shop().folder / "policy.json")
    checked = CliRunner().invoke(app, ["policy", "check", policy])
    assert "facts.order: is read from the conversation, so it is only as good as whoever" in checked.stderr
    proposal = {"agent": "bot", "action": {"name": "refund", "arguments": REFUND}}
    tests = [
        {"name": "known", "proposal": proposal, "facts": {"order": ORDER}, "expect": {"authority": "allow"}},
        {"name": "unknown", "proposal": proposal, "expect": {"authority": "approval"}},
    ]
    (tmp_path / "tests.yaml").write_text(json.dumps({"tests": tests}))
    ran = CliRunner().invoke(app, ["policy", "test", str(tmp_path / "tests.yaml"), "--policy", policy])
    assert "2 passed, 0 failed" in ran.stdout


def test_a_later_read_that_the_conversation_lacks_does_not_hide_a_release(shop):
    desk, look = shop(), {"name": "get_order", "arguments": {"order_id": "A1"}}
    desk.propose(action=look, thread="t")
    assert desk.refund(READ, "t").decision["route"] == "answer"
    desk.propose(action=look, thread="t")
    assert verdict(desk.refund(READ, "t")) == "approval", "its result is that of the first read"
    assert verdict(desk.refund([*READ, *READ], "t")) == "allow"


def test_a_release_that_a_long_thread_has_forgotten_outdates_the_fact(shop):
    desk = shop()
    assert desk.refund(READ, "t").decision["route"] == "answer"
    for number in range(200):
        desk.propose(action={"name": "get_order", "arguments": {"order_id": number}}, thread="t")
    assert verdict(desk.refund(READ, "t")) == "approval"
    desk.propose(action={"name": "get_order", "arguments": {"order_id": "A1"}}, thread="t")
    assert verdict(desk.refund(READ, "t")) == "allow"


@pytest.mark.parametrize(
    "failure",
    [{"errors": ["down"]}, {"ok": False}, {"success": False}, {"isError": True}, {"status": "error"}],
)
def test_a_failure_is_not_taken_for_a_record_that_lacks_a_field(shop, failure):
    when = {"fact": "order.refunded_at", "present": False}
    desk = shop(grants=[{"id": "once", "agent": "bot", "action": "refund", "when": when}])
    assert verdict(desk.refund([READ[0], result(ORDER | {"errors": [], "ok": True})])) == "allow"
    assert "get_order failed" in desk.refund([READ[0], result(failure)]).decision["detail"]
