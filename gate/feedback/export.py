"""Writes labelled answers as TRL's data sets: unpaired preferences with their rewards, and pairs."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from gate.feedback.completions import read_completion, write_completion
from gate.feedback.joining import LabelledAnswer
from gate.feedback.rewards import BONUS, reward

REWARDS, PAIRS = "rewards.jsonl", "pairs.jsonl"

# The best with the worst, the second best with the second worst: no answer is in two pairs.
# Only a right answer is chosen, as among wrong ones the reward favours the most hopeless.
_PAIRING = """
WITH ranked AS (
    SELECT *, row_number() OVER (PARTITION BY prompt ORDER BY pay DESC, rowid) AS place,
        count() OVER (PARTITION BY prompt) AS size
    FROM paid
)
SELECT better.prompt, better.completion, worse.completion, better.pay - worse.pay
FROM ranked AS better
JOIN ranked AS worse ON worse.prompt = better.prompt AND worse.place = better.size + 1 - better.place
WHERE better.correct AND better.pay > worse.pay AND better.completion != worse.completion
ORDER BY better.prompt, better.place
"""


@contextmanager
def scratch(folder: Path, inputs: Sequence[Path]) -> Iterator[sqlite3.Connection]:
    """Where content waits for an export to the folder. Raises OSError."""
    for path in filter(Path.exists, (folder / REWARDS, folder / PAIRS)):
        if any(it.exists() and it.samefile(path) for it in inputs):
            raise FileExistsError(f"--out: {path} is an input, and would be overwritten")
    try:
        with closing(sqlite3.connect("")) as database:  # without a name, it is a temporary file
            yield database
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot use a temporary file: {error}; set TMPDIR to a folder with room") from None


def export(
    labelled: Iterable[LabelledAnswer], database: sqlite3.Connection, folder: Path, alpha: float
) -> tuple[int, int]:
    """How many reward records and pairs it wrote. With no record, it leaves the folder as it was."""
    database.execute("CREATE TABLE paid (prompt, completion, correct, pay)")
    records = _records(labelled, database, alpha)
    if (first := next(records, None)) is None:
        return 0, 0
    folder.mkdir(parents=True, exist_ok=True)
    record_count = _write(folder / REWARDS, chain([first], records))
    (folder / PAIRS).unlink(missing_ok=True)  # so that a failure leaves no pairs of an earlier export
    pairs = (
        {"prompt": prompt, "chosen": chosen, "rejected": rejected, "margin": round(margin, 6)}
        for prompt, chosen, rejected, margin in database.execute(_PAIRING)
    )
    return record_count, _write(folder / PAIRS, pairs)


def _records(
    labelled: Iterable[LabelledAnswer], database: sqlite3.Connection, alpha: float
) -> Iterator[dict[str, Any]]:
    for it in labelled:
        confidence = round(it.confidence, 2)  # the reward is for what the completion says
        space = "" if it.prompt[-1].isspace() else " "  # TRL joins the two as they are
        text = stated[0] if (stated := read_completion(it.text)) else it.text
        completion, pay = space + write_completion(text, confidence), reward(confidence, it.correct, alpha)
        row = it.prompt, completion, it.correct, pay + BONUS * it.correct
        database.execute("INSERT INTO paid VALUES (?, ?, ?, ?)", row)
        yield {
            "prompt": it.prompt,
            "completion": completion,
            "label": it.correct,
            "reward": round(pay, 6),
            "confidence": confidence,
            "weight": round(it.weight, 6),
            **{name: getattr(it, name) for name in ("version", "agent", "proposal_id", "model", "family")},
        }


def _write(path: Path, rows: Iterable[dict[str, Any]]) -> int:
    unfinished, count = path.with_suffix(".partial"), 0
    try:
        with open(unfinished, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            for row in rows:
                file.write(msgspec.json.encode(row) + b"\n")
                count += 1
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return count
