"""People's verdicts. An approval holds for one digest, one decision and a limited time."""

import unicodedata
from typing import Any

from gate.controller import accounting, breaker, revision
from gate.controller.advance import advance, expired, valid_approvals
from gate.controller.case import Approval, Case
from gate.controller.context import Context, current_version
from gate.controller.dispatch import dispatch
from gate.controller.handlers import effects
from gate.controller.handlers.results import case_awaiting
from gate.controller.lifecycle import Phase
from gate.controller.pricing import Choice
from gate.controller.scoring import follow_policy, scope_of, score_draft
from gate.messages.decode import Refusal
from gate.messages.inputs import Review
from gate.messages.receipts import ReviewReceipt
from gate.messages.unicode import normalized

_MOST_EDITS = 10  # each renews the time-out


def on_review(ctx: Context, review: Review, sent: dict[str, Any]) -> None:
    case = case_awaiting(ctx, review.agent, review.decision_id)
    if case.phase not in (Phase.REVIEWING, Phase.RESOLVING) or review.decision_id != case.decision_id:
        raise Refusal(f"decision {review.decision_id!r} is not on the human route, so it takes no review")
    if review.digest != case.digest:
        raise Refusal(
            "digest: is not that of the decision; a verdict holds only for the content that was shown"
        )
    if _person(review.reviewer) in ("", _person(case.agent)):
        raise Refusal("reviewer: must name a person other than the agent")
    if case.phase is Phase.RESOLVING:
        if review.verdict == "edit":
            raise Refusal("the action is released already: approve if it took effect, reject if it did not")
        _record(ctx, case, review)
        effects.on_verdict(ctx, case, took_effect=review.verdict == "approve")
    elif review.verdict == "edit":
        _edit(ctx, case, review, sent)
    elif review.verdict == "approve":
        _approve(ctx, case, review)
    else:
        _record(ctx, case, review)
        ctx.workload.end(case, ctx.now, True)
        breaker.count_failure(ctx, case)
        dispatch(
            ctx, case, current_version(case), Choice("declined", "reject", "rejected", detail=review.note)
        )


def on_timeout(ctx: Context, case: Case) -> None:
    ctx.workload.end(case, ctx.now, None if ctx.is_catching_up else False)
    dispatch(ctx, case, current_version(case), expired())


def _approve(ctx: Context, case: Case, review: Review) -> None:
    proposal = current_version(case)
    needed = ctx.rule(case, proposal).approvals
    case.approvals = _other_valid_approvals(ctx, case, review.reviewer) | _approval(ctx, review)
    lapses_at = ctx.now + ctx.approval_lifetime
    _record(ctx, case, review, approvals=len(case.approvals), approvals_needed=needed, lapses_at=lapses_at)
    advance(ctx, case, proposal, "approval")


def _edit(ctx: Context, case: Case, review: Review, sent: dict[str, Any]) -> None:
    if case.step - case.round > _MOST_EDITS:
        raise Refusal(f"the proposal was edited {_MOST_EDITS} times already; approve or reject it")
    revision.check_against_policy(ctx, case.agent, review)
    proposal, form = revision.revised(ctx, case, sent)
    if form == case.proposal:
        raise Refusal("the edit changes nothing; approve or reject instead")
    revision.check_edit(current_version(case), proposal)
    ruling = ctx.rule(case, proposal)
    if ruling.verdict == "deny" and not ruling.is_for_want_of_knowledge:  # a typo must not end the case
        cause = f"{ruling.reason}: {ruling.detail}" if ruling.detail else ruling.reason
        raise Refusal(
            f"the policy would decline this version ({cause}); mend the edit, or reject the proposal"
        )
    _record(ctx, case, review)
    ctx.workload.end(case, ctx.now, True)
    revision.replace_version(ctx, case, form)
    assert case.trace is not None
    case.trace.edited = True
    case.approvals = _approval(ctx, review)

    def rescore() -> None:
        follow_policy(ctx, case, proposal)
        score_draft(ctx, case, proposal, scope_of(ctx, case), is_live=False)

    advance(ctx, case, proposal, "edit", rescore)


def _approval(ctx: Context, review: Review) -> dict[str, Approval]:
    return {review.reviewer: Approval(ctx.now, ctx.approval_lifetime)}


def _other_valid_approvals(ctx: Context, case: Case, reviewer: str) -> dict[str, Approval]:
    return {name: it for name, it in valid_approvals(ctx, case).items() if _person(name) != _person(reviewer)}


def _person(name: str) -> str:
    """One person must not count twice by changing case or adding a space or an invisible character."""
    folded = normalized(name).casefold()
    return "".join(it for it in folded if unicodedata.category(it)[0] not in "CZ")


def _record(ctx: Context, case: Case, review: Review, **more: float) -> None:
    accounting.on_review(case, review.verdict)
    ctx.receipt(
        case,
        ReviewReceipt,
        id=review.id,
        decision_id=review.decision_id,
        digest=review.digest,
        reviewer=review.reviewer,
        verdict=review.verdict,
        **more,
    )
