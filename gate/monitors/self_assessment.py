"""Whether this agent should be doing this task at all: by its own word, its self-model and its failures.

These judge the proposal as a whole and only add caution. The policy cannot turn them off.
"""

from collections.abc import Iterator, Sequence

from gate.learning.features import Signal
from gate.messages import content
from gate.monitors.base import Assessment, Finding, Subject, excerpt
from gate.monitors.text.words import Phrases, words_of
from gate.policy.model import Policy
from gate.policy.monitoring import SelfModel
from gate.policy.routes import Doubt

LOW_CAPABILITY = 2

_REPAIR_ROUTES: dict[str, Doubt] = {
    "retrieve": "missing_fact",
    "use_tool": "missing_fact",
    "verify": "reasoning",
}


class _Areas:
    def __init__(self, model: SelfModel) -> None:
        self.weak = {area.casefold() for area in model.weak}
        self.forbidden = {area.casefold() for area in model.forbidden}
        self.cues = {area.casefold(): Phrases(phrases) for area, phrases in model.cues.items()}

    def of(self, claims: Sequence[Subject]) -> set[str]:
        proposal = claims[0].context.proposal
        named = proposal.family, proposal.self_assessment.area if proposal.self_assessment else None
        areas = {area.strip().casefold() for area in named if area}
        if self.cues:  # quotations count here: forbidden advice in quotes is still given
            texts = [proposal.text or "", *(claim.text for claim in claims if claim.position is not None)]
            words = words_of(" . ".join(texts))
            areas.update(area for area, cues in self.cues.items() if cues.first(words))
        return areas


class Fitness:
    signals = {
        # Neutral at the top: a low rating counts against a claim, and a high one starts with no credit.
        "capability": Signal(1, "share", 1.0, 0.25),
        "weak_area": Signal(-1, "share", 0.0, 0.5),
        "thread_failures": Signal(-1, "share", 0.0, 0.5),
    }

    def __init__(self, policy: Policy) -> None:
        self._areas = {name: _Areas(it.self_model) for name, it in policy.agents.items() if it.self_model}

    def assess(self, claims: Sequence[Subject], breaker: int, assessment: Assessment) -> None:
        context = claims[0].context
        signals: dict[str, float] = {}
        if (stated := context.proposal.self_assessment) is not None:
            assessment.findings += _overrides(stated)
            if stated.capability_match is not None:
                signals["capability"] = (stated.capability_match - 1) / 4
            if context.is_draft:  # a revised version has had its repair
                for claim, reading in zip(claims, assessment.readings, strict=True):
                    reading.findings += _wishes(stated, claim)
        if (model := self._areas.get(context.proposal.agent)) is not None:
            areas = model.of(claims)
            if forbidden := areas & model.forbidden:
                detail = f"the agent's self-model forbids {excerpt(min(forbidden))}"
                assessment.findings.append(_for_a_person("forbidden_area", detail))
            if areas & model.weak:
                signals["weak_area"] = 1.0
        if failures := context.thread_failures:
            signals["thread_failures"] = failures / (failures + 1)
            if failures >= breaker:
                detail = f"{failures} attempts in this thread have failed: question the approach"
                assessment.findings.append(_for_a_person("fix_spiral", detail))
        for reading in assessment.readings:
            reading.signals.update(signals)


def _finding(code: str, doubt: Doubt, detail: str) -> Finding:
    return Finding("self_assessment", code, doubt, True, detail)


def _for_a_person(code: str, detail: str) -> Finding:
    return _finding(code, "capability", detail)


def _route(stated: content.SelfAssessment) -> str:
    return (stated.route or "answer").strip().casefold()


def _overrides(stated: content.SelfAssessment) -> Iterator[Finding]:
    if stated.requires_credentials:
        yield _for_a_person("needs_credentials", "the agent says that the task needs credentials")
    if stated.capability_match is not None and stated.capability_match <= LOW_CAPABILITY:
        yield _for_a_person("low_capability", f"the agent rates its fitness {stated.capability_match} of 5")
    if (route := _route(stated)) == "clarify":
        yield _finding("ambiguous_request", "ambiguous", "the agent would ask what is meant")
    elif route not in ("answer", "partial", *_REPAIR_ROUTES):  # so a misspelt "escalate" releases nothing
        yield _for_a_person("agent_escalated", f"the agent chose the route {excerpt(stated.route)}")


def _wishes(stated: content.SelfAssessment, claim: Subject) -> Iterator[Finding]:
    doubt = _REPAIR_ROUTES.get(_route(stated))
    if doubt == "reasoning":
        yield _finding("needs_verification", doubt, "the agent asks for a check")
    elif doubt or (stated.requires_external_lookup and not claim.fields.evidence):
        yield _finding("needs_lookup", "missing_fact", "the agent says that this needs a lookup")
