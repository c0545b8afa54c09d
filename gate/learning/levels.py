"""How accurate a model was before a hold, and whether it is as good again.

The earlier level comes from audits alone, each weighted by one over its chance: they are drawn from all
drafts, whether or not reviewers label theirs. It is kept for each family and action, so that a change in the
mix of work is no change of level. The latest labels are left out, as they may be what raised the alarm.
"""

from math import log, sqrt

import msgspec

from gate.learning.estimates import LEAST_LABELS, wilson
from gate.learning.status import Interval
from gate.learning.trace import WITHIN, Trace
from gate.state import Kind, State, parts_of

ODDS = log(100)

_USUAL_LABELS, _RECENT_LABELS = 2_000, 200
_LAG_SHARE, _LEAST_LAG, _MOST_LAG = 1 / 8, 5, 100
_PRIOR_LABELS = 10  # what the model's level counts for in that of one family or action
_LEAST_MARGIN, _MOST_MARGIN, _MARGIN_IN_LOG_ODDS = 0.02, 0.15, 0.2


class Share(msgspec.Struct, array_like=True):
    """Weighted sums over labels."""

    right: float = 0.0
    weight: float = 0.0
    squares: float = 0.0

    def plus(self, other: "Share", kept: float = 1.0) -> "Share":
        return Share(
            kept * self.right + other.right,
            kept * self.weight + other.weight,
            kept * self.squares + other.squares,
        )

    def with_label(self, is_right: bool, weight: float, kept: float = 1.0) -> "Share":
        return self.plus(Share(weight * is_right, weight, weight**2), kept)

    def scaled(self, factor: float) -> "Share":
        return Share(self.right * factor, self.weight * factor, self.squares * factor**2)

    @property
    def value(self) -> float:
        return self.right / self.weight if self.weight else 0.0

    @property
    def labels(self) -> float:
        """The number of equally likely labels that would tell as much."""
        return self.weight**2 / self.squares if self.squares else 0.0

    def estimate(self) -> Interval | None:
        if self.labels < LEAST_LABELS:
            return None
        low, high = wilson(self.value, self.labels)
        return {"estimate": self.value, "low": low, "high": high}


class Comparison(msgspec.Struct, array_like=True):
    """A sequential test of "as good as before" against "worse by twice the margin"."""

    before: Share
    model_before: float
    by_work: dict[str, tuple[float, float]]
    """The earlier accuracy of each family and action, and the labels behind it."""
    mix: dict[str, float] = {}
    """How many labels each has had since."""
    evidence: float = 0.0
    recent: Share = msgspec.field(default_factory=Share)
    streak: Share = msgspec.field(default_factory=Share)
    """The labels since the evidence was last at its floor."""

    def _usual_and_margin(self, work: str) -> tuple[float, float]:
        """A loss within the margin cannot be told from chance, so it counts as none."""
        usual, labels = self.by_work.get(work, (self.before.value, 0.0))
        known = max(sum(it for _, it in self.by_work.values()), 1.0)
        share = (self.mix.get(work, 0.0) + _PRIOR_LABELS * labels / known) / (
            sum(self.mix.values()) + _PRIOR_LABELS
        )
        # Work that was rare then and is common now brings the noise of its few labels with it.
        worth = min(self.before.labels, (labels + _PRIOR_LABELS) / max(share, 1e-9))
        spread = (smoothed := (usual * worth + 1) / (worth + 2)) * (1 - smoothed)
        noise = sqrt(spread / max(worth, 1))
        return usual, min(max(_LEAST_MARGIN, _MARGIN_IN_LOG_ODDS * spread, 2 * noise), _MOST_MARGIN)

    def update(self, trace: Trace, is_right: bool, weight: float, room: float = 1.0) -> float:
        """`room` is the widest margin that the hold allows. Returns what the label counted for, about 1."""
        kept = 1 - 1 / _RECENT_LABELS
        self.recent = self.recent.with_label(is_right, weight, kept)
        self.streak = self.streak.with_label(is_right, weight, kept)
        share = weight * self.streak.weight / self.streak.squares
        usual, margin = self._usual_and_margin(work := work_of(trace))
        self.mix[work] = self.mix.get(work, 0.0) + share
        edge = max(usual - margin, 0.5)
        stake = min(2 * margin / (edge * (1 - edge)), 1.0)
        # The bounds keep a long spell, bad or good, from outweighing a later change.
        self.evidence = min(self.evidence + stake * share * (is_right - usual + min(margin, room)), 2 * ODDS)
        if self.evidence <= -ODDS:
            self.evidence, self.streak = -ODDS, Share()
        return share

    def afresh(self) -> "Comparison":
        return Comparison(self.before, self.model_before, self.by_work)


