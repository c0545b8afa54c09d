"""Token log-probabilities. Nothing is rounded or clipped: 0.9999 and 0.99999999 differ in accuracy."""

from math import exp

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject
from gate.monitors.reading import Finding

_IMPOSSIBLE = -100.0  # no sampler draws such a token; APIs write -9999 for one too unlikely to report
_UNSURE = Finding(
    "logprobs", "impossible_token", "uncertain", True, "the model gave one of its tokens no chance"
)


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
