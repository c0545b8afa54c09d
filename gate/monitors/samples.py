"""Agreement and entropy across sampled answers, grouped by their normalised meaning."""

from collections import Counter
from math import log

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject
from gate.monitors.meaning import normalise

_QUALIFIERS = frozenset(("not", "no", "never", "or"))


class Samples:
    signals = {
        "sample_agreement": Signal(1, "share", 0.7, 0.3),
        "sample_entropy": Signal(-1, "share", 0.25, 0.25),
    }

    def read(self, claim: Subject) -> Report:
        if not (samples := claim.fields.samples):
            return NOTHING
        return claim.context.once("samples", samples, lambda it: _score(claim.whole, it))


def _score(text: str, samples: list[str]) -> Report:
    groups: Counter[str] = Counter()
    for sample, count in Counter(samples).items():
        groups[normalise(sample)] += count
    signals = {}
    sizes = list(groups.values())
    if own := normalise(text):
        agreeing = _agreeing(own, list(groups))
        agreed = sum(groups[it] for it in agreeing)
        signals["sample_agreement"] = agreed / len(samples)
        sizes = [agreed + 1, *(count for it, count in groups.items() if it not in agreeing)]
    if (total := sum(sizes)) > 1:
        entropy = sum(size * log(total / size) for size in sizes) / total
        signals["sample_entropy"] = min(1.0, entropy / log(total))
    return Report(signals)


def _agreeing(own: str, others: list[str]) -> list[str]:
    """A short answer agrees with a sentence that holds it, unless that sentence denies or widens it."""
    qualifiers = _QUALIFIERS.intersection(own.split())
    padded = f" {own} "
    alike = [it for it in others if it and _QUALIFIERS.intersection(it.split()) == qualifiers]
    inside = [it for it in alike if it != own and f" {it} " in padded]
    # "14 days" and "30 days" cannot both be what a text that mentions both means.
    longest = f" {max(inside, key=len, default='')} "
    return [it for it in alike if padded in f" {it} " or (it in inside and f" {it} " in longest)]
