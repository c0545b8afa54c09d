"""The detectors that watch one model, and the scope that an alarm's evidence supports.

An outcome feeds the model's detector, its family's, and the one on audits alone. However many families there
are, it feeds no more than these three, so the agent's false-alarm budget does not depend on their number.
"""

from math import log
from typing import NamedTuple

import msgspec

from gate.learning.shiryaev_roberts import Detector
from gate.learning.status import Evidence
from gate.state import State, key_of

DETECTORS_PER_OUTCOME = 4
"""The three of a draft, and what the repairs' detectors share."""

_WHOLE, _PART = "learn.drift", "learn.drift.family"
_RECENT_OUTCOMES = 100


class Alarm(NamedTuple):
    family: str | None
    bet: int
    evidence: Evidence


class _Recent(msgspec.Struct, array_like=True):
    outcomes: int = 0
    observed: float = 0.0
    predicted: float = 0.0

    def add(self, wrong: bool, predicted: float) -> None:
        self.outcomes += 1
        step = 1 / min(self.outcomes, _RECENT_OUTCOMES)
        self.observed += step * (wrong - self.observed)
        self.predicted += step * (predicted - self.predicted)


class _Whole(msgspec.Struct, array_like=True):
    everything: Detector
    audits: Detector
    recent: _Recent
    totals: list[float]
    """Each bet's log factors, summed over all families."""
    families: list[str] = []


class _Part(msgspec.Struct, array_like=True):
    detector: Detector
    recent: _Recent
    runs: list[float]
    """Each bet's CUSUM: its log factors, summed since this family most likely changed."""
    marks: list[float]
    """The model's totals at that moment."""


class Lookout:
    """`owner` names what is watched, such as (agent, model, "draft")."""

    def __init__(self, state: State, threshold: float) -> None:
        self._state = state
        self.threshold = threshold

    def observe(
        self,
        owner: tuple[str, ...],
        family: str,
        factors: list[float],
        wrong: bool,
        predicted: float,
        audited: bool = False,
    ) -> Alarm | None:
        whole_key, part_key = key_of(_WHOLE, *owner), key_of(_PART, *owner, family)
        zeros = [0.0] * len(factors)
        whole = self._state.get(whole_key, _Whole) or _Whole(Detector(), Detector(), _Recent(), zeros[:])
        part = self._state.get(part_key, _Part) or _Part(Detector(), _Recent(), zeros[:], zeros[:])
        if family not in whole.families:
            whole.families.append(family)
        for bet, step in enumerate(map(log, factors)):
            if part.runs[bet] <= 0:
                part.runs[bet], part.marks[bet] = 0.0, whole.totals[bet]
            part.runs[bet] += step
            whole.totals[bet] += step
        detectors = {"family": part.detector, "model": whole.everything}
        if audited:
            detectors["audits"] = whole.audits
        for detector in detectors.values():
            detector.add(factors)
        whole.recent.add(wrong, predicted)
        part.recent.add(wrong, predicted)
        self._state.put(whole_key, whole)
        self._state.put(part_key, part)
        for name, detector in detectors.items():
            if detector.evidence >= self.threshold:
                return self._alarm(owner, whole, name, detector)
        return None

    def evidence(self, owner: tuple[str, ...], family: str | None = None) -> float:
        if family is not None:
            part = self._state.get(key_of(_PART, *owner, family), _Part)
            return part.detector.evidence if part else 0.0
        whole = self._state.get(key_of(_WHOLE, *owner), _Whole)
        return max(whole.everything.evidence, whole.audits.evidence) if whole else 0.0

    def reset(self, owner: tuple[str, ...], family: str | None = None) -> None:
        """The model's own detectors always start again, as they hold that family's evidence too."""
        key = key_of(_WHOLE, *owner)
        whole = self._state.get(key, _Whole)
        if whole is None:
            return
        for name in whole.families if family is None else [family]:
            self._state.delete(key_of(_PART, *owner, name))
        others = [] if family is None else [name for name in whole.families if name != family]
        if others:
            self._state.put(key, _Whole(Detector(), Detector(), _Recent(), whole.totals, others))
        else:
            self._state.delete(key)

    def _alarm(self, owner: tuple[str, ...], whole: _Whole, name: str, detector: Detector) -> Alarm:
        """One family takes the blame if it has strong evidence and the rest, over the same time, has none."""
        bet = detector.best_bet
        parts = {it: self._state.get(key_of(_PART, *owner, it), _Part) for it in whole.families}
        family, part = max(((k, v) for k, v in parts.items() if v), key=lambda item: item[1].runs[bet])
        elsewhere = whole.totals[bet] - part.marks[bet] - part.runs[bet]
        is_local = part.runs[bet] >= log(self.threshold) / 2 and elsewhere <= 1e-6
        recent = part.recent if is_local else whole.recent
        evidence: Evidence = {
            "detector": name,
            "statistic": round(detector.evidence, 1),
            "threshold": self.threshold,
            "outcomes": recent.outcomes,
            "recent_error": round(recent.observed, 4),
            "predicted_error": round(recent.predicted, 4),
        }
        return Alarm(family if is_local else None, bet, evidence)
