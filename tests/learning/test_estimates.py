from random import Random

import pytest

from gate.learning.estimates import Item, Tally
from gate.learning.fair_labels import label_chance


def tallied(seed, *, cases=4_000, judged=lambda is_audited: False, answered=1.0, overconfidence=1.0):
    """Reviews label the doubtful drafts, and audits 5% of the others. Gives the tally and the truth."""
    rng, tally, wrong = Random(seed), Tally(), 0
    for _ in range(cases):
        error = rng.betavariate(0.5, 4)
        is_wrong, is_reviewed, is_audited = rng.random() < error, error > 0.35, rng.random() < 0.05
        passed = rng.random() < (0.05 if is_wrong else 0.97)
        item = Item(str(is_reviewed), error / overconfidence, 1.0, passed if judged(is_audited) else None)
        tally.count(item)
        chance = label_chance(is_reviewed=is_reviewed, is_audited=is_audited, audit_chance=0.05)
        if chance and (is_reviewed or rng.random() < answered):
            tally.label(item, is_wrong, chance)
        wrong += is_wrong
    return tally, wrong


@pytest.mark.parametrize(
    "world",
    [{}, {"answered": 0.5}, {"overconfidence": 20}, {"overconfidence": 0.4}, {"judged": lambda it: it}],
    ids=["plain", "unanswered audits", "overconfident", "too doubtful", "a judge that sees only audits"],
)
def test_the_estimate_is_unbiased_and_its_interval_holds(world):
    runs = [(tally.total(), wrong) for tally, wrong in (tallied(seed, **world) for seed in range(40))]
    assert sum(it.estimate for it, _ in runs) == pytest.approx(sum(wrong for _, wrong in runs), rel=0.08)
    assert sum(it.low <= wrong <= it.high for it, wrong in runs) >= 36


def test_predictions_that_are_too_high_cancel_no_errors():
    """The audits happen to draw the doubtful drafts, and find a tenth of them wrong."""
    tally = Tally()
    for at in range(1_000):
        tally.count(item := Item("released", 0.5 if at < 200 else 0.1))
        if at < 50:
            tally.label(item, at < 5, 0.05)
    assert tally.total().estimate == pytest.approx(180 * 0.1 / 0.5)


def test_a_measured_judge_narrows_the_interval():
    plain, judged = (tallied(1, cases=20_000, judged=lambda _, on=on: on)[0].share() for on in (False, True))
    assert judged.high - judged.low < 0.75 * (plain.high - plain.low)


def test_few_labels_give_no_estimate():
    assert tallied(1, cases=60)[0].total() is None


def test_labels_that_nobody_asked_for_only_set_bounds():
    tally, item = Tally(), Item("released", 0.1)
    for at in range(1_000):
        tally.count(item)
        if at < 60:
            tally.label(item, 1.0, 0.0)
    assert tally.total() is None
    for _ in range(940):
        tally.label(item, 0.0, 0.0)
    total = tally.total()
    assert (total.estimate, total.low, total.high) == pytest.approx((60, 60, 60))


def test_a_group_without_labels_could_hold_anything():
    tally, _ = tallied(1)
    before = tally.total()
    for _ in range(500):
        tally.count(Item("never audited", 0.1))
    assert tally.total().high - before.high == pytest.approx(500, abs=25)


def test_tallies_add_up_and_a_label_can_be_taken_back():
    (one, _), (other, _) = tallied(1), tallied(2)
    both = Tally().add(one).add(other)
    expected = both.total()
    assert both.cases == 8_000
    assert expected.estimate == pytest.approx(one.total().estimate + other.total().estimate, rel=0.02)
    both.label(Item("False", 0.2), 1.0, 0.05)
    assert both.total().estimate > expected.estimate + 10
    both.label(Item("False", 0.2), 1.0, 0.05, times=-1)
    assert both.total().high == pytest.approx(expected.high)
