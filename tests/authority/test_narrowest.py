from gate.authority.narrowest import Seen
from gate.authority.table import Authority
from gate.client.actions import action_of
from gate.messages.content import Action
from gate.messages.inputs import Proposal
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore


def granting(calls, *, is_exact=False, threads=1_000):
    """Whether the real table allows a call under the grants for these, and the free arguments."""
    seen = Seen()
    for at, it in enumerate(calls):
        seen.add(Action.model_validate(action_of("pay", it)), str(at % threads))
    found = seen.narrowest(is_exact=is_exact)
    grants = [{"id": f"g{at}", "agent": "a", "action": "pay", **it} for at, it in enumerate(found.grants)]
    fields = {"version": 1, "consequences": {"low": 1}, "routes": {}, "agents": {"a": {}}}
    policy = policy_from(fields | {"actions": {"pay": {}}, "grants": grants}).policy
    table = Authority(policy, State(SqliteStore(None)))

    def allows(**arguments):
        proposal = Proposal.model_validate({"id": 1, "agent": "a", "action": action_of("pay", arguments)})
        return table.rule(proposal, 0).verdict == "allow"

    return allows, found.free


def test_numbers_and_shared_words_are_bounded_and_what_varies_is_free():
    allows, free = granting(
        {
            "order_id": n,
            "amount": n,
            "currency": ["EUR", "USD"][n % 2],
            "to": f"p{n}",
            "items": [{"n": n % 3}],
        }
        for n in range(10, 40)
    )
    usual = {"order_id": 999, "amount": 39, "currency": "EUR", "to": "new", "items": [{"n": 2}, {"n": 0}]}
    assert (allows(**usual), free) == (True, ["order_id", "to"])
    for change in ({"amount": 39.01}, {"currency": "GBP"}, {"items": [{"n": 3}]}, {"items": [{"n": -1}]}):
        assert not allows(**usual | change)


def test_the_amount_is_bounded_exactly_and_other_numbers_are_rounded_up():
    allows, _ = granting([{"amount": 130, "nights": 13, "rate": 0.3}])
    assert allows(amount=130, nights=20, rate=0.3)
    for beyond in ({"amount": 131}, {"nights": 21}, {"rate": 0.4}):
        assert not allows(**{"amount": 1, "nights": 1, "rate": 0} | beyond)


def test_a_word_that_one_conversation_repeats_is_no_closed_choice():
    assert granting([{"city": "Oslo"}] * 50, threads=1)[1] == ["city"]


def test_an_optional_argument_keeps_its_bound():
    allows, _ = granting([{"amount": "5.50", "tip": 2}, {"amount": 3}, {}])
    assert allows(amount=5.5, tip=2) and allows(amount=1) and allows()
    assert not (allows(amount=1, tip=3) or allows(amount=6) or allows(amount="lots") or allows(tip=9))


def test_one_odd_call_does_not_take_the_bound_off():
    allows, _ = granting([{"n": 5}] * 30 + [{"n": "all"}])
    assert allows(n=5) and not allows(n=6) and not allows(n="all")


def test_exact_grants_hold_the_very_words_and_name_all_that_they_leave_free():
    allows, free = granting(
        [{"command": "rm *.tmp", "id": 7, "note": None, "a b": 1, "flags": []}], is_exact=True
    )
    assert allows(command="rm *.tmp", id=7)
    assert not (allows(command="rm x.tmp", id=7) or allows(command="rm *.tmp", id=6))
    assert free == ["arguments that no condition can name", "note", "flags"]
