"""Whether a claim's evidence covers it, is in force, agrees with itself and shows an effect."""

from collections.abc import Iterator
from math import log1p
from operator import attrgetter

from msgspec import Struct

from gate.learning.features import Signal
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.sources import Cited, Sources
from gate.monitors.text.meaning import normalise
from gate.monitors.text.words import STOPWORDS, Phrases, words_of
from gate.policy.routes import Doubt

_THIN_COVERAGE = 0.5
_STEM_LETTERS = 5

_UNSETTLED = Phrases(["pending|queued|timeout|unconfirmed", "timed out", "in progress", "status unknown"])
_ONLY_TAKEN = Phrases(["accepted|submitted|acknowledged|unknown|failed|error", "request sent|received"])
_MISSING = "read the changed record back, and cite it as evidence of kind readback"
_rank = attrgetter("rank")


class _Dossier(Struct, frozen=True):
    signals: dict[str, float]
    findings: list[Finding]
    is_cited: bool
    terms: set[str] | None
    """Of the support in force; None where that support comes without text."""


class EvidenceMonitor:
    signals = {
        "evidence_coverage": Signal(1, "share", 0.5, 0.4),
        "evidence_conflict": Signal(-1, "share", 0.0, 0.5),
        "evidence_freshness": Signal(1, "share", 1.0, 0.5),
        "evidence_superseded": Signal(-1, "share", 0.0, 0.5),
        "source_rank": Signal(1, "number", 0.0, 1.0),
        "unsupported_words": Signal(-1, "number", 0.0, 1.5),
        "unsupported_numbers": Signal(-1, "number", 0.0, 0.7),
    }

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def read(self, claim: Subject) -> Report:
        context, evidence = claim.context, claim.fields.evidence
        required = context.family.requires_evidence and claim.fields.kind in (None, "fact") and claim.text
        if evidence is None and not required:
            return NOTHING
        cited = self._sources.weigh(evidence, context)
        dossier = context.once("evidence", cited, _dossier)
        signals, findings = dict(dossier.signals), list(dossier.findings)
        if not dossier.is_cited:
            findings.append(_finding("no_evidence", "missing_fact", "cite a source for it", bool(required)))
        if dossier.terms is not None and (terms := _terms(claim.text)):
            coverage = signals["evidence_coverage"] = len(terms & dossier.terms) / len(terms)
            if claim.fields.confidence is None and (lacking := terms - dossier.terms):
                numbers = sum(it[0].isdigit() for it in lacking)
                signals["unsupported_words"], signals["unsupported_numbers"] = (
                    log1p(len(lacking)),
                    log1p(numbers),
                )
            if coverage < _THIN_COVERAGE and not findings:
                absent = excerpt(", ".join(sorted(terms - dossier.terms)[:8]))
                findings.append(_finding("thin_evidence", "missing_fact", f"no source has {absent}", False))
        return Report(signals, findings)


def _finding(code: str, doubt: Doubt, detail: str, blocks: bool = True) -> Finding:
    return Finding("evidence", code, doubt, blocks, detail)


def _terms(text: str) -> set[str]:
    """Numbers, and words cut to a stem so that "refunded" meets "refunds"."""
    return {
        word.removesuffix("s")[:_STEM_LETTERS] if word[0].isalpha() else word
        for word in normalise(text).split()
        if word not in STOPWORDS and word[-1].isalnum() and word != "s"  # as in "order(s)"
    }


def _dossier(cited: list[Cited]) -> _Dossier:
    support = [it for it in cited if it.item.stance in ("supports", None)]
    live = [it for it in support if it.is_live]
    against = [it for it in cited if it.item.stance == "contradicts" and it.is_live]
    is_in_force = bool(live)
    if against:
        standing = _unamended(live, against)
        live, against = standing, _unamended(against, live) if standing else against
    signals = {}
    if support:
        signals["evidence_freshness"] = [it.stale for it in support].count(None) / len(support)
        signals["evidence_superseded"] = sum([it.superseded is not None for it in support]) / len(support)
    best = max(live, key=_rank, default=None)
    if best is not None:
        signals["source_rank"] = best.rank / (abs(best.rank) + 1)  # ranks are an order, not a measure
        against = [it for it in against if it.rank >= best.rank]
    if cited:
        signals["evidence_conflict"] = len(against) / max(1, len(against) + len(live))
    texts = [it.item.text for it in live if it.item.text]
    terms = None if live and not texts else _terms("\n".join(texts))
    is_cited = bool(texts) or any(it.item.source or it.item.text for it in support)
    return _Dossier(signals, list(_findings(support, is_in_force, best, against)), is_cited, terms)


def _unamended(side: list[Cited], other: list[Cited]) -> list[Cited]:
    sources = {it.item.source for it in other}
    return [it for it in side if sources.isdisjoint(it.amendments)]


def _findings(
    support: list[Cited], is_in_force: bool, best: Cited | None, against: list[Cited]
) -> Iterator[Finding]:
    if support and not is_in_force:
        old = next((it for it in support if it.superseded), support[0])
        code = "superseded_source" if old.superseded else "stale_evidence"
        yield _finding(code, "stale_fact", f"{old.name} {old.superseded or old.stale}: cite what is in force")
    amended = next((it for it in (*support, *against) if it.is_live and it.missing_amendments), None)
    if amended is not None:
        detail = f"{amended.name} is amended by {excerpt(amended.missing_amendments[0])}, which is not cited"
        yield _finding("missing_amendment", "missing_fact", detail)
    if not against:
        return
    rival = max(against, key=_rank)
    objection = f"{rival.name} contradicts it: {excerpt(rival.item.text)}"
    if best is None or rival.rank > best.rank:
        yield _finding("contradicted", "missing_fact", objection)
    elif amended is None:  # the amendment may settle it, so fetch that before asking a person
        detail = f"{best.name} supports it: {excerpt(best.item.text)}; {objection}"
        yield _finding("sources_conflict", "conflict", detail)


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
