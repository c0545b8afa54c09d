"""Error against review load, if first drafts were released from some probability up and the rest reviewed."""

import numpy as np
from msgspec import Struct

from gate.evaluation import measures
from gate.evaluation.cases import Cases
from gate.evaluation.measures import Measure
from gate.evaluation.receipts import EvidenceError
from gate.evaluation.sampling import draft_sample

_LEAST_LABELS = 20


class Point(Struct):
    released_from: float
    reviewed: float
    error: Measure
    labels: int


def curve(cases: Cases) -> list[Point]:
    """From no reviews to most. Cases that a rule routed are left out, as no setting moves them."""
    is_free = ~cases["forced"] | cases["withdrawn"]
    p, weight = cases["p"][is_free], draft_sample(cases).weight[is_free]
    is_wrong, points = cases["correct"][is_free] == 0, []
    for least in np.unique(np.quantile(p, np.arange(20) / 20, method="lower")).tolist() if len(p) else ():
        if (seen := (p >= least) & (weight > 0)).sum() >= _LEAST_LABELS:
            error = measures.share(is_wrong[seen], weight[seen])
            points.append(Point(least, float((p < least).mean()), error, int(seen.sum())))
    if not points:
        raise EvidenceError(
            f"a curve needs at least {_LEAST_LABELS} fair labels on cases that no rule routed"
        )
    return points
