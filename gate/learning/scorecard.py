"""Counts, and the recent quality of the predictions: calibration error, Brier score and discrimination."""

from bisect import bisect_right
from collections.abc import Iterable

import msgspec

from gate.learning.status import Quality
from gate.learning.trace import Scope
from gate.state import Kind, State

# Tenths, cut finer towards 1, where most predictions lie and their order still matters.
_EDGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.97, 0.98, 0.99, 0.995)
_TENTHS = [int(10 * edge + 1e-9) for edge in (0.0, *_EDGES)]
_KEPT_PER_LABEL = 1 - 1 / 1_000


def _zeros() -> list[float]:
    return [0.0] * len(_TENTHS)


class Scorecard(msgspec.Struct, array_like=True):
    labels: int = 0
    history: int = 0
    ignored: int = 0
    corrections: int = 0
    complaints: int = 0
    last_outcome_at: float | None = None
    last_taught_at: float = 0.0
    """By history."""
    counts: list[float] = msgspec.field(default_factory=_zeros)
    predicted: list[float] = msgspec.field(default_factory=_zeros)
    right: list[float] = msgspec.field(default_factory=_zeros)
    squared_error: float = 0.0

    def add(self, p: float, right: bool, weight: float = 1.0) -> None:
        """A weight of -1 takes a label back."""
        if weight > 0:
            for column in (self.counts, self.predicted, self.right):
                column[:] = [value * _KEPT_PER_LABEL for value in column]
            self.squared_error *= _KEPT_PER_LABEL
        at = bisect_right(_EDGES, p)
        self.counts[at] = max(0.0, self.counts[at] + weight)
        self.predicted[at] = min(self.counts[at], max(0.0, self.predicted[at] + weight * p))
        self.right[at] = min(self.counts[at], max(0.0, self.right[at] + weight * right))
        self.squared_error = max(0.0, self.squared_error + weight * (p - right) ** 2)


class _Traffic(msgspec.Struct, array_like=True):
    """Apart from the scorecard, because every proposal rewrites it."""

    proposals: int = 0
    last_at: float = 0.0


_CARD = Kind("learn.card", Scorecard, by_model=True)
_TRAFFIC = Kind("learn.traffic", _Traffic, by_model=True)


class Scorecards:
    def __init__(self, state: State) -> None:
        self._state = state

    def has(self, scope: Scope) -> bool:
        return bool(self.proposals(scope) or self._state.get(scope.key(_CARD), Scorecard))

    def card(self, scope: Scope) -> Scorecard:
        return self._state.get(scope.key(_CARD), Scorecard) or Scorecard()

    def save(self, scope: Scope, card: Scorecard) -> None:
        self._state.put(scope.key(_CARD), card)

    def proposals(self, scope: Scope) -> int:
        traffic = self._state.get(scope.key(_TRAFFIC), _Traffic)
        return traffic.proposals if traffic else 0

    def count_proposal(self, scope: Scope, now: float) -> int:
        count = self.proposals(scope) + 1
        self._state.put(scope.key(_TRAFFIC), _Traffic(count, now))
        return count

    def labels(self, agent: str, model: str) -> int:
        cards = (self._state.get(key, Scorecard) for key in self._state.keys(_CARD, agent, model))
        return sum(it.labels + it.history for it in cards if it)

    def last_used_at(self, agent: str, model: str) -> float:
        traffic = [self._state.get(key, _Traffic) for key in self._state.keys(_TRAFFIC, agent, model)]
        cards = [self._state.get(key, Scorecard) for key in self._state.keys(_CARD, agent, model)]
        return max([0.0, *(it.last_at for it in traffic if it), *(it.last_taught_at for it in cards if it)])


def quality(cards: Iterable[Scorecard]) -> Quality:
    rights, wrongs, gaps, squared_error = _zeros(), _zeros(), [0.0] * 10, 0.0
    for card in cards:
        squared_error += card.squared_error
        for at, tenth in enumerate(_TENTHS):
            rights[at] += card.right[at]
            wrongs[at] += card.counts[at] - card.right[at]
            gaps[tenth] += card.right[at] - card.predicted[at]
    right, wrong = sum(rights), sum(wrongs)
    total = right + wrong
    if total < 1e-9:
        return {"calibration_error": None, "brier": None, "auroc": None}
    ordered_pairs = sum(count * (sum(wrongs[:at]) + wrongs[at] / 2) for at, count in enumerate(rights))
    return {
        "calibration_error": sum(map(abs, gaps)) / total,
        "brier": min(1.0, squared_error / total),
        "auroc": ordered_pairs / (right * wrong) if min(right, wrong) > 1e-9 else None,
    }
