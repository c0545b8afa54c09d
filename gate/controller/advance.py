"""Takes a version of a case to its next decision: authority, then the choice, then the dispatch."""

import hashlib
from collections.abc import Callable

from gate.authority.ruling import Ruling
from gate.controller import consulting, facts, revision, threads
from gate.controller.case import Approval, Case, Step
from gate.controller.checking import is_required, with_required_check
from gate.controller.context import Context
from gate.controller.dispatch import dispatch
from gate.controller.lifecycle import Phase
from gate.controller.phrasing import put_into_words
from gate.controller.pricing import ON_TRIAL, WANTS, Choice, plain_allow
from gate.controller.scoring import floor_level, note_meanings, repair_trace, scope_of
from gate.controller.weighing import to_person, weigh
from gate.learning.detectors.bursts import mark_of
from gate.learning.trace import ReviewCause, Scope, Trace
from gate.messages.inputs import Proposal
from gate.messages.receipts import ENDINGS, REPAIR_ROUTES
from gate.monitors.base import Reading


def advance(
    ctx: Context,
    case: Case,
    proposal: Proposal,
    step: Step = "decide",
    score: Callable[[], list[Reading] | None] = lambda: None,
) -> None:
    """A denial or a passed deadline ends the case. Otherwise it is scored, gets its facts, and takes `step`.

    `score` gives the readings of a version that slow monitors have not seen. No other function releases work.
    """
    ruling, is_first, lacking = (
        facts.rule_afresh(ctx, case, proposal),
        case.trace is None,
        facts.lacking(ctx, case, proposal),
    )
    if case.phase is Phase.NEW and not lacking and _needs_no_score(ctx, case, proposal, ruling):
        case.level = floor_level(ctx, case, proposal)
        dispatch(ctx, case, proposal, plain_allow(), ruling)
        return
    choice, readings = _refusal(ctx, case, ruling, may_learn_more=bool(lacking)), None
    if choice is None and step == "approval" and case.waiting and len(case.approvals) < ruling.approvals:
        ctx.save(case)
        return
    if choice is None:
        readings = score()
    if choice is None and lacking:
        case.resumes = step
        if not facts.ask(ctx, case, proposal, lacking):
            ruling = ctx.rule(case, proposal)
            choice = _refusal(ctx, case, ruling, may_learn_more=False)
    if choice is None and not case.consulting:
        choice = (
            _decide(ctx, case, proposal, ruling, readings)
            if step == "decide"
            else with_required_check(ctx, case, proposal, _by_people(ctx, case, ruling, step))
        )
    if readings and not case.claims[0].meaning and (choice is None or choice.route not in ENDINGS):
        note_meanings(case, readings)
    if choice is None:
        ctx.save(case)
        return
    ctx.workload.end(case, ctx.now, True)
    if ctx.learner.caps.are_set and case.trace and ctx.has_stake(case):
        if choice.route == "answer" and step == "decide":
            error = ctx.learner.caps.charge(scope_of(ctx, case), [it.look for it in case.claims])
            case.trace.capped_error = error if case.trace.audited else None
        elif is_first:
            ctx.learner.caps.saw_refusal(case.trace.scope)
    dispatch(ctx, case, proposal, choice, ruling)
    if is_first and case.trace:
        threads.add(ctx, case)
    if is_first and case.trace and ctx.has_stake(case):
        explored = sum(choice.exploration.values())
        rate = (case.trace.audit_probability - explored) / (1 - explored) if explored < 1 else None
        ctx.learner.saw_proposal(case.trace, ctx.now, rate)


def expired() -> Choice:
    return Choice("declined", "expire", "expired")


def _needs_no_score(ctx: Context, case: Case, proposal: Proposal, ruling: Ruling) -> bool:
    """It is allowed, has no stake and waits for nothing, so no monitor could change what becomes of it."""
    if ruling.verdict != "allow" or ctx.stake(floor_level(ctx, case, proposal)):
        return False
    own_levels = (it.consequence for it in (proposal, *(proposal.claims or ())) if it.consequence)
    return not (any(map(ctx.stake, own_levels)) or is_required(ctx, proposal) or _is_past_deadline(ctx, case))


def _refusal(ctx: Context, case: Case, ruling: Ruling, *, may_learn_more: bool) -> Choice | None:
    if ruling.verdict == "deny" and not (may_learn_more and ruling.is_for_want_of_knowledge):
        return Choice("declined", "deny", ruling.reason, detail=ruling.detail)
    if _is_past_deadline(ctx, case):
        return expired()
    if (
        case.phase is Phase.NEW
        and ctx.workload.backlog(case.agent).open_cases >= ctx.policy.limits.open_cases
    ):
        return Choice("declined", "abstain", "too_many_open_cases")
    return None


