"""How figures are written, in the terminal and in the report alike."""

from datetime import UTC, datetime

from gate.evaluation.measures import Measure
from gate.evaluation.operations import Fraction

ABSENT = "-"


def figure(value: float | None, form: str = ",.3f") -> str:
    if value is None:
        return ABSENT
    text = format(value, form)
    return text.removeprefix("-") if not text.strip("-0.%") else text


def counted(number: str, one: str, many: str) -> str:
    """`number` is as it is printed, and may have its range after it."""
    return f"{number} {one if number.split()[0] == '1' else many}"


def span(estimate: Measure, form: str = ",.3f") -> str:
    return f"{figure(estimate.low, form)} to {figure(estimate.high, form)}"


def interval(estimate: Measure | None, form: str = ",.3f") -> str:
    return ABSENT if estimate is None else f"{figure(estimate.value, form)} ({span(estimate, form)})"


def fraction(part: Fraction) -> str:
    return f"{part.share:.1%} ({part.count:,} of {part.of:,})" if part.of else ABSENT


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:,.1f} s"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
