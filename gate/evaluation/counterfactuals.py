"""Estimates what each first route would have lost on each case.

The estimate is doubly robust: the loss that the gate predicted, plus the prediction's error divided by the
logged chance of seeing it. It is unbiased whatever the predictions, so long as that chance is above 0.
Where it is 0, the prediction stands in and bounds say how wrong it could be.
"""

from typing import NamedTuple

import numpy as np

from gate.evaluation.cases import UNKNOWN, Array, Cases, groups_of, ratio
from gate.evaluation.measures import Measure
from gate.evaluation.receipts import ANSWER, REPAIRS
from gate.evaluation.sampling import Sample, sample_of
from gate.learning.estimates import Z


class RouteLosses(NamedTuple):
    """A row for each case and a column for each route."""

    predicted: Array
    estimate: Array
    variance: Array
    """Of the estimate around the prediction, if the prediction is right."""
    below: Array
    above: Array
    """How far the truth may lie to either side, where nothing was seen."""
    is_seen: Array


class Mix(NamedTuple):
    """A weighted sum of the routes' losses, for each case."""

    predicted: Array
    estimate: Array
    variance: Array
    below: Array
    above: Array


class Loss(Measure):
    """`low` and `high` allow both for chance and for the worst that unseen routes could hold."""

    least: float
    most: float
    """The bounds from unseen routes alone. They equal `value` where every route had a chance to be seen."""
    error: float
    """The standard error."""


def route_losses(cases: Cases, drafts: Sample) -> RouteLosses:
    predicted = np.nan_to_num(cases["loss"])
    variance, below, above = (np.zeros_like(predicted) for _ in range(3))
    table = RouteLosses(predicted, predicted.copy(), variance, below, above, np.zeros(predicted.shape, bool))
    is_blind = drafts.chance <= 0
    table.estimate[:, ANSWER] += drafts.weight * (cases["harm"] - cases["risk"])
    variance[:, ANSWER] = ratio(cases["variance"][:, ANSWER], drafts.chance)
    below[:, ANSWER] = is_blind * cases["risk"]
    above[:, ANSWER] = is_blind * (cases["stake"] - cases["risk"])
    table.is_seen[:, ANSWER] = drafts.is_seen
    for route in REPAIRS:
        if route in cases.known_losses:
            table.estimate[:, route], table.is_seen[:, route] = cases.known_losses[route], True
        else:
            _estimate_repair(cases, route, table)
    return table


def _estimate_repair(cases: Cases, route: int, table: RouteLosses) -> None:
    """A repair's loss includes all that the gate went on to do with its result."""
    predicted, cost = table.predicted[:, route], cases["cost"][:, route]
    chance = np.where(cases["shadow"], 0.0, cases["chance"][:, route])
    explored = np.clip(1 - np.take_along_axis(cases["chance"], cases["intended"][:, None], 1)[:, 0], 0, 1)
    plain_audits = np.clip(ratio(cases["audit_probability"] - explored, 1 - explored), 0, 1)
    audit_chance = np.where(cases["intended"] == route, plain_audits, 1.0)

    at = np.flatnonzero((cases["route"] == route) & (cases["exit_step"] > 0) & (chance > 0))
    done = cases.rows[at]
    risk, is_released = done["exit_risk"].astype(float), done["exit_risk"] > 0
    group = groups_of(is_released, done["revised"], done["intended"])
    finals = sample_of(done["final_correct"] != UNKNOWN, done["audited"], audit_chance[at], group)
    harm = (done["final_correct"] == 0) * np.minimum(ratio(risk, 1 - done["exit_p"]), done["exit_stake"])
    realised = done["exit_cost"] + risk + is_released * finals.weight * (harm - risk)
    table.estimate[at, route] += (realised - predicted[at]) / chance[at]
    table.is_seen[at, route] = finals.is_seen | ~is_released

    label_chance = audit_chance
    if (is_usual := is_released & (done["intended"] == route)).any():
        label_chance = np.where(cases["intended"] == route, finals.chance[is_usual].mean(), 1.0)
    table.variance[:, route] = ratio(cases["variance"][:, route], chance * label_chance)

    is_blind = (chance <= 0) & ~np.isnan(cases["loss"][:, route])
    worst = cost + np.maximum(cases["stake"], cases["fallback"])
    table.below[:, route] = is_blind * (predicted - cost)
    table.above[:, route] = is_blind * np.maximum(worst - predicted, 0)
    blind_weight = is_released * (finals.chance <= 0) / chance[at]
    table.below[at, route] += blind_weight * risk
    table.above[at, route] += blind_weight * (done["exit_stake"] - risk)


def mix(table: RouteLosses, weights: Array) -> Mix:
    """The weights are a policy's chances, or the difference between two policies'."""

    def total(left: Array, right: Array) -> Array:
        return np.einsum("ij,ij->i", left, right).astype(float)  # type: ignore[no-any-return]

    more, less = np.maximum(weights, 0), np.maximum(-weights, 0)
    return Mix(
        total(weights, table.predicted),
        total(weights, table.estimate),
        total(weights**2, table.variance),
        total(more, table.below) + total(less, table.above),
        total(more, table.above) + total(less, table.below),
    )


def mean_loss(losses: Mix, rows: Array | slice) -> Loss:
    """With few labels the rare large errors are missing, so the model's variance is a floor."""
    predicted, estimate, variance, below, above = (column[rows] for column in losses)
    count, value = len(estimate), float(estimate.mean())
    error = float(np.sqrt(max(estimate.var(), predicted.var() + variance.mean()) / max(count - 1, 1)))
    least, most = value - float(below.mean()), value + float(above.mean())
    return Loss(value, least - Z * error, most + Z * error, least, most, error)
