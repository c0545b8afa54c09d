"""Automatic judges as noisy readings of the truth. People's labels show how each one errs.

A judge sees every case, so its verdicts notice a change long before audits can. They prove nothing, as the
change may be the judge's own: they raise the audits, and `judge_confirmation.py` lets those decide.
"""

from bisect import bisect_right
from collections.abc import Collection
from math import sqrt
from typing import NamedTuple

import msgspec

from gate.learning.alarms import Notice
from gate.learning.estimates import wilson
from gate.learning.features import CONFIDENCE, logit, sigmoid
from gate.learning.shiryaev_roberts import Detector
from gate.learning.status import Interval, JudgeStatus
from gate.learning.trace import Scope, Trace
from gate.messages.decode import Refusal
from gate.state import Kind, State, parts_of

MOST_JUDGES = 16

_GRADE_EDGES = (0.3, 0.5, 0.7, 0.9)
_GRADES = range(len(_GRADE_EDGES) + 1)
_CONFIDENCE_EDGES = (0.7, 0.875, 0.965)
_UNSEEN = 0.2
_KEPT_PER_PAIR = 1 - 1 / 1_000
_LEAST_OF_EACH, _ENOUGH_OF_EACH = 5, 20
_MOST_PAIRS_SOUGHT = 300
_LESSONS_PER_PAIR, _MOST_LESSONS = 4, 1_000  # its error rates are known only as well as the pairs show them
_LEAST_REFERENCE, _MOST_REFERENCE = 50, 4_000
_SHIFTS = (0.25, 0.5, 1.2)
_SHIFTED, _BROKEN = 300_000.0, 50_000.0  # at least as many verdicts, and pairs, between false alarms
_RECENT = 50


def grade_of(score: float) -> int:
    return bisect_right(_GRADE_EDGES, score)


def _zeros() -> list[float]:
    return [0.0] * len(_GRADES)


class Reading(NamedTuple):
    """The chances of one grade for a right and for a wrong draft."""

    if_right: float
    if_wrong: float


class _Judge(msgspec.Struct, array_like=True):
    right: list[float] = msgspec.field(default_factory=_zeros)
    wrong: list[float] = msgspec.field(default_factory=_zeros)
    """Its grades for drafts that people found so."""
    verdicts: int = 0
    lessons: int = 0
    """How many more of its verdicts may teach the calibrator."""
    failing: float = 0.5
    """The recent share of its verdicts that speak against the draft."""
    shift: Detector = msgspec.field(default_factory=Detector)
    breakage: Detector = msgspec.field(default_factory=Detector)
    changed_at: float | None = None

    def reading(self, grade: int) -> Reading:
        return Reading(_share(self.right, [grade]), _share(self.wrong, [grade]))

    @property
    def against(self) -> list[int]:
        """The grades below the cut that best parts wrong drafts from right ones."""
        cuts = [list(_GRADES[:at]) for at in _GRADES[1:]]
        return max(cuts, key=lambda cut: _share(self.wrong, cut) - _share(self.right, cut))

    @property
    def is_measured(self) -> bool:
        return min(sum(self.right), sum(self.wrong)) >= _ENOUGH_OF_EACH

    @property
    def is_useful(self) -> bool:
        """It fails wrong drafts more often than right ones, by three standard errors."""
        rights, wrongs, cut = sum(self.right), sum(self.wrong), self.against
        if min(rights, wrongs) < _LEAST_OF_EACH:
            return False
        both = _share([a + b for a, b in zip(self.right, self.wrong, strict=True)], cut)
        noise = sqrt(both * (1 - both) * (1 / rights + 1 / wrongs))
        return _share(self.wrong, cut) - _share(self.right, cut) > 3 * noise


class _Usual(msgspec.Struct, array_like=True):
    grades: dict[str, list[float]] = {}
    """By action and band of confidence, so that a harder mix of work is no change."""


_JUDGE = Kind("learn.judge", _Judge, by_model=True)
_USUAL = Kind("learn.judge.usual", _Usual, by_model=True)


