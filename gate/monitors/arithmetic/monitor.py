"""Recomputes the sums in a claim, and checks their inputs against its evidence."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, localcontext

from gate.learning.features import Signal
from gate.messages.inputs import Proposal
from gate.monitors.arithmetic.coverage import figures_of, leaves_figures
from gate.monitors.arithmetic.doubts import is_argument, is_surely_wrong
from gate.monitors.arithmetic.equations import Allowance, Equation, OverBudgetError, equations, operators
from gate.monitors.arithmetic.formula import CONTEXT, NotArithmeticError, evaluate
from gate.monitors.arithmetic.notation import spelt_out
from gate.monitors.arithmetic.numerals import UNITS, Token
from gate.monitors.arithmetic.operands import check_inputs
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.sources import Sources

_TWO_NUMBERS = re.compile(r"[\d²³](?:(?<=[²³])|\D++\d)")
_OPERATOR = re.compile(r"[=+*^\\/%\u00b2-\u00f7\u2212-\u2248\uff0b-\uff1d]| - |[\d ][xX][ \d$]")
_SPELT_OPERATOR = re.compile(r" (?:[Pp]lus|[Mm]inus|[Tt]imes|by) \D{0,24}\d")
_ROUNDED = re.compile(r"\b(?:round|nearest|ceil|floor|approx|roughly|or so\b)")
_UNCHECKED = "cannot be recomputed: give it in steps of + - * / ^ on plain numbers"

NO_WORKING = Finding(
    "arithmetic",
    "unchecked_arithmetic",
    "calculation",
    True,
    "not every figure is in a sum that can be recomputed: show the working, as in 3 * 40 = 120",
)
"""A calculator's answer needs no working, so its word clears this one."""


class Arithmetic:
    signals = {"arithmetic": Signal(1), "inputs_supported": Signal(1, "share", 0.75, 0.5)}

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def read(self, claim: Subject) -> Report:
        kind, text = claim.fields.kind, claim.text
        if kind != "calculation" and (kind == "code" or not _may_hold_a_sum(text)):
            return NOTHING
        try:
            with localcontext(CONTEXT):
                return self._check(claim, claim.context.once("budget", None, lambda _: Allowance()))
        except OverBudgetError:
            detail = "there are more sums than the gate recomputes: send them in several proposals"
            return Report(findings=[_finding("too_much_arithmetic", detail)])

    def _check(self, claim: Subject, budget: Allowance) -> Report:
        is_declared = claim.fields.kind == "calculation"
        right: list[Equation] = []
        wrong: list[Finding] = []
        unchecked: list[Finding] = []
        text = spelt_out(claim.text, is_declared)
        for equation in equations(text, is_declared, budget):
            try:
                if (truth := _correction(equation, is_declared)) is None:
                    right.append(equation)
                else:
                    detail = f"{excerpt(equation.text)} is wrong: it comes to {truth}"
                    wrong.append(_finding("wrong_arithmetic", detail))
            except (NotArithmeticError, ArithmeticError):
                if is_declared and equation.sign != "(":
                    unchecked.append(
                        _finding("unchecked_arithmetic", f"{excerpt(equation.text)} {_UNCHECKED}")
                    )
        findings = wrong[:3] or unchecked[:3]
        is_covered = not findings and _is_covered(claim, text, right, budget)
        if is_declared and not (findings or is_covered):
            findings = [NO_WORKING]
        if not wrong and (unchecked or not right):
            return Report(findings=findings) if findings else NOTHING
        signals = {"arithmetic": float(not wrong)} if wrong or is_covered else {}
        if right and claim.fields.evidence:
            inputs = check_inputs(
                right, claim, self._sources.weigh(claim.fields.evidence, claim.context), budget
            )
            return Report({**signals, **inputs.signals}, [*findings, *inputs.findings])
        return Report(signals, findings)


def _is_covered(claim: Subject, text: str, right: list[Equation], budget: Allowance) -> bool:
    """Whether each of its figures is in a right sum: its own, or for a calculation any in the proposal."""
    if right and not leaves_figures(text, figures_of(right)):
        return True
    proposal = claim.context.proposal
    if claim.fields.kind != "calculation" or (not proposal.claims and claim.text == claim.whole):
        return False
    worked = claim.context.once("worked out", proposal, lambda it: figures_of(_right_sums(it, budget)))
    return bool(worked) and not leaves_figures(text, worked)


def _right_sums(proposal: Proposal, budget: Allowance) -> Iterator[Equation]:
    for text in filter(None, (it.text for it in (proposal, *(proposal.claims or ())))):
        for equation in equations(spelt_out(text), True, budget):
            with suppress(NotArithmeticError, ArithmeticError):
                if _correction(equation, True) is None:
                    yield equation


def _may_hold_a_sum(text: str) -> bool:
    return bool(_TWO_NUMBERS.search(text) and (_OPERATOR.search(text) or _SPELT_OPERATOR.search(text)))


def _finding(code: str, detail: str) -> Finding:
    return Finding("arithmetic", code, "calculation", True, detail)


