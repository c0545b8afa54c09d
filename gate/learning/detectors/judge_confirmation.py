"""After a judge's alarm, people's labels say whether the agent got worse or the judge changed.

The alarm is rare, so the labels need far less evidence than the standing watch on drift. Only cases that were
decided after it count: the earlier ones helped to raise it.
"""

from math import exp, log, sqrt

import msgspec

from gate.learning.alarms import Alarm
from gate.learning.features import logit, sigmoid
from gate.learning.status import Evidence
from gate.learning.trace import Scope, Trace
from gate.state import Kind, State

_ODDS = 20.0
_LEAST_LABELS, _MOST_LABELS = 50, 1_000  # the least lets a broken judge show first
_MOST_VERDICTS = 20_000
_WORSE = (0.4, 0.7, 1.1, 1.8)
_UNCHANGED = ((-1.0, 0.3), (0.0, 0.4), (1.0, 0.24), (2.0, 0.06))  # in standard errors of the calibration


class _Suspicion(msgspec.Struct, array_like=True):
    reporter: str
    number: int
    fits: list[float] = []
    """The log-likelihood of each shift in the odds of an error. Empty once the matter is closed."""
    labels: int = 0
    wrong: float = 0.0
    predicted: float = 0.0
    verdicts: int = 0


_SUSPICION = Kind("learn.suspicion", _Suspicion, by_model=True)


class JudgeConfirmation:
    def __init__(self, state: State) -> None:
        self._state = state

    def number(self, scope: Scope) -> int:
        """Of the open suspicion, or 0."""
        found = _SUSPICION.get(self._state, scope.agent, scope.model)
        return found.number if found and found.fits else 0

    def begin(self, scope: Scope, reporter: str) -> None:
        last = _SUSPICION.get(self._state, scope.agent, scope.model)
        fits = [0.0] * (len(_WORSE) + len(_UNCHANGED))
        self._save(scope, _Suspicion(reporter, last.number + 1 if last else 1, fits))

    def close(self, scope: Scope, reporter: str | None = None) -> bool:
        found = _SUSPICION.get(self._state, scope.agent, scope.model)
        if not (found and found.fits and reporter in (None, found.reporter)):
            return False
        found.fits = []
        self._save(scope, found)
        return True

    def wait(self, scope: Scope) -> None:
        """Count a verdict, so that a suspicion which gets no labels ends too."""
        if (found := _SUSPICION.get(self._state, scope.agent, scope.model)) and found.fits:
            found.verdicts += 1
            found.fits = found.fits if found.verdicts < _MOST_VERDICTS else []
            self._save(scope, found)

    def update(self, trace: Trace, wrong: bool, error: float, known_from: int) -> list[Alarm]:
        """`error` is by the calibration from before the alarm, which rests on `known_from` labels."""
        found = _SUSPICION.get(self._state, trace.scope.agent, trace.scope.model)
        if not (found and found.fits and found.number == trace.suspicion):
            return []
        noise = 1 / sqrt(1 + known_from * error * (1 - error))
        for at, shift in enumerate([*_WORSE, *(noise * it for it, _ in _UNCHANGED)]):
            chance = sigmoid(logit(error) + shift)
            found.fits[at] += log(chance if wrong else 1 - chance)
        found.labels += 1
        found.wrong, found.predicted = found.wrong + wrong, found.predicted + error
        fits = [exp(it - max(found.fits)) for it in found.fits]
        unchanged = sum(fit * share for fit, (_, share) in zip(fits[len(_WORSE) :], _UNCHANGED, strict=True))
        odds = sum(fits[: len(_WORSE)]) / len(_WORSE) / max(unchanged, 1e-12)
        is_confirmed = odds >= _ODDS and found.labels >= _LEAST_LABELS
        if is_confirmed or odds < 1 / _ODDS**2 or found.labels >= _MOST_LABELS:
            found.fits = []
        self._save(trace.scope, found)
        evidence: Evidence = {
            "reporter": found.reporter,
            "statistic": round(odds, 1),
            "threshold": _ODDS,
            "outcomes": found.labels,
            "recent_error": round(found.wrong / found.labels, 4),
            "predicted_error": round(found.predicted / found.labels, 4),
        }
        return [Alarm("miscalibration", None, evidence)] if is_confirmed else []

    def _save(self, scope: Scope, suspicion: _Suspicion) -> None:
        self._state.put(_SUSPICION.key(scope.agent, scope.model), suspicion)
