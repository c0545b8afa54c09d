"""The sender's own scores. Only those that the policy declares count, so their number is bounded."""

from collections.abc import Mapping
from typing import Literal

from gate.learning.signal import Signal
from gate.monitors.base import Report, Subject
from gate.monitors.reading import Finding
from gate.policy.monitoring import DeclaredSignal

_SIGNS: dict[str, Literal[-1, 0, 1]] = {"better": 1, "worse": -1, "unknown": 0}


class Declared:
    def __init__(self, declared: Mapping[str, DeclaredSignal]) -> None:
        self._declared = [(name, f"signals.{name}", rule) for name, rule in declared.items()]
        self.signals = {
            signal: Signal(_SIGNS[rule.higher_is], "probability" if rule.probability else "share")
            for _, signal, rule in self._declared
        }

    def read(self, claim: Subject) -> Report:
        sent = claim.fields.signals or {}
        signals, findings = {}, []
        for name, signal, rule in self._declared:
            problem = None
            if (value := sent.get(name)) is None:
                if rule.required:
                    problem = "missing_signal", f"{signal} is required"
            elif not rule.min <= value <= rule.max:
                problem = "invalid_signal", f"{signal} is {value:g}, not from {rule.min:g} to {rule.max:g}"
            else:
                signals[signal] = (value - rule.min) / (rule.max - rule.min)
                if rule.block_below is not None and value < rule.block_below:
                    problem = "bad_signal", f"{signal} is {value:g}, below {rule.block_below:g}"
                elif rule.block_above is not None and value > rule.block_above:
                    problem = "bad_signal", f"{signal} is {value:g}, above {rule.block_above:g}"
            if problem is not None:
                findings.append(Finding("signals", problem[0], rule.doubt, True, problem[1]))
        return Report(signals, findings)