def _correction(equation: Equation, is_declared: bool) -> str | None:
    """None if it holds in some reading, the true value if it is surely wrong. Else it raises."""
    equation = _in_one_unit(equation)
    failed: list[tuple[Decimal, Decimal]] = []
    for reading in _readings(equation):
        for notation in (0, 1):
            try:
                truth, stated = evaluate(reading.left, notation), evaluate(reading.right, notation)
            except ZeroDivisionError:
                if is_surely_wrong(equation, Decimal(1), Decimal(1), is_declared):
                    return "a division by zero"
                raise
            except NotArithmeticError:
                if reading is equation and notation and not failed:
                    raise
                continue
            if _holds(truth, stated, reading, notation):
                if is_declared and is_argument(equation):
                    raise NotArithmeticError
                return None
            failed.append((truth, stated))
    truth, stated = failed[0]
    if not is_surely_wrong(equation, truth, stated, is_declared):
        raise NotArithmeticError
    is_percent = len(equation.right) == 1 and equation.right[0].is_percent
    return f"{float(truth) * 100:.12g}%" if is_percent else f"{float(truth):.15g}"


def _in_one_unit(equation: Equation) -> Equation:
    """Converts "2 hours + 30 minutes = 150 minutes", where every term has a unit of known size."""
    terms = [it for it in (*equation.left, *equation.right) if it.sort == "number"]
    units = {UNITS.get(it.unit, ("", 0)) for it in terms}
    if len(units) < 2 or len({measure for measure, _ in units}) > 1 or not all(size for _, size in units):
        return equation
    if len(equation.right) > 1 or not set(operators(equation.left)) <= {"+", "-"}:
        return equation
    if any(it.scale > 1 or it.currency for it in terms) or re.match(r" ?[a-z]* (?:and )?\d", equation.after):
        return equation
    unit = equation.right[0].unit

    def converted(token: Token) -> Token:
        first, second = (it and it * UNITS[token.unit][1] / UNITS[unit][1] for it in token.values)
        return replace(token, values=(first, second), unit=unit)

    return equation._replace(left=[converted(it) if it.unit else it for it in equation.left])


def _readings(equation: Equation) -> Iterator[Equation]:
    yield equation
    left, right = equation.left, equation.right
    if left[0].text == "-" and left[0].end < left[1].start:
        yield equation._replace(left=left[1:])  # a bullet
    is_label = left[0].text.isdecimal() and (equation.before[-2:-1].isalpha() or equation.before[-1:] == "#")
    if left[1].text == "-" and operators(left[2:]) and (is_label or any(it.currency for it in left[2:])):
        yield equation._replace(left=left[2:])  # "Option 2 - 3 x $40 = $120"
    if len({it.scale for it in (*left, *right)} - {1}) == 1:  # "1.2 + 0.3 = 1.5 million"
        left, right = ([replace(it, scale=1) for it in side] for side in (left, right))
        yield equation._replace(left=left, right=right)
    if "off" in operators(left):  # the saving, and not the price
        yield equation._replace(left=[replace(it, text="*") if it.text == "off" else it for it in left])


def _holds(truth: Decimal, stated: Decimal, equation: Equation, notation: int) -> bool:
    if abs(truth - stated) <= abs(truth).scaleb(-50):
        return True
    # In "3 * 4 = 12 + 1 = 13" the first result is 12. Accountants write -50 as (50).
    right = equation.right
    is_negative = right[0].text == "-" or (right[0].sort == "open" and len(right) == 3)
    first = right[is_negative]
    if (shown := first.values[notation]) is None:
        return False
    step = Decimal(1).scaleb(int(shown.as_tuple().exponent))
    slack = max(step / 2, shown.scaleb(-15) if step < Decimal("1e-12") else 0)  # as floats print
    is_rounded = bool(_ROUNDED.search(equation.before[-40:] + equation.after[:60]))
    if equation.is_approximate or is_rounded:
        last_digit = Decimal(1).scaleb(int(shown.normalize().as_tuple().exponent))
        slack = max(slack, shown / 100, min(last_digit / 2, shown / 10))
    if step < 1 and "^" in operators(right) and abs(truth - stated) * shown <= abs(stated) * slack:
        return True  # "3.33 * 10^3"
    truth = (-truth if is_negative else truth) / first.scale
    values = [truth]
    if first.is_percent:  # both "30 / 200 = 15%" and "30 / 200 * 100 = 15%" are usual
        values = [truth * 100, *(truth for token in equation.left if token.values[0] == 100)]
    elif all(it.is_percent for it in equation.left if it.sort == "number"):
        values.append(truth * 100)  # points
    # Whole things are counted up or down: "100 / 30 = 4 buses".
    divides = step == 1 and len(right) == 1 and not first.is_percent and "/" in operators(equation.left)
    may_be_raised = is_rounded or (divides and bool(first.unit) and not first.currency)
    may_be_cut = is_rounded or divides or equation.after.startswith("...") or step < Decimal("0.1")
    return any(
        abs(it - shown) <= slack or (abs(it - shown) < step and (may_be_cut if it > shown else may_be_raised))
        for it in values
    )
