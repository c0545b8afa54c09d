"""How good a model's confidence is on held-out cases, and what it is worth to the gate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gate.evaluation import measures, summary
from gate.evaluation.cases import Array
from gate.evaluation.rehearsal import rehearse
from gate.evaluation.table import PastCases
from gate.evaluation.table_policy import policy_for
from gate.tables.history import PastCase

_EDGE = 1e-6
_RIDGE = 0.1  # keeps the fit finite where the labels are all alike, or separable
_FITTING_ROUNDS = 200


class Grade(NamedTuple):
    accuracy: float
    confidence: float
    ece: float
    brier: float
    auroc: float | None
    """None where all answers are right, or all wrong."""


def grade(confidence: Array, correct: Array, weight: Array) -> Grade:
    auroc = measures.auroc(confidence, correct, weight)
    return Grade(
        accuracy=float(np.average(correct, weights=weight)),
        confidence=float(np.average(confidence, weights=weight)),
        ece=measures.ece(confidence, correct, weight).value,
        brier=float(np.average((confidence - correct) ** 2, weights=weight)),
        auroc=auroc.value if auroc else None,
    )


def platt_scaled(scores: Array, known_scores: Array, known_correct: Array) -> Array:
    """Logistic regression on the log-odds, fitted to the known cases."""
    known = _features(known_scores)
    # The greatest curvature that the loss can have: unlike Newton's, steps by it never overshoot.
    curvature, fit = known.T @ known / 4 + _RIDGE * np.eye(2), np.zeros(2)
    for _ in range(_FITTING_ROUNDS):
        fit += np.linalg.solve(curvature, known.T @ (known_correct - _sigmoid(known @ fit)) - _RIDGE * fit)
    return _sigmoid(_features(scores) @ fit)


def gate_loss(confidence: Array, correct: Array, families: Sequence[str]) -> float:
    """Per proposal, as `gate evaluate` finds it for this table under its default policy."""
    examples = (
        {"family": family, "correct": bool(is_right), "draft": {"confidence": float(stated)}}
        for stated, is_right, family in zip(confidence, correct, families, strict=True)
    )
    past = PastCases([PastCase(row, None, "agent", it) for row, it in enumerate(examples, 1)])
    cases = rehearse(past, policy_for(past, None), in_order=False, advance=lambda: None)
    return summary.evaluate(cases).overall.control[0].loss.value


def _features(scores: Array) -> Array:
    clipped = scores.clip(_EDGE, 1 - _EDGE)
    return np.column_stack([np.log(clipped / (1 - clipped)), np.ones(len(scores))])


def _sigmoid(values: Array) -> Array:
    return np.asarray((1 + np.tanh(values / 2)) / 2)
