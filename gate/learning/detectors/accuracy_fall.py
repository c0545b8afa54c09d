"""After a warning, whether the model's drafts are right less often than before it.

The audits that a warning brings are set against the earlier ones within each family and action, by the test
of Cochran, Mantel and Haenszel, so a harder mix of work is no fall. A warning is rare, and has already paid
for most of the false-alarm budget. Only cases decided after it count: earlier ones may have raised it.
A new model is set against its predecessor in the same way.
"""

from math import sqrt

import msgspec

from gate.learning.alarms import Alarm
from gate.learning.audits import NEW_MODEL, SHIFTS
from gate.learning.levels import Levels, Share, work_of
from gate.learning.trace import WITHIN, Scope, Trace
from gate.state import Kind, State

_LEAST_LABELS, _LAST_LABEL = 50, 400
# In standard errors. The early bound is so high that the looks before the last add little to its odds.
_EARLY_AND_LAST = {True: (3.0, 2.0), False: (3.3, 2.5)}
_SUGGESTIVE = 1.0
_LEAST_BEFORE = 20
_LONGEST_EPISODE = 25  # labels. A longer thread counts as several, or an endless one could show nothing
_PRIOR_LABELS = 10


class _Test(msgspec.Struct, array_like=True):
    seen: int = 0
    """The number of the agent's latest warning that it has seen."""
    since: int = 0
    """That of the one that began it."""
    cause: str = ""
    before: dict[str, Share] = {}
    """By work, as is `after`. Empty once the test is over."""
    after: dict[str, Share] = {}
    labels: int = 0
    threads: dict[int, tuple[int, float]] = {}
    """The labels of each, and the sum of their residuals."""
    squares: float = 0.0
    products: float = 0.0
    """Of the residuals within threads, whose steps fail together and so tell less than their number."""
    predecessor: str | None = None

    def add(self, work: str, thread: int, is_right: bool, weight: float) -> None:
        after = self.after.get(work, Share())
        self.after[work], self.labels = after.with_label(is_right, weight), self.labels + 1
        if work not in self.before:
            return
        usual = (after.right + _PRIOR_LABELS * self.before[work].value) / (after.weight + _PRIOR_LABELS)
        residual = weight * (is_right - usual)
        self.squares += residual**2
        if thread:
            labels, earlier = self.threads.pop(thread, (0, 0.0))
            self.products += 2 * residual * earlier
            if labels + 1 < _LONGEST_EPISODE:
                self.threads[thread] = labels + 1, earlier + residual

    def result(self) -> tuple[float, float, float]:
        """The fall in standard errors, and the accuracy before and after on one mix of work."""
        weight = before = after = variance = 0.0
        for old, new in ((self.before[it], self.after[it]) for it in self.after if it in self.before):
            labels = old.labels + new.labels
            share = old.labels * new.labels / labels
            pooled = (old.value * old.labels + new.value * new.labels + 0.5) / (labels + 1)
            weight, before, after = weight + share, before + share * old.value, after + share * new.value
            variance += share * pooled * (1 - pooled)
        if not variance:
            return 0.0, 0.0, 0.0
        clustering = 1 + max(self.products, 0.0) / self.squares if self.squares else 1.0
        return (before - after) / sqrt(variance * clustering), before / weight, after / weight


_TEST = Kind("learn.fall", _Test, by_model=True)


class FallDetector:
    def __init__(self, state: State, usual_audit_rate: float) -> None:
        self._state, self._levels, self._usual_rate = state, Levels(state), usual_audit_rate

    def update(self, trace: Trace, is_right: bool) -> list[Alarm]:
        """Takes a fair label of a draft that no hold on its quality covers."""
        if not trace.audited or trace.explored:
            return []
        scope, work = trace.scope, work_of(trace)
        test = self._test(scope)
        if trace.warning and trace.warning != NEW_MODEL and trace.warnings > test.seen:
            test = self._begin(trace, trace.warning, test)
            self._save(scope, test)
        if not test.before or trace.warnings < test.since:
            return []
        # A warning audits all work alike. Without one, vague claims are audited more than others.
        weight = 1.0 if trace.warning else min(self._usual_rate / trace.audit_probability, 1.0)
        if not weight:
            return []
        test.add(work, trace.thread, is_right, weight)
        (statistic, before, after), is_last = test.result(), test.labels >= _LAST_LABEL
        threshold = _EARLY_AND_LAST[test.cause in SHIFTS][is_last]
        has_fallen = test.labels >= _LEAST_LABELS and statistic >= threshold
        self._save(scope, _Test(test.seen) if has_fallen or is_last else test)
        if not has_fallen:
            if is_last and test.predecessor:  # from now on it is measured against itself
                own = {work: it.scaled(1 / (self._usual_rate or 1)) for work, it in test.after.items()}
                self._levels.adopt(scope.agent, scope.model, own)
            return []
        figures = {"accuracy_before": round(before, 4), "accuracy": round(after, 4), "outcomes": test.labels}
        basis = {"statistic": round(statistic, 1), "threshold": threshold}
        source = {"predecessor": test.predecessor} if test.predecessor else {}
        return [Alarm("accuracy_fell", None, {**figures, "warning": test.cause, **source, **basis})]

    def inherit(self, agent: str, source: str, heir: str) -> None:
        before = self._levels.by_work(agent, source, is_up_to_date=True)
        if _is_known(before):
            self._levels.adopt(agent, heir, before)
            self._state.put(_TEST.key(agent, heir), _Test(cause=NEW_MODEL, before=before, predecessor=source))

    def is_testing(self, scope: Scope) -> bool:
        return bool(self._test(scope).before)

    def leave_out(self, scope: Scope, family: str | None, warnings: int) -> None:
        """What a hold on quality covers, as that tells of the same change."""
        test = self._test(scope)
        test.before = {work: it for work, it in test.before.items() if family and not _is_of(work, family)}
        test.after = {work: it for work, it in test.after.items() if work in test.before}
        self._save(scope, test if test.before else _Test(test.seen if family else warnings))

    def _begin(self, trace: Trace, cause: str, last: _Test) -> _Test:
        """A second sign of the same change must not discard what the first has found."""
        if last.predecessor or (last.before and last.result()[0] >= _SUGGESTIVE):
            return msgspec.structs.replace(last, seen=trace.warnings)
        # A shift shows within a few proposals. Labels take many, so the latest are left out.
        agent, model = trace.scope.agent, trace.scope.model
        before = self._levels.by_work(agent, model, is_up_to_date=cause != "drift_suspected")
        return _Test(trace.warnings, trace.warnings, cause, before if _is_known(before) else {})

    def _test(self, scope: Scope) -> _Test:
        return _TEST.get(self._state, scope.agent, scope.model) or _Test()

    def _save(self, scope: Scope, test: _Test) -> None:
        self._state.put(_TEST.key(scope.agent, scope.model), test)


def _is_known(before: dict[str, Share]) -> bool:
    return sum(it.labels for it in before.values()) >= _LEAST_BEFORE


def _is_of(work: str, family: str) -> bool:
    return work.startswith(family + WITHIN)
