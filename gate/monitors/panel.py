"""Runs every inline monitor over every claim of a proposal. A monitor that fails is named, not ignored."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from gate.learning.features import CONFIDENCE, Signal
from gate.messages.confidence import UNIT_SCALE
from gate.messages.content import ClaimFields
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical
from gate.messages.problems import suggest
from gate.monitors.arithmetic.monitor import Arithmetic
from gate.monitors.base import (
    NOTHING,
    Assessment,
    Finding,
    Hosted,
    Monitor,
    Plugins,
    Reading,
    Subject,
    Surroundings,
)
from gate.monitors.checks import DETAIL_CHARACTERS, check_report, check_signals
from gate.monitors.completion.monitor import Completion
from gate.monitors.deeds import Deeds
from gate.monitors.evidence import Effect, EvidenceMonitor
from gate.monitors.hedging import Ambiguity, Hedging
from gate.monitors.novelty import Novelty
from gate.monitors.provenance import Provenance
from gate.monitors.samples import Samples
from gate.monitors.self_assessment import Fitness
from gate.monitors.slow import slow_signals
from gate.monitors.sources import Sources
from gate.monitors.splitting import split
from gate.monitors.stated import Confidence, Declared, Logprobs
from gate.monitors.text.meaning import normalise
from gate.monitors.thread import Thread
from gate.policy.model import Policy
from gate.policy.routes import Doubt
from gate.state import State

_DOUBT_OF_KIND: dict[str | None, Doubt] = {
    "calculation": "calculation",
    "code": "code",
    "completion": "unproven",
    "effect": "effect",
    "advice": "reasoning",
}
# No machine repair settles these, so they come before any other cause.
_FOR_PEOPLE: tuple[Doubt, ...] = ("capability", "conflict", "ambiguous")
_QUOTING = ('"', "`", "~", ">", " '", "\\", "{")
_CONVERSATION = "conversation"
_LONG_CHARACTERS = 500
_FINDINGS_PER_CLAIM = 5
_DETAIL_CHARACTERS_IN_ALL = 20_000
_NO_FIELDS = ClaimFields()
_CALCULATION = ClaimFields(kind="calculation")


class Seat(NamedTuple):
    name: str
    monitor: Monitor
    needs: str | None
    """The field without which it has nothing to say. Only the claim of the top level has a conversation."""


def shipped(policy: Policy, state: State) -> list[Seat]:
    settings = policy.monitors
    scales = {name: agent.confidence_scale for name, agent in policy.agents.items()}
    sources = Sources(settings.evidence)
    needs_evidence = any(family.requires_evidence for family in policy.families.values())
    asked = settings.model_fields_set.union(settings.enabled)
    seats = [
        Seat("confidence", Confidence(scales), "confidence"),
        Seat("logprobs", Logprobs(), "logprobs"),
        Seat("samples", Samples(), "samples"),
        Seat("evidence", EvidenceMonitor(sources), None if needs_evidence else "evidence"),
        *([Seat("novelty", Novelty(state, policy.agents), None)] if "novelty" in asked else []),
        Seat("ambiguity", Ambiguity(settings.ambiguity if "ambiguity" in asked else None), None),
        Seat("arithmetic", Arithmetic(sources), None),
        Seat(
            "hedging", Hedging(settings.hedging, "hedging" in asked), None if "hedging" in asked else "kind"
        ),
        Seat("completion", Completion(policy, sources), None),
        Seat("effect", Effect(sources), "kind"),
        Seat("deeds", Deeds(policy), None),
    ]
    seats += [
        Seat("provenance", Provenance(policy.actions), _CONVERSATION),
        Seat("thread", Thread(), _CONVERSATION),
    ]
    if settings.signals:
        seats.append(Seat("signals", Declared(settings.signals), None))
    return [seat for seat in seats if seat.name not in settings.disabled]


class Panel:
    def __init__(self, policy: Policy, state: State, plugins: Plugins | None = None) -> None:
        self._policy = policy
        self._seats = shipped(policy, state)
        self._ahead: dict[tuple[int, float], tuple[Proposal, Assessment]] = {}
        self._plugins = {name: _start(name, policy, plugins or {}) for name in policy.monitors.plugins}
        self.signals: dict[str, Signal] = {CONFIDENCE: Confidence.signals[CONFIDENCE]}
        self._fitness = Fitness(policy)
        self.signals.update(self._fitness.signals)
        for seat in self._seats:
            self.signals.update(seat.monitor.signals)
        others = [slow_signals(name, settings) for name, settings in policy.monitors.slow.items()]
        others += [
            {f"{name}.{signal}": it for signal, it in plugin.signals.items()}
            for name, plugin in self._plugins.items()
        ]
        for signals in others:
            if shared := sorted(signals.keys() & self.signals.keys()):
                raise ValueError(f"monitors: two of them report the signal {shared[0]!r}: rename one")
            self.signals.update(signals)

    def read_ahead(self, drafts: list[tuple[Proposal, float]]) -> None:
        """One job for many drafts in a row keeps its code in the processor's cache."""
        self._ahead = {}
        if not self._plugins and all(seat.name != "novelty" for seat in self._seats):  # these remember
            self._ahead = {(id(it), now): (it, self.read(it, now)) for it, now in drafts}

    def read(
        self, proposal: Proposal, now: float, *, thread_failures: int = 0, is_draft: bool = True
    ) -> Assessment:
        if (ahead := self._ahead.pop((id(proposal), now), None)) and is_draft and not thread_failures:
            return ahead[1]
        agent = self._policy.agents.get(proposal.agent)
        _, family = self._policy.family_of(proposal.family)
        context = Surroundings(proposal, family, now, is_draft, thread_failures)
        assessment = Assessment([], [], [], [])
        try:
            claims = split(context, agent.confidence_scale if agent else UNIT_SCALE)
            assessment.readings = [self._read(claim, assessment.failed) for claim in claims]
            if proposal.claims and proposal.text:
                self._read_uncut(context, assessment)
            if proposal.self_assessment or thread_failures or (agent and agent.self_model):
                self._fitness.assess(claims, family.breaker, assessment)
        except Exception:
            text = proposal.text or ""
            reading = Reading("text", text, "fact", proposal.consequence, None, {}, [], "uncertain")
            return Assessment([reading], [], ["claims"], [])
        for name, plugin in self._plugins.items():
            try:
                _add_reports(name, plugin, claims, assessment.readings)
            except Exception:
                required = self._policy.monitors.plugins[name].required
                (assessment.failed if required else assessment.skipped).append(name)
        _settle(assessment.readings)
        return assessment

    def _read_uncut(self, context: Surroundings, assessment: Assessment) -> None:
        """Claims such as "2 + 2" and "= 5" must not hide what their sentence says."""
        text = context.proposal.text or ""
        if any(it.text == text for it in assessment.readings) or _are_its_sentences(
            assessment.readings, text
        ):
            return
        is_calculation = all(it.kind == "calculation" for it in assessment.readings)
        whole = Subject("text", text, _CALCULATION if is_calculation else _NO_FIELDS, context)
        blocked = {it.monitor for reading in assessment.readings for it in reading.findings if it.blocks}
        for name, monitor, _ in self._seats:
            if name in ("arithmetic", "completion", "deeds") and name not in blocked:
                assessment.findings += [it for it in monitor.read(whole).findings if it.blocks]

    def _read(self, claim: Subject, failed: list[str]) -> Reading:
        fields = claim.fields
        signals: dict[str, float] = {}
        findings: list[Finding] = []
        given = fields.__dict__
        for name, monitor, needs in self._seats:
            if needs is not None and given.get(needs) is None:
                continue
            try:
                if (report := monitor.read(claim)) is not NOTHING:
                    signals.update(report.signals)
                    findings += report.findings
            except Exception:
                if name not in failed:
                    failed.append(name)
        return Reading(
            claim.id,
            claim.text,
            fields.kind or "fact",
            fields.consequence,
            claim.position,
            signals,
            findings,
            _DOUBT_OF_KIND.get(fields.kind, "uncertain"),
            claim,
        )


