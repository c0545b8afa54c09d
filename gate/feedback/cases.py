"""What training reads: prompts with their right answers, or with logged answers and their labels."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gate.feedback.completions import read_completion
from gate.feedback.rewards import check_weight, known_answers
from gate.messages.problems import ExplainedError
from gate.tables.cells import read_flag
from gate.tables.history import raise_problems
from gate.tables.rows import plain, read_table
from gate.tables.text import TableError

_COLUMNS = ("prompt", "answer", "completion", "label", "weight", "family", "version", "chosen")


class FeedbackError(ValueError, ExplainedError):
    """Training cannot go on. The message names the cause."""


class Logged(NamedTuple):
    text: str
    correct: bool
    weight: float = 1.0
    """0 for a repaired version: it may be preferred, but says nothing of how often the model is right."""


@dataclass
class Exercise:
    """It has `answers` to judge the model's own by, or else `logged` ones that were judged already."""

    prompt: str
    answers: tuple[str, ...] = ()
    logged: list[Logged] = field(default_factory=list)
    family: str = "default"


def read_cases(path: Path) -> list[Exercise]:
    """One case for each prompt. Raises TableError unless every row is good."""
    table = read_table(path, lambda column: plain(column) in _COLUMNS)
    if "chosen" in table.columns:
        raise TableError("holds preference pairs, which have no labels; train on the export's rewards.jsonl")
    cases: dict[str, Exercise] = {}
    problems = []
    for row in table.rows:
        try:
            _add(cases, {plain(name): cell for name, cell in row.cells.items()})
        except ValueError as error:
            problems.append(f"row {row.number}: {error}")
    raise_problems(problems)
    if usable := [case for case in cases.values() if case.answers or any(it.weight for it in case.logged)]:
        return usable
    raise TableError("has only final versions, and no draft" if cases else "has no rows")


def split(cases: list[Exercise], held_out: int) -> tuple[list[Exercise], list[Exercise]]:
    """Those to train on and those to hold out, by the prompt's hash: no seed or row order changes it."""
    ordered = sorted(cases, key=lambda case: hashlib.sha256(case.prompt.encode()).digest())
    return ordered[held_out:], ordered[:held_out]


def _add(cases: dict[str, Exercise], cells: dict[str, Any]) -> None:
    prompt = cells.get("prompt")
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("needs a prompt, as text")
    case = cases.setdefault(prompt, Exercise(prompt, family=str(cells.get("family", "default"))))
    if "answer" in cells:
        case.answers += known_answers(cells["answer"])
    elif isinstance(text := cells.get("completion"), str) and "label" in cells:
        stated = read_completion(text)
        answer = stated[0] if stated else text.strip()
        weight = 0.0 if cells.get("version") == "final" else _weight(cells.get("weight", 1))
        case.logged.append(Logged(answer, read_flag(cells["label"]), weight))
    else:
        raise ValueError("needs an answer, or a completion and its label")
    if case.answers and case.logged:
        raise ValueError("its prompt has both an answer and a labelled completion; keep one kind")


def _weight(cell: Any) -> float:
    try:
        check_weight("weight", weight := float(cell))
    except (TypeError, ValueError, OverflowError):
        weight = 0.0
    if not weight:
        raise ValueError(f"weight must be a positive number, not {str(cell)[:40]!r}")
    return weight
