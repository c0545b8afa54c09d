"""The geometry of the report's charts. The template draws them, so all text passes through its escaping."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor, log10

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels, from `start` to `end`. Its ends are round numbers."""

    ticks: list[float]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        share = min(max((value - low) / (high - low), 0.0), 1.0)
        return round(self.start + share * (self.end - self.start), 1)


def axis(values: Iterable[float], start: float, end: float) -> Axis:
    """One that holds the values and 0."""
    values = [0.0, *values]
    low, high = min(values), max(values)
    if high - low < 1e-9:
        high = 1.0
    rough = (high - low) / _MOST_STEPS
    unit = 10 ** floor(log10(rough))
    step = next(it * unit for it in (1, 2, 5, 10) if it * unit >= rough * (1 - 1e-9))
    steps = range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)
    return Axis([round(it * step, 12) for it in steps], start, end)


def polyline(points: Iterable[tuple[float, float]], x: Axis, y: Axis) -> str:
    return " ".join(f"{x(across)},{y(up)}" for across, up in points)
