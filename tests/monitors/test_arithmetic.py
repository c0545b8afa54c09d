import random
from fractions import Fraction

import pytest

RIGHT = [
    "2 + 2 = 4", "2+3*4=14", "(2 + 3) x 4 = 20", "2(3 + 4) = 14", "2^10 = 1,024", "2 ** 3 = 8",
    "3² + 4² = 25", "-2^2 + 1 = -3", "5 - 8 = -3", "5 \u2212 8 = \u22123", "0.1 + 0.2 = 0.3",
    "10 / 3 = 3.33", "2 / 3 = 0.67", "2/3 = 0.66", "2/3 = 0.6...", "1,200 + 1,300.50 = 2,500.50",
    "1.200,50 + 0,25 = 1.200,75", "1 200 + 300 = 1 500", "1,00,000 + 1 = 1,00,001", "15% of 200 is 30",
    "200 + 10% = 220", "200 - 10% = 180", "30 / 200 = 15%", "30 / 200 * 100 = 15%", "10% + 5% = 15%",
    "20% off $50 = $40", "3 x $19.99 = $59.97", "40 € + 2 € = 42 €", "3 nights \u00d7 40 euros = 120 euros",
    "$833 - $250 (certificate) = $583", "**Total:** $105 + $190 = **$295**", "- 5 + 3 = 8",
    "3 * 4 = 12 + 1 = 13", "2 * (3 + 4) = 2 * 7 = 14", "1.2 million + 300k = 1.5 million", "997 * 3 ≈ 3000",
    "997 * 3 is about 3,000", "$150 = 3 x $50", "7 times 8 equals 56", "19.99 * 1.19 = 23.79",
]  # fmt: skip
WRONG = [
    "2 + 2 = 5", "2 + 2 is 5.", "2+3*4=20", "17 * 23 = 381", "10-3=6", "10 / 3 = 3.5", "1/4 = 0.4",
    "1,200 + 1,300 = 2,600", "15% of 200 is 35", "200 + 10% = 210", "30 / 200 = 0.15%",
    "3 x $19.99 = $59.96", "$833 - $250 (certificate) = $593", "**Total:** $105 + $190 = **$285**",
    "3 nights x 40 euros = 130 euros", "997 * 3 ≈ 4000", "$160 = 3 x $50", "5 / 0 = 0",
    "1 + 1 = 2, and 2 * 3 = 7", "3 * 4 = 12 + 1 = 14", "The total is 40 + 15 = 65 euros.",
    "2 * (3 + 4) = 2 * 8", "The refund is 3 * 40 = 130 and not taxed.", "12 + 30 = 43 more tickets",
    "You may owe 40 + 2 = 43.", "Due in May: 40 + 2 = 43",
]  # fmt: skip
NO_SUMS = [
    "2027-01-15 is 3 days away", "15/01/2027 = 15 January", "5/20 = 3 flights",
    "Version 1.2.3 - 1.2.5 = 3 releases", "Pages 10-12 = 3 pages", "Slots 1-2-3 = 3",
    "The range 10 - 20 is 11 wide", "The score 3-1 is 2 goals up", "10:30 + 45 = 11:15",
    "Call 555-123-4567 = 1 option", "y + 2 + 3 = 10", "2x + 3 = 7", "2 y + 3 = 7", "sqrt(9 + 7) = 4",
    "The square root of 9 + 7 = 4", "2 hours + 30 minutes = 150 minutes", "1/2 cup = 120 ml",
    "2 adults + 1 child = $300", "7 / 2 = 3 remainder 1", "1 + 1 = 10 in binary", "1 1/2 + 1 = 2.5",
    'He wrote "2 + 2 = 5".', "Run `assert 1 + 1 == 3`.", "2 + 2 = 5 is false", "A 2 x 4 is 8 feet long",
    "9^9^9^9 = 1", "2 + 2 != 5", "2 + 2 <= 5", "HAT1 + 2 = 5", "3! + 1 = 7", "24/7 is 1 option", "1 = 2-3",
    "9 am + 5 hours = 2 pm", "May 30 + 3 = 2 June", "5 + 5 = 2 * y",
]  # fmt: skip


@pytest.mark.parametrize("text", RIGHT)
def test_a_right_sum_is_confirmed(bench, text):
    assert bench.signals(text=text)["arithmetic"] == 1


@pytest.mark.parametrize("text", WRONG)
def test_a_wrong_sum_blocks_and_asks_for_a_calculation(bench, text):
    reading = bench.reading(text=text)
    assert [(it.code, it.blocks) for it in reading.findings] == [("wrong_arithmetic", True)]
    assert reading.doubt == "calculation"


@pytest.mark.parametrize("text", NO_SUMS)
def test_what_only_looks_like_a_sum_is_not_blocked(bench, text):
    assert bench.blockers(text=text) == []


def test_the_finding_gives_the_true_value(bench):
    assert bench.reading(text="17 * 23 = 381").findings[0].detail.endswith("391")


def test_a_declared_calculation_gets_no_benefit_of_the_doubt(bench):
    for text in ("5 - 8 = 3", "`2 + 2 = 5`"):
        assert bench.blockers(text=text, kind="calculation") == ["wrong_arithmetic"]


def test_random_formulas_agree_with_exact_fractions(bench):
    draw = random.Random(1)

    def formula(depth):
        if not depth:
            return f"{(value := draw.randint(1, 5_000)):,}", Fraction(value)
        (left, a), (right, b) = formula(depth - 1), formula(draw.randrange(depth))
        values = {"+": a + b, "-": a - b, "*": a * b} | ({"/": a / b} if b else {})
        symbol = draw.choice(list(values))
        return f"({left} {symbol} {right})", values[symbol]

    for _ in range(200):
        text, value = formula(2)
        cents = round(value * 100)
        for off, verdict in ((0, 1), (3, 0)):
            whole, part = divmod(abs(cents + off), 100)
            claim = f"{text} = {'-' * (cents + off < 0)}{whole}.{part:02}"
            assert bench.signals(text=claim, kind="calculation")["arithmetic"] == verdict, claim


def test_more_sums_than_are_read_block_instead_of_passing_unchecked(bench):
    assert bench.blockers(text="1 + 1 = 2 " * 5_000 + "and 1 + 1 = 3") == ["too_much_arithmetic"]


@pytest.mark.parametrize(
    ("text", "source", "is_wrong"),
    [
        ("3 x $45 = $135", "Each costs $40.", True),
        ("3 * 45 = 135", "The unit price is 40.", True),
        ("200 * 15% = 30", "The fee on 200 is 12%.", True),
        ("3 nights x $40 = $120", "4 nights at $40.", True),
        ("3 x $40 = $120", "Order 17: each costs $40.", False),
        ("3 x $40 = $120, and $120 + $5 = $125", "Each costs $40, postage $5, wrapping $99.", False),
        ("200 * 1.19 = 238", "Net 200, tax 19%.", False),
        ("1,500 * 12 = 18,000", "Rent is 1500 a month, for flat 44.", False),
        ("3 x $45 = $135", "Prices include tax.", False),
    ],
)
def test_an_input_is_wrong_where_the_evidence_has_another_figure(bench, text, source, is_wrong):
    codes = bench.blockers(text=text, kind="calculation", evidence=[{"source": "list", "text": source}])
    assert codes == ["wrong_input"] * is_wrong


def test_a_figure_from_a_superseded_source_is_a_wrong_input(bench):
    evidence = [{"source": "old", "text": "$45"}, {"source": "new", "text": "$40", "supersedes": ["old"]}]
    assert bench.blockers(text="3 x $45 = $135", evidence=evidence) == ["wrong_input"]
