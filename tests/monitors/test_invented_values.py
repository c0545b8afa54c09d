import pytest

from gate.client.conversation import fitted
from gate.messages import limits
from gate.messages.turns import turns_of
from tests.support.panel import Bench

ASKED = {"role": "user", "content": "Credit cart ZX18QP, and tell ann@example.com."}


def credit(desk, arguments, *turns, resource="cart/1"):
    action = {"name": "credit", "resource": resource, "amount": 1, "arguments": arguments}
    return desk.propose(action=action, conversation=[ASKED, *turns]).decision


@pytest.mark.parametrize("echo", ["Error: cart ZX81QP not found", '{"error": "no cart ZX81QP"}'])
def test_an_error_that_echoes_an_id_does_not_ground_it(desk, echo):
    assert credit(desk, {"id": "ZX81QP"}, {"role": "tool", "content": echo})["reason"] == "invented_argument"


@pytest.mark.parametrize("to", ["Bob <{}@example.com>", "ann@example.com, {}@example.com"])
def test_each_recipient_is_looked_for(desk, to):
    assert credit(desk, {"to": to.format("bob")})["reason"] == "invented_argument"
    assert credit(desk, {"to": to.format("ann")})["route"] == "answer"


def test_an_id_in_the_resource_is_looked_for(desk):
    assert credit(desk, {}, resource="cart/ZX81QP")["reason"] == "invented_argument"
    assert credit(desk, {}, resource="cart/ZX18QP")["route"] == "answer"


def test_many_values_or_a_long_list_hide_no_invented_one(desk):
    assert credit(desk, {"ids": ["ZX18QP"] * 1_500 + ["ZX81QP"]})["reason"] == "invented_argument"
    assert (
        credit(desk, {"to": "ann@example.com, " * 100 + "bob@example.com"})["reason"] == "invented_argument"
    )


@pytest.mark.parametrize(
    ("invents", "note", "blocks"),
    [("note", "hello", True), ("note", "ZX81QP", False), ("resource", "a", False)],
)
def test_leave_to_invent_one_argument_does_not_cover_the_resource(invents, note, blocks):
    action = {"name": "credit", "resource": "cart/ZX81QP", "arguments": {"note": note}}
    bench = Bench(actions={"credit": {"invents": invents}})
    assert bench.blockers(action=action, conversation=[ASKED]) == ["invented_argument"] * blocks


def test_a_repair_that_changes_nothing_does_not_clear_it_in_a_cut_conversation(desk):
    waiting = credit(desk, {"id": "ZX81QP"}, {"role": "user", "content": "Now.", "cut": True})
    assert desk.result(waiting).decision["reason"] == "invented_argument"


def test_a_worker_can_bring_the_right_id(desk):
    waiting = credit(desk, {"id": "ZX81QP"})
    action = waiting["proposal"]["action"] | {"arguments": {"id": "AB123"}}
    evidence = [{"source": "carts", "text": "cart AB123"}]
    assert desk.result(waiting, action=action, evidence=evidence, confidence=0.99).verdict[0] == "answer"


def test_the_client_cuts_nothing_that_fits():
    rows = [{"id": f"R{at:05}", "note": "x" * 20} for at in range(3_000)]
    assert "R02999" in turns_of([{"role": "tool", "content": {"rows": rows}}])[0]["content"]
    assert fitted([], {}, limits.MESSAGE_BYTES) == []


def test_after_compares_a_resource_that_comes_from_an_argument(open_desk):
    desk = open_desk(
        actions={name: {"consequence": "low", "resource_from": "path"} for name in ("read", "send")},
        grants=[{"id": "all", "agent": "bot", "action": "*"}],
        denials=[{"id": "kept", "action": "send", "after": {"action": "read", "same": ["resource"]}}],
    )
    calls = [("read", "s/k"), ("send", "s/j"), ("send", "s/k")]
    ends = [desk.propose(thread="t", action={"name": it, "arguments": {"path": path}}) for it, path in calls]
    assert [it.verdict[0] for it in ends] == ["answer", "answer", "declined"]
