"""Accuracy, calibration and discrimination of a weighted sample, with 95% intervals."""

from math import sqrt

import numpy as np
from msgspec import Struct

from gate.evaluation.cases import Array, ratio
from gate.learning import estimates
from gate.learning.estimates import Z
from gate.learning.features import logit, sigmoid

BINS = 10
_EDGE = float(np.finfo(float).eps)  # as in scikit-learn: a certain claim that is wrong costs 36
_COVERAGES = np.arange(1, 51) / 50
_NOISE = np.abs(np.random.default_rng(0).standard_normal((4_000, BINS)))


class Measure(Struct):
    value: float
    low: float
    high: float


class Bin(Struct):
    confidence: float
    accuracy: Measure
    share: float
    labels: int


def share(flags: Array, weight: Array) -> Measure:
    """Wilson's interval, at the number of equal labels that would be as precise."""
    value, total = float(np.average(flags, weights=weight)), float(weight.sum())
    count = total**2 / float((weight**2).sum())
    if (variance := float(((weight * (flags - value)) ** 2).sum()) / total**2) > 1e-18:
        count = min(count, value * (1 - value) / variance)
    return wilson(value, count)


def wilson(value: float, count: float) -> Measure:
    return Measure(value, *estimates.wilson(value, count))


def mean(values: Array, weight: Array, least_variance: Array | float = 0.0) -> Measure:
    value = float(np.average(values, weights=weight))
    variance = max(float(((weight * (values - value)) ** 2).sum()), float((weight**2 * least_variance).sum()))
    reach = _quantile(len(values)) * sqrt(variance) / float(weight.sum())
    return Measure(value, value - reach, value + reach)


def brier(score: Array, correct: Array, weight: Array, p: Array) -> Measure:
    found = _expected(correct, (1 - score) ** 2, score**2, weight, p)
    return Measure(found.value, found.low, min(found.high, 1.0))


def log_loss(score: Array, correct: Array, weight: Array, p: Array) -> Measure:
    clipped = np.clip(score, _EDGE, 1 - _EDGE)
    return _expected(correct, -np.log(clipped), -np.log1p(-clipped), weight, p)


def _expected(correct: Array, if_right: Array, if_wrong: Array, weight: Array, p: Array) -> Measure:
    """The gate's probability `p` puts a floor under the variance of a sample that lacks the rare errors."""
    found = mean(np.where(correct, if_right, if_wrong), weight, p * (1 - p) * (if_right - if_wrong) ** 2)
    return Measure(found.value, max(found.low, 0.0), found.high)


def bins_of(score: Array) -> Array:
    return np.minimum((score * BINS).astype(int), BINS - 1)  # type: ignore[no-any-return]


def ece(score: Array, correct: Array, weight: Array) -> Measure:
    """Over equal-width bins. Noise only inflates it, so the interval reaches further down than up."""
    at, gap = bins_of(score), weight * (correct - score) / weight.sum()
    value = float(np.abs(np.bincount(at, gap, BINS)).sum())
    if_calibrated = (weight / weight.sum()) ** 2 * score * (1 - score)
    variance = np.maximum(np.bincount(at, gap**2, BINS), np.bincount(at, if_calibrated, BINS))
    inflation = float(np.quantile(_NOISE @ np.sqrt(variance), 0.975))
    return Measure(value, max(value - inflation, 0.0), min(value + Z * sqrt(variance.sum()), 1.0))


def reliability(score: Array, correct: Array, weight: Array) -> list[Bin]:
    at = bins_of(score)
    return [
        Bin(
            float(np.average(score[rows], weights=weight[rows])),
            share(correct[rows], weight[rows]),
            float(weight[rows].sum() / weight.sum()),
            len(rows),
        )
        for rows in (np.flatnonzero(at == it) for it in range(BINS))
        if len(rows)
    ]


def auroc(score: Array, correct: Array, weight: Array, group: Array | None = None) -> Measure | None:
    """The chance that a right case outscores a wrong one, of its own group if there are groups.

    The interval is DeLong's, in log-odds. None where no group has both kinds.
    """
    group = np.zeros(len(score), int) if group is None else group
    order = np.lexsort((score, group))
    score, correct, weight, group = score[order], correct[order], weight[order], group[order]
    is_first = np.r_[True, (score[1:] != score[:-1]) | (group[1:] != group[:-1])]
    tie = np.cumsum(is_first) - 1

    def beaten(flags: Array) -> tuple[Array, Array]:
        """For each case, the share of its group's flagged weight below it; and each group's total."""
        tied, totals = np.bincount(tie, weight * flags), np.bincount(group, weight * flags)
        below = (np.cumsum(tied) - tied / 2)[tie] - (np.cumsum(totals) - totals)[group]
        return ratio(below, totals[group]), totals

    (wrong_below, wrong), (right_below, right) = beaten(~correct), beaten(correct)
    importance = ratio(right * wrong, right + wrong)
    if not importance.any():
        return None
    pull = (importance / importance.sum())[group] * ratio(
        weight, np.where(correct, right[group], wrong[group])
    )
    placement = np.where(correct, wrong_below, 1 - right_below)
    value = min(max(round(float((pull * placement)[correct].sum()), 12), 0.0), 1.0)
    scarcer = min(1 / float((pull[flags] ** 2).sum()) for flags in (correct, ~correct))
    if value in (0, 1) or scarcer < 3:
        return wilson(value, scarcer)
    reach = (
        _quantile(scarcer) * sqrt(float(((pull * (placement - value)) ** 2).sum())) / (value * (1 - value))
    )
    return Measure(value, sigmoid(logit(value) - reach), sigmoid(logit(value) + reach))


def risk_coverage(score: Array, correct: Array, weight: Array) -> list[tuple[float, float]]:
    """The error rate among the most confident share of cases, for each share. Ties are broken at random."""
    tie = np.unique(-score, return_inverse=True)[1]
    covered, errors = (np.r_[0, np.cumsum(np.bincount(tie, it))] for it in (weight, weight * ~correct))
    risks = np.interp(_COVERAGES * covered[-1], covered, errors) / (_COVERAGES * covered[-1])
    return list(zip(_COVERAGES.tolist(), risks.tolist(), strict=True))


def _quantile(count: float) -> float:
    """Student's t at 97.5%, to within 2% from three degrees of freedom up."""
    freedom = max(count - 1, 1)
    return Z + 2.4 / freedom + 3.5 / freedom**2
