"""Replays airline agents' recorded tool calls through the gate, and tabulates where they went.

    python examples/airline/replay.py DATA

DATA is a folder with episodes.jsonl.gz, made from tau-bench's or tau2-bench's airline trajectories. Each
episode has its labels in `writes`, or they are in tool_calls.csv beside it. The gate sees each call with the
conversation before it; the labels only sort the calls into rows afterwards.
"""

import argparse
import csv
import gzip
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gate import Gate
from gate.client import from_mcp

POLICY = Path(__file__).with_name("policy.yaml")
ROUTES = ("answer", "human", "declined")
KINDS = {
    "read": "read",
    "right": "right write",
    "wrong": "wrong write",
    "refused": "write that the API refused",
    "repeat": "repeated write",
}
START = 1_715_803_200.0  # the moment at which the benchmark is set

Json = dict[str, Any]


class Call(NamedTuple):
    tool: str
    kind: str
    route: str
    reason: str
    detail: str | None


def replay(data: Path) -> Iterator[Call]:
    for episode in episodes(data):
        messages = episode["messages"]
        labels = {(it["message"], it["call"]): it["label"] for it in episode["writes"]}
        with Gate.open(POLICY) as gate:
            for at, message in enumerate(messages):
                for number, call in enumerate(it["function"] for it in message.get("tool_calls") or ()):
                    proposal = {"id": f"{at}-{number}", "agent": "airline", "thread": "episode"}
                    proposal |= from_mcp(call, conversation=messages[:at])
                    # No reviewer answers here, so the clock stands still and no review times out.
                    out = gate.handle("proposals", json.dumps(proposal), START)
                    (decision,) = (json.loads(record.value) for record in out if record.topic in ROUTES)
                    kind = KINDS[labels.get((at, number), "read")]
                    yield Call(call["name"], kind, *map(decision.get, ("route", "reason", "detail")))


def episodes(data: Path) -> Iterator[Json]:
    """With messages in OpenAI's form, and `writes`."""
    rows: dict[int, list[Json]] = {}
    if (table := data / "tool_calls.csv").is_file():
        with table.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                write = {"message": int(row["message_index"]), "call": 0, "label": label_of(row)}
                rows.setdefault(int(row["episode"]), []).append(write)
    with gzip.open(data / "episodes.jsonl.gz", "rt", encoding="utf-8") as file:
        for episode in map(json.loads, file):
            if "writes" not in episode:
                episode["writes"] = rows.get(episode["episode"], [])
            for message in episode["messages"]:
                if call := message.get("tool_call"):
                    message["tool_calls"] = [{"function": call}]
                elif message["role"] == "tool":
                    message["error"] = (message["content"] or "").startswith("Error")
            yield episode


def label_of(row: dict[str, str]) -> str:
    if row["is_write"] == "0":
        return "read"
    return "refused" if row["tool_error"] == "1" else "right" if row["matches_expected"] == "1" else "wrong"


def print_table(title: str, counts: Counter[tuple[str, str]], rows: list[str]) -> None:
    print(f"| {title} | Calls | Released | To a person | Declined |\n|---|--:|--:|--:|--:|")
    for row in rows:
        if any(cells := [counts[row, route] for route in ROUTES]):
            print(f"| {row} | {sum(cells)} | {' | '.join(map(str, cells))} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay recorded airline tool calls through the gate.")
    parser.add_argument("data", type=Path, help="the folder with episodes.jsonl.gz")
    data = parser.parse_args().data
    if not (data / "episodes.jsonl.gz").is_file():
        parser.error(f"{data} holds no episodes.jsonl.gz")
    calls = list(replay(data))
    print_table("Kind", Counter((call.kind, call.route) for call in calls), list(KINDS.values()))
    for kind in (KINDS["right"], KINDS["wrong"]):
        counts = Counter((call.tool, call.route) for call in calls if call.kind == kind)
        print_table(f"{kind.capitalize()}s", counts, sorted({tool for tool, _ in counts}))


if __name__ == "__main__":
    main()
