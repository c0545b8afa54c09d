"""Finds the sums in prose. Where a reading is in doubt, it says so, and no finding rests on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gate.monitors.formula import MOST_TOKENS
from gate.monitors.numerals import Token, tokens_of

_OPERATION = re.compile(
    r"[\d)%] ?[a-z€$£ ]{0,40}"
    r"(?:[-+*/^x\u00d7\u00f7\u00b7\u2013]|\*\*|plus|minus|times|by|off?) ?[-$€£¥₹(.]{0,3} ?\d"
)
_EQUALS = re.compile(r"[=≈]|\b(?:equals?|is|makes|comes to)\b")
_CLAUSE_END = re.compile(r"\n|(?<=[.,;:?]) ")
_BOLD = re.compile(r"(?<![\d)] )(?<![\d)])\*\*|\*\*(?! ?[\d(])")
_BULLET = re.compile(r"^[-*+\u2022] ")
_MOST_UNIT_WORDS = 3
_MOST_LABEL_TOKENS = 8


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Beside these, the figures do not mean what they would alone.
_LABELS = _words(
    "january february march april may june july august september october november december "
    "am pm version v r remainder squared cubed factorial"
)
_FUNCTIONS = _words("sqrt root half twice double square log ln sin cos tan mod modulo base binary hex octal")
_DENIALS = _words("not false wrong incorrect")
_NOT_UNITS = _words("and or so then but if when to from with") | _LABELS | _FUNCTIONS
_MEASURES = [
    _words("second sec s minute min hour hr h day week month year"),
    _words("mm cm m meter metre km kilometer kilometre inch inche foot feet ft yard mile"),
    _words("mg g gram kg kilogram lb pound oz ounce ton tonne"),
    _words("ml l liter litre cup gallon pint"),
    _words("bit byte kb mb gb tb kib mib gib"),
    _words("$ € £ ¥ ₹ cent pence"),
]
_CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£"}
_ABOUT = ("≈", "about", "approximately", "roughly", "around", "~")


class Equation(NamedTuple):
    text: str
    left: list[Token]
    right: list[Token]
    is_approximate: bool
    is_truncated: bool
    is_certain: bool
    """Whether it can only be a sum: "pages 10-12 = 3" and "2 hours + 30 minutes = 150 minutes" are not."""


class OverBudgetError(Exception):
    """The proposal holds more arithmetic than is read."""


@dataclass(slots=True)
class Budget:
    """Characters of clauses with a sum in them, for all the claims of one proposal."""

    characters: int = 40_000


def equations(text: str, is_declared: bool, budget: Budget) -> Iterator[Equation]:
    """`is_declared`: the claim calls itself a calculation."""
    for line in _CLAUSE_END.split(text.lower()):
        if not _EQUALS.search(line):
            continue
        line = _BULLET.sub("", " ".join(_BOLD.sub("", line).split()))
        if not _OPERATION.search(line):
            continue
        budget.characters -= len(line)
        if budget.characters < 0:
            raise OverBudgetError
        tokens = with_units(_without_labels(tokens_of(line)))
        for at, token in enumerate(tokens):
            if token.sort == "equals" and (found := _around(line, tokens, at, is_declared)):
                yield found


def _without_labels(tokens: list[Token]) -> list[Token]:
    """Drops "(certificate)" from "$833 - $250 (certificate) = $583"."""
    kept: list[Token] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        if token.sort == "open" and kept and kept[-1].sort in ("number", "close"):
            inside = [it.sort for it in tokens[at + 1 : at + 2 + _MOST_LABEL_TOKENS]]
            if "close" in inside and "word" in inside[: (size := inside.index("close"))]:
                if "operator" not in inside[:size] or "number" not in inside[:size]:
                    at += size + 2
                    continue
            elif kept[-1].end == token.start:
                kept.append(Token("operator", "*", token.start, token.start))
        kept.append(token)
        at += 1
    return kept


def with_units(tokens: list[Token]) -> list[Token]:
    """Notes the word after each number, and drops it from "3 nights x 40 euros = 120"."""
    kept: list[Token] = []
    at = 0
    while at < len(tokens):
        kept.append(token := tokens[at])
        at += 1
        end = at
        while token.sort == "number" and end < min(len(tokens), at + _MOST_UNIT_WORDS):
            word = tokens[end].text
            if tokens[end].sort != "word" or word in _NOT_UNITS:
                break
            end += 1
        if end > at:
            unit = tokens[at].text.removesuffix("s") or "s"
            if unit in _CURRENCIES:
                token.currency = _CURRENCIES[unit]
            elif len(unit) > 1 or any(unit in it for it in _MEASURES):
                token.unit = unit
            else:
                continue  # a variable, as in "2 y + 3"
            if end < len(tokens) and tokens[end].sort in ("operator", "equals", "close"):
                at = end
    return kept


def _side(tokens: list[Token], start: int, step: int) -> tuple[list[Token], int]:
    """The longest run from `start` that could be a formula, and the index just past it."""
    inward, outward = ("open", "close") if step > 0 else ("close", "open")
    run: list[Token] = []
    depth, at = 0, start
    while 0 <= at < len(tokens) and len(run) <= MOST_TOKENS:
        sort = tokens[at].sort
        after_operand = bool(run) and run[-1].sort in ("number", outward)
        if sort == inward and not after_operand:
            depth += 1
        elif sort == outward and depth:
            depth -= 1
        elif sort != "operator" and (sort != "number" or after_operand):
            break
        run.append(tokens[at])
        at += step
    return run[::step], at


def _around(line: str, tokens: list[Token], at: int, is_declared: bool) -> Equation | None:
    left, before = _side(tokens, at - 1, -1)
    if not left:
        return None
    sign = tokens[at]
    skip = at + 1 < len(tokens) and tokens[at + 1].text in _ABOUT
    right, after = _side(tokens, at + 1 + skip, 1)
    if not right or not _has_edges(tokens, before, after, left):
        return None
    text = line[left[0].start : right[-1].end]
    if not _operators(left):
        if (
            not _operators(right)
            or sign.text != "="
            or (after < len(tokens) and tokens[after].sort == "equals")
        ):
            return None
        left, right = right, left
    lead = [it.text for it in reversed(tokens[max(0, before - 2) : before + 1])]
    trail = [it.text for it in tokens[after : after + 3]]
    is_certain = _units_agree(left, right) and not _changes_meaning(lead, trail)
    return Equation(
        text,
        left,
        right,
        skip or sign.text.endswith(_ABOUT),
        after < len(tokens) and tokens[after].text == "...",
        is_certain and _is_a_sum(left, right, sign, is_declared),
    )


def _has_edges(tokens: list[Token], before: int, after: int, left: list[Token]) -> bool:
    """False where the formula goes on in something that is not arithmetic, as in "y - 2 * 3 = 4"."""
    if left[0].sort == "operator" and (len(left) == 1 or left[0].end != left[1].start):
        return False
    if before >= 0:
        edge = tokens[before]
        if edge.sort in ("number", "opaque") or (edge.sort == "word" and edge.end == left[0].start):
            return False
    return after >= len(tokens) or tokens[after].sort != "number"


def _changes_meaning(lead: list[str], trail: list[str]) -> bool:
    """As in "the root of 9 + 7", "May 30 + 3", "is 2 more than" and "is false". Nearest words first."""
    return (
        not _LABELS.isdisjoint([*lead[:1], *trail[:1]])
        or not _FUNCTIONS.isdisjoint([*lead, *trail])
        or "than" in trail[:2]
        or (trail[:1] == ["is"] and not _DENIALS.isdisjoint(trail))
    )


def _operators(side: list[Token]) -> list[int]:
    return [at for at, token in enumerate(side) if at and token.sort == "operator"]


def _units_agree(left: list[Token], right: list[Token]) -> bool:
    units = {unit for it in (*left, *right) for unit in (it.unit, it.currency) if unit}
    if any(len(units & measure) > 1 for measure in _MEASURES):
        return False
    counted = {it.unit for it in left if it.unit}
    result = right[-1].currency or right[-1].unit
    only_adds = all(left[at].text in "+-" for at in _operators(left))
    # "2 adults + 1 child = $300" is a price, not a count.
    return not (counted and only_adds and result) or any(result in (it.unit, it.currency) for it in left)


def _is_a_sum(left: list[Token], right: list[Token], sign: Token, is_declared: bool) -> bool:
    """Not a range, a date, a score or a size."""
    operators = _operators(left)
    symbols = {left[at].text for at in operators}
    is_tight = all(left[at - 1].end == left[at].start for at in operators)
    has_money = any(it.currency or it.is_percent for it in left)
    if is_declared:
        return True
    if symbols == {"-"}:
        values = [it.values[0] or 0 for it in left if it.sort == "number"]
        if values == sorted(values):
            return right[0].text == "-"
        return sign.text == "=" and (not is_tight or left[-1].end == sign.start or has_money)
    if has_money:
        return True
    if symbols == {"/"} and is_tight:
        return sign.text in ("=", "≈") and not right[-1].unit and not right[-1].currency
    return sign.text != "is" or not right[-1].unit
