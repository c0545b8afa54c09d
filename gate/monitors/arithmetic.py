"""Recomputes the sums in a claim, and checks their inputs against its evidence."""

import re
from decimal import Decimal

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject, excerpt
from gate.monitors.equations import Budget, Equation, OverBudgetError, equations
from gate.monitors.formula import NotArithmeticError, evaluate
from gate.monitors.operands import check_inputs
from gate.monitors.reading import Finding
from gate.monitors.sources import Sources
from gate.monitors.words import plain, unquoted

_TWO_NUMBERS = re.compile(r"\d\D++[\d]|[²³]")
_POWERS = str.maketrans({"²": "^2", "³": "^3"})


class Arithmetic:
    signals = {"arithmetic": Signal(1), "inputs_supported": Signal(1, "share", 0.75, 0.5)}

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def read(self, claim: Subject) -> Report:
        if claim.fields.kind == "code" or not _TWO_NUMBERS.search(claim.text):
            return NOTHING
        try:
            return self._check(claim, claim.context.once("budget", None, lambda _: Budget()))
        except OverBudgetError:
            detail = "there are more sums than the gate recomputes: send them in several proposals"
            return Report(
                findings=[Finding("arithmetic", "too_much_arithmetic", "calculation", True, detail)]
            )

    def _check(self, claim: Subject, budget: Budget) -> Report:
        text = claim.text if claim.text.isascii() else claim.text.translate(_POWERS)
        is_declared = claim.fields.kind == "calculation"
        right: list[Equation] = []
        wrong: list[str] = []
        for equation in equations(plain(text) if is_declared else unquoted(text), is_declared, budget):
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
            inputs = check_inputs(
                right, claim, self._sources.weigh(claim.fields.evidence, claim.context), budget
            )
            return Report({**signals, **inputs.signals}, [*findings, *inputs.findings])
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
