"""A right sum of a wrong figure is still wrong: checks a sum's inputs against the evidence in force."""

from bisect import bisect_left
from decimal import Decimal
from sys import maxsize

from gate.monitors.arithmetic.equations import Allowance, Equation, equations
from gate.monitors.arithmetic.notation import spelt_out
from gate.monitors.arithmetic.numerals import Token, tokens_of, with_units
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.sources import Cited
from gate.monitors.text.meaning import normalise

_CONSTANTS = frozenset((0, 1, 7, 12, 24, 52, 60, 100, 365, 1_000, 1_024, 3_600))
_SMALL_COUNT = 12
_MOST_RIVALS = 64
_RATES = ((0, 1), (1, 1), (1, -1))  # (base, sign): 15% enters a sum as 0.15, 1.15 or 0.85
_FEW_RIVALS = 2


def _amounts(token: Token) -> list[Decimal]:
    return [value * token.scale for value in token.values if value is not None]


def _sort_of(token: Token) -> str:
    return "%" if token.is_percent else "money" if token.currency else token.unit


class _Figures:
    """The numbers in the evidence that is in force. Where it is longer than the budget, none."""

    def __init__(self, cited: list[Cited], budget: Allowance) -> None:
        self.known: set[Decimal] = set()
        by_sort: dict[str | None, set[Decimal]] = {None: set()}
        texts = [it.item.text for it in cited if it.is_live and it.item.text]
        budget.characters -= sum(map(len, texts))
        for text in texts if budget.characters >= 0 else ():
            for token in with_units(tokens_of(spelt_out(text))):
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

    def rivals(self, token: Token, used: set[Decimal]) -> list[Decimal]:
        """Like figures that the sums leave out. Without one, the input may simply come from the request."""
        value, sort = _amounts(token)[0], _sort_of(token)
        is_count = sort not in ("%", "money") and value <= _SMALL_COUNT and value == int(value)
        values = (self._by_sort.get(sort) if sort else None) or ([] if is_count else self._by_sort[None])
        start = bisect_left(values, value / 10)
        return [it for it in values[start : start + _MOST_RIVALS] if it <= value * 10 and it not in used]


def check_inputs(sums: list[Equation], claim: Subject, cited: list[Cited], budget: Allowance) -> Report:
    context = claim.context
    is_declared = claim.fields.kind == "calculation"  # then all of the evidence is read
    for_evidence = (
        Allowance(maxsize) if is_declared else context.once("evidence budget", None, lambda _: Allowance())
    )
    figures = context.once(f"figures {is_declared}", cited, lambda it: _Figures(it, for_evidence))
    if not figures.known:
        return NOTHING
    steps = [
        context.once("results", text, lambda it: _results(it, budget))
        for text in (claim.whole, context.proposal.text or "")
    ]
    inputs = [token for it in sums for token in _inputs(it, steps)]
    if not inputs:
        return NOTHING
    absent = [it for it in inputs if not figures.bears_out(it)]
    signals = {"inputs_supported": 1 - len(absent) / len(inputs)}
    used = {amount for it in sums for token in (*it.left, *it.right) for amount in _amounts(token)}
    used |= {(it - base) * sign * 100 for it in used for base, sign in _RATES}
    for token in absent:
        rivals = figures.rivals(token, used)
        # Among many figures, an input in passing is likelier a subtotal than a misreading.
        if rivals and (is_declared or len(rivals) <= _FEW_RIVALS):
            _, nearest = min((abs(it - _amounts(token)[0]), it) for it in rivals)
            detail = f"the sum uses {excerpt(token.text)}, which no source in force has; one has {nearest:f}"
            # Recomputing would only repeat the error: the figure has to be looked up.
            return Report(signals, [Finding("arithmetic", "wrong_input", "missing_fact", True, detail)])
    return Report(signals)


def _results(text: str, budget: Allowance) -> set[Decimal]:
    found = equations(spelt_out(text), True, budget)
    return {amount for it in found for token in it.right[:2] for amount in _amounts(token)}


def _inputs(equation: Equation, steps: list[set[Decimal]]) -> list[Token]:
    """The operands that are neither another step's result nor a constant such as 12 or 100."""
    own = {amount for token in equation.right for amount in _amounts(token)}
    numbers = [(token, _amounts(token)[0]) for token in equation.left if token.sort == "number"]
    return [
        token
        for token, value in numbers
        if (value not in _CONSTANTS or _sort_of(token))
        and (value in own or all(value not in it for it in steps))
    ]
