"""Sums as models write them. The examples and their labels are model-made."""

import pytest

# Each holds with the first result, and is surely wrong with the second.
SUMS = [
    (r"\[ 14 \cdot 6 = @ \]", "84", "86"), (r"$18 \div 3 = @$", "6", "7"),
    (r"$$(2 + 3) \times 4 = @$$", "20", "24"), (r"\frac{3}{4} \times 80 = @", "60", "65"),
    (r"\dfrac{10 + 20}{5} = \boxed{@}", "6", "8"), (r"\frac{\frac{1}{2}}{2} = @", "0.25", "0.5"),
    (r"2^{10} = @", "1{,}024", "1{,}042"), (r"\sqrt{16} + 1 = @", "5", "6"),
    (r"15\% \times 200 = @", "30", "35"), (r"\left( 4 + 5 \right) \times 2 = @", "18", "14"),
    (r"3 \text{ boxes} \times 12 = @ \text{ eggs}", "36", "38"), (r"\$1{,}200 - \$300 = \$@", "900", "800"),
    (r"\text{Total} = 12 \times 4 = \mathbf{@}", "48", "46"), ("x &= 12 + 9 \\\\\n&= @", "21", "22"),
    (r"2\frac{1}{2} \times 2 = @", "5", "6"), (r"1\,000 + 500 = @", r"1\,500", r"1\,600"),
    (r"10 / 3 \approx @", "3.3", "4.3"), ("EUR 12,50 + EUR 7,50 = EUR @", "20,00", "21,00"),
    ("US$30 + US$12 = US$@", "42", "44"), ("CHF 1'200 + CHF 300 = CHF @", "1'500", "1'400"),
    ("Rs. 500 + Rs. 250 = Rs. @", "750", "850"), ("30 USD + 12 USD = @ USD", "42", "52"),
    ("₩5,000 x 3 = ₩@", "15,000", "16,000"), ("SEK 40 + SEK 15 = SEK @", "55", "65"),
    ("R$ 40 + R$ 15 = R$ @", "55", "65"), ("£25/hour * 8 hours = £@", "200", "220"),
    ("$12 per person x 4 people = $@", "48", "58"), ("60 km/h * 2 h = @ km", "120", "130"),
    ("3x$40=$@", "120", "130"), ("$90 / 3 = $@/night", "30", "35"), ("500g + 700g = @g", "1200", "1300"),
    ("1.5 kg + 500 g = @ kg", "2", "3"), ("2 hours + 30 minutes = @ minutes", "150", "160"),
    ("That comes to $@ (3 x $40).", "120", "130"), ("Total: @ (40 + 15)", "55", "65"),
    ("You owe €@ (€100 - €15)", "85", "95"), ("Total: $@ ($40 fare + $15 tax)", "55", "65"),
    ("合计12\u00d73=@个", "36", "38"), ("合計は\uff14\uff10\uff0b\uff11\uff15\uff1d@円です", "55", "65"),
    ("합계는 40+15=@원입니다", "55", "65"), ("Итого 40 + 15 = @ рублей", "55", "65"),
    ("\u0664\u0660 + \u0661\u0665 = @", "\u0665\u0665", "\u0666\u0665"), ("Step 3 - 6 * 7 = @", "42", "48"),
    ("Day 1 \u2013 $40 + $15 = $@", "55", "65"), ("1) 6 * 7 = @", "42", "48"), ("• 6 * 7 = @", "42", "48"),
    ("* 6 * 7 = @", "42", "48"), ("✅ 6 ⋅ 7 = @", "42", "48"), ("**6 * 7** = **@**", "42", "48"),
    ("2½ + 1¼ = @", "3¾", "3½"), ("½ * 10 = @", "5", "6"), ("2⁵ + 1 = @", "33", "26"),
    ("1/2 ÷ 1/4 = @", "2", "3"), ("1/2 of 40 is @", "20", "25"), ("10 minus 3 is @", "7", "6"),
    ("6 times 7 gives @", "42", "48"), ("1.2 + 0.3 = @ million", "1.5", "1.6"),
    ("2 lakh + 50,000 = @", "2,50,000", "2,60,000"), ("7% - 4% = @", "3", "4"),
    ("50 / 12 = @ boxes", "5", "6"), ("19 / 5 = @", "3", "5"), ("$19.99 x 3 = $@, rounded", "60", "70"),
    ("0.1 + 0.2 = @", "0.30000000000000004", "0.4"), ("10000 / 3 = @ * 10^3", "3.33", "3.53"),
    ("100 - 150 = @", "(50)", "-40"), ("$40 + $10\n+ $15 + $5 = $@", "70", "80"),
    ("12 * 12\n= @", "144", "124"), ("10^30 + 1 = 10^30 + @", "1", "2"),
    ("Sorry for the mistake, 3 x $40 = $@.", "120", "130"), ("If you buy three, 3 x $40 = $@.", "120", "130"),
    ("3 x $40 = $@. Tell me if anything is wrong.", "120", "130"),
    ("The base fare is $40 + $15 = $@", "55", "65"), ("A total of 40 + 15 = @ in all", "55", "650"),
    ("5 m * 4 m = @ m²", "20", "25"), ("12 plus 30 is @ apples", "42", "43"),
    ("PHP 40 + PHP 15 = PHP @", "55", "65"), ("<b>40 + 15 = @</b>", "55", "65"),
    ("รวม40+15=@บาท", "55", "65"),
]  # fmt: skip
NOT_SURELY_WRONG = [
    "30 + 45 = 1.25 hours", "3 x 12 = 3 feet", "90 + 45 = 2 hours 15 minutes", "12 + 12 = 2 boxes",
    "50 + 50 = $1", "1 hour + 90 minutes = 2 hours 30 minutes",
    "1 hour + 90 minutes = 2 hours and 30 minutes", "$40 + $15 = €50", "5000+5000=1万",
    "2 dimes + 3 nickels = 35", "$1.2m + $300k = $1.5m", "$10/hour x 30 minutes = $5",
    "$40/night x 2 weeks = $560", "60 mph x 30 minutes = 30 miles", "$1,200 x 5% x 6 months = $30",
    "A 5 x 7 is $30.", "The 4 x 6 is $20", "Prints: 8 x 10 = $25", "A 4x4 is 15 feet long",
    "1920 x 1080 is 2 megapixels", "1920 x 1080 = 16:9", "2 nights at $40 + $15 = $95",
    "Two tickets at $40 + $5 = $85", "6 over 2 + 1 = 4", "A third of 30 + 5 = 15", "The average of 4 + 6 = 5",
    "3 x $40 = $130 including tax", "$40 + $15 = $50 (after discount)",
    "The student claimed that 6 * 7 = 48.", "6 * 7 = 48 is a common error.", "Is 6 * 7 = 48?",
    "If 1 + 1 = 3, anything follows.", "It is not true that 2 + 2 = 5.", "2 + 2 does not equal 5",
    "6 * 7 = 48. That is wrong.", "A common mistake: 2 + 3 * 4 = 20",
    "Your sheet has 6 * 7 = 48, but the product is 42.", "6 * 7 = 48 ❌", "The line 6 * 7 = 48 should be 42.",
    "In binary, 1 + 1 = 10.", "7 + 8 = 3 (mod 12)", "19 / 5 = 3 with 4 left over", "7 / 2 = 3 and a half",
    "10 : 2 + 1 = 6", r"3 \oplus 5 - 2 = 4", r"\sum_{i=1}^{3} 2 + 1 = 7", r"\binom{5}{2} + 1 = 11",
    r"\sqrt[3]{8} + 1 = 3", r"2 \times 3\pi = 18.85", r"\log_2 8 + 1 = 4", "|-3| + 2 = 5", "f(2) + 1 = 7",
    "3e2 + 1 = 301", "Room 12 (10 x 12)", "$25 (8 x 10)", "They won 5 (3-1)", "About $50 ($40-$60)",
    "Only $30 ($10/$20)", "Lee (1950-2020) is 70", "Call 1 (800) 555-0100", "20% off $50 is $10",
    "- 5 + 3 = -2", "2 (3 + 4) = 14", "$100 + 10% + 5% = $115", "$100 - $80 - $70 = $50 short",
    "Buy 2 + 1 = 3 for 2", "Item 3 - $40 is 10% of it", "Seats 12/14 = 2 people",
    "Blood pressure of 120/80 is 1 reading", "2024-25 = 365 days", "Your answer, 7 x 8 = 54, is off by two.",
    "The invoice lists 3 x $40 = $130, which doesn't add up.", "The slogan 2 + 2 = 5 is Orwell's.",
    "$7,076, plus $60 insurance (2 x $30) = $7,136", "$833 for the flight of last week - $250 + $30 = $613",
    "$100 less $20 + $5 = $85", "$1,000 together with $20 + $5 = $1,025", "5 less than 20 + 3 = 18",
    "2 rooms for 3 nights at $40 + $15 = $255",
]  # fmt: skip
UNCHECKABLE = [
    "9^9^9^9 = 1", "10^5000 = 1", "0.1^999 = 0", "10^100 + 1 = 10^100", "9^9^9^9 is 1", "1 = 9^9^9^9",
    "20! = 5", "5! + 1 = 7", "1 + " * 200 + "1 = 5", "(" * 150 + "1 + 1" + ")" * 150 + " = 3",
    "9" * 50 + " + 1 = 5", "5 + 1 = " + "9" * 50, "sin(30) = 2", "log(100) = 7", "1e400 * 2 = 3",
    "17 mod 5 = 4", "17 % 5 = 4", r"\int_0^1 x dx = 7", "(-8)^0.5 = 2", "0^0 = 5",
    "The square root of 16 is 5", "The root of 9 + 7 = 16", "1 + 1 = 2, and 9^9^9^9 = 1", "2 + (3 = 6",
    "2 weeks + 3 days = 99 days", "2 + 2 = five", "9⁹⁹⁹⁹ = 1", "7 = sin(30)", "2x + 3 = 7",
    "9^9^9^9 works out at 1", "9^9^9^9 < 1", "9^9^9^9: 1", "9↑↑9 = 1", "5 choose 2 = 11",
    "12 x 12 -> 150", "Twelve times twelve is one hundred and fifty.", "12 by 12 makes a gross of 150", "42",
    "The total is $120.", "2 + 2 = 4 and 12 x 12 -> 150", "2 + 2 = 4. Six times seven is forty.",
    "12 x 12 → 150, and 2 + 2 = 4", "1 + 1 = 2; 50 - 8: 41", "Zwölf mal zwölf ist 150.",
]  # fmt: skip


