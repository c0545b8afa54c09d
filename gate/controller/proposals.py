"""Opens a case for a new proposal."""

from gate.controller.case import Case, ref_of
from gate.controller.choice import Choice
from gate.controller.context import Context
from gate.controller.deciding import decide, refusal
from gate.controller.dispatch import dispatch
from gate.controller.revision import check_against_policy
from gate.controller.scoring import scope_of, score_draft
from gate.messages.inputs import Proposal


def new_case(ctx: Context, proposal: Proposal, form: bytes, digest: str, traceparent: bytes | None) -> Case:
    entry = ctx.policy.agents.get(proposal.agent)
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
        shadow=ctx.policy.shadow or (entry is not None and entry.shadow),
        traceparent=traceparent,
    )


def on_proposal(ctx: Context, case: Case, proposal: Proposal) -> None:
    check_against_policy(ctx, proposal.agent, proposal)
    ruling = ctx.rule(proposal)
    refused = refusal(ctx, case, ruling)
    if not refused and ctx.workload.ledger(case.agent).open_cases >= ctx.policy.limits.open_cases:
        refused = Choice("declined", "abstain", "too_many_open_cases")
    if refused:
        dispatch(ctx, case, proposal, refused, ruling)
        return
    scope = scope_of(ctx, case)
    decide(ctx, case, proposal, ruling, scope, score_draft(ctx, case, proposal, scope))