class _Usual(msgspec.Struct, array_like=True):
    settled: Share = msgspec.field(default_factory=Share)
    older: Share = msgspec.field(default_factory=Share)
    newer: Share = msgspec.field(default_factory=Share)

    @property
    def whole(self) -> Share:
        return self.settled.plus(self.older).plus(self.newer)


_USUAL = Kind("learn.usual", _Usual, by_model=True)


class Levels:
    def __init__(self, state: State) -> None:
        self._state = state

    def update(self, trace: Trace, is_right: bool, weight: float, *, is_suspect: bool) -> None:
        """Counts an audit. One that came under a warning counts only while there is little else."""
        key = trace.scope.key(_USUAL, trace.action or "")
        usual = self._state.get(key, _Usual) or _Usual()
        if is_suspect and usual.settled.labels >= LEAST_LABELS:
            return
        usual.newer = usual.newer.with_label(is_right, weight)
        if usual.newer.labels >= min(max(_LAG_SHARE * usual.settled.labels, _LEAST_LAG), _MOST_LAG):
            kept = min(1.0, _USUAL_LABELS / max(usual.settled.labels, 1))
            usual = _Usual(usual.settled.plus(usual.older, kept), usual.newer)
        self._state.put(key, usual)

    def adopt(self, agent: str, model: str, by_work: dict[str, Share]) -> None:
        for work, usual in by_work.items():
            self._state.put(_USUAL.key(agent, model, *work.split(WITHIN)), _Usual(usual))

    def freeze(self, agent: str, model: str, family: str | None) -> Comparison | None:
        """The level until now, for a hold to be compared with. None if no audit has shown it."""
        cells = self._cells(agent, model)
        is_young = _pooled([it.settled for it in cells.values()]).labels < LEAST_LABELS
        shares = {key: it.whole if is_young else it.settled for key, it in cells.items()}
        held = {key: it for key, it in shares.items() if family in (None, parts_of(key)[3])}
        whole, part = _pooled([*shares.values()]), _pooled([*held.values()])
        if not whole.weight:
            return None
        before, by_work = part if part.labels >= LEAST_LABELS else whole, {}
        for key, it in held.items():
            self._state.put(key, _Usual(it))
            right = it.value * it.labels + before.value * _PRIOR_LABELS
            by_work[WITHIN.join(parts_of(key)[3:])] = right / (it.labels + _PRIOR_LABELS), it.labels
        return Comparison(before, whole.value, by_work)

    def by_work(self, agent: str, model: str, *, is_up_to_date: bool) -> dict[str, Share]:
        shares = {
            WITHIN.join(parts_of(key)[3:]): it.whole if is_up_to_date else it.settled
            for key, it in self._cells(agent, model).items()
        }
        return {work: it for work, it in shares.items() if it.weight}

    def forget(self, agent: str, model: str, family: str | None) -> None:
        for key in self._state.keys(_USUAL, agent, model, *([family] if family else [])):
            self._state.delete(key)

    def _cells(self, agent: str, model: str) -> dict[str, _Usual]:
        keys = self._state.keys(_USUAL, agent, model)
        return {key: it for key in keys if (it := self._state.get(key, _Usual))}


def _pooled(shares: list[Share]) -> Share:
    return Share(*map(sum, zip(*map(msgspec.structs.astuple, shares), strict=True)))


def work_of(trace: Trace) -> str:
    return trace.scope.family + WITHIN + (trace.action or "")
