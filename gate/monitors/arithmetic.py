"""Recomputes the sums in a claim, and checks their inputs against its evidence."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject, excerpt
from gate.monitors.equations import Equation, equations, with_units
from gate.monitors.formula import NotArithmeticError, evaluate
from gate.monitors.meaning import normalise
from gate.monitors.numerals import Token, tokens_of
from gate.monitors.reading import Finding
from gate.monitors.sources import Cited, Sources
from gate.monitors.words import plain, unquoted

_DIGIT = re.compile(r"\d")
_POWERS = str.maketrans({"²": "^2", "³": "^3"})
_CONSTANTS = frozenset((0, 1, 7, 12, 24, 52, 60, 100, 365, 1_000, 1_024, 3_600))
_SMALL_COUNT = 12
_MOST_INPUTS = 64
_RATES = ((0, 1), (1, 1), (1, -1))  # (base, sign): 15% enters a sum as 0.15, 1.15 or 0.85


class Arithmetic:
    signals = {"arithmetic": Signal(1), "inputs_supported": Signal(1, "share", 0.75, 0.5)}

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def read(self, claim: Subject) -> Report:
        text, kind = claim.text, claim.fields.kind
        if kind == "code" or not _DIGIT.search(text):
            return NOTHING
        text = text if text.isascii() else text.translate(_POWERS)
        is_declared = kind == "calculation"
        right: list[Equation] = []
        wrong: list[str] = []
        for equation in equations(plain(text) if is_declared else unquoted(text), is_declared):
            try:
                if (truth := _correction(equation)) is None:
                    right.append(equation)
                elif equation.is_certain:
                    wrong.append(f"{excerpt(equation.text)} is wrong: it comes to {truth}")
            except NotArithmeticError:
                continue
        if not right and not wrong:
            return NOTHING
        signals = {"arithmetic": 0.0 if wrong else 1.0}
        findings = [Finding("arithmetic", "wrong_arithmetic", "calculation", True, it) for it in wrong[:3]]
        if right and claim.fields.evidence:
            cited = self._sources.weigh(claim.fields.evidence, claim.context)
            figures = claim.context.once("figures", cited, _Figures)
            if figures.known and (inputs := _inputs(right, claim)):
                absent = [it for it in inputs if not figures.bears_out(it)]
                signals["inputs_supported"] = 1 - len(absent) / len(inputs)
                findings += _wrong_inputs(absent, right, figures)
        return Report(signals, findings)


def _correction(equation: Equation) -> str | None:
    """The true value, unless the equation holds in either notation."""
    truths = []
    for notation in (0, 1):
        try:
            truth = evaluate(equation.left, notation)
            if _holds(truth, equation, notation):
                return None
        except ZeroDivisionError:
            return "a division by zero"
        except NotArithmeticError:
            continue
        is_percent = len(equation.right) == 1 and equation.right[0].is_percent
        truths.append(f"{float(truth) * 100:.12g}%" if is_percent else f"{float(truth):.15g}")
    if not truths:
        raise NotArithmeticError
    return truths[0]


def _holds(truth: Decimal, equation: Equation, notation: int) -> bool:
    stated = evaluate(equation.right, notation)
    if abs(truth - stated) <= abs(truth).scaleb(-20):
        return True
    # In "3 * 4 = 12 + 1 = 13" the first result is 12.
    is_negative = equation.right[0].text == "-"
    first = equation.right[is_negative]
    if (shown := first.values[notation]) is None:
        return False
    step = Decimal(1).scaleb(int(shown.as_tuple().exponent))
    slack = step / 2
    if equation.is_approximate:
        last_digit = Decimal(1).scaleb(int(shown.normalize().as_tuple().exponent))
        slack = max(slack, shown / 100, min(last_digit / 2, shown / 10))
    truth = (-truth if is_negative else truth) / first.scale
    values = [truth]
    if first.is_percent:  # both "30 / 200 = 15%" and "30 / 200 * 100 = 15%" are usual
        values = [truth * 100, *(truth for token in equation.left if token.values[0] == 100)]
    may_be_cut = equation.is_truncated or step < Decimal("0.1")
    return any(abs(it - shown) <= slack or (may_be_cut and 0 < it - shown < step) for it in values)


def _amounts(token: Token) -> list[Decimal]:
    return [value * token.scale for value in token.values if value is not None]


def _sort_of(token: Token) -> str:
    return "%" if token.is_percent else "money" if token.currency else token.unit


class _Figures:
    """The numbers in the evidence that is in force."""

    def __init__(self, cited: list[Cited]) -> None:
        self.known: set[Decimal] = set()
        by_sort: dict[str | None, set[Decimal]] = {None: set()}
        for text in (it.item.text for it in cited if it.is_live and it.item.text):
            for token in with_units(tokens_of(plain(text).lower())):
                if token.sort == "number":
                    amounts = _amounts(token)
                    self.known.update(amounts)
                    if token.is_percent:
                        self.known.update(base + sign * amounts[0] / 100 for base, sign in _RATES)
                    by_sort.setdefault(_sort_of(token), set()).add(amounts[0])
                    by_sort[None].add(amounts[0])
            self.known.update(Decimal(it) for it in normalise(text).split() if it.isdecimal() and len(it) < 3)
        self._by_sort = {sort: sorted(values) for sort, values in by_sort.items()}

    def bears_out(self, token: Token) -> bool:
        return any(
            it in self.known or (token.is_percent and it / 100 in self.known) for it in _amounts(token)
        )

    def rival(self, token: Token, used: set[Decimal]) -> Decimal | None:
        """A like figure that the sum leaves out. Without one, the input may simply come from the request."""
        value, sort = _amounts(token)[0], _sort_of(token)
        is_count = sort not in ("%", "money") and value <= _SMALL_COUNT and value == int(value)
        if is_count and not sort:
            return None
        values = self._by_sort.get(sort) if sort else None
        values = values or ([] if is_count else self._by_sort[None])
        start = bisect_left(values, value / 10)
        like = [it for it in values[start : start + 4 * _MOST_INPUTS] if it <= value * 10 and it not in used]
        return min(like, key=lambda it: abs(it - value), default=None)


def _results(text: str) -> set[Decimal]:
    found = equations(plain(text), True)
    return {amount for it in found for token in it.right[:2] for amount in _amounts(token)}


def _inputs(sums: list[Equation], claim: Subject) -> list[Token]:
    """The operands that are neither an earlier step's result nor a constant such as 12 or 100."""
    context = claim.context
    derived = [context.once("results", text, _results) for text in (claim.whole, context.proposal.text or "")]
    inputs = []
    for equation in sums:
        own = {amount for token in equation.right for amount in _amounts(token)}
        for token in equation.left:
            if token.sort != "number":
                continue
            value = _amounts(token)[0]
            is_constant = value in _CONSTANTS and not _sort_of(token)
            if not is_constant and (value in own or all(value not in it for it in derived)):
                inputs.append(token)
    return inputs[:_MOST_INPUTS]


def _wrong_inputs(absent: list[Token], sums: list[Equation], figures: _Figures) -> Iterator[Finding]:
    used = {amount for it in sums for token in (*it.left, *it.right) for amount in _amounts(token)}
    used |= {(it - base) * sign * 100 for it in used for base, sign in _RATES}
    for token in absent:
        if (rival := figures.rival(token, used)) is not None:
            # Recomputing would only repeat the error: the figure has to be looked up.
            detail = f"the sum uses {excerpt(token.text)}, which no source in force has; one has {rival:f}"
            yield Finding("arithmetic", "wrong_input", "missing_fact", True, detail)
            return