def _are_its_sentences(readings: list[Reading], text: str) -> bool:
    """Plainly so: then no sum, report or quotation runs from one claim into the next."""
    texts = [it.text for it in readings if it.kind != "code" and it.text[:1].isupper() and it.text[-1] == "."]
    return text == " ".join(texts) and text.isascii() and not any(mark in text for mark in _QUOTING)


def _settle(readings: list[Reading]) -> None:
    """Names each claim's doubt, and keeps the findings small enough for one Kafka record."""
    room = _DETAIL_CHARACTERS_IN_ALL
    for reading in readings:
        if not reading.findings:
            continue
        findings = sorted(reading.findings, key=_urgency)[:_FINDINGS_PER_CLAIM]
        reading.findings = findings if room > 0 else [it._replace(detail="") for it in findings]
        room -= sum(len(it.detail) for it in findings)
        first = findings[0]
        # A mere hint does not overrule the kind: a doubtful calculation is still recalculated.
        if first.doubt != "uncertain" and (first.blocks or reading.doubt == "uncertain"):
            reading.doubt = first.doubt


def _urgency(finding: Finding) -> tuple[bool, bool, bool]:
    return not finding.blocks, finding.doubt not in _FOR_PEOPLE, finding.doubt == "uncertain"


def meaning_of(reading: Reading) -> str:
    """A short hash of its normalised content, to tell whether a repair changed the answer."""
    if (claim := reading.subject) is None:
        return ""
    # In code, case and punctuation matter. A long text that is written again differs in more than form.
    is_verbatim = claim.fields.kind == "code" or len(claim.text) > _LONG_CHARACTERS
    content = (claim.text.strip() if is_verbatim else normalise(claim.text)).encode(errors="replace")
    action = claim.context.proposal.action
    if action is not None and claim.position is None:
        content += claim.context.once("action", action, lambda it: _hash(canonical(it.model_dump()))).encode()
    return _hash(content)


def _hash(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


def _start(name: str, policy: Policy, plugins: Plugins) -> Hosted:
    if name not in plugins:
        raise ValueError(f"monitors.plugins: {name!r} is not installed{suggest(name, plugins)}")
    try:
        plugin = plugins[name](policy.monitors.plugins[name])
        check_signals(plugin.signals)
    except Exception as error:
        raise ValueError(f"monitors.plugins: {name!r} cannot start: {error}") from error
    return plugin


def _add_reports(name: str, plugin: Hosted, claims: Sequence[Subject], readings: list[Reading]) -> None:
    """All are checked before any is used, so a plug-in that fails half-way leaves no trace."""
    reports = [check_report(report, plugin.signals) for report in plugin.read_all(claims)]
    for reading, report in list(zip(readings, reports, strict=True)):
        reading.signals.update({f"{name}.{key}": float(value) for key, value in report.signals.items()})
        reading.findings += [
            Finding(name, it.code, it.doubt, it.blocks, it.detail[:DETAIL_CHARACTERS])
            for it in report.findings
        ]
