"""Whether a repair route has stopped working, and whether a suspended one works again."""

import msgspec

from gate.learning import shiryaev_roberts
from gate.learning.alarms import Alarm
from gate.learning.detectors.drift import DriftDetector
from gate.learning.features import logit
from gate.learning.repair_rates import Counts
from gate.learning.repairs import Repairs
from gate.learning.standing import Holds
from gate.learning.trace import Scope
from gate.state import Kind, State

_FIRST_FREEZE, _LAST_FREEZE = 25, 800
_FEARED_SHIFT, _FEARED_SHARE = 1.2, 0.1
_RESTING_EVIDENCE = 0.3  # successes alone bring it down to a quarter
_TOLERATED_FAILURE, _FEARED_FAILURE, _RECOVERED_FAILURE = 0.5, 0.9, 0.1
_STILL_WRONG, _SPOILED, _NO_RESULT = "still_wrong", "spoiled", "no_result"
_SYMPTOMS = (_STILL_WRONG, _SPOILED, _NO_RESULT)


class _Frozen(msgspec.Struct, array_like=True):
    counts: Counts
    next_freeze: int = _FIRST_FREEZE


_FROZEN = Kind("learn.frozen", _Frozen, by_model=True)


class RouteFailureDetector:
    def __init__(self, state: State, repairs: Repairs, threshold: float, holds: Holds) -> None:
        self._state, self._repairs, self._holds = state, repairs, holds
        # A label feeds two detectors here, and they share one part of the false-alarm budget.
        self._drift = DriftDetector(state, 2 * threshold)

    def update(self, scope: Scope, route: str, before: bool, after: bool, now: float) -> list[Alarm]:
        """Call it before the label is counted."""
        key = _FROZEN.key(scope.agent, scope.model, route, scope.family)
        frozen = self._state.get(key, _Frozen) or _Frozen(Counts())
        wrong, right = frozen.counts.ended(before, False), frozen.counts.ended(before, True)
        error = (wrong + 0.5) / (wrong + right + 1)
        symptom = _SPOILED if before else _STILL_WRONG
        if self._holds.covering(scope, route):
            recovery = shiryaev_roberts.recovery(not after, error, _FEARED_SHIFT, _FEARED_SHARE)
            self._credit(scope, route, symptom, recovery, now)
            return []
        alarms = []
        if frozen.counts.labels:
            edge = shiryaev_roberts.tolerated_logit(logit(error), frozen.counts.error_logit_sd(before))
            factors = shiryaev_roberts.bets(not after, logit(error), edge)
            alarms = self._bet(scope, route, symptom, factors, not after, error)
        live = self._repairs.counts(scope, route)
        if frozen.next_freeze <= min(live.labels, _LAST_FREEZE) and not any(
            self._drift.is_suspicious(_owner(scope, route, it), scope.family) for it in _SYMPTOMS
        ):
            self._state.put(key, _Frozen(live, 2 * frozen.next_freeze))
        return alarms

    def update_request(self, scope: Scope, route: str, failed: bool, now: float) -> list[Alarm]:
        if self._holds.covering(scope, route):
            recovery = shiryaev_roberts.log_likelihood_ratio(failed, _RECOVERED_FAILURE, _TOLERATED_FAILURE)
            self._credit(scope, route, _NO_RESULT, recovery, now)
            return []
        evidence = self._drift.greatest_evidence(_owner(scope, route, _NO_RESULT), scope.family)
        if not failed and evidence <= _RESTING_EVIDENCE:
            return []  # with no evidence to wear down, a success would only cost a write
        factors = [shiryaev_roberts.factor(failed, _TOLERATED_FAILURE, _FEARED_FAILURE)]
        return self._bet(scope, route, _NO_RESULT, factors, failed, _TOLERATED_FAILURE)

    def evidence(self, scope: Scope, route: str) -> float:
        """On the scale of the drafts' threshold."""
        return (
            max(self._drift.greatest_evidence(_owner(scope, route, it), scope.family) for it in _SYMPTOMS) / 2
        )

    def start_again(self, agent: str, model: str, route: str, family: str | None) -> None:
        """Forget the route's record, so that a past bad spell does not count against it."""
        self._repairs.forget(agent, model, route, family)
        for symptom in _SYMPTOMS:
            self._drift.reset((agent, model, route, symptom), family)
        own = [_FROZEN.key(agent, model, route, family)] if family else None
        for key in own or self._state.keys(_FROZEN, agent, model, route):
            self._state.delete(key)

    def _bet(
        self, scope: Scope, route: str, symptom: str, factors: list[float], bad: bool, expected: float
    ) -> list[Alarm]:
        alarms = self._drift.update(
            owner := _owner(scope, route, symptom), scope.family, factors, bad, expected
        )
        for it in alarms:
            self._drift.reset(owner, it.family)
        return [
            Alarm("repair_failing", it.family, {"symptom": symptom, **it.evidence}, route) for it in alarms
        ]

    def _credit(self, scope: Scope, route: str, symptom: str, recovery: float, now: float) -> None:
        for hold in self._holds.covering(scope, route):
            is_tested = (
                hold.on_trial and hold.model == scope.model and hold.evidence.get("symptom") == symptom
            )
            if is_tested and self._holds.credit(scope.agent, hold, recovery, now):
                self._repairs.forget(scope.agent, scope.model, route, hold.family)


def _owner(scope: Scope, route: str, symptom: str) -> tuple[str, ...]:
    return scope.agent, scope.model, route, symptom
