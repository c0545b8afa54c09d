"""Opens a case for a new proposal, and ends one that its agent takes back."""

from gate.controller.advance import advance
from gate.controller.case import Case
from gate.controller.context import CANCELLED, Context, current_version
from gate.controller.dispatch import dispatch
from gate.controller.handlers.outcomes import join_early
from gate.controller.lifecycle import OPEN
from gate.controller.pricing import Choice
from gate.controller.revision import check_against_policy
from gate.controller.scoring import scope_of, score_draft
from gate.messages.ids import ref_of
from gate.messages.inputs import Cancellation, Proposal
from gate.messages.jsontext import subject_digest


def new_case(ctx: Context, proposal: Proposal, form: bytes, digest: str, traceparent: bytes | None) -> Case:
    return Case(
        agent=proposal.agent,
        id=proposal.id,
        ref=ref_of(proposal.agent, proposal.id),
        draft_digest=digest,
        digest=digest,
        proposal=form,
        model=proposal.model,
        family=ctx.policy.family_of(proposal.family)[0],
        thread=None if proposal.thread is None else str(proposal.thread),
        deadline=proposal.deadline,
        shadow=ctx.policy.is_in_shadow(proposal.agent),
        traceparent=traceparent,
        subject=None if proposal.subject is None else subject_digest(proposal.subject),
    )


def on_proposal(ctx: Context, case: Case, proposal: Proposal) -> None:
    check_against_policy(ctx, proposal.agent, proposal)
    if ctx.has_early_cancellations and CANCELLED.get(ctx.state, case.agent, case.ref) is not None:
        ctx.state.delete(CANCELLED.key(case.agent, case.ref))
        dispatch(ctx, case, proposal, _cancelled(), ctx.rule(case, proposal))
        return
    advance(ctx, case, proposal, score=lambda: score_draft(ctx, case, proposal, scope_of(ctx, case)))
    join_early(ctx, case)


def on_cancellation(ctx: Context, cancellation: Cancellation) -> None:
    agent, ref = cancellation.agent, ref_of(cancellation.agent, cancellation.cancels)
    case = ctx.case(agent, ref)
    is_in_time = case is None or case.phase in OPEN
    ctx.control_receipt(
        cancellation.cancels,
        id=cancellation.id,
        operator=agent,
        command="cancel",
        agent=agent,
        proposal_id=cancellation.cancels,
        changes=int(is_in_time),
    )
    if case is None:
        ctx.has_early_cancellations = True
        ctx.state.put(CANCELLED.key(agent, ref), CANCELLED.struct(), ctx.now + ctx.policy.retention)
    elif is_in_time:
        ctx.workload.end(case, ctx.now, None)
        case.consulting = {}
        dispatch(ctx, case, current_version(case), _cancelled())


def _cancelled() -> Choice:
    return Choice("declined", "abstain", "cancelled")
