"""The four questions, overall and for each family: accuracy, calibration, discrimination and control."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from gate.evaluation import measures
from gate.evaluation.cases import Array, Cases
from gate.evaluation.counterfactuals import Loss, RouteLosses, mean_loss, mix
from gate.evaluation.measures import Bin, Measure
from gate.evaluation.rivals import GATE, Thresholds, rivals
from gate.messages.receipts import ROUTES

Rows = Array | slice
Ranking = Literal["informative", "uninformative", "inverted", "unknown"]
Calibration = Literal["calibrated", "miscalibrated", "unknown"]

TOLERATED_ECE = 0.05
USEFUL_AUROC = 0.55


class ProbabilityScore(Struct):
    """How good a probability is: the one that the agent stated, or the gate's own."""

    labels: int
    mean: float
    accuracy: float
    ece: Measure
    brier: Measure
    log_loss: Measure
    auroc: Measure | None
    auroc_within_family: Measure | None
    """Over pairs with the same agent, model and family: what is left once those are known."""
    calibration: Calibration
    ranking: Ranking
    reliability: list[Bin]
    risk_coverage: list[tuple[float, float]]


class Contender(Struct):
    name: str
    loss: Loss
    """Per proposal, in the policy's unit."""
    gain: Loss | None
    """How much less the gate loses, from paired differences. None for the gate itself."""
    routes: dict[str, float]
    unseen: float
    """The share of its choices whose result the receipts could never show."""


class Answers(Struct):
    cases: int
    labels: int
    wrong: int
    accuracy: Measure | None
    stated: ProbabilityScore | None
    calibrated: ProbabilityScore | None
    control: list[Contender]


def answer(
    cases: Cases, weight: Array, table: RouteLosses, thresholds: Thresholds, parts: Sequence[Rows]
) -> list[Answers]:
    control = [[it] for it in _contend(GATE, cases["chance"], None, table, parts)]
    for name, policy in rivals(cases, table, thresholds):
        for contenders, it in zip(
            control, _contend(name, policy, cases["chance"], table, parts), strict=True
        ):
            contenders.append(it)
    return [_answers(cases, weight, rows, it) for rows, it in zip(parts, control, strict=True)]


def _contend(
    name: str, policy: Array, gate: Array | None, table: RouteLosses, parts: Sequence[Rows]
) -> list[Contender]:
    def means(weights: Array) -> list[Loss]:
        losses = mix(table, weights)
        return [mean_loss(losses, rows) for rows in parts]

    gains = [None] * len(parts) if gate is None else means(policy - gate)
    unseen = (policy * (table.below + table.above > 0)).sum(axis=1)
    contenders = []
    for rows, loss, gain in zip(parts, means(policy), gains, strict=True):
        loss.low = min(max(loss.low, 0.0), loss.value)
        routes = dict(zip(ROUTES, policy[rows].mean(axis=0, dtype=float).tolist(), strict=True))
        contenders.append(Contender(name, loss, gain, routes, float(unseen[rows].mean(dtype=float))))
    return contenders


def _answers(cases: Cases, weights: Array, rows: Rows, control: list[Contender]) -> Answers:
    at = np.arange(len(cases))[rows] if isinstance(rows, slice) else rows
    seen = at[weights[at] > 0]
    correct = cases["correct"][seen] == 1
    return Answers(
        cases=len(at),
        labels=len(seen),
        wrong=int((~correct).sum()),
        accuracy=measures.share(correct, weights[seen]) if len(seen) else None,
        stated=_score(cases, "stated", weights, seen[~np.isnan(cases["stated"][seen])]),
        calibrated=_score(cases, "p", weights, seen),
        control=control,
    )


def _score(cases: Cases, column: str, weights: Array, seen: Array) -> ProbabilityScore | None:
    if not len(seen):
        return None
    score, correct, weight = sample = cases[column][seen], cases["correct"][seen] == 1, weights[seen]
    ece, within = measures.ece(*sample), measures.auroc(*sample, cases["context"][seen])
    overall = measures.auroc(*sample)
    if column == "p":
        # Each label moves the later probabilities its own way, so a learner's AUROC reads low on the very
        # labels that taught it, by about a label each for the level and the slope of every family.
        for found in filter(None, (overall, within)):
            found.high = min(found.high + 2 * len(np.unique(cases["context"][seen])) / len(seen), 1.0)
    return ProbabilityScore(
        labels=len(seen),
        mean=float(np.average(score, weights=weight)),
        accuracy=float(np.average(correct, weights=weight)),
        ece=ece,
        brier=measures.brier(*sample, cases["p"][seen]),
        log_loss=measures.log_loss(*sample, cases["p"][seen]),
        auroc=overall,
        auroc_within_family=within,
        calibration=_calibration(ece),
        ranking=_ranking(within),
        reliability=measures.reliability(*sample),
        risk_coverage=measures.risk_coverage(*sample),
    )


def _calibration(ece: Measure) -> Calibration:
    if ece.high <= TOLERATED_ECE:
        return "calibrated"
    return "miscalibrated" if ece.low > TOLERATED_ECE else "unknown"


def _ranking(auroc: Measure | None) -> Ranking:
    if auroc is None:
        return "unknown"
    if auroc.high < 1 - USEFUL_AUROC:
        return "inverted"
    if auroc.high < USEFUL_AUROC:
        return "uninformative"
    return "informative" if auroc.low > 0.5 else "unknown"
