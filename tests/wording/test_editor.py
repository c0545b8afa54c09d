import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.policy.audiences import SHIPPED, term_for
from gate.wording.editor import Stretch, apply, edits_for

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
CHANCES = (0.1, 0.5, 0.75, 0.9, 0.995)


def reworded(text, p, audience="general"):
    term = term_for(SHIPPED[audience], p)
    return apply(text, edits_for(text, [Stretch(0, len(text), term, term)]))


@pytest.mark.parametrize(
    ("text", "p", "expected"),
    [
        ("The fee is definitely 12 euros.", 0.75, "The fee is probably 12 euros."),
        ("The fee is certainly not due.", 0.5, "The fee is possibly not due."),
        ("I\u2019m sure the shop is open.", 0.9, "It is very likely that the shop is open."),
        ("Clearly, the shop is open.", 0.75, "It is likely that the shop is open."),
        ("So, I think that Oslo is closer.", 0.1, "So, it is possible that Oslo is closer."),
        ("I think the shop is open.", 0.99, "The shop is open."),
        ("The fee is probably 12 euros.", 0.99, "The fee is 12 euros."),
        ("So, the fee is probably 1,200 euros.", 0.99, "So, the fee is 1,200 euros."),
        ("It likely includes tax.", 0.99, "It includes tax."),
        ("The drug is definitely safe (untested).", 0.75, "The drug is probably safe (untested)."),
        ("The fee is probably 12 euros.", 0.9, "The fee is very probably 12 euros."),
        ("Maybe the shop is open.", 0.75, "It is likely that the shop is open."),
        ('It is definitely called "Maybe Not".', 0.75, 'It is probably called "Maybe Not".'),
    ],
)
def test_words_that_do_not_fit_the_probability_are_replaced(text, p, expected):
    assert reworded(text, p) == expected


@pytest.mark.parametrize(
    ("text", "p"),
    [
        ("The fee is definitely 12 euros.", 0.99),
        ("The fee is probably 12 euros.", 0.75),
        ("The fee is 12 euros.", 0.1),
        ("It will probably rain tomorrow.", 0.99),
        ("A cold is probably harmless.", 0.99),
        ("I think that pH is below 7.", 0.99),
        ("The shop is open. The fee is probably 12 euros.", 0.99),
        ("So, I think that water is unsafe.", 0.99),
        ("The tumour is probably benign, pending biopsy.", 0.99),
        ("The drug is probably safe (untested).", 0.99),
    ],
)
def test_fair_words_bare_statements_and_hedges_that_may_be_content_stay(text, p):
    assert reworded(text, p) == text


@pytest.mark.parametrize(
    "text",
    [
        "The fee is not definitely due.",
        "I am not sure that the fee is due.",
        "I don't think the fee is due.",
        "Nobody is definitely exempt.",
        'The sign reads "It is definitely open".',
        'The sign reads "Welcome. It is definitely open.',
        "The log shows: the disk is definitely full.",
        "`x is definitely y` is invalid.",
        "```\nIt is definitely open.\n```",
        "    It is definitely open.",
        "> It is definitely open.",
        "Definitely Maybe is an album.",
        "The album is Definitely Maybe.",
        "Ana says the fee is definitely due.",
        "The fee is definitely due if it rains.",
        "Is it definitely open?",
        "You should definitely call.",
        "I believe the witness.",
        "Rain is likely on Monday.",
        "Two likely causes are wear and rust.",
        "The least likely is Oslo.",
        "The second most likely is Oslo.",
        "The drug almost definitely works.",
        "The drug quite probably works.",
        "The word definitely is an adverb.",
        "The fee is definitely 12 euros, says the vendor.",
        "There are two probably related faults.",
        "It is definitely open and probably free.",
        "Der Laden ist sicher offen.",
    ],
)
def test_words_that_are_content_or_are_not_the_authors_stay(text):
    assert {reworded(text, p) for p in CHANCES} == {text}


def test_a_hedge_goes_only_when_even_a_low_estimate_earns_it():
    text, [certain, _, likely, *_] = "The fee is probably 12 euros.", SHIPPED["general"]
    assert edits_for(text, [Stretch(0, len(text), certain, likely)]) == []
    assert edits_for(text, [Stretch(0, len(text), certain, certain)]) != []


SUBJECTS = ("the fee", "the 2nd train", "it", "Dr Likely", "the McCoy's van", "the pH")
CONTENTS = (
    *("12.50 euros", "not open", "never above -3%", 'called "I think it is definitely fine"'),
    *("set by `is probably x`", "in Certainly Street", "no more", "at 09:30", "caf\u00e9 \u5317\u4eac"),
)
LEADS = ("I am sure that ", "I think ", "it is likely that ", "perhaps ", "obviously, ")
ADVERBS = ("definitely ", "probably ", "almost certainly ", "without a doubt ")
NEW_LEADS = ("", "it is very likely that ", "it is likely that ", "it is possible that ")
NEW_ADVERBS = ("", "very probably ", "probably ", "possibly ")


def sentence(lead, subject, adverb, content):
    text = f"{lead}{subject} is {adverb}{content}."
    return text[0].upper() + text[1:]


def test_nothing_but_the_words_of_certainty_ever_changes():
    changed = []
    markers = [(lead, "") for lead in LEADS] + [("", adverb) for adverb in ADVERBS]
    parts = st.tuples(*map(st.sampled_from, (markers, SUBJECTS, CONTENTS, CHANCES, (" ", "\n\n", "  "))))

    @SEEDED
    @given(st.lists(parts, min_size=1, max_size=4), st.sampled_from(sorted(SHIPPED)))
    def holds(drawn, audience):
        text, claims, allowed = "", [], ""
        for (lead, adverb), subject, content, p, gap in drawn:
            own, term = sentence(lead, subject, adverb, content), term_for(SHIPPED[audience], p)
            claims.append(Stretch(len(text), len(text + own), term, term))
            text += own + gap
            others = [(it, "") for it in NEW_LEADS] if lead else [("", it) for it in NEW_ADVERBS]
            forms = [own, *(sentence(first, subject, second, content) for first, second in others)]
            allowed += f"(?:{'|'.join(map(re.escape, forms))}){gap}"
        result = apply(text, edits_for(text, claims))
        assert re.fullmatch(allowed, result), result
        changed.append(result != text)

    holds()
    assert sum(changed) > len(changed) / 3


PIECES = (
    *("It is definitely ", "I think the fee is ", "The fee is probably ", "Maybe it is ", "not ", "never "),
    *("open", "7", "3.5%", ". ", ". ", ".\n", "? ", ", ", ": ", '"', "\u201c", "`", "```", "Oslo ", "\u200b"),
)
CONTENT = re.compile(r'"[^"\n]*"|`[^`\n]+`|\d[\d.%]*|\b(?:not|never|Oslo|fee|open)\b|[?:\u201c\u200b]')


@SEEDED
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.sampled_from(CHANCES))
def test_in_any_jumble_content_survives_and_a_second_pass_changes_nothing(text, p):
    once = reworded(text, p)
    assert CONTENT.findall(once) == CONTENT.findall(text)
    assert reworded(once, p) == once


@pytest.mark.parametrize("audience", SHIPPED.values(), ids=SHIPPED)
def test_a_higher_probability_never_gets_a_weaker_phrase(audience):
    bands = [term_for(audience, step / 1000).band for step in range(1001)]
    assert bands == sorted(bands)
    assert all(low <= step / 1000 <= high for step, (low, high) in enumerate(bands))
