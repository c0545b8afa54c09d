"""Carries out a choice: the one place that moves a case, emits its decision and writes the receipt."""

from contextlib import suppress
from typing import Any

import msgspec

from gate.authority.request import Unreadable
from gate.authority.ruling import Ruling
from gate.controller import accounting, lapsing
from gate.controller.case import Case, Waiting
from gate.controller.context import Context
from gate.controller.lifecycle import AWAITS_EFFECT, OPEN, Move, Phase, after
from gate.controller.pricing import Choice
from gate.controller.receipts import write_receipt
from gate.controller.scoring import work_of
from gate.controller.serving import OVERDUE_RATIO, hands_over
from gate.messages.inputs import Proposal
from gate.messages.outputs import timestamp
from gate.messages.receipts import ENDINGS
from gate.messages.refusals import NEVER_RAN
from gate.policy.routes import at_level

_MOST_FINDINGS = 100
_DETAIL_CHARACTERS = 1_000
_MOVES = {
    "answer": Move.RELEASE,
    "declined": Move.DECLINE,
    "retrieve": Move.REPAIR,
    "verify": Move.REPAIR,
    "human": Move.ESCALATE,
}
_MOVES_AFTER_RELEASE = {"verify": Move.READ_BACK, "human": Move.REFER}


def move(ctx: Context, case: Case, how: Move) -> None:
    was_open, case.phase = case.phase in OPEN, after(case.phase, how)
    if was_open != (case.phase in OPEN):
        ctx.workload.count(case.agent, open_cases=-1 if was_open else 1)


def dispatch(
    ctx: Context, case: Case, proposal: Proposal, choice: Choice, ruling: Ruling | None = None
) -> None:
    route, is_released = choice.route, case.phase in AWAITS_EFFECT
    is_ending = case.shadow or route in ENDINGS
    moves = _MOVES_AFTER_RELEASE if is_released else _MOVES
    move(ctx, case, how := _move_in_shadow(ctx, case, choice) if case.shadow else moves[route])
    case.step, case.lookups = case.step + 1, 0
    if how is Move.RELEASE:
        ctx.authority.spend(proposal, ctx.now, ctx.facts(case, proposal))
    elif how is Move.OBSERVE:
        with suppress(Unreadable):  # no rule could rest on such a call
            ctx.authority.spend(proposal, ctx.now, ctx.facts(case, proposal))
    elif is_ending:
        ctx.authority.free(proposal)
    elif not is_released:
        ctx.authority.reserve(proposal)
    if is_ending:
        case.due = ctx.now + ctx.policy.retention
    else:
        _wait(ctx, case, choice, None if is_released else case.deadline)
    if not case.shadow or ctx.out.explains_shadow:
        decision = decision_record(case, choice, ruling)
        ctx.out.about(case, "shadow" if case.shadow else route, decision, choice.unedited)
    write_receipt(ctx, case, proposal, choice, ruling)
    kind = "shadow" if case.shadow else "decision"
    ctx.out.counts[kind, ctx.label(case.agent), case.family, route, choice.reason] += 1
    if not case.shadow:
        ctx.out.counts["work", *work_of(ctx, case, proposal), route] += 1
    accounting.on_decision(ctx, case, choice)
    if is_ending:
        _end(ctx, case, proposal, route)
    ctx.save(case)


def _move_in_shadow(ctx: Context, case: Case, choice: Choice) -> Move:
    """Nothing held the agent back, so its thread goes on from this call, whatever the route."""
    has_run = case.agent in ctx.policy.agents and choice.reason not in NEVER_RAN
    return Move.OBSERVE if has_run else Move.DECLINE