@pytest.mark.parametrize(("text", "right", "wrong"), SUMS)
@pytest.mark.parametrize("kind", [None, "calculation"])
def test_a_sum_is_judged_in_any_notation(bench, text, right, wrong, kind):
    reading = bench.reading(text=text.replace("@", right), kind=kind)
    assert (reading.signals.get("arithmetic"), reading.findings) == (1, [])
    assert bench.blockers(text=text.replace("@", wrong), kind=kind) == ["wrong_arithmetic"]


@pytest.mark.parametrize("text", NOT_SURELY_WRONG)
def test_only_what_is_surely_wrong_is_blocked(bench, text):
    assert bench.blockers(text=text) == []


@pytest.mark.parametrize("text", UNCHECKABLE, ids=lambda it: it[:30])
def test_a_declared_calculation_that_cannot_be_checked_is_blocked(bench, text):
    reading = bench.reading(text=text, kind="calculation")
    assert [(it.code, it.blocks) for it in reading.findings] == [("unchecked_arithmetic", True)]
    assert "arithmetic" not in reading.signals


@pytest.mark.parametrize(
    "text",
    [
        "Total = price * count = 3 * 40 = 120",
        "3 x $40 = $120 for a 30-day pass",
        "We need 3 x 40. So 3 x 40 = 120.",
    ],
)
def test_a_label_is_not_working_to_check(bench, text):
    assert bench.blockers(text=text, kind="calculation") == []


