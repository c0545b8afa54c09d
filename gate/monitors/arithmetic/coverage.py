"""A right sum vouches for its own figures and for no other: finds those that it leaves unchecked."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from gate.monitors.arithmetic.equations import Equation
from gate.monitors.arithmetic.numerals import LABELS, MONTHS, NUMBER_WORDS, SCALES, Token, tokens_of
from gate.monitors.text.meaning import normalise

_NO_QUANTITY = re.compile(
    rf"{LABELS}\d++(?![.,]\d)|^\W{{0,4}}\d\d?[.)] |\b\d{{1,3}}-(?:hour|day|night|week|month|year)\b"
    rf"|\b(?:(?:{MONTHS}) \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)? (?:{MONTHS}))\b(?:,? \d{{4}}\b)?"
    r"|\b\d{1,4}(?:st|nd|rd|th)\b|\b(?:each|every|this|that|the|which|no|any) one\b|\bone (?:of|moment)\b"
    r"|\b(?:\d{4}-\d\d-\d\d\w*|\d\d?/\d\d?/\d{4}|\d\d?(?::\d\d){1,2}|\d{3}-\d{3}-\d{4}|\d+[a-z]+\d\w*[a-z]\w*)\b",
    re.MULTILINE,
)
_IN_WORDS = re.compile(
    rf"\b(?!(?<=\d )(?:{'|'.join(SCALES)}))(?:{NUMBER_WORDS})\b"
    rf"(?:(?:[ -]|(?<=hundred) and )(?:{NUMBER_WORDS})\b){{0,12}}"
)
_MOST_PLACES = 4


def figures_of(sums: Iterable[Equation]) -> set[Decimal]:
    """With the ways to say them again: rounded, and a rate as a percentage."""
    figures: set[Decimal] = set()
    for value in {it for found in sums for token in (*found.left, *found.right) for it in _values(token)}:
        figures.add(value)
        if value != int(value):
            figures.update(round(value, places) for places in range(_MOST_PLACES) if value >= 1)
            figures.add(abs(value - 1))  # 19% enters a sum as 1.19
    return figures


def leaves_figures(text: str, checked: set[Decimal]) -> bool:
    """`text` is spelt out. Labels, dates and ids are no figures."""
    text = _IN_WORDS.sub(lambda it: _in_digits(it[0]), _NO_QUANTITY.sub(" ", text))
    return any(
        checked.isdisjoint(_values(it))
        for it in tokens_of(text)
        if it.sort != "word" and re.search(r"\d", it.text)
    )


def _values(token: Token) -> Iterator[Decimal]:
    for value in token.values if token.sort == "number" else ():
        if value is not None:
            yield from (value, value / 100) if token.is_percent else (value * token.scale,)


def _in_digits(words: str) -> str:
    total = group = 0
    for word in normalise(words).split():
        if word.isdecimal():
            group += int(word)
        elif (scale := SCALES.get(word, 1)) > 100:
            total, group = total + (group or 1) * scale, 0
        else:
            group = (group or 1) * scale
    return str(total + group)