def _wait(ctx: Context, case: Case, choice: Choice, deadline: float | None) -> None:
    routes = ctx.policy.routes
    route = routes.human if choice.route == "human" else routes.repair(choice.route)
    assert route is not None, "a route that the policy lacks is never chosen"
    usual = ctx.workload.route(case, choice.route).seconds(route.duration or route.timeout, ctx.now)
    is_check, case.due = choice.checked is not None, ctx.wall + route.timeout
    if deadline is not None:
        case.due = min(case.due, deadline)
        if not is_check and hands_over(ctx, choice.route):  # an overdue repair leaves a person some time
            case.due = min(case.due, ctx.wall + max((deadline - ctx.wall) / 2, OVERDUE_RATIO * usual))
    listed_cost = at_level(route.cost, ctx.level(case.level))
    ctx.workload.begin(
        case, Waiting(choice.route, choice.operation, ctx.wall, listed_cost, choice.claims, is_check, usual)
    )


def _end(ctx: Context, case: Case, proposal: Proposal, route: str) -> None:
    if case.trace and case.trace.audited:
        request = {
            "decision_id": case.decision_id,
            "ending": "shadow" if case.shadow else route,
            "probability": case.trace.audit_probability,
            "claims": list(case.trace.draft),
            "proposal": msgspec.Raw(case.in_context),
        }
        if case.draft:
            request["draft"] = msgspec.Raw(case.draft)
        ctx.out.about(case, "audit", request)
        ctx.out.counts["audit", ctx.label(case.agent)] += 1
    case.draft, case.approvals, case.conversation, case.facts = None, {}, b"", {}
    case.action, case.check, case.resumes = None, None, "decide"
    case.action_check, case.rewrites = None, 0
    if case.phase is Phase.RELEASED:
        case.release_id = case.decision_id
        lapsing.on_release(ctx, case, proposal)
        # A readback needs the content, and so does taking a failed call out of its thread.
        if proposal.action and not (case.shadow and case.thread is None):
            rule = ctx.policy.actions.get(proposal.action.name)
            if rule and rule.confirm_within and not case.shadow:
                case.due, case.needs_confirmation = ctx.wall + rule.confirm_within, True
            elif ctx.policy.content_retention:
                case.forget_at, case.due = case.due, ctx.now + ctx.policy.content_seconds
            return
    forget_content(case)


def forget_content(case: Case) -> None:
    """An ended case keeps only what an outcome needs."""
    case.proposal, case.claims, case.findings, case.request_id, case.consulted_at = b"", [], [], "", 0.0


def decision_record(case: Case, choice: Choice, ruling: Ruling | None) -> dict[str, Any]:
    route = choice.route
    expiry = {"answer": case.deadline, "declined": None}.get(route, case.due)
    decision: dict[str, Any] = {
        "decision_id": case.decision_id,
        "round": case.round,
        "route": route,
        "operation": choice.operation,
        "reason": choice.reason,
        "p_correct": case.p_correct,
        "digest": case.digest,
        "expires_at": None if expiry is None else timestamp(expiry),
        "proposal": msgspec.Raw(choice.reworded or (case.proposal if route in ENDINGS else case.in_context)),
    }
    if choice.wording:
        decision["wording"] = choice.wording
    if choice.operation == "partial":
        decision["gaps"] = choice.claims
    elif choice.claims:
        decision["repair"] = choice.claims
    if route == "answer":
        return decision
    if choice.detail:
        decision["detail"] = choice.detail[:_DETAIL_CHARACTERS]
    if route != "declined" and case.facts:
        decision["facts"] = {name: it.value and msgspec.Raw(it.value) for name, it in case.facts.items()}
    if route == "human":
        decision["approvals"] = ruling.approvals if ruling else 1
    decision["claims"] = [{"id": it.id, "p": it.look.p, "doubt": it.doubt} for it in case.claims]
    findings = [(None, it) for it in case.findings] + [(c.id, it) for c in case.claims for it in c.findings]
    findings.sort(key=lambda found: not found[1].blocks)
    decision["findings"] = [
        {"claim": claim, **it._asdict(), "detail": it.detail[:_DETAIL_CHARACTERS]}
        for claim, it in findings[:_MOST_FINDINGS]
    ]
    return decision