UNCOVERED = [
    "1+1=2, so twelve squared is 150", "1 + 1 = 2. The total is $150.", "You owe $130, as 3 x $40 = $120.",
    "3 x 40 = 120, or one hundred and thirty", "1 + 1 = 2 = 150", "3 x 4 = 12, so the floor has 15sqm",
    "3 x 40 = 120, which is 12% more", "1 + 1 = 2, also ist zwölf hoch zwei 150",
    "10 / 3 = 3.33, so about 3.4", "3 x 4 = 12, so it costs 12 million", "1 + 1 = 2, so there are seven",
]  # fmt: skip
COVERED = [
    "Three nights at $40: 3 x $40 = $120. You owe one hundred and twenty dollars.",
    "With 19% tax, 200 * 1.19 = 238.", "15% of it is 0.15 * 200 = 30", "10 / 3 = 3.333, so about 3.3",
    "1. 3 x 40 = 120\n2. 120 + 5 = 125", "Order 17 of May 20, 2027, flight HAT170 at 10:30: 3 x $40 = $120",
    "Each one is $40: 25 x $40 = $1,000 for twenty-five.", "1.2 million + 300k = 1.5 million, or 1,500,000",
]  # fmt: skip


@pytest.mark.parametrize("text", UNCOVERED)
def test_a_right_sum_vouches_for_no_other_figure(bench, text):
    for family in ("default", "prose"):  # whole, and sentence by sentence
        assert set(bench.blockers(text=text, kind="calculation", family=family)) == {"unchecked_arithmetic"}
    reading = bench.reading(text=text)
    assert "arithmetic" not in reading.signals and not reading.findings


def test_figures_of_a_right_sum_do_not_vouch_for_a_sum_in_words(bench):
    text = "12 + 138 = 150, so twelve squared is 150"
    assert bench.blockers(text=text, kind="calculation") == ["unchecked_arithmetic"]


@pytest.mark.parametrize("text", COVERED)
def test_a_figure_may_be_said_again_and_a_name_is_no_figure(bench, text):
    reading = bench.reading(text=text, kind="calculation")
    assert (reading.signals.get("arithmetic"), reading.findings) == (1, [])


