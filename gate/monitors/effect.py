"""A claim that something took effect needs a readback. That the request was accepted is not one."""

from gate.learning.signal import Signal
from gate.monitors.base import NOTHING, Report, Subject
from gate.monitors.reading import Finding
from gate.monitors.sources import Cited, Sources
from gate.monitors.words import Phrases, words_of

_UNSETTLED = Phrases(["pending|queued|timeout|unconfirmed", "timed out", "in progress", "status unknown"])
_ONLY_TAKEN = Phrases(["accepted|submitted|acknowledged|unknown|failed|error", "request sent|received"])
_MISSING = "read the changed record back, and cite it as evidence of kind readback"


class Effect:
    signals = {"effect_confirmed": Signal(1)}

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def read(self, claim: Subject) -> Report:
        context = claim.context
        if claim.fields.kind != "effect":
            return NOTHING
        if claim.position is None and context.proposal.action is not None:
            return NOTHING  # it describes the proposed action, which cannot be read back before it runs
        cited = self._sources.weigh(claim.fields.evidence or context.proposal.evidence, context)
        if context.once("effect", cited, lambda it: any(map(_confirms, it))):
            return Report({"effect_confirmed": 1.0})
        finding = Finding("effect", "unconfirmed_effect", "effect", True, _MISSING)
        return Report({"effect_confirmed": 0.0}, [finding])


def _confirms(cited: Cited) -> bool:
    item = cited.item
    if not cited.is_live or item.exit_code or not (item.text and item.text.strip()):
        return False
    words = words_of(item.text)
    if item.kind == "readback" and item.stance in ("supports", None):
        return item.stance == "supports" or not _UNSETTLED.first(words)
    is_cited = item.kind in (None, "document") and item.stance == "supports" and bool(item.source)
    return is_cited and not (_UNSETTLED.first(words) or _ONLY_TAKEN.first(words))
