"""Token log-probabilities. Nothing is rounded or clipped: 0.9999 and 0.99999999 differ in accuracy."""

from math import exp

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject


class Logprobs:
    signals = {
        "token_probability": Signal(1, "probability"),
        # A long answer's mean hides one doubtful token, which is often the name or the number.
        "weakest_token": Signal(1, "probability"),
    }

    def read(self, claim: Subject) -> Report:
        logprobs = claim.fields.logprobs
        return claim.context.once("logprobs", logprobs, _score) if logprobs else NOTHING


def _score(logprobs: list[float]) -> Report:
    signals = {"token_probability": exp(min(0.0, sum(logprobs) / len(logprobs)))}
    if len(logprobs) > 1:  # or the same number would count twice
        signals["weakest_token"] = exp(min(0.0, min(logprobs)))
    return Report(signals)
