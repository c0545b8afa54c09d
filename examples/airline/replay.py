"""Replays an airline agent's recorded tool calls through the gate, and tabulates where they went.

    python examples/airline/replay.py DATA

DATA is a folder with tool_calls.csv, made from tau-bench's gpt-4o-airline trajectories. The gate sees each
call's name and arguments; the labels only sort the calls into rows afterwards.
"""

import argparse
import csv
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gate import Gate

POLICY = Path(__file__).with_name("policy.yaml")
ROUTES = ("answer", "human", "declined")
KINDS = ("read", "right write", "wrong write", "write that the API refused")
START = 1_715_803_200.0  # the moment at which the benchmark is set


class Call(NamedTuple):
    tool: str
    kind: str
    route: str
    reason: str


def replay(data: Path) -> Iterator[Call]:
    gate = Gate.open(POLICY)
    try:
        with (data / "tool_calls.csv").open(newline="", encoding="utf-8") as file:
            for number, row in enumerate(csv.DictReader(file)):
                action = {"name": row["tool"], "arguments": row["arguments"]}
                proposal = {"id": number, "agent": "airline", "model": "gpt-4o", "action": action}
                # No reviewer answers here, so the clock stands still and no review times out.
                records = gate.handle("proposals", json.dumps(proposal).encode(), now=START)
                (decision,) = (json.loads(record.value) for record in records if record.topic in ROUTES)
                yield Call(row["tool"], kind_of(row), decision["route"], decision["reason"])
    finally:
        gate.close()


def kind_of(row: dict[str, str]) -> str:
    if row["is_write"] == "0":
        return "read"
    if row["tool_error"] == "1":
        return "write that the API refused"
    return "right write" if row["matches_expected"] == "1" else "wrong write"


def print_table(title: str, counts: Counter[tuple[str, str]], rows: list[str]) -> None:
    print(f"| {title} | Calls | Released | To a person | Declined |\n|---|--:|--:|--:|--:|")
    for row in rows:
        cells = [counts[row, route] for route in ROUTES]
        print(f"| {row} | {sum(cells)} | {' | '.join(map(str, cells))} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay tau-bench's airline tool calls through the gate.")
    parser.add_argument("data", type=Path, help="the folder with tool_calls.csv")
    data = parser.parse_args().data
    if not (data / "tool_calls.csv").is_file():
        parser.error(f"{data} holds no tool_calls.csv")
    calls = list(replay(data))
    print_table("Kind", Counter((call.kind, call.route) for call in calls), list(KINDS))
    for kind in KINDS[1:3]:
        counts = Counter((call.tool, call.route) for call in calls if call.kind == kind)
        print_table(f"{kind.capitalize()}s", counts, sorted({tool for tool, _ in counts}))


if __name__ == "__main__":
    main()
