"""Gives each claim its level and calibrated probability: a first look at a draft, a second at a repair."""

from collections.abc import Collection

import msgspec

from gate.controller import breaker, checking
from gate.controller.case import Case, Scored
from gate.controller.context import Context
from gate.learning.features import CONFIDENCE
from gate.learning.trace import Prediction, RepairTrace, Scope
from gate.messages.confidence import read_confidence
from gate.messages.inputs import Content, Proposal
from gate.monitors.arithmetic.monitor import NO_WORKING
from gate.monitors.base import Finding, Reading
from gate.monitors.panel import meaning_of


def scope_of(ctx: Context, case: Case) -> Scope:
    if case.trace and case.trace.scope.family == case.family:
        return case.trace.scope
    return ctx.learner.scope(case.agent, case.model, case.family, ctx.now)


def work_of(ctx: Context, case: Case, proposal: Proposal) -> tuple[str, str, str]:
    """The agent, model and action, as names from bounded sets."""
    model = case.trace.scope.model if case.trace else ctx.learner.known_as(case.agent, case.model)
    return ctx.label(case.agent), model, _listed_action(ctx, proposal) or ""


def _listed_action(ctx: Context, proposal: Proposal) -> str | None:
    """Unlisted actions share a name, so that made-up ones cannot multiply."""
    if proposal.action is None:
        return None
    return proposal.action.name if proposal.action.name in ctx.policy.actions else "(unlisted)"


def score_draft(
    ctx: Context, case: Case, proposal: Proposal, scope: Scope, *, is_live: bool = True
) -> list[Reading]:
    readings = _read(ctx, case, proposal, is_draft=is_live)
    case.action = _listed_action(ctx, proposal)
    looks = ctx.learner.predict_draft(scope, [it.signals for it in readings], case.action)
    case.claims = [
        _scored(it, ctx.higher(case.level, it.consequence) if it.consequence else case.level, look)
        for it, look in zip(readings, looks, strict=True)
    ]
    _raise_level(ctx, case)
    if not is_live:
        note_meanings(case, readings)
    return readings


def note_meanings(case: Case, readings: list[Reading]) -> None:
    """For a draft that may yet be repaired. Most end at once, and are spared the work."""
    for claim, reading in zip(case.claims, readings, strict=True):
        claim.meaning = meaning_of(reading)


def score_repair(
    ctx: Context, case: Case, proposal: Proposal, result: Content, route: str, targets: Collection[str]
) -> list[Reading]:
    """Claims that were not sent for repair, and came back as they were, keep their probability."""
    scope, old_claims = scope_of(ctx, case), case.claims
    by_id, by_meaning = {it.id: it for it in old_claims}, {it.meaning: it for it in old_claims}
    weakest = min(it.look.p for it in old_claims)
    highest, asked = case.level, targets if route == "verify" else ()
    readings = _read(ctx, case, proposal, is_draft=False)
    case.claims, case.repaired_by = [], route
    for reading in readings:
        old, meaning = by_id.get(reading.id), meaning_of(reading)
        if old is None or old.meaning != meaning:
            # Only a listed claim is the same one under its id: uncovered text may be anything now.
            old = by_meaning.get(meaning, None if reading.position is None else old)
        # Rewording a claim, or renaming it, must not lower what is at stake.
        level = ctx.higher(ctx.higher(case.level, reading.consequence), old.level if old else highest)
        if NO_WORKING in reading.findings and _is_calculated(
            case, old or by_id.get(reading.id), meaning, asked
        ):
            reading.findings.remove(NO_WORKING)
        if old and old.meaning == meaning and old.id not in targets and _is_as_before(reading, old):
            kept = [it for it in old.findings if it.monitor in ctx.policy.monitors.slow]
            claim = _scored(reading, level, old.look, meaning)
            claim.signals, claim.findings = old.signals, claim.findings + kept
        else:
            changed = (old is None or old.meaning != meaning) if result.states_content else None
            if case.verdict is not None:
                changed = not case.verdict
            before = old.look.p if old else weakest
            signals = _new_signals(ctx, case, reading, result, None if changed else old)
            look = (
                ctx.learner.repairs.after_no(scope, route, before)
                if case.verdict is False
                else ctx.learner.predict_result(scope, route, before, changed, signals)
            )
            claim = _scored(reading, level, look, meaning)
            claim.before, claim.changed = before, changed
        case.claims.append(claim)
    _raise_level(ctx, case)
    return readings


