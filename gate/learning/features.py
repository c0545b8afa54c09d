"""From a claim's signals to the calibrator's features, and the prior on each feature's weight."""

from collections.abc import Mapping
from math import copysign, exp, log, log1p
from typing import Literal, NamedTuple

CONFIDENCE = "confidence"
"""The name of the stated confidence, as a probability, among a claim's signals."""

_EDGE = 1e-9
_LARGEST_LOGIT = 30.0


class Signal(NamedTuple):
    sign: Literal[-1, 0, 1]
    """1 where higher values suggest that the claim is right, -1 where wrong, 0 where nobody knows."""
    shape: Literal["probability", "share", "number"] = "share"
    """A `probability` may crowd against 0 or 1 and is read as log-odds. The others are read linearly."""
    neutral: float = 0.5
    """The value that says nothing either way. An absent signal counts as this."""
    spread: float = 0.5
    """A typical distance from `neutral`. Not used for a `probability`."""
    weight: float = 0.2
    """The log-odds that one `spread` is worth until outcomes show otherwise."""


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


Features = dict[str, float]
"""Sparse: a feature that is absent is zero."""

# No name may hold a control character, so these cannot collide with a signal's.
BASE = "\x1ebase"
UNSTATED = "\x1eunstated"
_NINES = "\x1enines"
_PRESENT = "\x1epresent"

_BODY = logit(0.99)
_MOST_SPREADS = 4.0  # a wild value must not outvote everything else
_LOGITS_PER_SPREAD = 2.0


class Prior(NamedTuple):
    mean: float
    sd: float
    """Of the weight that the model's families share."""
    family_sd: float
    """Of one family's weight around the shared one."""
    rising: bool = False
    """Whether a negative weight is projected to zero."""
    unit: str = ""
    """Changes when the feature changes its meaning, which voids what was learned about it."""


def readable(feature: str) -> str:
    return feature.replace("\x1e", ":").removeprefix(":")


def split_odds(p: float) -> tuple[float, float]:
    """Log-odds up to 99 to 1, and the compressed rest: nines count, yet a stated 1.0 cannot dominate."""
    z = logit(p)
    if -_BODY <= z <= _BODY:
        return z, 0.0
    return copysign(_BODY, z), copysign(1.5 * log1p((abs(z) - _BODY) / 4), z)


class Encoder:
    def __init__(self, signals: Mapping[str, Signal]) -> None:
        self._signals = {name: it for name, it in signals.items() if name != CONFIDENCE}
        self._linear: dict[str, tuple[float, float]] = {}
        self.priors = {
            BASE: Prior(0.0, 1.5, 1.2),
            UNSTATED: Prior(0.0, 1.5, 0.7),
            CONFIDENCE: Prior(0.7, 0.7, 0.3, rising=True),
            CONFIDENCE + _NINES: Prior(0.1, 0.4, 0.2, rising=True),
        }
        for name, signal in self._signals.items():
            unit = f"{signal.shape} {signal.neutral:g} {signal.spread:g}"
            self.priors[name] = Prior(signal.weight * signal.sign, 0.5, 0.15, unit=unit)
            if signal.shape == "probability":
                self.priors[name + _NINES] = Prior(0.05 * signal.sign, 0.4, 0.15, unit=unit)
                self.priors[name + _PRESENT] = Prior(0.0, 0.7, 0.15, unit=unit)
            else:
                self._linear[name] = signal.neutral, signal.spread or 1.0

    def encode(self, signals: Mapping[str, float], is_action: bool = False) -> Features:
        features = {BASE: 1.0}
        if not (is_action or CONFIDENCE in signals):
            features[UNSTATED] = 1.0
        for name, value in signals.items():
            if linear := self._linear.get(name):
                if value != linear[0]:
                    spreads = (value - linear[0]) / linear[1]
                    is_usual = -_MOST_SPREADS <= spreads <= _MOST_SPREADS
                    features[name] = spreads if is_usual else copysign(_MOST_SPREADS, spreads)
                continue
            if name == CONFIDENCE:
                features[name], nines = split_odds(value)
            elif (signal := self._signals.get(name)) is None:
                continue  # from a case that was decided under an earlier policy
            else:
                body, nines = split_odds(value)
                features[name] = (body - logit(signal.neutral)) / _LOGITS_PER_SPREAD
                features[name + _PRESENT] = 1.0
            if nines:
                features[name + _NINES] = nines
        return features
