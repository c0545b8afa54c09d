"""Words that stand in for a check. Quotations and code do not count."""

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject
from gate.monitors.reading import Finding
from gate.monitors.words import Phrases
from gate.policy.monitoring import Wording

PHRASES = (
    "should|probably|likely|perhaps|maybe|possibly|presumably|apparently|hopefully|might|unsure|unclear",
    "seem|seems|seemed",
    "appear|appears to",
    "i believe|think|guess|suspect|assume|suppose",
    "i'm ... confident|sure|certain",
    "i am ... confident|sure|certain",
    "look|looks correct|right|good|fine",
    "not sure|certain",
    "may be|have",
    "as far as i know|recall|remember",
)


class Hedging:
    signals = {"hedging": Signal(-1, "share", 0.0, 0.5)}

    def __init__(self, settings: Wording) -> None:
        phrases = PHRASES if settings.phrases is None else settings.phrases
        self._phrases = Phrases([*phrases, *settings.extra_phrases])

    def read(self, claim: Subject) -> Report:
        words = claim.words
        if not (spans := self._phrases.spans(words)):
            return NOTHING
        signals = {"hedging": len(spans) / (len(spans) + 1)}
        if claim.fields.kind != "completion":
            return Report(signals)
        start, end = spans[0]
        detail = f'replace "{" ".join(words[start:end])[:80]}" with the check that settles it'
        return Report(signals, [Finding("hedging", "hedged_report", "unproven", False, detail)])
