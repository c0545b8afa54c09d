"""Whether accuracy has fallen below `min_accuracy`, and whether a held model is as good as it was."""

import msgspec

from gate.learning import shiryaev_roberts
from gate.learning.alarms import Alarm
from gate.learning.estimates import label_chance
from gate.learning.features import logit, sigmoid
from gate.learning.levels import Levels, Share
from gate.learning.shiryaev_roberts import Detector
from gate.learning.standing import Hold, Holds
from gate.learning.status import Evidence
from gate.learning.trace import WITHIN, Scope, Trace
from gate.policy.model import Policy
from gate.state import Kind, State, parts_of

_SHIFTS = (0.2, 0.5, 1.0)
_KEPT_PER_AUDIT, _RECENT_CHANCES = 1 - 1 / 200, 20
_MOST_WEIGHT = 2.0
_LEAST_FACTOR = 0.05


class _Accuracy(msgspec.Struct, array_like=True):
    usual: Share = msgspec.field(default_factory=Share)
    """Format 2 kept the earlier level here, in units of `usual_weight`."""
    recent: Share = msgspec.field(default_factory=Share)
    since: float = 0.0
    """Only format 2 used it."""
    usual_weight: float = 0.0
    fall: Detector = msgspec.field(default_factory=Detector)


_ACCURACY = Kind("learn.accuracy", _Accuracy, by_model=True)


class AccuracyWatch:
    def __init__(self, policy: Policy, state: State, holds: Holds) -> None:
        self._policy, self._state, self._holds, self._levels = policy, state, holds, Levels(state)
        self.threshold = float(policy.withdrawal.outcomes_per_false_alarm)

    def add(self, trace: Trace, wrong: bool, now: float, *, is_calm: bool) -> tuple[float, float]:
        """Returns the greatest evidence of a fall, before and after."""
        scope, before, after = trace.scope, 0.0, 0.0
        self._adopt_stored_levels(scope)
        holds = [it for it in self._holds.over(scope) if it.route is None]
        for hold in holds:
            if hold.is_about_quality and hold.model == scope.model:
                self._compare(hold, trace, wrong, now)
        if not trace.audited:  # reviewers choose whether to label
            return before, after
        if not any(it.is_about_quality for it in holds):
            self._levels.update(
                trace, not wrong, 1 / trace.audit_probability, is_suspect=bool(holds) or not is_calm
            )
        for family in (None, scope.family):
            # A hold on a family follows its proposals when a policy moves them to another.
            is_held = any(
                (it.cause, it.model, it.family is None) == ("low_accuracy", scope.model, family is None)
                for it in holds
            )
            if is_held or not (floor := self._floor(scope.agent, family)):
                continue
            key = _ACCURACY.key(scope.agent, scope.model, family or "")
            it, weight = self._state.get(key, _Accuracy) or _Accuracy(), 1 / trace.audit_probability
            share = min(weight / it.usual_weight, _MOST_WEIGHT) if it.usual_weight else 1.0
            it.usual_weight += (weight - it.usual_weight) / (_RECENT_CHANCES if it.usual_weight else 1)
            it.recent = it.recent.with_label(not wrong, weight, _KEPT_PER_AUDIT)
            before = max(before, it.fall.evidence)
            it.fall.add(_bets(wrong, 1 - floor, share))
            after = max(after, statistic := it.fall.evidence)
            self._state.put(key, it)
            if statistic >= self.threshold:
                self._state.delete(key)
                evidence: Evidence = {"min_accuracy": floor, "accuracy": round(it.recent.value, 4)}
                evidence |= {"statistic": round(statistic, 1), "threshold": self.threshold}
                self._holds.on_alarm(scope.agent, scope.model, Alarm("low_accuracy", family, evidence), now)
        return before, after

    def _compare(self, hold: Hold, trace: Trace, wrong: bool, now: float) -> None:
        """A withdrawal sends every draft to a person, so then reviews are as fair a sample as audits."""
        agent, is_reviewed = trace.scope.agent, trace.review == "withdrawn"
        chance = label_chance(
            is_reviewed=is_reviewed, is_audited=trace.audited, audit_chance=trace.audit_probability
        )
        if not chance:
            return
        floor, share = self._floor(agent, hold.family), 1.0
        if compared := self._holds.comparison(agent, hold):
            floors = ((compared.before.value, floor), (compared.model_before, self._floor(agent, None)))
            room = min([level - least for level, least in floors if least and hold.withdraws], default=1.0)
            if hold.cause == "accuracy_fell":  # a margin as wide as the fall would take it for a recovery
                before, after = (float(hold.evidence[it] or 0) for it in ("accuracy_before", "accuracy"))
                room = (before - after) / 2
            share = compared.update(trace, not wrong, 1 / chance, room)
        if hold.cause == "low_accuracy":
            self._holds.credit(agent, hold, share * _recovery(wrong, floor), now)
        elif hold.cause == "accuracy_fell":
            self._holds.credit(agent, hold, 0.0, now)
        else:
            self._holds.save(agent)

    def _adopt_stored_levels(self, scope: Scope) -> None:
        whole = _ACCURACY.get(self._state, scope.agent, scope.model, "")
        if not (whole and whole.usual.weight):
            return
        for key in self._state.keys(_ACCURACY, scope.agent, scope.model):
            it, family = self._state.get(key, _Accuracy) or _Accuracy(), parts_of(key)[3]
            usual, unit = it.usual, it.usual_weight
            if family and usual.weight:
                level = Share(usual.right * unit, usual.weight * unit, usual.weight * unit**2)
                self._levels.adopt(scope.agent, scope.model, {family + WITHIN: level})
            self._state.put(key, _Accuracy(usual_weight=unit, fall=it.fall))

    def _floor(self, agent: str, family: str | None) -> float | None:
        entry = self._policy.agents.get(agent) if family is None else self._policy.family_of(family)[1]
        return entry.min_accuracy if entry else None


def _bets(wrong: bool, tolerated: float, weight: float) -> list[float]:
    factors = (shiryaev_roberts.factor(wrong, tolerated, sigmoid(logit(tolerated) + it)) for it in _SHIFTS)
    return [max(1 + weight * (it - 1), _LEAST_FACTOR) for it in factors]


def _recovery(wrong: bool, floor: float | None) -> float:
    if not floor:  # the policy has dropped it
        return 1.0
    return shiryaev_roberts.log_likelihood_ratio(wrong, sigmoid(logit(1 - floor) - 0.3), 1 - floor)