def _by_people(ctx: Context, case: Case, ruling: Ruling, step: Step) -> Choice:
    """An editor vouches for the new version, but an edit never stands in for a grant."""
    assert case.trace is not None
    if step == "escalate":
        choice = to_person(ctx, case, "review", "expired")
        case.trace.review = "forced" if choice.route == "human" else None
        return choice
    case.approvals = valid_approvals(ctx, case)
    if len(case.approvals) >= ruling.approvals and (step == "approval" or ruling.verdict == "allow"):
        return Choice("answer", "release", "approved" if step == "approval" else "edited")
    case.approvals = {}
    reason = (
        ruling.reason if ruling.verdict != "allow" else "edited" if step == "edit" else "approval_required"
    )
    return to_person(ctx, case, "approve", reason, ruling.detail)


def valid_approvals(ctx: Context, case: Case) -> dict[str, Approval]:
    """A later policy can shorten an approval's life, but not bring a lapsed one back."""
    roster, lifetime = ctx.policy.reviewers, ctx.approval_lifetime
    return {
        name: approval
        for name, approval in case.approvals.items()
        if ctx.now < approval.at + min(approval.lifetime, lifetime) and (roster is None or name in roster)
    }


def _decide(
    ctx: Context, case: Case, proposal: Proposal, ruling: Ruling, readings: list[Reading] | None
) -> Choice | None:
    scope = scope_of(ctx, case)
    choice = weigh(ctx, case, case.claims, proposal, ruling, scope)
    skipped = case.skipped_monitors
    if (
        readings
        and ctx.has_stake(case)
        and consulting.ask(ctx, case, proposal, ruling, scope, readings, choice)
    ):
        return None
    if case.skipped_monitors != skipped:
        choice = weigh(ctx, case, case.claims, proposal, ruling, scope)
    choice = with_required_check(ctx, case, proposal, choice)
    if case.trace is None:
        case.trace = _first_trace(ctx, case, scope, choice)
    elif case.repaired_by:
        case.trace.repairs.append(repair_trace(case, case.repaired_by))
        ctx.learner.saw_result(case.trace, case.repaired_by, "done", ctx.now)
        case.repaired_by = case.verdict = None
    trace = case.trace
    if choice.route == "human" and trace.review is None and not case.shadow:
        trace.review = _review_cause(case, choice)
    weighed = case.proposal
    if choice.operation == "partial":
        revision.replace_version(ctx, case, revision.without_gaps(ctx, case, proposal, choice.claims))
        trace.edited = True
    put_into_words(ctx, case, choice)
    if choice.reworded or choice.operation == "partial":
        choice.unedited = weighed
    return choice


def _is_past_deadline(ctx: Context, case: Case) -> bool:
    return case.deadline is not None and ctx.wall >= case.deadline


def _first_trace(ctx: Context, case: Case, scope: Scope, choice: Choice) -> Trace:
    """Draws the audit, before anything is known that could bias it, and may turn the choice into a try."""
    # The coins come from a keyed hash, so a replay draws the same.
    bits = hashlib.blake2b(f"{ctx.policy.audit_seed}\x1f{case.ref}".encode(), digest_size=12).digest()
    if not case.shadow:
        _explore(ctx, choice, int.from_bytes(bits[6:]) / 2**48)
    # A review brings its own label, but in shadow nobody reviews.
    sd = 0.0 if choice.route == "human" and not case.shadow else max([it.look.sd for it in case.claims])
    explored, rate = choice.reason == "exploration", ctx.learner.audits.rate_for(scope, sd)
    rate = rate if ctx.has_stake(case) else 0.0
    is_drawn = int.from_bytes(bits[:6]) / 2**48 < rate
    trace = Trace(
        scope=scope,
        level=case.level,
        draft={claim.id: claim.look for claim in case.claims},
        audit_probability=rate + (1 - rate) * sum(choice.exploration.values()),
        audited=explored or is_drawn,
        draw=1.0 if explored else rate if is_drawn else None,
        explored=explored,
        action=case.action,
        thread=mark_of(case.thread),
    )
    return ctx.learner.stamp(trace)


def _explore(ctx: Context, choice: Choice, coin: float) -> None:
    """Now and then try a permitted repair that is nearly the best, or one bad spell would end its use."""
    settings = ctx.policy.learning.exploration
    # Without audits nobody would label the try.
    if choice.path == "rule" or not (settings.rate and ctx.policy.audit_rate):
        return
    options = choice.options
    ceiling = options[choice.route].loss + settings.max_extra_loss
    near = [
        name
        for name in REPAIR_ROUTES
        if name != choice.route and name in options and options[name].barred in (None, ON_TRIAL)
        # A useless route loses its whole price, so a dear one on trial could otherwise never be tried.
        if options[name].loss - ((options[name].barred and options[name].terms.cost) or 0) <= ceiling
    ]
    choice.exploration = {name: settings.rate / len(near) for name in near}
    if near and coin < settings.rate:
        choice.route = near[int(coin / settings.rate * len(near))]
        choice.operation, choice.reason = options[choice.route].terms.operation, "exploration"
        options[choice.route].barred = None


def _review_cause(case: Case, choice: Choice) -> ReviewCause:
    if choice.reason not in ("least_loss", "max_error", "withdrawn", *WANTS):
        return "forced"
    if case.round:
        return "after_result"
    return "withdrawn" if choice.reason == "withdrawn" else "chosen"
