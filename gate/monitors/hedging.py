"""Words that stand in for a check, and signs that the request has more than one meaning.

Quotations and code do not count. No search or solver repairs an ambiguous request: the asker must say.
"""

from gate.learning.features import Signal
from gate.messages.content import ClaimFields
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.text.meaning import normalise
from gate.monitors.text.words import Phrases, prose_words
from gate.policy.monitoring import PhraseEdits

HEDGES = (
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

_GUESSES = (
    "assuming|assume|guessing|presumably ... you mean|meant",
    "if you mean|meant",
    "you probably|might|may mean",
    "question|request|instruction|instructions is|are|seems ... ambiguous|unclear|vague|underspecified",
    "unclear|sure|clear which|what ... you mean|meant|want",
    "depends|depending on ... you mean",
    "interpreting|interpret|interpreted your|the question|request as",
)
_ASKING = Phrases(["do|did you mean", "you ... clarify|specify", "please clarify|specify"])


class Hedging:
    signals = {"hedging": Signal(-1, "share", 0.0, 0.5)}

    def __init__(self, settings: PhraseEdits, is_for_all: bool) -> None:
        """Unless `is_for_all`, it reads only reports of finished work."""
        self._is_for_all = is_for_all
        phrases = HEDGES if settings.phrases is None else settings.phrases
        self._phrases = Phrases([*phrases, *settings.extra_phrases])

    def read(self, claim: Subject) -> Report:
        words = claim.words if self._is_for_all or claim.fields.kind == "completion" else []
        if not (spans := self._phrases.spans(words)):
            return NOTHING
        signals = {"hedging": len(spans) / (len(spans) + 1)}
        if claim.fields.kind != "completion":
            return Report(signals)
        start, end = spans[0]
        detail = f'replace "{" ".join(words[start:end])[:80]}" with the check that settles it'
        return Report(signals, [Finding("hedging", "hedged_report", "unproven", False, detail)])


class Ambiguity:
    signals = {"ambiguity": Signal(-1, "share", 0.0, 0.5)}

    def __init__(self, settings: PhraseEdits | None) -> None:
        """Without settings it reads only `interpretations` and `samples`."""
        self._phrases = None
        if settings:
            phrases = _GUESSES if settings.phrases is None else settings.phrases
            self._phrases = Phrases([*phrases, *settings.extra_phrases])

    def read(self, claim: Subject) -> Report:
        fields = claim.fields
        if fields.interpretations or fields.samples:
            report = claim.context.once("ambiguity", fields, lambda it: _of_material(it, claim.whole))
            if report is not NOTHING:
                return report
        # A text that guesses at the meaning also says so to its reader, so this alone holds nothing back.
        return Report({"ambiguity": 0.5}) if self._phrases and self._phrases.first(claim.words) else NOTHING


def _asks(text: str) -> bool:
    return ("?" in text or "lease" in text) and _ASKING.first(prose_words(text)) is not None


def _of_material(fields: ClaimFields, text: str) -> Report:
    meanings = list({normalise(it): it for it in fields.interpretations or () if it.strip()}.values())
    samples = fields.samples or []
    asking = [sample for sample in samples if _asks(sample)]
    if (len(meanings) < 2 and not asking) or (text.rstrip().endswith("?") and _asks(text)):
        return NOTHING  # a draft that is itself the clarifying question may go out
    if len(meanings) > 1:
        detail = f"ask which is meant: {' or '.join(map(excerpt, meanings[:4]))}"
    elif 2 * len(asking) > len(samples):
        detail = f"{len(asking)} of {len(samples)} samples ask what is meant: {excerpt(asking[0])}"
    else:
        return Report({"ambiguity": len(asking) / len(samples)})
    return Report({"ambiguity": 1.0}, [Finding("ambiguity", "ambiguous_request", "ambiguous", True, detail)])
