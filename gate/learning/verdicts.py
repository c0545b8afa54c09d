"""What a verdict says about each claim, and what a bet on it is about.

The claims of a proposal may fail together, apart, or one at a time. The mean of their factors is a fair bet
however they do, but it needs labels that name claims. A bare verdict is one trial, which is what it taught
the calibrator. The choice rests on earlier labels only: a choice made by the label itself would be no bet.
"""

from collections.abc import Collection, Mapping, Sequence
from math import inf, prod
from statistics import fmean
from typing import NamedTuple

import msgspec

from gate.learning import shiryaev_roberts
from gate.learning.calibrator import KEPT_PER_CASE
from gate.learning.features import logit, sigmoid
from gate.learning.trace import Labels, Prediction, Trace

_MOST_CLAIMS_PER_CASE = 3.0  # claims of one proposal fail together, so many count only as a few

_RECENT_LABELS = 20
_MOSTLY, _SOMETIMES = 0.5, 0.01


def whole_verdict(trace: Trace, labels: Labels) -> bool | None:
    """Whether every claim of the draft was right."""
    if labels.correct is False or False in labels.claims.values():
        return False
    return True if labels.correct or all(claim in labels.claims for claim in trace.draft) else None


def claim_weight(claims: int) -> float:
    return min(1.0, _MOST_CLAIMS_PER_CASE / max(claims, 1))


def claim_labels(
    claims: Collection[str], verdict: bool | None, known: Mapping[str, bool]
) -> dict[str, bool | None]:
    """The claims that can be judged. None marks the suspects of a "wrong" that does not say which.

    To skip such a verdict would teach that long proposals never fail.
    """
    rights: dict[str, bool | None] = {claim: known[claim] for claim in claims if claim in known}
    unknown = [claim for claim in claims if claim not in known]
    if verdict:
        rights |= dict.fromkeys(unknown, True)
    elif verdict is False and False not in rights.values():
        rights |= dict.fromkeys(unknown, None if len(unknown) > 1 else False)
    return rights


class Trial(NamedTuple):
    wrong: bool
    error: float
    """As predicted."""
    tolerated_logit: float
    base_error: float | None


class Labelling(msgspec.Struct, array_like=True):
    """How a family's proposals have been labelled."""

    named: float = 0.0
    """The share of the recent wrong verdicts that named a wrong claim."""
    sampled: float = 0.0
    """The share of the others that left some claims without a label."""
    claims: float = 0.0
    proposals: float = 0.0
    """Both weighed as the calibrator weighs them."""

    @property
    def usual_claims(self) -> float:
        return self.claims / self.proposals if self.proposals else 1.0

    def add(self, claims: int, labels: Labels, wrong: bool) -> None:
        self.claims = KEPT_PER_CASE * self.claims + claim_weight(claims) * claims
        self.proposals = KEPT_PER_CASE * self.proposals + claim_weight(claims)
        if claims > 1 and wrong:
            self.named += ((False in labels.claims.values()) - self.named) / _RECENT_LABELS
        elif claims > 1:
            is_partial = not labels.correct and len(labels.claims) < claims
            self.sampled += (is_partial - self.sampled) / _RECENT_LABELS

    def trials(
        self,
        looks: Mapping[str, Prediction],
        labels: Labels,
        wrong: bool,
        usual_claims: float,
        base_error: float | None,
        present: Mapping[str, float],
    ) -> list[Trial]:
        """`usual_claims` is that of the labels behind `looks`, and `base_error` that of whole proposals.

        `present` has each claim's log-odds of an error by all the labels before this one.
        """
        edges = {
            claim: shiryaev_roberts.tolerated_logit(logit(1 - look.p), look.sd, present.get(claim, -inf))
            for claim, look in looks.items()
        }
        if max(self.named, self.sampled) < _MOSTLY:
            error = 1 - prod(look.p for look in looks.values())
            return [Trial(wrong, error, self._whole_edge(edges.values(), usual_claims), base_error)]
        rights = {claim: labels.claims[claim] for claim in looks if claim in labels.claims}
        if wrong and all(rights.values()):
            rights[min(looks, key=lambda claim: (claim in rights, looks[claim].p))] = False
        if self.sampled < _MOSTLY or not rights:
            # Whoever names only the wrong claims has seen the others too.
            rights = dict.fromkeys(looks, True) | rights
            if base_error is not None:
                base_error = 1 - (1 - base_error) ** (1 / usual_claims)
        return [
            Trial(not right, 1 - looks[claim].p, edges[claim], base_error) for claim, right in rights.items()
        ]

    def _whole_edge(self, edges: Collection[float], usual_claims: float) -> float:
        """Every claim is at the edge of its band at once, as they share the calibrator's weights."""
        errors = [sigmoid(edge) for edge in edges]
        # If the claims of a long proposal fail together, a short one is wrong as often as a long one.
        right = prod(1 - error for error in errors) ** max(1.0, usual_claims / len(edges))
        if self.named > _SOMETIMES:  # named claims teach nothing about how seldom their errors overlap
            right = min(right, 1 - sum(errors))
        return -logit(right)


def mean_factors(trials: Sequence[Trial]) -> list[float]:
    factors = [
        shiryaev_roberts.bets(
            it.wrong,
            logit(it.error),
            it.tolerated_logit,
            # A guessed base rate would call a new family's first errors a dead signal.
            logit(it.error if it.base_error is None else it.base_error),
        )
        for it in trials
    ]
    return [fmean(column) for column in zip(*factors, strict=True)]
