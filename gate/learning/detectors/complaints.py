"""Complaints are a biased sample and teach nothing, but a rise in their rate is news."""

from math import exp, sqrt

import msgspec

from gate.learning.alarms import Notice
from gate.learning.shiryaev_roberts import Detector
from gate.learning.trace import Scope
from gate.state import Kind, State

_LEAST_PROPOSALS, _MOST_COMPLAINTS = 200, 400
_RISES = (2.0, 4.0, 10.0)
_THRESHOLD = 10_000.0


class _Rate(msgspec.Struct, array_like=True):
    last_at: int = 0
    """How many proposals there had been at the last complaint."""
    complaints: float = 0.0
    proposals: float = 0.0
    rise: Detector = msgspec.field(default_factory=Detector)


_RATE = Kind("learn.complaints", _Rate, by_model=True)


def update(state: State, scope: Scope, proposals: int) -> list[Notice]:
    """Count one complaint, and bet that the gaps between them have shortened."""
    if (rate := state.get(scope.key(_RATE), _Rate)) is None:  # earlier complaints may have gone uncounted
        state.put(scope.key(_RATE), _Rate(proposals))
        return []
    gap, rate.last_at = max(proposals - rate.last_at, 0), proposals
    usual = (rate.complaints + 1) / max(rate.proposals, 1)
    if rate.proposals >= _LEAST_PROPOSALS:
        expected = gap * usual * (1 + 1 / sqrt(rate.complaints + 1))
        rate.rise.update([rise * exp((1 - rise) * expected) for rise in _RISES])
    kept = 0.5 if rate.complaints >= _MOST_COMPLAINTS else 1.0
    rate.complaints, rate.proposals = kept * rate.complaints + 1, kept * rate.proposals + gap
    has_alarm = rate.rise.evidence >= _THRESHOLD
    state.put(scope.key(_RATE), _Rate(proposals) if has_alarm else rate)
    evidence = {"usual_share": round(usual, 5), "statistic": round(rate.rise.evidence, 1)}
    return (
        [Notice("complaints_rising", scope.family, {**evidence, "threshold": _THRESHOLD})]
        if has_alarm
        else []
    )
