import decimal
from decimal import Decimal
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from gate.authority.budgets import SLOTS_PER_PERIOD
from tests.authority.table import NOW, Table, grant, proposal

HOUR, DAY = 3_600, 86_400


def budgeted(*budgets, **fields):
    return {"grants": [grant(budget=list(budgets), **fields)]}


def test_the_window_rolls_rather_than_resets():
    table = Table(**budgeted({"amount": 500, "per": "24h"}))
    assert table.release(amount=200)
    assert table.release(amount=300, now=NOW + 23 * HOUR)
    assert table.rule(amount=1, now=NOW + DAY - 1)[:3] == ("approval", "budget_exceeded", ("g",))
    assert not table.release(amount=201, now=NOW + DAY)
    assert table.release(amount=200, now=NOW + DAY)


def test_releases_that_share_a_slot_count_until_the_last_has_left_the_window():
    table = Table(**budgeted({"amount": 100, "per": DAY}))
    assert table.release(amount=1)
    assert table.release(amount=99, now=NOW + 60)
    assert not table.release(amount=2, now=NOW + DAY + 59)
    assert table.release(amount=100, now=NOW + DAY + 60)


def test_sums_are_exact_whatever_the_decimal_context():
    table = Table(**budgeted({"amount": 0.3, "per": DAY}))
    assert [table.release(amount=amount) for amount in (0.1, 0.2, 1e-30)] == [True, True, False]
    table = Table(**budgeted({"amount": 10**37, "per": DAY}))
    with decimal.localcontext(prec=3):
        assert table.release(amount=10**37 - 1)
        assert table.release(amount=Decimal("0." + "9" * 38))
        assert not table.release(amount=2e-38)
        assert table.release(amount=1e-38)


def test_an_amount_cannot_be_hidden_from_a_budget():
    table = Table(**budgeted({"amount": 100, "per": DAY}))
    assert table.reason() == table.reason(arguments={"amount": -100}) == "no_grant"
    assert [table.release(arguments={"amount": 60}) for _ in range(2)] == [True, False]


def test_each_agent_and_on_request_each_resource_has_its_own_budget():
    table = Table(
        **budgeted({"count": 1, "per": DAY, "each": "resource"}, {"count": 2, "per": DAY}, agent="*")
    )
    assert [table.release(resource=name) for name in ("a", "A", None, "b", "c")] == [1, 0, 0, 1, 0]
    assert table.release(resource="a", by={"agent": "other"})


def test_an_approved_release_is_charged_to_the_grant_that_covers_it():
    table = Table(**budgeted({"amount": 100, "per": DAY}))
    assert table.release(amount=100)
    table.authority.spend(proposal({"amount": 70}), NOW + 12 * HOUR)
    assert not table.release(amount=31, now=NOW + DAY)
    assert table.release(amount=30, now=NOW + DAY)


def test_a_second_grant_takes_over_and_is_charged_alone():
    budget = {"count": 1, "per": DAY}
    table = Table(grants=[grant(id="a", budget=budget), grant(id="b", budget=budget)])
    assert [table.release() for _ in range(3)] == [True, True, False]


def test_spending_survives_a_longer_period_and_a_spell_without_the_grant():
    table = Table(**budgeted({"amount": 100, "per": HOUR}))
    assert table.release(amount=100)
    assert table.release(amount=100, now=NOW + 2 * HOUR)
    table.change()
    table.change(**budgeted({"amount": 250, "per": DAY}))
    assert [table.release(amount=50, now=NOW + 4 * HOUR) for _ in range(2)] == [True, False]


def test_a_ledger_is_bounded_and_expires():
    table = Table(**budgeted({"count": 10**6, "per": HOUR}), retention=DAY)
    assert all(table.release(amount=1.25, now=NOW + 50 * step) for step in range(3_000))
    (change,) = table.state.drain()
    assert len(change.value) < 2 * (SLOTS_PER_PERIOD + 2) * 32
    assert change.due == NOW + 50 * 2_999 + DAY


steps = st.tuples(st.sampled_from([0, 1, 2, 30, 99, 100, 350]), st.integers(0, 6_000), st.booleans())


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(steps, min_size=15, max_size=40), st.sampled_from([100, 400]), st.sampled_from([50, 100, 400])
)
def test_no_window_is_overspent_and_room_is_not_withheld(events, period, later_period):
    table = Table(**budgeted({"amount": 100, "per": period}))
    now, spent, is_changed = NOW, [], False

    def total(length):
        return sum(amount for at, amount in spent if at > now - length)

    for number, (wait, cents, restart) in enumerate(events):
        now += wait
        if number == 10:
            period, is_changed = later_period, period != later_period
        if restart or number == 10:
            table.change(**budgeted({"amount": 100, "per": period}))
        if table.release(amount=cents / 100, now=now):
            spent.append((now, Fraction(cents, 100)))
            assert total(period) <= 100
        elif not is_changed:
            assert total(period * (1 + 1 / SLOTS_PER_PERIOD)) + Fraction(cents, 100) > 100
