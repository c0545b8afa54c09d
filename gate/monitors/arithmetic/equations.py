"""Finds the sums in prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gate.monitors.arithmetic.formula import MOST_TOKENS
from gate.monitors.arithmetic.numerals import (
    EQUALS,
    FUNCTIONS,
    NUMBER_WORDS,
    SIGNS,
    Token,
    tokens_of,
    with_units,
)
from gate.monitors.text.words import word_set

_CLAUSE = re.compile(r"(?:[^\n.,;:?]++|[.,;:?](?! )|(?<=\d ):|(?<=\brs)\.)++")
_OPERATION = re.compile(
    rf"(?:[-+*/^x÷√]|plus|minus|times|by|off?|sqrt) ?(?:[a-z]{{1,3}} ?)?[-{SIGNS}(.]{{0,4}} ?\d"
)
_EQUALS = re.compile(rf"{EQUALS}|\((?:[a-z]{{3}} |[{SIGNS}])?\d")
_WORKING = re.compile(
    rf"[+*^÷√\\]|[\d)](?:!|e[-+]?\d| ?[-/x%&|\u2190-\u22ff]{{1,3}} ?[\d({SIGNS}]| [-/] )|[a-z]\d*\(|<<|>>"
    rf"|\b(?:plus|minus|times|divided|multiplied|power|choose|sum of|product of"
    rf"|{'|'.join(sorted(FUNCTIONS))})\b|\d\|"
)
_NUMBER = rf"(?:[{SIGNS}(]{{0,2}}\d|\b(?:{NUMBER_WORDS})\b)"
_WORKING_AND_RESULT = re.compile(
    rf"(?:[\d)%]|\b(?:{NUMBER_WORDS}))(?: ?[+*^÷x] ?| (?:[-/]|plus|minus|times|(?:divided|multiplied) by) )"
    rf"{_NUMBER}(?:[+*/^x\d ,()$]|[-.](?=\d)|- ){{0,80}}+(?:[^+*/^\d.\n]|\.(?! )){{1,40}}?{_NUMBER}"
    rf"|\b(?:(?:{NUMBER_WORDS}) (?:squared|cubed|factorial)|(?:root of|half of|twice|double|triple) "
    rf"(?:{NUMBER_WORDS})) (?:{EQUALS}) {_NUMBER}"
)
_PUNCTUATION = frozenset("!'~→⇒…")
_VARIABLES = word_set("price balance amount cost budget fare value income salary rate count age")
_ABOUT = ("≈", "about", "approximately", "roughly", "around", "~")
_MOST_LABEL_TOKENS = 8


class Equation(NamedTuple):
    text: str
    """Without a `left` and a `right` where it is declared to be a sum, and cannot be read as one."""
    left: list[Token]
    right: list[Token]
    sign: str = "="
    """An opening bracket in "$55 ($40 + $15)"."""
    is_approximate: bool = False
    before: str = ""
    after: str = ""


class OverBudgetError(Exception):
    """The proposal holds more arithmetic than is read."""


@dataclass(slots=True)
class Allowance:
    """Characters of clauses with a sum in them, for all the claims of one proposal."""

    characters: int = 40_000


def equations(text: str, is_declared: bool, budget: Allowance) -> Iterator[Equation]:
    """`text` is spelt out. `is_declared`: the claim calls itself a calculation."""
    unread, read_to, is_readable = [], 0, True
    for found in _in_clauses(text, is_declared, budget):
        yield found
        is_readable = is_readable and bool(found.left)
        if found.left:
            unread.append(text[read_to : min(found.left[0].start, found.right[0].start)])
            read_to = max(found.left[-1].end, found.right[-1].end)
    if is_declared and is_readable:
        for part in filter(_WORKING_AND_RESULT.search, [*unread, text[read_to:]]):
            yield Equation(part.strip(), [], [])  # "12 x 12 -> 150"


def _in_clauses(text: str, is_declared: bool, budget: Allowance) -> Iterator[Equation]:
    for clause in _CLAUSE.finditer(text):
        has_operation = _OPERATION.search(clause[0]) or (is_declared and _WORKING.search(clause[0]))
        if not has_operation or not _EQUALS.search(clause[0]):
            continue
        budget.characters -= len(clause[0])
        if budget.characters < 0:
            raise OverBudgetError
        tokens = with_units(_without_labels(tokens_of(text, *clause.span())))
        unread, read_to = clause.start(), 0
        for at, token in enumerate(tokens):
            if found := _around(text, tokens, at):
                yield found
                read_to = max(found.left[-1].end, found.right[-1].end)
            elif is_declared and token.sort == "equals":
                # "Total = 3 x 40 = 120" and "price x 2 = 80" name things; "sin(30) = 2" works something out.
                is_last = token.text == "=" and not any(
                    it.sort == "equals" for it in tokens[at + 1 : at + 40]
                )
                side = text[max(unread, read_to) : token.start]
                if is_last and side.strip()[-1:].isdigit():
                    side += text[token.start : min(clause.end(), token.end + 80)]
                if _WORKING.search(side) and re.search(r"\d", side):
                    yield Equation(text[unread : min(clause.end(), token.end + 80)].strip(), [], [])
            if token.sort == "equals":
                unread = token.end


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


def _side(tokens: list[Token], start: int, step: int) -> tuple[list[Token], Token | None]:
    """The longest run from `start` that could be a formula, and the token just past it."""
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
    return run[::step], tokens[at] if 0 <= at < len(tokens) else None


def operators(side: list[Token]) -> list[str]:
    return [it.text for at, it in enumerate(side) if it.sort == "operator" and (at or it.text == "√")]


def _around(text: str, tokens: list[Token], at: int) -> Equation | None:
    sign = tokens[at]
    is_aside = sign.sort == "open" and at > 0 and tokens[at - 1].sort == "number"
    if sign.sort != "equals" and not is_aside:
        return None
    skip = at + 1 < len(tokens) and tokens[at + 1].text in _ABOUT
    left, lead = _side(tokens, at - 1, -1)
    right, trail = _side(tokens, at + 1 + skip, 1)
    if len(right) > 1 and right[-1].sort == "operator" and not (trail and len(trail.text) == 1):
        if right[-1].text in "+-" or trail is None:  # "= 45 plus tax", or the star of a footnote
            right = right[:-1]
    elif trail and trail.sort == "opaque" and trail.text in ":\\":
        return None
    if not left or not right or (trail and trail.sort == "number" and operators(right)):
        return None
    if left[0].sort == "operator" and left[0].text != "√":
        if len(left) == 1:
            return None
        is_apart = left[0].end != left[1].start
        if lead and (is_apart or lead.end == left[0].start) and not (is_apart and _is_dash(text, lead, left)):
            return None  # the formula goes on in something that is not arithmetic, as in "y - 2 * 3 = 4"
        if left[0].text in "+*" or (lead and is_apart):
            left = left[1:]  # a bullet or a dash
    if lead and _runs_into(text, lead, left[0]):
        return None
    start, end = left[0].start, right[-1].end
    if is_aside and (len(left) > 1 or not trail or trail.sort != "close"):
        return None
    if not operators(left):
        if not operators(right) or sign.text not in "=≈(" or (trail and trail.sort == "equals"):
            return None
        left, right = right, left
    is_approximate = skip or sign.text.endswith(_ABOUT)
    before, after = text[max(0, start - 100) : start], text[end : end + 150]
    return Equation(text[start:end] + ")" * is_aside, left, right, sign.text, is_approximate, before, after)


def _is_dash(text: str, lead: Token, left: list[Token]) -> bool:
    """As in "Total - 30 + 5 = 35", where there is no figure to subtract from."""
    is_prose = lead.text.isalpha() and len(lead.text) > 1 and lead.text not in _VARIABLES | FUNCTIONS
    is_prose = is_prose and not re.search(r"\d[^.:!?\n]*\Z", text[max(0, lead.start - 80) : lead.start])
    is_prose = is_prose or lead.sort == "stop" or lead.text == "!"
    return is_prose and left[0].text == "-" and bool(operators(left[1:]))


def _runs_into(text: str, lead: Token, first: Token) -> bool:
    """Whether what stands before a formula may be a part of it that cannot be read."""
    is_apart = lead.end < first.start and first.sort == "number"
    if lead.sort == "number":  # but not "Order 12 30 + 5"
        return not (
            is_apart and re.search(r"(?:[a-z]{2}\.? |#)\Z", text[max(0, lead.start - 4) : lead.start])
        )
    if lead.sort != "opaque":
        return lead.sort == "word" and lead.end == first.start
    is_arrow = lead.text == ">" and text[max(0, lead.start - 1)] in "-=>"
    is_date_or_id = is_apart and lead.text[0].isdigit()
    return not (is_arrow or is_date_or_id or lead.text in _PUNCTUATION or lead.text[0] >= "\u2600")
