"""A one-sided Shiryaev-Roberts e-detector: bets that errors are more common than was predicted.

Each bet multiplies its wealth by a factor whose mean is at most 1 while the true error rate stays within the
tolerated one. Every outcome also adds one unit of wealth, so old calm never has to be paid off, and the
expected number of alarms in n calm outcomes is at most n over the threshold.
"""

from collections.abc import Sequence
from math import inf, log

import msgspec

from gate.learning.features import logit, sigmoid

_SHIFTS = (0.4, 0.8, 1.6)
_BLIND_SHARE = 0.15
_SLOPES_LEFT = (0.0, 0.5)
_MOST_MISTAKEN = 4.0  # standard deviations

LEVEL_BETS = len(_SHIFTS) + 1
BETS = LEVEL_BETS + len(_SLOPES_LEFT)

DRAFT_STAKES = (*[1.0] * LEVEL_BETS, 0.25, 0.25, *[1.0] * LEVEL_BETS, 2.5, 1.0)
"""For the bets against the live calibrator, then its snapshot. Their mean must be 1 to keep the bound.

The live one soon learns to ignore a dead signal, so most of that stake goes against the snapshot.
"""


def tolerated_logit(error_logit: float, sd: float, present_logit: float = -inf) -> float:
    """The band is wider while the prediction is vague, or a cold start would look like drift.

    Half the variance turns the median odds of an error into their mean. It is slight where labels are many,
    and keeps a guess about seldom labelled cases from counting as a promise once they become common.

    A prediction from few labels is off by the same amount in every bet against it, so an unlucky one would
    lose them all. The band therefore reaches to `present_logit`, what all the labels so far predict, as far
    as bad luck can explain the gap. Beyond that it is drift, however slowly it came.
    """
    band = error_logit + sd * sd / 2 + 0.1 + 0.25 * sd
    return max(band, min(present_logit, error_logit + _MOST_MISTAKEN * sd))


def bets(wrong: bool, error_logit: float, edge: float, base_logit: float | None = None) -> list[float]:
    """The factors of the bets on a higher error rate and, given the base rate, on a signal that has died.

    `edge` is the log-odds of the tolerated error rate.
    """
    tolerated = sigmoid(edge)
    rates = [sigmoid(edge + shift) for shift in _SHIFTS]
    rates.append(tolerated + _BLIND_SHARE * (1 - tolerated))
    if base_logit is not None:
        rates += [sigmoid(base_logit + slope * (error_logit - base_logit)) for slope in _SLOPES_LEFT]
    return [factor(wrong, tolerated, rate) for rate in rates]


def factor(wrong: bool, tolerated: float, feared: float) -> float:
    if feared <= tolerated:
        return 1.0  # a bet on fewer errors would withdraw an agent that has improved
    return feared / tolerated if wrong else (1 - feared) / (1 - tolerated)


class Detector(msgspec.Struct, array_like=True):
    wealth: list[float] = []

    def update(self, factors: list[float], stakes: Sequence[float] = ()) -> None:
        count = len(factors)
        each = zip(self.wealth or [0.0] * count, stakes or [1.0] * count, factors, strict=True)
        # A bet that abstains earns nothing, or it would reach any threshold by waiting.
        self.wealth = [w if f == 1.0 else (w + stake) * f for w, stake, f in each]

    @property
    def evidence(self) -> float:
        return sum(self.wealth) / len(self.wealth) if self.wealth else 0.0

    @property
    def best_bet(self) -> int:
        return self.wealth.index(max(self.wealth))


def log_likelihood_ratio(wrong: bool, claimed: float, feared: float) -> float:
    """In favour of the `claimed` error rate: one step of Wald's sequential test."""
    return log(claimed / feared) if wrong else log((1 - claimed) / (1 - feared))


def recovery(wrong: bool, claimed: float, shift: float, least_share: float) -> float:
    """Evidence that errors are as rare as claimed, not `shift` log-odds more common.

    Where errors are very rare that difference would never show, so the feared rate also has at least
    `least_share` of the right answers go wrong.
    """
    u = logit(claimed)
    claimed = sigmoid(u)
    return log_likelihood_ratio(
        wrong, claimed, max(sigmoid(u + shift), claimed + least_share * (1 - claimed))
    )
