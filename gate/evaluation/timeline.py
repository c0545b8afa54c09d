"""Predicted against observed errors, and the mix of routes, from the first proposal to the last."""

import numpy as np
from msgspec import Struct

from gate.evaluation import measures
from gate.evaluation.cases import Array, Cases
from gate.evaluation.measures import Measure
from gate.evaluation.receipts import LoggedAlert
from gate.messages.receipts import ROUTES

_MOST_PERIODS = 40
_LABELS_PER_PERIOD = 40


class Period(Struct):
    start: float
    end: float
    cases: int
    labels: int
    predicted_error: float
    observed_error: Measure | None
    routes: dict[str, float]
    withdrawn: float


class PlacedAlert(Struct):
    position: float
    """The share of the proposals that came before it."""
    alert: LoggedAlert


class Timeline(Struct):
    periods: list[Period]
    """Each has the same number of proposals."""
    events: list[PlacedAlert]


def timeline(cases: Cases, weight: Array) -> Timeline:
    order = np.argsort(cases["time"], kind="stable")
    count = min(max(int(np.count_nonzero(weight)) // _LABELS_PER_PERIOD, 4), _MOST_PERIODS, len(cases))
    before = np.searchsorted(cases["time"][order], [it.time for it in cases.alerts]) / len(cases)
    return Timeline(
        [_period(cases, weight, rows) for rows in np.array_split(order, count)],
        [PlacedAlert(position, alert) for position, alert in zip(before.tolist(), cases.alerts, strict=True)],
    )


def _period(cases: Cases, weight: Array, rows: Array) -> Period:
    seen = rows[weight[rows] > 0]
    routes = np.bincount(cases["route"][rows], minlength=len(ROUTES)) / len(rows)
    return Period(
        start=float(cases["time"][rows[0]]),
        end=float(cases["time"][rows[-1]]),
        cases=len(rows),
        labels=len(seen),
        predicted_error=float(1 - cases["p"][rows].mean()),
        observed_error=measures.share(cases["correct"][seen] == 0, weight[seen]) if len(seen) else None,
        routes=dict(zip(ROUTES, routes.tolist(), strict=True)),
        withdrawn=float(cases["withdrawn"][rows].mean()),
    )
