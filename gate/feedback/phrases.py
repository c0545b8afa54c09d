"""Fits the probability at which each of an audience's phrases starts, so that its band holds."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from gate.evaluation.cases import Array, Cases
from gate.evaluation.measures import Measure, share
from gate.evaluation.receipts import ANSWER, EvidenceError
from gate.evaluation.sampling import draft_sample
from gate.messages.problems import suggest
from gate.policy.audiences import Term

LEAST_LABELS = 100
_LABELS_PER_STEP = 50
_MOST_STEPS = 200
_DIGITS = 4


class FairLabel(NamedTuple):
    p: Array
    correct: Array
    weight: Array
    """How many cases each label stands for."""

    def within(self, low: float, high: float) -> "FairLabel":
        chosen = (low <= self.p) & (self.p < high)
        return FairLabel(*(column[chosen] for column in self))


class Usage(NamedTuple):
    term: Term
    labels: int
    share: float
    """Of all cases."""
    right: Measure | None


def labelled_of(cases: Cases, family: str | None = None) -> FairLabel:
    """The drafts that would get a phrase, and whose labels are a fair sample."""
    weight = draft_sample(cases).weight
    chosen = (weight > 0) & cases.permitted()[:, ANSWER]
    if family is not None:
        names, place = cases.families()
        if family not in names:
            raise EvidenceError(f"no case is of the family {family!r}{suggest(family, names)}")
        chosen &= place == names.index(family)
    if (count := int(chosen.sum())) < LEAST_LABELS:
        raise EvidenceError(
            f"{count:,} cases have a fair label, and fitting needs {LEAST_LABELS}. Complaints, reviews that "
            "were not drawn for an audit, and answers that a rule or a finding forbade do not count"
        )
    return FairLabel(cases["p"][chosen], cases["correct"][chosen] == 1, weight[chosen])


def fit(audience: Sequence[Term], labelled: FairLabel) -> list[Term]:
    """The phrases that the labels support, each with its `min_p`. The weakest is always kept.

    From the surest down, a phrase takes the steps whose isotonic accuracy reaches its band. It gives up the
    lowest of them until the 95% interval of its own accuracy starts inside the band.
    """
    starts = _steps(labelled.p)
    step = np.searchsorted(starts, labelled.p, "right") - 1
    weights = np.bincount(step, labelled.weight)
    accuracy = _isotonic(np.bincount(step, labelled.weight * labelled.correct) / weights, weights)
    fitted, ceiling = [], np.inf
    for term in audience[:-1]:
        for start in starts[(accuracy >= term.band[0]) & (starts > 0) & (starts < ceiling)]:
            part = labelled.within(start, ceiling)
            if share(part.correct, part.weight).low >= term.band[0]:
                fitted.append(term.model_copy(update={"min_p": float(start)}))
                ceiling = start
                break
    return [*fitted, audience[-1].model_copy(update={"min_p": 0.0})]


def usage_of(audience: Sequence[Term], labelled: FairLabel) -> list[Usage]:
    usage, ceiling = [], np.inf
    for term in audience:
        part = labelled.within(term.threshold, ceiling)
        right = share(part.correct, part.weight) if len(part.p) else None
        usage.append(Usage(term, len(part.p), float(part.weight.sum() / labelled.weight.sum()), right))
        ceiling = term.threshold
    return usage


def _steps(p: Array) -> Array:
    """Where each group of neighbouring probabilities starts, in few digits. No group is empty."""
    size = max(_LABELS_PER_STEP, ceil(len(p) / _MOST_STEPS))
    ordered = np.sort(p)[: max(len(p) - size + 1, 1) : size]
    scale = 10**_DIGITS
    starts: Array = np.unique(np.floor(ordered * scale - 1e-6).clip(0) / scale)
    return starts[np.unique(np.searchsorted(starts, p, "right") - 1)]


def _isotonic(means: Array, weights: Array) -> Array:
    """The nearest rising sequence, by pooling neighbours that are out of order."""
    pools: list[tuple[float, float, int]] = []
    for mean, weight in zip(means, weights, strict=True):
        total, count = mean * weight, 1
        while pools and pools[-1][0] / pools[-1][1] > total / weight:
            last_total, last_weight, last_count = pools.pop()
            total, weight, count = total + last_total, weight + last_weight, count + last_count
        pools.append((total, weight, count))
    return np.repeat([total / weight for total, weight, _ in pools], [count for _, _, count in pools])
