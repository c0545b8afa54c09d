"""A worker's result, or its time-out: the gate decides again."""

from typing import Any, Literal

from gate.controller import breaker, checking, revision, serving
from gate.controller.advance import advance, expired
from gate.controller.case import Case, Waiting
from gate.controller.context import Context, current_version
from gate.controller.dispatch import dispatch
from gate.controller.handlers import effects
from gate.controller.lifecycle import AWAITS_EFFECT, Phase
from gate.controller.scoring import follow_policy, score_repair
from gate.messages.confidence import read_confidence
from gate.messages.decode import Refusal
from gate.messages.inputs import Proposal, Result
from gate.monitors.base import Reading


def case_awaiting(ctx: Context, agent: str, decision_id: str) -> Case:
    """The case that still takes an answer to this decision."""
    case = ctx.case_of_decision(agent, decision_id)
    if case is None:
        raise Refusal(f"agent {agent!r} has no decision {decision_id!r}, or it is older than the retention")
    if case.phase in (Phase.CLOSED, Phase.SCORING) or decision_id not in (case.decision_id, case.release_id):
        raise Refusal(f"decision {decision_id!r} is closed: it was answered, or it has expired")
    return case


def on_result(ctx: Context, result: Result, sent: dict[str, Any]) -> None:
    case = case_awaiting(ctx, result.agent, result.decision_id)
    if case.phase is Phase.REVIEWING or (
        case.phase is Phase.RESOLVING and result.decision_id != case.release_id
    ):
        raise Refusal(f"decision {result.decision_id!r} waits for a person: send a review, not a result")
    if result.status == "started":
        effects.on_start(ctx, case, result)
        return
    if case.phase in AWAITS_EFFECT:
        effects.on_result(ctx, case, result)
        return
    is_done = result.status == "done"
    if result.correct is not None and case.waiting and case.waiting.route != "verify":
        raise Refusal("correct: is for a result on the route verify")
    if is_done:
        revision.check_against_policy(ctx, case.agent, result)
    proposal, form = revision.revised(ctx, case, sent if is_done else {})
    action_changed = "action" in sent and proposal.action != current_version(case).action
    waiting = _close_round(ctx, case, "done" if is_done else "failed", result.cost, result.seconds)
    revision.replace_version(ctx, case, form)
    if waiting.route == "verify":
        _note_word(ctx, case, proposal, result, waiting, action_changed=action_changed)

    def rescore() -> list[Reading] | None:
        follow_policy(ctx, case, proposal)
        if not is_done:
            return None
        before = _substance(case)
        readings = score_repair(ctx, case, proposal, result, waiting.route, waiting.claims)
        if not action_changed and _substance(case) == before:
            case.futile.append(waiting.operation)
        if any(found.code == "failing_evidence" for claim in case.claims for found in claim.findings):
            breaker.count_failure(ctx, case)  # the worker did its job, and the attempt failed
        return readings

    advance(ctx, case, proposal, score=rescore)


def _note_word(
    ctx: Context, case: Case, proposal: Proposal, result: Result, waiting: Waiting, *, action_changed: bool
) -> None:
    """A required check passes only on a yes. A confidence beside new content is the worker's, in that."""
    entry, is_right = ctx.policy.agents.get(case.agent), result.correct
    if is_right is None and entry and result.confidence is not None and not result.states_content:
        is_right = read_confidence(result.confidence, entry.confidence_scale) >= 0.5
    if result.status != "done" or (result.error and is_right):
        is_right = None
    case.verdict = None if result.states_content else is_right
    if not waiting.is_check:
        if is_right is not None:
            checking.note_repair(case, proposal, waiting.claims, is_right, result.reason)
    elif action_changed:
        checking.note_rewrite(case, proposal)
    elif is_right is not None:
        checking.note_check(case, proposal, is_right, result.reason)
    else:
        problem = result.error or result.reason or "it sent no correct: true"
        checking.note_check(case, proposal, False, f"the checker gave no yes: {problem}")


def on_timeout(ctx: Context, case: Case) -> None:
    waiting, proposal = _close_round(ctx, case, "expired"), current_version(case)
    if waiting.is_check and checking.is_required(ctx, proposal):
        checking.note_check(case, proposal, False, "the checker did not answer in time")
    elif not serving.hands_over(ctx, waiting.route):
        dispatch(ctx, case, proposal, expired(), ctx.rule(case, proposal))
        return
    follow_policy(ctx, case, proposal)
    advance(ctx, case, proposal, "escalate")


def _close_round(
    ctx: Context,
    case: Case,
    status: Literal["done", "failed", "expired"],
    cost: float | None = None,
    seconds: float | None = None,
) -> Waiting:
    waiting, trace = case.waiting, case.trace
    assert waiting is not None and trace is not None
    is_excused = status == "expired" and ctx.is_catching_up
    ctx.workload.end(case, ctx.now, None if is_excused else status == "done", cost, seconds)
    case.round += 1
    case.spent += waiting.listed_cost if cost is None else cost
    has_failed = status != "done"
    # A yes about the action does not make up for the repair that the rest was to have.
    case.repair_failed = has_failed or (waiting.is_check and case.repair_failed)
    if has_failed:
        case.futile.append(waiting.operation)
    if has_failed and not is_excused:
        # A route that nobody serves is not the thread's fault.
        if ctx.workload.route(case, waiting.route).unserved_since is None:
            breaker.count_failure(ctx, case, is_new_attempt=True)
        ctx.learner.saw_result(trace, waiting.route, status, ctx.now)
    return waiting


def _substance(case: Case) -> set[tuple[str, ...]]:
    """What a repair must alter to be worth repeating: what is claimed, or what is wrong with it."""
    return {(it.meaning, *sorted(found.code for found in it.findings if found.blocks)) for it in case.claims}
