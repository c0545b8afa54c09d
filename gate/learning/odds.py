"""Between probabilities and log-odds, without overflow."""

from math import exp, log

_EDGE = 1e-9
_LARGEST_LOGIT = 30.0


def sigmoid(z: float) -> float:
    if z < -_LARGEST_LOGIT:
        z = -_LARGEST_LOGIT
    elif z > _LARGEST_LOGIT:
        z = _LARGEST_LOGIT
    return 1 / (1 + exp(-z))


def logit(p: float) -> float:
    if p < _EDGE:
        p = _EDGE
    elif p > 1 - _EDGE:
        p = 1 - _EDGE
    return log(p / (1 - p))