def with_signals(
    ctx: Context, case: Case, claim: Scored, scope: Scope, extra: dict[str, float], findings: list[Finding]
) -> Scored:
    """The claim as it stands once a slow monitor has spoken."""
    signals = claim.look.signals | extra
    if case.verdict is False:
        look = claim.look
    elif claim.before is not None and case.repaired_by:
        look = ctx.learner.predict_result(scope, case.repaired_by, claim.before, claim.changed, signals)
    else:
        [look] = ctx.learner.predict_draft(scope, [signals], case.action)
    return msgspec.structs.replace(
        claim, look=look, signals=claim.signals | extra, findings=claim.findings + findings
    )


def repair_trace(case: Case, route: str) -> RepairTrace:
    looked = [(it, it.before) for it in case.claims if it.before is not None]
    return RepairTrace(
        route,
        before={it.id: before for it, before in looked},
        changed={it.id: it.changed for it, _ in looked},
        after={it.id: it.look for it, _ in looked},
        verdict=case.verdict,
    )


def follow_policy(ctx: Context, case: Case, proposal: Proposal) -> None:
    """The policy may have changed while the case waited: its family, and with that its stakes."""
    case.family = ctx.policy.family_of(proposal.family)[0]
    floor = floor_level(ctx, case, proposal)
    for claim in case.claims:
        claim.level = ctx.higher(claim.level, floor)
    _raise_level(ctx, case)


def floor_level(ctx: Context, case: Case, proposal: Proposal) -> str:
    """The higher of the levels that the policy sets for the family and the action."""
    name = action.name if (action := proposal.action) else None
    if level := ctx.floors.get((case.family, name)):
        return level
    family, entry = ctx.policy.family_of(case.family)
    level, rule = ctx.level(entry.consequence), ctx.policy.actions.get(name or "")
    if action:
        level = ctx.higher(level, ctx.level(rule.consequence if rule else None))
    if rule or not action:
        ctx.floors[family, name] = level
    return level


def _read(ctx: Context, case: Case, proposal: Proposal, *, is_draft: bool) -> list[Reading]:
    failures = breaker.failures(ctx, case)
    assessment = ctx.panel.read(proposal, ctx.now, thread_failures=failures, is_draft=is_draft)
    case.level = ctx.higher(floor_level(ctx, case, proposal), proposal.consequence)
    case.findings = assessment.findings + checking.findings(case, proposal)
    case.failed_monitors, case.skipped_monitors = assessment.failed, assessment.skipped
    for monitor in (*assessment.failed, *assessment.skipped):
        ctx.out.counts["monitor_failure", monitor] += 1
    return assessment.readings


def _raise_level(ctx: Context, case: Case) -> None:
    """Routes are priced at the level of the gravest claim."""
    case.level = ctx.level(case.level)
    for claim in case.claims:
        if claim.level != case.level:
            case.level = ctx.higher(case.level, claim.level)


def _scored(reading: Reading, level: str, look: Prediction, meaning: str = "") -> Scored:
    return Scored(
        reading.id,
        reading.kind,
        level,
        reading.doubt,
        meaning,
        reading.signals,
        reading.findings,
        look,
    )


def _is_calculated(case: Case, old: Scored | None, meaning: str, asked: Collection[str]) -> bool:
    """Whether a calculator gave or confirmed this very claim, now or in an earlier round."""
    if old is None or (old.meaning == meaning and all(it.code != NO_WORKING.code for it in old.findings)):
        return old is not None
    return old.id in asked and old.doubt == "calculation" and (old.meaning != meaning or case.verdict is True)


def _is_as_before(reading: Reading, old: Scored) -> bool:
    return reading.signals.items() <= old.signals.items()


def _new_signals(
    ctx: Context, case: Case, reading: Reading, result: Content, same: Scored | None
) -> dict[str, float]:
    """What the repair added. What the draft said is in the probability before it, and counts once."""
    known = same.signals if same else {}
    signals = {name: value for name, value in reading.signals.items() if known.get(name) != value}
    stated = result.confidence
    if result.claims and reading.position is not None:
        own = result.claims[reading.position].confidence
        stated = stated if own is None else own
    signals.pop(CONFIDENCE, None)
    if stated is not None:
        signals[CONFIDENCE] = read_confidence(stated, ctx.policy.agents[case.agent].confidence_scale)
    return signals
