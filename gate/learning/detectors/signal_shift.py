"""Notices that need no labels: a signal of one family has shifted, or a repair changes more of its drafts.

Each such stream has a long and a short histogram. A Shiryaev-Roberts statistic bets that the short one
predicts better. Both are measured rates, so tied values do no harm. A notice only buys labels.
"""

from bisect import bisect_right
from collections.abc import Mapping

import msgspec

from gate.learning.alarms import Notice
from gate.learning.features import CONFIDENCE, Signal, sigmoid
from gate.learning.status import Evidence
from gate.learning.trace import Scope, Trace
from gate.state import Kind, State

_THRESHOLD = 1e7
_LEAST_REFERENCE = 100
_MOST_REFERENCE = 4_000
_RECENT = 40
_STAKE = 0.6
_UNSEEN = 0.5

# Between the round numbers that people and models state, then by nines.
_PROBABILITY_EDGES = (
    *(0.125, 0.275, 0.425, 0.575, 0.675, 0.775, 0.825, 0.875, 0.925, 0.965, 0.995),
    *(sigmoid(z) for z in (8, 12, 18)),
)
_SPREAD_EDGES = (-2.0, -1.0, -0.5, -0.1, 0.1, 0.5, 1.0, 2.0)
_ABSENT = -1


class _Stream(msgspec.Struct, array_like=True):
    seen: int = 0
    reference: dict[int, int] = {}
    recent: bytes = b""
    """The bins of the latest values, offset by one."""
    wealth: float = 0.0

    def add(self, at: int) -> None:
        count, mark = self.reference.get(at, 0), at + 1
        if self.seen >= _LEAST_REFERENCE:
            usual = (count + _UNSEEN) / (self.seen + _UNSEEN)
            lately = self.recent.count(mark) / _RECENT
            self.wealth = (self.wealth + 1) * (1 - _STAKE + _STAKE * lately / usual)
        self.recent = self.recent[1 - _RECENT :] + bytes((mark,))
        self.reference[at] = count + 1
        self.seen += 1
        if self.seen >= _MOST_REFERENCE:
            self.reference = {key: value // 2 for key, value in self.reference.items()}
            self.seen = sum(self.reference.values())

    @property
    def usual_mean(self) -> float:
        return sum(at * count for at, count in self.reference.items()) / self.seen

    @property
    def recent_mean(self) -> float:
        return sum(self.recent) / len(self.recent) - 1

    @property
    def evidence(self) -> Evidence:
        return {"statistic": round(self.wealth, 1), "threshold": _THRESHOLD}


_STREAM = Kind("learn.stream", _Stream, by_model=True)


class ShiftDetector:
    def __init__(self, state: State, signals: Mapping[str, Signal]) -> None:
        self._state, self._signals = state, signals

    def update(self, trace: Trace, turn: int) -> list[Notice]:
        """Watches the confidence and, in turn, one other signal, so that any number cost the same."""
        signals = next(iter(trace.draft.values())).signals
        at = bisect_right(_PROBABILITY_EDGES, signals[CONFIDENCE]) if CONFIDENCE in signals else _ABSENT
        notices = self._shifts(trace.scope, CONFIDENCE, at)
        others = [name for name in signals if name != CONFIDENCE]
        if others and (signal := self._signals.get(name := others[turn % len(others)])):
            notices += self._shifts(trace.scope, name, _bin(signal, signals[name]), signal)
        return notices

    def update_repair(self, trace: Trace, route: str, changed: bool) -> list[Notice]:
        """Levels are watched apart, because the stake decides which drafts get repaired."""
        it = self._add(trace.scope.key(_STREAM, route, trace.level), int(changed))
        if it is None or it.recent_mean <= it.usual_mean:
            return []
        shares = {"usual_share": round(it.usual_mean, 4), "recent_share": round(it.recent_mean, 4)}
        return [Notice("repairs_disagree", trace.scope.family, {"route": route, **shares, **it.evidence})]

    def start_again(self, agent: str, model: str, family: str | None) -> None:
        """After a withdrawal. Slower streams would only spend more audits on the same change."""
        for key in self._state.keys(_STREAM, agent, model, *([family] if family else [])):
            self._state.delete(key)

    def _shifts(self, scope: Scope, name: str, at: int, signal: Signal | None = None) -> list[Notice]:
        if (it := self._add(scope.key(_STREAM, name), at)) is None:
            return []
        # A probability that rises may be inflated. Other signals may improve, as novelty does with use.
        if signal and signal.shape != "probability" and signal.sign * (it.recent_mean - it.usual_mean) > 0:
            return []
        return [Notice("signal_shift", scope.family, {"signal": name, **it.evidence})]

    def _add(self, key: str, at: int) -> _Stream | None:
        """Returns the stream if it has shifted. It then starts again, taking the new traffic as usual."""
        stream = self._state.get(key, _Stream) or _Stream()
        stream.add(at)
        has_shifted = stream.wealth >= _THRESHOLD
        self._state.put(key, _Stream() if has_shifted else stream)
        return stream if has_shifted else None


def _bin(signal: Signal, value: float) -> int:
    if signal.shape == "probability":
        return bisect_right(_PROBABILITY_EDGES, value)
    return bisect_right(_SPREAD_EDGES, (value - signal.neutral) / (signal.spread or 1.0))
