"""Whether accuracy has fallen below `min_accuracy`."""

import msgspec

from gate.learning import shiryaev_roberts
from gate.learning.alarms import Alarm
from gate.learning.features import logit, sigmoid
from gate.learning.levels import Levels, Share
from gate.learning.shiryaev_roberts import Detector
from gate.learning.standing import Hold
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


class FloorDetector:
    def __init__(self, policy: Policy, state: State) -> None:
        self._policy, self._state = policy, state
        self.threshold = float(policy.withdrawal.outcomes_per_false_alarm)

    def update(self, trace: Trace, wrong: bool, holds: list[Hold]) -> list[Alarm]:
        """Takes an audit, and the holds that cover it."""
        scope, weight, alarms = trace.scope, 1 / trace.audit_probability, []
        # A hold on a family follows its proposals when a policy moves them to another.
        held = {it.family is None for it in holds if (it.cause, it.model) == ("low_accuracy", scope.model)}
        for family in (None, scope.family):
            if (family is None) in held or not (floor := floor_of(self._policy, scope.agent, family)):
                continue
            key = _ACCURACY.key(scope.agent, scope.model, family or "")
            it = self._state.get(key, _Accuracy) or _Accuracy()
            share = min(weight / it.usual_weight, _MOST_WEIGHT) if it.usual_weight else 1.0
            it.usual_weight += (weight - it.usual_weight) / (_RECENT_CHANCES if it.usual_weight else 1)
            it.recent = it.recent.with_label(not wrong, weight, _KEPT_PER_AUDIT)
            it.fall.update(_bets(wrong, 1 - floor, share))
            self._state.put(key, it)
            if it.fall.evidence >= self.threshold:
                self._state.delete(key)
                evidence: Evidence = {"min_accuracy": floor, "accuracy": round(it.recent.value, 4)}
                evidence |= {"statistic": round(it.fall.evidence, 1), "threshold": self.threshold}
                alarms.append(Alarm("low_accuracy", family, evidence))
        return alarms

    def evidence(self, scope: Scope) -> float:
        families = (it for it in (None, scope.family) if floor_of(self._policy, scope.agent, it))
        found = (_ACCURACY.get(self._state, scope.agent, scope.model, it or "") for it in families)
        return max((it.fall.evidence for it in found if it), default=0.0)

    def adopt_stored_levels(self, scope: Scope) -> None:
        whole = _ACCURACY.get(self._state, scope.agent, scope.model, "")
        if not (whole and whole.usual.weight):
            return
        for key in self._state.keys(_ACCURACY, scope.agent, scope.model):
            it, family = self._state.get(key, _Accuracy) or _Accuracy(), parts_of(key)[3]
            usual, unit = it.usual, it.usual_weight
            if family and usual.weight:
                level = Share(usual.right * unit, usual.weight * unit, usual.weight * unit**2)
                Levels(self._state).adopt(scope.agent, scope.model, {family + WITHIN: level})
            self._state.put(key, _Accuracy(usual_weight=unit, fall=it.fall))


def floor_of(policy: Policy, agent: str, family: str | None) -> float | None:
    entry = policy.agents.get(agent) if family is None else policy.family_of(family)[1]
    return entry.min_accuracy if entry else None


def _bets(wrong: bool, tolerated: float, weight: float) -> list[float]:
    factors = (shiryaev_roberts.factor(wrong, tolerated, sigmoid(logit(tolerated) + it)) for it in _SHIFTS)
    return [max(1 + weight * (it - 1), _LEAST_FACTOR) for it in factors]