class Judges:
    def __init__(self, state: State) -> None:
        self._state = state

    def admit(self, scope: Scope, name: str) -> None:
        if (
            _JUDGE.get(self._state, scope.agent, scope.model, name) is None
            and len(self._names(scope.agent, scope.model)) >= MOST_JUDGES
        ):
            raise Refusal(f"reporter: this agent's model has {MOST_JUDGES} judges already")

    def update(self, trace: Trace, name: str, grade: int) -> list[Notice]:
        """Warns once it fails more drafts than it used to, unless it has proved useless."""
        scope, judge = trace.scope, self._judge(trace.scope, name)
        usual = self._state.get(scope.key(_USUAL, name), _Usual) or _Usual()
        counts = usual.grades.setdefault(_stratum(trace), _zeros())
        seen, cut = sum(counts), judge.against
        judge.verdicts += 1
        judge.failing += ((grade in cut) - judge.failing) / min(judge.verdicts + 1, _RECENT)
        if seen >= _LEAST_REFERENCE:
            share = _share(counts, cut)
            edge = logit(share) + 0.02 + 0.5 / sqrt(1 + seen * share * (1 - share))
            judge.shift.update([_ratio(grade in cut, sigmoid(edge + it), sigmoid(edge)) for it in _SHIFTS])
        counts[grade] += 1
        if seen >= _MOST_REFERENCE:
            counts[:] = [it / 2 for it in counts]
        self._state.put(scope.key(_USUAL, name), usual)
        notices = []
        if judge.shift.evidence >= _SHIFTED:
            failed = round(judge.failing, 4)
            notices = [Notice("judge_shift", scope.family, {"reporter": name, "recent_share_failed": failed})]
            self._forget_usual(scope, judge, name)
        self._save(scope, name, judge)
        return notices if judge.is_useful or not judge.is_measured else []

    def needs_labels(self, scope: Scope, name: str) -> bool:
        judge = self._judge(scope, name)
        return not judge.is_measured and sum(judge.right) + sum(judge.wrong) < _MOST_PAIRS_SOUGHT

    def lesson(self, scope: Scope, name: str, grade: int, earlier: Collection[str]) -> Reading | None:
        """What the verdict may teach. A judge that has not proved useful teaches nothing."""
        judge = self._judge(scope, name)
        has_taught = any(self._judge(scope, it).is_useful for it in earlier)
        if judge.lessons <= 0 or not judge.is_useful or has_taught:
            return None
        judge.lessons -= 1
        self._save(scope, name, judge)
        return judge.reading(grade)

    def update_pair(self, scope: Scope, name: str, grade: int, is_right: bool, now: float) -> list[Notice]:
        """Count a verdict beside a fair label. Warns once the judge has broken."""
        judge, notices = self._judge(scope, name), []
        if judge.is_useful:
            judge.breakage.update(_bets_on_breakage(judge, grade, is_right))
        if judge.breakage.evidence >= _BROKEN:
            basis = {"statistic": round(judge.breakage.evidence, 1), "threshold": _BROKEN}
            notices = [Notice("judge_changed", None, {"reporter": name, **basis})]
            judge = _Judge(verdicts=judge.verdicts, changed_at=now)
            self._forget_usual(scope, judge, name)
        judge.right, judge.wrong = ([it * _KEPT_PER_PAIR for it in row] for row in (judge.right, judge.wrong))
        (judge.right if is_right else judge.wrong)[grade] += 1
        judge.lessons = min(judge.lessons + _LESSONS_PER_PAIR, _MOST_LESSONS)
        self._save(scope, name, judge)
        return notices

    def status(self, agent: str, model: str) -> dict[str, JudgeStatus]:
        found: dict[str, JudgeStatus] = {}
        for name in self._names(agent, model):
            judge = self._judge(Scope(agent, model, ""), name)
            rights, wrongs, cut = sum(judge.right), sum(judge.wrong), judge.against
            caught, doubted = (sum(row[at] for at in cut) for row in (judge.wrong, judge.right))
            found[name] = {
                "verdicts": judge.verdicts,
                "compared": round(rights + wrongs),
                "agreement": (caught + rights - doubted) / (rights + wrongs) if rights + wrongs else None,
                "catches_wrong": caught / wrongs if wrongs else None,
                "passes_right": 1 - doubted / rights if rights else None,
                "intervals": {
                    "agreement": _interval(caught + rights - doubted, rights + wrongs),
                    "catches_wrong": _interval(caught, wrongs),
                    "passes_right": _interval(rights - doubted, rights),
                },
                "useful": judge.is_useful,
                "changed_at": judge.changed_at,
            }
        return found

    def _forget_usual(self, scope: Scope, judge: _Judge, name: str) -> None:
        judge.shift = Detector()
        for key in self._state.keys(_USUAL, scope.agent, scope.model):
            if parts_of(key)[-1] == name:
                self._state.delete(key)

    def _names(self, agent: str, model: str) -> list[str]:
        return [parts_of(key)[-1] for key in self._state.keys(_JUDGE, agent, model)]

    def _judge(self, scope: Scope, name: str) -> _Judge:
        return _JUDGE.get(self._state, scope.agent, scope.model, name) or _Judge()

    def _save(self, scope: Scope, name: str, judge: _Judge) -> None:
        self._state.put(_JUDGE.key(scope.agent, scope.model, name), judge)


def _interval(part: float, whole: float) -> Interval | None:
    if whole < _LEAST_OF_EACH:
        return None
    low, high = wilson(part / whole, whole)
    return {"estimate": part / whole, "low": low, "high": high}


def _bets_on_breakage(judge: _Judge, grade: int, is_right: bool) -> list[float]:
    """That it has stopped looking, grown harsh, or grown lenient."""
    cut = judge.against
    has_failed, known = grade in cut, _share(judge.right if is_right else judge.wrong, cut)
    blind = min(max(judge.failing, 0.02), 0.98)
    harsh, lenient = (sigmoid(logit(known) + shift) for shift in ((1.2, -0.1) if is_right else (0.1, -2.0)))
    return [_ratio(has_failed, feared, known) for feared in (blind, harsh, lenient)]


def _ratio(happened: bool, feared: float, usual: float) -> float:
    return feared / usual if happened else (1 - feared) / (1 - usual)


def _share(counts: list[float], grades: list[int]) -> float:
    return sum(counts[at] + _UNSEEN for at in grades) / (sum(counts) + _UNSEEN * len(counts))


def _stratum(trace: Trace) -> str:
    stated = next(iter(trace.draft.values())).signals.get(CONFIDENCE)
    return f"{trace.action or ''} {'' if stated is None else bisect_right(_CONFIDENCE_EDGES, stated)}"
