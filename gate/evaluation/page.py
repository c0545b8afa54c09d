"""The page of an evaluation: one HTML file with no script, and nothing to fetch.

The template draws the charts from their geometry, so all text passes through its escaping.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor, log10

from jinja2 import BaseLoader, Environment, PackageLoader, StrictUndefined

from gate.evaluation import wording
from gate.evaluation.summary import Evaluation
from gate.messages.receipts import ROUTES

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


def render(evaluation: Evaluation) -> str:
    return environment(PackageLoader("gate.evaluation")).get_template("report.html").render(it=evaluation)


def environment(loader: BaseLoader) -> Environment:
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(
        {
            name: getattr(wording, name)
            for name in ("figure", "span", "interval", "fraction", "duration", "moment")
        },
        count=lambda count: f"{count:,}",
        percent=lambda share: wording.figure(share, ".1%"),
    )
    templates.globals.update(axis=axis, polyline=polyline, ROUTES=ROUTES)
    return templates
