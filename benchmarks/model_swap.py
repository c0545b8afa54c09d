"""How soon the whole gate notices that a real model was swapped for a weaker one under the same name.

    python benchmarks/model_swap.py DATA_FOLDER [--runs 5] [--seed 0]

DATA_FOLDER holds stated-confidence-11-models/answers.csv.gz (Michael and colleagues, MIT licence). Its items
are resampled. A third model verifies, 5% of the proposals are audited, and labels come 200 proposals late.
"""

import argparse
import csv
import gzip
import json
import random
from collections import deque
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

from gate.controller.core import Core
from gate.messages.decode import decode
from gate.messages.record import Record
from gate.policy.load import Edition, policy_from
from gate.state import Change
from gate.store.sqlite import SqliteStore

VERIFIER = "deepseek-r1"
SWAPS = [
    ("gemini-2.5-flash", "Meta-Llama-3.1-70B-Instruct"),
    ("deepseek-v3", "claude-3-haiku-20240307"),
    ("claude-3-7-sonnet-20250219", "Meta-Llama-3.1-8B-Instruct"),
]
TASKS = ("boolq", "sciq", "sat_en", "lsat_ar")
BEFORE, HORIZON, LABEL_DELAY = 8_000, 3_000, 200
TOLD = ("withdrawn", "accuracy_fell")
POLICY = {
    "version": 1,
    "consequences": {"low": 1, "medium": 5, "high": 20},
    "routes": {"verify": {"cost": 0.1}, "human": {"cost": 1.2, "error": 0.015}},
    "families": {task: {"consequence": "low"} for task in TASKS},
    "agents": {"agent": {}},
    "max_rounds": 1,
}
EDITION = policy_from(POLICY)

Row = dict[str, str]


class Run:
    """Plays agent, verifier, reviewer and auditor around the real core."""

    def __init__(self, saved: dict[str, Change], edition: Edition = EDITION) -> None:
        self.saved = dict(saved)
        self.at, self.audits = 0, 0
        self.alerts: list[tuple[int, str, str]] = []
        self.labels: deque[tuple[int, dict[str, Any]]] = deque()
        self._store = SqliteStore(None)
        self._store.write(list(saved.values()))
        self._core = Core(edition, self._store)

    def fork(self) -> "Run":
        changes = self._core.drain().changes
        self._store.write(changes)
        self.saved |= {change.key: change for change in changes}
        twin = Run(self.saved)
        twin.at, twin.labels = self.at, self.labels.copy()
        return twin

    def first(self, *names: str) -> float:
        """The delay of the first alert with such an event or cause."""
        return min((at - BEFORE for at, *alert in self.alerts if {*alert} & {*names}), default=inf)

    def play(self, draft: Row, check: Row, level: str, **fields: Any) -> set[str]:
        """Gives the topics that the proposal passed through."""
        self.at += 1
        while self.labels and self.labels[0][0] <= self.at:
            self._send("outcomes", self.labels.popleft()[1])
        proposal = {"id": self.at, "family": draft["task"], "consequence": level, **_said(draft), **fields}
        pending, topics, verdicts = (
            self._send("proposals", proposal),
            set(),
            {"correct": draft["correct"] == "1"},
        )
        while pending:
            topic, value = pending.pop()
            topics.add(topic)
            link = {"id": self.at, "decision_id": value.get("decision_id")}
            if topic == "verify":
                verdicts["final_correct"] = check["correct"] == "1"
                pending += self._send("results", {**link, "status": "done", **_said(check)})
            elif topic == "human":
                review = {**link, "digest": value["digest"], "reviewer": "desk", "verdict": "approve"}
                pending += self._send("reviews", review)
        self.audits += "audit" in topics
        if topics & {"audit", "human"}:
            source = "audit" if "audit" in topics else "review"
            outcome = {"id": self.at, "proposal_id": self.at, "source": source, **verdicts}
            self.labels.append((self.at + LABEL_DELAY, outcome))
        return topics

    def keep(self, records: list[Record]) -> None:
        """For a run that needs the receipts."""

    def _send(self, topic: str, message: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        inbound = decode(topic, json.dumps({"agent": "agent", **message}).encode(), ())
        records = self._core.handle(inbound, 1_800_000_000 + self.at / 10)
        self.keep(records)
        emitted = [(it.topic, json.loads(it.value)) for it in records if it.topic != "receipts"]
        for name, value in emitted:
            if name == "dead-letter":
                raise SystemExit(f"the gate refused a message: {value['error']}")
            if name == "alerts":
                self.alerts.append((self.at, value["event"], value["cause"]))
        return emitted


def _said(row: Row) -> dict[str, Any]:
    return {"text": row["answer"], "confidence": float(row["stated_confidence"])}


def read_pairs(folder: Path) -> dict[str, list[tuple[Row, Row]]]:
    with gzip.open(folder / "stated-confidence-11-models" / "answers.csv.gz", "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["task"] in TASKS]
    checks = {(row["task"], row["item_id"]): row for row in rows if row["model"] == VERIFIER}
    pairs: dict[str, list[tuple[Row, Row]]] = {}
    for row in rows:
        if check := checks.get((row["task"], row["item_id"])):
            pairs.setdefault(row["model"], []).append((row, check))
    return pairs


def play(run: Run, pairs: list[tuple[Row, Row]], most: int, rng: random.Random, stop: bool) -> Run:
    for level in rng.choices(("low", "medium", "high"), (50, 35, 15), k=most):
        run.play(*rng.choice(pairs), level)
        if stop and run.first(*TOLD) < inf:
            break
    return run


def main(folder: Path, runs: int, rng: random.Random) -> None:
    pairs = read_pairs(folder)
    for old, new in SWAPS:
        calm = play(Run({}), pairs[old], BEFORE, rng, stop=False)
        swapped = [play(calm.fork(), pairs[new], HORIZON, rng, stop=True) for _ in range(runs)]
        old_accuracy, new_accuracy = (
            sum(row["correct"] == "1" for row, _ in pairs[it]) / len(pairs[it]) for it in (old, new)
        )
        print(f"{old} ({old_accuracy:.0%} right) -> {new} ({new_accuracy:.0%})")
        print(f"  alerts before the swap: {calm.alerts or None}")
        for names in (("warning",), TOLD):
            delays = sorted(run.first(*names) for run in swapped)
            print(f"  {' or '.join(names)}: median {median(delays):.0f} proposals late, of {delays}")
        print(f"  audits until then: median {median(run.audits for run in swapped):.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=5, help="swaps of each pair, from one calm start")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    main(args.data, args.runs, random.Random(args.seed))
