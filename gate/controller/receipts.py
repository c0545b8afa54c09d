"""The receipt of a decision: all that is needed to recompute it, and none of the content."""

from typing import Any, cast

from gate.authority.pruning import tested
from gate.authority.ruling import Ruling
from gate.controller.case import Case, Scored
from gate.controller.checking import verified
from gate.controller.context import Context
from gate.controller.pricing import Choice
from gate.controller.scoring import floor_level
from gate.messages import receipts
from gate.messages.inputs import Proposal
from gate.messages.outputs import FORMAT
from gate.messages.receipts import Route
from gate.monitors.base import Finding


def write_receipt(
    ctx: Context, case: Case, proposal: Proposal, choice: Choice, ruling: Ruling | None
) -> None:
    permitted: list[Any] = []
    barred: dict[Any, str] = {}
    losses: dict[Any, float] = {}
    terms: dict[Any, receipts.Terms] = {}
    for name, option in choice.options.items():
        losses[name], terms[name] = option.loss, option.terms
        if option.barred:
            barred[name] = option.barred
        else:
            permitted.append(name)
    trace, assessment, routing = case.trace, proposal.self_assessment, None
    if assessment:
        is_overridden = choice.path == "rule" and assessment.route not in (None, choice.route)
        routing = receipts.SelfRouting(assessment.route, is_overridden)
    receipt = receipts.DecisionReceipt(
        format=FORMAT,
        time=ctx.now,
        policy=ctx.stamp,
        proposal_id=case.id,
        agent=case.agent,
        decision_id=case.decision_id,
        model=case.model,
        family=case.family,
        round=case.round,
        trigger=ctx.trigger,
        digest=case.digest,
        level=case.level or None,
        floor=floor_level(ctx, case, proposal),
        claims=[_claim(ctx, claim) for claim in case.claims],
        permitted=permitted or [choice.route],
        barred=barred,
        losses=losses,
        terms=terms,
        path=choice.path,
        route=cast(Route, choice.route),
        operation=choice.operation,
        reason=choice.reason,
        p_correct=case.p_correct,
        audit_probability=trace.audit_probability if trace else 0.0,
        audited=trace.audited if trace else False,
        spent=case.spent,
        authority=ruling and receipts.RulingEntry(*ruling[:4], ruling.unmet),
        named_family=None if proposal.family == case.family else proposal.family,
        action=proposal.action.name if proposal.action else None,
        consequence=proposal.consequence,
        thread=case.thread,
        subject=case.subject,
        facts=tested(ctx.policy, ctx.facts(case, proposal)) if case.facts else {},
        verified=verified(ctx, case, proposal),
        max_error=min(cap for _, cap in caps)
        if (caps := ctx.learner.caps.of(case.agent, case.family))
        else None,
        deadline=case.deadline,
        findings=_findings(case.findings) if case.findings else [],
        failed_monitors=case.failed_monitors,
        skipped_monitors=case.skipped_monitors,
        exploration=cast(Any, choice.exploration),
        approved_by=sorted(case.approvals),
        shadow=case.shadow,
        holds=ctx.learner.holds.standing(trace.scope).holds if trace and choice.options else (),
        wording=receipts.WordingEntry(**choice.wording) if choice.wording else None,
        self_assessment=routing,
        unit=ctx.policy.unit,
    )
    ctx.out.receipt(case.id, receipt, case.traceparent)


def _claim(ctx: Context, it: Scored) -> receipts.ClaimEntry:
    claim = receipts.ClaimEntry(
        it.id, it.kind, it.level, ctx.stake(it.level), it.doubt, it.signals, it.look.p, it.look.sd
    )
    if it.findings:
        claim.findings = _findings(it.findings)
    if it.before is not None:
        claim.p_before, claim.changed = it.before, it.changed
    return claim


def _findings(findings: list[Finding]) -> list[receipts.FindingEntry]:
    return [receipts.FindingEntry(*it[:4]) for it in findings]
