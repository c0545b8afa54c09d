"""Takes a scored version of a proposal to its next decision, by way of slow monitors where they matter."""

from gate.authority.ruling import Ruling
from gate.controller import consulting, draws, outcomes, revision
from gate.controller.case import Case
from gate.controller.choice import Choice, choose
from gate.controller.context import Context
from gate.controller.dispatch import denied, dispatch, expired, is_past_deadline
from gate.controller.phrasing import put_into_words
from gate.controller.scoring import repair_trace
from gate.learning.trace import ReviewCause, Scope, Trace
from gate.messages.inputs import Proposal
from gate.monitors.reading import Reading


def refusal(ctx: Context, case: Case, ruling: Ruling) -> Choice | None:
    """What ends a case before any arithmetic: a denial, or its deadline."""
    if ruling.verdict == "deny":
        return denied(ruling)
    return expired() if is_past_deadline(ctx, case) else None


def decide(
    ctx: Context, case: Case, proposal: Proposal, ruling: Ruling, scope: Scope, readings: list[Reading] | None
) -> None:
    """`readings` are those of a version that is new. Without them, no slow monitor is asked."""
    choice = choose(ctx, case, case.claims, proposal, ruling, scope)
    if readings and consulting.ask(ctx, case, proposal, ruling, scope, readings, choice):
        return
    is_first = case.trace is None
    if case.trace is None:
        case.trace = _first_trace(ctx, case, scope, choice)
    elif case.repaired_by:
        case.trace.repairs.append(repair_trace(case, case.repaired_by))
        ctx.learner.saw_result(case.trace, case.repaired_by, "done", ctx.now)
        case.repaired_by = None
    trace = case.trace
    if choice.route == "human" and trace.review is None and not case.shadow:
        trace.review = _review_cause(case, choice)
    if choice.operation == "partial":
        revision.replace_version(ctx, case, revision.without_gaps(ctx, case, proposal, choice.claims))
        trace.edited = True
    put_into_words(ctx, case, choice)
    dispatch(ctx, case, proposal, choice, ruling)
    if is_first:
        ctx.learner.saw_proposal(trace, ctx.now)
        outcomes.join_early(ctx, case)


def _first_trace(ctx: Context, case: Case, scope: Scope, choice: Choice) -> Trace:
    """Draws the audit, before anything is known that could bias it, and may turn the choice into a try."""
    audit_coin, exploration_coin = draws.coins(ctx, case)
    if not case.shadow:
        draws.explore(ctx, choice, exploration_coin)
    explored, rate = choice.reason == "exploration", ctx.learner.audit_rate(scope)
    return Trace(
        scope=scope,
        level=case.level,
        draft={claim.id: claim.look for claim in case.claims},
        audit_probability=rate + (1 - rate) * sum(choice.exploration.values()),
        audited=explored or audit_coin < rate,
        explored=explored,
    )


def _review_cause(case: Case, choice: Choice) -> ReviewCause:
    if choice.reason not in ("least_loss", "withdrawn"):
        return "forced"
    if case.round:
        return "after_result"
    return "withdrawn" if choice.reason == "withdrawn" else "chosen"
