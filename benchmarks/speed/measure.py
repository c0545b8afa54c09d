"""Clocks and the table that every part prints."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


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


def verdict(is_met: bool, target: str) -> str:
    return f"{target}: {'met' if is_met else 'MISSED'}"