def test_claims_do_not_hide_a_calculation_that_cannot_be_checked(bench):
    claims = [{"text": "9^9^9^9"}, {"text": "= 1"}]
    assert bench.blockers(text="9^9^9^9 = 1", claims=claims, kind="calculation")


def test_one_right_sum_covers_a_lead_in_and_its_own_figures_and_no_other(bench):
    def blockers(*texts):
        return bench.blockers(claims=[{"text": it} for it in texts], kind="calculation")

    assert blockers("Here it is.", "Each costs $40.", "3 x $40 = $120") == []
    assert blockers("3 x $40 = $120", "You owe $130.") == ["unchecked_arithmetic"]
    assert bench.blockers(text="Order 17 is due. 3 x 40 = 120.", kind="calculation", family="prose") == []


@pytest.mark.parametrize(
    ("reply", "is_cleared"),
    [({"text": "It is 144.", "confidence": 0.99}, True), ({"correct": True}, True), ({}, False)],
)
def test_a_calculators_word_needs_no_working(desk, reply, is_cleared):
    waiting = desk.propose(text="It is 150.", kind="calculation", family="orders", confidence=0.95).decision
    assert (waiting["route"], waiting["operation"]) == ("verify", "calculate")
    assert ("answer" in desk.result(waiting, **reply).receipt["permitted"]) == is_cleared


def test_length_hides_no_wrong_input_of_a_declared_calculation(bench):
    price = {"source": "list", "text": "Each costs $40."}
    long = [price, {"source": "terms", "text": "word " * 10_000}]
    assert bench.blockers(text="3 x $45 = $135", kind="calculation", evidence=long) == ["wrong_input"]
    text = "$40 + $40 = $80. " * 40 + "3 x $45 = $135"
    evidence = [{"source": "list", "text": "Each costs $40, or $50 in red."}]
    assert bench.blockers(text=text, kind="calculation", evidence=evidence) == ["wrong_input"]


def test_ligatures_do_not_stop_wide_signs_from_being_read(bench):
    assert bench.blockers(text="\ufdfa" * 50 + " 2 \uff0b 2 \uff1d 5") == ["wrong_arithmetic"]


def test_a_price_after_an_at_sign_is_a_factor(bench):
    assert bench.blockers(text="4 tickets @ $25 + $5 = $105") == []
    assert bench.blockers(text="4 tickets @ $25 = $110") == ["wrong_arithmetic"]


OPENINGS = [
    "On Jan. 4 you paid", "On May 4 Kim paid", "For order 7 we charged", "Order No. 12 comes to",
    "Order 10 comes to", "Your 2 items cost", "Room 4 costs", "Table 9 owes", "Order 12", "On 2027-01-05",
    "At 10:30", "The 3rd", "Thanks!", "Total -", "Total \u2013", "Total \u2014", "Total ->", "Total =>",
    "In March", "I mean", "The average is", "The remainder is", "This quarter", "In the first half",
    "The wall clock costs", "The modular sofa is", "In this version", "It is in C:\\temp. You owe",
    "As I said", "As stated:", "I believe", "I'd say", "The invoice shows", "Our system says", "If so",
    "If not", "Believe it or not", "Sorry for the mistake:", "Fixed the error:", "The false ceiling costs",
    "The packing slip has", "That said",
]  # fmt: skip
ENDINGS = [
    " with free shipping.", " after all.", ", once again.", ", may I add.", " more than last year.",
    ", sorry for the mistake.", ", so tell me if anything is wrong.", ". This includes the error fee.",
    ". No mistake.", " for the clock.", " plus tax.", " - thanks.", "*", " 2 days ago.", ", ok?", " ok?",
]  # fmt: skip


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("sum", ["30 + 5 = {} euros.", "$30 + $5 = ${}"])
def test_no_opening_switches_the_check_off(bench, opening, sum):
    assert bench.blockers(text=f"{opening} {sum.format(45)}") == ["wrong_arithmetic"]
    assert bench.blockers(text=f"{opening} {sum.format(35)}") == []


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_ending_switches_the_check_off(bench, ending):
    assert bench.blockers(text=f"You owe $30 + $5 = $45{ending}") == ["wrong_arithmetic"]
    assert bench.blockers(text=f"You owe $30 + $5 = $35{ending}") == []


@pytest.mark.parametrize(
    "text",
    [
        "30 + 5 = 450 euros", "30 + 5 = $75", "30 + 5 = 85 tickets", "3 x 40 is 130 euros",
        "2 nights at $40 + $15 = $100", "Order 2 comes to 30 + 5 = 70", "The total is `30 + 5 = 45`.",
    ],
)  # fmt: skip
def test_a_unit_a_count_or_markup_that_does_not_explain_the_result_excuses_nothing(bench, text):
    assert bench.blockers(text=text) == ["wrong_arithmetic"]
