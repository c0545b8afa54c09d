"""What became of a released action. Doubt goes to a readback, then a person, never to a second release."""

from gate.controller import breaker
from gate.controller.case import Case
from gate.controller.context import Context, current_version
from gate.controller.dispatch import dispatch, forget_content, move
from gate.controller.lifecycle import Move, Phase
from gate.controller.pricing import Choice
from gate.messages.decode import Refusal
from gate.messages.inputs import GUARDED, READ_ONLY, Result
from gate.messages.receipts import EffectReceipt


def on_start(ctx: Context, case: Case, result: Result) -> None:
    if result.decision_id != case.release_id:
        raise Refusal("status: started is for a released action")
    about = {"id": result.id, "agent": case.agent, "proposal_id": case.id, "taker": result.taker}
    ctx.control_receipt(case.id, operator=result.worker or case.agent, command="start", **about)


def on_result(ctx: Context, case: Case, result: Result) -> None:
    """From the executor, whose word settles it at any time, or from a readback, where only `done` does."""
    if result.decision_id != case.release_id:
        ctx.workload.end(case, ctx.now, result.status == "done", result.cost, result.seconds)
        if result.status == "done" and result.correct is not False:
            _settle(ctx, case, "confirmed", "readback")
        else:
            _refer(ctx, case, "readback_failed")
    elif result.status != "unknown":
        ctx.workload.end(case, ctx.now, None)
        _settle(ctx, case, "confirmed" if result.status == "done" else "failed", "executor")
    else:
        _record(ctx, case, "unknown", "executor")
        is_worth_asking = not case.shadow and (
            case.needs_confirmation or (ctx.has_stake(case) and not _only_reads(ctx, case))
        )
        if case.phase is Phase.RELEASED and case.proposal and is_worth_asking:
            _read_back(ctx, case, "effect_unknown")


def on_verdict(ctx: Context, case: Case, *, took_effect: bool) -> None:
    ctx.workload.end(case, ctx.now, True)
    _settle(ctx, case, "confirmed" if took_effect else "failed", "reviewer")


def on_timeout(ctx: Context, case: Case) -> None:
    ctx.workload.end(case, ctx.now, None if ctx.is_catching_up else False)
    if case.phase is Phase.RELEASED:
        _read_back(ctx, case, "effect_unconfirmed")
    elif case.phase is Phase.READING_BACK:
        _refer(ctx, case, "expired")
    else:
        give_up(ctx, case)


def give_up(ctx: Context, case: Case) -> None:
    ctx.workload.end(case, ctx.now, None)
    _settle(ctx, case, "unresolved", "gate")
    evidence = {"proposal_id": case.id, "decision_id": case.release_id}
    scope = {"agent": case.agent, "model": case.model, "family": case.family}
    ctx.alert({"event": "warning", **scope, "cause": "effect_unresolved", "evidence": evidence})


def _only_reads(ctx: Context, case: Case) -> bool:
    """By the word of a caller who could as well report a success, unless the policy knows better."""
    if not case.proposal or (action := (proposal := current_version(case)).action) is None:
        return False
    rule, metadata = ctx.policy.actions.get(action.name), proposal.metadata or {}
    return GUARDED in metadata and metadata.get(READ_ONLY) is True and not (rule and rule.irreversible)


def _read_back(ctx: Context, case: Case, reason: str) -> None:
    if ctx.policy.routes.verify is None:
        _refer(ctx, case, reason)
    else:
        dispatch(ctx, case, current_version(case), Choice("verify", "readback", reason))


def _refer(ctx: Context, case: Case, reason: str) -> None:
    if ctx.workload.backlog(case.agent).reviews >= ctx.policy.review_capacity(case.agent):
        give_up(ctx, case)
    else:
        detail = "The action was released. Approve if it took effect, reject if it did not."
        dispatch(ctx, case, current_version(case), Choice("human", "resolve", reason, detail=detail))


def _settle(ctx: Context, case: Case, status: str, by: str) -> None:
    move(ctx, case, Move.SETTLE)
    _record(ctx, case, status, by)
    if status == "confirmed":
        breaker.count_success(ctx, case)
    elif not _only_reads(ctx, case):
        breaker.count_failure(ctx, case)
    if status == "failed" and case.proposal:
        ctx.authority.note_failure(current_version(case), ctx.now)
    forget_content(case)
    case.due = ctx.now + ctx.policy.retention
    ctx.save(case)


def _record(ctx: Context, case: Case, status: str, by: str) -> None:
    ctx.receipt(
        case, EffectReceipt, decision_id=case.release_id, digest=case.digest, status=status, reported_by=by
    )
