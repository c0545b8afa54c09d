"""What the agent says of a claim in numbers: its confidence, its log-probabilities and its own scores.

Nothing is rounded or clipped: 0.9999 and 0.99999999 differ in accuracy. Only the scores that the policy
declares count, so their number is bounded.
"""

from collections.abc import Mapping
from math import exp
from typing import Literal

from gate.learning.features import CONFIDENCE, Signal
from gate.messages.confidence import UNIT_SCALE, Scale, read_confidence
from gate.monitors.base import NOTHING, Finding, Report, Subject
from gate.policy.monitoring import DeclaredSignal

_IMPOSSIBLE = -100.0  # no sampler draws such a token; APIs write -9999 for one too unlikely to report
_UNSURE = Finding(
    "logprobs", "impossible_token", "uncertain", True, "the model gave one of its tokens no chance"
)

_SIGNS: dict[str, Literal[-1, 0, 1]] = {"better": 1, "worse": -1, "unknown": 0}


class Confidence:
    signals = {CONFIDENCE: Signal(1, "probability")}

    def __init__(self, scales: Mapping[str, Scale]) -> None:
        self._scales = scales

    def read(self, claim: Subject) -> Report:
        if (stated := claim.fields.confidence) is None:
            return NOTHING
        scale = self._scales.get(claim.context.proposal.agent, UNIT_SCALE)
        return Report({CONFIDENCE: read_confidence(stated, scale)})


class Logprobs:
    signals = {
        "token_probability": Signal(1, "probability"),
        # A long answer's mean hides one doubtful token, which is often the name or the number.
        "weakest_token": Signal(1, "probability"),
    }

    def read(self, claim: Subject) -> Report:
        logprobs = claim.fields.logprobs
        if not logprobs:
            return NOTHING
        report = claim.context.once("logprobs", logprobs, _score)
        # A worker that confirms the text leaves its log-probabilities as they were.
        return report if claim.context.is_draft else Report(report.signals)


def _score(logprobs: list[float]) -> Report:
    signals = {"token_probability": exp(min(0.0, sum(logprobs) / len(logprobs)))}
    least = min(logprobs)
    if len(logprobs) > 1:  # or the same number would count twice
        signals["weakest_token"] = exp(min(0.0, least))
    return Report(signals, [_UNSURE] if least <= _IMPOSSIBLE else ())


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
                has_limit = rule.block_below is not None or rule.block_above is not None
                is_unchecked = has_limit and name not in (claim.context.proposal.signals or ())
                if is_unchecked if rule.required is None else rule.required:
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
