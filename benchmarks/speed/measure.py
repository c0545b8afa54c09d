"""The plan, the clocks and the table that every part uses."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple, TypeVar

START = 1_800_000_000.0

Turn = TypeVar("Turn")


class Plan(NamedTuple):
    """Where a run takes place, and how long it is."""

    folder: Path
    data: Path
    rounds: int
    scale: float
    bootstrap: str | None

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))


def in_turn(contenders: Sequence[Turn], number: int) -> list[Turn]:
    """Each round starts with the next one."""
    first = number % len(contenders)
    return [*contenders[first:], *contenders[:first]]


def ratio_of(these: Sequence[float], those: Sequence[float]) -> tuple[float, str]:
    """The median of the rounds' ratios, and that in words with their range or, of many, the middle half."""
    ratios = sorted(this / that for this, that in zip(these, those, strict=True))
    low, *_, high = quantiles(ratios) if len(ratios) > 10 else (ratios[0], ratios[-1])
    return median(ratios), f"{median(ratios):.2f} ({low:.2f} to {high:.2f})"


def cpu_per_item(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """Microseconds of this process's CPU, which other programs disturb far less than the wall clock."""
    began = time.process_time()
    for item in items:
        work(item)
    return (time.process_time() - began) / len(items) * 1e6


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, with the load that it was measured under."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title} ({os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f})\n")
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)
