"""The detectors that watch one model, and the scope that an alarm's evidence supports.

An outcome feeds the model's detector, its family's, and the one on audits alone. However many families there
are, it feeds no more than these three, so the agent's false-alarm budget does not depend on their number.
"""

from collections.abc import Sequence

import msgspec

from gate.learning.alarms import Alarm
from gate.learning.shiryaev_roberts import BETS, LEVEL_BETS, Detector
from gate.learning.status import Evidence
from gate.state import Kind, State

DETECTORS_PER_OUTCOME = 4
"""The three of a draft, and what the repairs' detectors share."""


_RECENT_OUTCOMES = 100
_SUSPICIOUS_SHARE = 0.02  # of the threshold
_DECISIVE_ODDS = 10.0
_MOST_OVERSHOOT = 100.0
_ALONE_AFTER = 20


class _Recent(msgspec.Struct, array_like=True):
    outcomes: int = 0
    observed: float = 0.0
    predicted: float = 0.0

    def add(self, wrong: float, predicted: float) -> None:
        self.outcomes += 1
        step = 1 / min(self.outcomes, _RECENT_OUTCOMES)
        self.observed += step * (wrong - self.observed)
        self.predicted += step * (predicted - self.predicted)


class _Whole(msgspec.Struct, array_like=True):
    everything: Detector = msgspec.field(default_factory=Detector)
    audits: Detector = msgspec.field(default_factory=Detector)
    recent: _Recent = msgspec.field(default_factory=_Recent)
    families: list[str] = []
    last_family: str = ""
    streak: int = 0
    """How many outcomes in a row came from `last_family`."""


class _Part(msgspec.Struct, array_like=True):
    detector: Detector = msgspec.field(default_factory=Detector)
    recent: _Recent = msgspec.field(default_factory=_Recent)


_WHOLE = Kind("learn.drift", _Whole, by_model=True)
_PART = Kind("learn.drift.family", _Part, by_model=True)


class DriftDetector:
    """`owner` names what is watched, such as (agent, model, "draft")."""

    def __init__(self, state: State, threshold: float, stakes: Sequence[float] = ()) -> None:
        self._state, self._stakes, self.threshold = state, stakes, threshold

    def update(
        self,
        owner: tuple[str, ...],
        family: str,
        factors: list[float],
        wrong: float,
        predicted: float,
        audited: bool = False,
    ) -> list[Alarm]:
        whole_key, part_key = _WHOLE.key(*owner), _PART.key(*owner, family)
        whole = self._state.get(whole_key, _Whole) or _Whole()
        part = self._state.get(part_key, _Part) or _Part()
        if family not in whole.families:
            whole.families.append(family)
        whole.last_family, whole.streak = family, whole.streak + 1 if family == whole.last_family else 1
        detectors = [part.detector, whole.everything, *([whole.audits] if audited else [])]
        for detector in detectors:
            detector.update(factors, self._stakes)
        whole.recent.add(wrong, predicted)
        part.recent.add(wrong, predicted)
        self._state.put(whole_key, whole)
        self._state.put(part_key, part)
        return self._alarms(owner, whole) if any(it.evidence >= self.threshold for it in detectors) else []

    def evidence(self, owner: tuple[str, ...], family: str | None = None) -> float:
        if family is not None:
            part = _PART.get(self._state, *owner, family)
            return part.detector.evidence if part else 0.0
        whole = _WHOLE.get(self._state, *owner)
        return max(whole.everything.evidence, whole.audits.evidence) if whole else 0.0

    def greatest_evidence(self, owner: tuple[str, ...], family: str) -> float:
        return max(self.evidence(owner), self.evidence(owner, family))

    def is_suspicious(self, owner: tuple[str, ...], family: str) -> bool:
        return self.greatest_evidence(owner, family) >= _SUSPICIOUS_SHARE * self.threshold

    def reset(self, owner: tuple[str, ...], family: str | None = None) -> None:
        """The model's own detectors always start again, as they hold that family's evidence too."""
        key = _WHOLE.key(*owner)
        whole = self._state.get(key, _Whole)
        if whole is None:
            return
        for name in whole.families if family is None else [family]:
            self._state.delete(_PART.key(*owner, name))
        if others := [name for name in whole.families if family not in (None, name)]:
            self._state.put(key, _Whole(families=others))
        else:
            self._state.delete(key)

    def _alarms(self, owner: tuple[str, ...], whole: _Whole) -> list[Alarm]:
        """The statistics are Bayes factors, so their ratio weighs "this family changed" against "all did".

        While that is open the alarm waits a few outcomes: a wrong guess either stops sound families or needs
        a second withdrawal.
        """
        family = max(whole.families, key=lambda name: self.evidence(owner, name))
        part = _PART.get(self._state, *owner, family) or _Part()
        pooled = max(whole.everything, whole.audits, key=lambda detector: detector.evidence)
        high, low = sorted((part.detector.evidence, pooled.evidence), reverse=True)
        is_decided = high >= _DECISIVE_ODDS * low or high >= _MOST_OVERSHOOT * self.threshold
        is_alone = whole.last_family == family and whole.streak >= min(_ALONE_AFTER, whole.recent.outcomes)
        if not (is_decided or is_alone):
            return []
        is_local = part.detector.evidence == high or not is_decided or len(whole.families) == 1
        detector = part.detector if part.detector.evidence == high else pooled
        recent = part.recent if is_local else whole.recent
        evidence: Evidence = {
            "statistic": round(high, 1),
            "threshold": self.threshold,
            "family_statistic": round(part.detector.evidence, 1),
            "model_statistic": round(pooled.evidence, 1),
            "outcomes": recent.outcomes,
            "recent_error": round(recent.observed, 4),
            "predicted_error": round(recent.predicted, 4),
        }
        is_level = detector.best_bet % BETS < LEVEL_BETS
        return [
            Alarm("miscalibration" if is_level else "dead_signal", family if is_local else None, evidence)
        ]
