"""Settles the outcomes of one proposal. As in the gate, the first word stands unless it is superseded."""

from collections.abc import Collection, Iterable
from math import inf
from typing import NamedTuple

from gate.evaluation.receipts import LoggedOutcome
from gate.messages.inputs import superseded


class Label(NamedTuple):
    id: str
    supersedes: str | None
    time: float
    correct: bool | None
    final_correct: bool | None
    claims: dict[str, bool]
    is_complaint: bool


class Settled(NamedTuple):
    correct: bool | None
    final_correct: bool | None
    claims: dict[str, bool]
    verdicts: list[bool]
    """Every word on the draft that was not superseded."""
    complaints: int


def label_of(outcome: LoggedOutcome) -> Label:
    return Label(
        str(outcome.id),
        None if outcome.supersedes is None else str(outcome.supersedes),
        inf if outcome.time is None else outcome.time,
        outcome.correct,
        outcome.final_correct,
        outcome.claims or {},
        outcome.source == "complaint",
    )


def judges_score(outcome: LoggedOutcome) -> float | None:
    score = outcome.correct if outcome.score is None else outcome.score
    return None if score is None else min(max(float(score), 0.0), 1.0)


def settle(labels: Iterable[Label], claims: Collection[str], last_revised_at: float) -> Settled:
    """`claims` are the draft's ids; they may be left out where it has only one."""
    by_id: dict[str, Label] = {}
    for label in sorted(labels, key=lambda it: it.time):
        by_id.setdefault(label.id, label)
    standing = [it for it in by_id.values() if not it.is_complaint]
    complaints = len(by_id) - len(standing)
    replaced = superseded((it.id, it.supersedes) for it in standing)
    standing = [it for it in standing if it.id not in replaced]
    verdicts = [it.correct for it in standing if it.correct is not None]
    finals = [
        it.final_correct for it in standing if it.final_correct is not None and it.time >= last_revised_at
    ]
    known = {name: it for label in reversed(standing) for name, it in label.claims.items()}
    correct = verdicts[0] if verdicts else None
    if correct is None and known and (not all(known.values()) or all(name in known for name in claims)):
        correct = all(known.values())
    return Settled(correct, finals[0] if finals else None, known, verdicts, complaints)
