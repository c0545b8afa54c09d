"""What each monitor adds: to the prediction of errors, and by the answers that it blocks."""

import numpy as np
from msgspec import Struct

from gate.evaluation import measures
from gate.evaluation.cases import Array, Cases
from gate.evaluation.measures import Measure

_LEAST_LABELS = 50
_MOST_LABELS = 20_000
_MOST_CONTEXTS = 40
_FOLDS = 3
_NEWTON_STEPS = 12


class SignalWorth(Struct):
    name: str
    coverage: float
    auroc_within_family: Measure | None
    """Below 0.5 where a higher value means a likelier error."""
    alone: Measure | None
    """The held-out log loss that it saves over knowing agent, model and family."""
    unique: Measure | None
    """The same, when every other signal is known too."""


class Blocker(Struct):
    monitor: str
    blocked: int
    labels: int
    wrong: Measure | None
    """The share of the blocked drafts that were wrong."""


def blockers(cases: Cases, weight: Array) -> list[Blocker]:
    found = []
    for monitor, rows in sorted(cases.blocks.items()):
        seen = rows[weight[rows] > 0]
        wrong = measures.share(cases["correct"][seen] == 0, weight[seen]) if len(seen) else None
        found.append(Blocker(monitor, len(rows), len(seen), wrong))
    return found


def signal_worths(cases: Cases, weights: Array) -> list[SignalWorth]:
    """From logistic regressions of its own, since the gate's weights change as it learns."""
    seen = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MOST_LABELS]
    correct, weight, context = cases["correct"][seen] == 1, weights[seen], cases["context"][seen]
    worths, features = {}, {}
    for name, (rows, stored) in sorted(cases.signals.items()):
        everywhere = np.full(len(cases), np.nan)
        everywhere[rows] = stored
        values = everywhere[seen]
        has = ~np.isnan(values)
        auroc = measures.auroc(values[has], correct[has], weight[has], context[has]) if has.any() else None
        worths[name] = SignalWorth(name, len(rows) / len(cases), auroc, None, None)
        if has.any():
            features[name] = _features(values, has)
    if len(seen) >= _LEAST_LABELS and correct.any() and not correct.all() and features:
        common = np.argsort(-np.bincount(context), kind="stable")[:_MOST_CONTEXTS]
        base = np.column_stack([np.ones(len(seen)), context[:, None] == common])

        def losses(names: list[str]) -> Array:
            return _held_out_losses(np.column_stack([base, *(features[it] for it in names)]), correct, weight)

        nothing, everything = losses([]), losses(list(features))
        for name in features:
            worths[name].alone = measures.mean(nothing - losses([name]), weight)
            worths[name].unique = measures.mean(
                losses([it for it in features if it != name]) - everything, weight
            )
    return sorted(worths.values(), key=lambda it: -round(it.alone.value, 6) if it.alone else 1.0)


def _features(values: Array, has: Array) -> Array:
    """Its rank, which needs no unit and tames the nines; and whether it is there at all."""
    _, place, counts = np.unique(values[has], return_inverse=True, return_counts=True)
    rank = ((np.cumsum(counts) - counts / 2) / has.sum())[place]
    feature = np.zeros(len(values))
    feature[has] = np.log(rank / (1 - rank))
    return np.column_stack([feature, has - has.mean()])


def _held_out_losses(features: Array, correct: Array, weight: Array) -> Array:
    fold, logits = np.arange(len(correct)) % _FOLDS, np.zeros(len(correct))
    for held in range(_FOLDS):
        rest = fold != held
        logits[~rest] = features[~rest] @ _fit(features[rest], correct[rest], weight[rest] / weight.mean())
    return np.logaddexp(0, np.where(correct, -logits, logits))


def _fit(features: Array, correct: Array, weight: Array) -> Array:
    """Newton's method under a unit normal prior."""
    slopes, prior = np.zeros(features.shape[1]), np.eye(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = 1 / (1 + np.exp(-np.clip(features @ slopes, -30, 30)))
        curvature = features.T @ (features * (weight * p * (1 - p))[:, None]) + prior
        step = np.linalg.solve(curvature, features.T @ (weight * (correct - p)) - slopes)
        slopes += step
        if np.abs(step).max() < 1e-3:
            break
    return slopes
