"""Agreement and entropy across sampled answers, grouped by their normalised meaning."""

from collections import Counter
from math import log

from gate.learning.features import Signal
from gate.monitors.base import NOTHING, Report, Subject
from gate.monitors.text.meaning import normalise
from gate.monitors.text.words import word_set

_LINKS = word_set("is are was were = equals takes took costs lasts has have ist est")
_PLACES = frozenset(("in", "on", "at", "exactly"))
_NAMING = frozenset(("of", "answer", "correct"))
_QUALIFIERS = word_set(
    "not no never none nobody neither nor or if unless whether doubt unlikely wrong incorrect false than too "
    "half twice but out short minimum maximum nicht kein keine nie ne pas"
)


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


def _agreeing(own: str, others: list[str]) -> set[str]:
    answers = _answers(own)
    agreeing = {it for it in others if it == own or own in _answers(it)}
    # Both ends of "Paris is the capital" may be the answer, but not at once.
    return agreeing.union([it for it in others if it != own and it in answers][:1])


def _answers(text: str) -> set[str]:
    """The short answers that a sentence gives whole. Any other word beside one might change it."""
    words = text.split()
    links = [at for at, word in enumerate(words) if word in _LINKS]
    answers = []
    if _QUALIFIERS.isdisjoint(words[: (start := links[-1] + 1 if links else 0)]):
        answers = [
            words[start:],
            words[start + 1 :] if _PLACES.intersection(words[start : start + 1]) else [],
        ]
    # "Paris is the capital of France" names its subject; "Paris is wrong" only speaks of it.
    rest = words[links[0] + 1 :] if links else []
    if _NAMING.intersection(rest) and _QUALIFIERS.isdisjoint(rest):
        answers.append(words[: links[0]])
    return {" ".join(it) for it in answers if it}
