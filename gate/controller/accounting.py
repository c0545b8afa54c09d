"""Counts each scored proposal into its model's figures, and again when it ends or more is known of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from gate.controller.case import Account, Case
from gate.controller.context import Context
from gate.controller.pricing import Choice
from gate.learning.detectors.judges import grade_of
from gate.learning.figures import CaseSummary, Ending, exposure_of, released_exposure
from gate.learning.trace import Labels, Trace
from gate.messages.receipts import ENDINGS, REPAIR_ROUTES

_PASSING_GRADE = grade_of(0.5)
_TAKEN_BACK = ("cancelled", "erased")
_NO_LABELS = Labels(None, None, {})


def on_decision(ctx: Context, case: Case, choice: Choice) -> None:
    """Call it before the case forgets its claims."""
    if (trace := case.trace) is None:
        return
    stakes, figures = [ctx.stake(it.level) for it in case.claims], ctx.figures
    if case.step == 1:
        case.account = Account(stakes, block=figures.open_block(trace.scope, ctx.now))
    if (account := case.account) is None or account.ending != "open":
        return
    if case.step > 1:
        account.is_revised |= any(it.before is not None and it.changed is not False for it in case.claims)
    if declining := choice.options.get("declined"):
        account.declining_price = declining.loss
    if choice.route not in ENDINGS:
        account.was_repaired |= choice.route in REPAIR_ROUTES
        if choice.route == "human" and (human := ctx.policy.routes.human):
            account.was_sent_to_person = True
            account.reviewer_risk = max(account.reviewer_risk, human.error * sum(stakes))
        if not case.shadow:
            if case.step == 1:  # doubtful drafts wait the longest, so without them accuracy would look high
                figures.count(trace.scope, trace.action, account.block, _summary(case, trace, account), False)
            return
    if case.step > 1:
        take_back(ctx, case)
    ending = _ending(account, choice)
    gaps = choice.claims if choice.operation == "partial" else []
    is_revised = account.is_revised or ending == "edited"
    block = account.block if case.step == 1 else figures.open_block(trace.scope, ctx.now)
    case.account = Account(account.stakes, ending, block)
    if is_revised or gaps:
        last = [(it.id, stake, it.look.p) for it, stake in zip(case.claims, stakes, strict=True)]
        case.account.is_revised, case.account.last, case.account.gaps = is_revised, last, gaps
    summary = _summary(case, trace, case.account)
    summary.was_repaired, summary.was_sent_to_person = account.was_repaired, account.was_sent_to_person
    summary.machine_cost, summary.review_cost = case.spent, account.review_cost
    if ending in ("approved", "edited", "rejected"):
        summary.reviewer_risk = account.reviewer_risk
    elif ending == "declined":
        summary.declining_cost = account.declining_price
    elif gaps:
        gap_cost = choice.options["answer"].terms.gap_cost or 0.0
        summary.declining_cost = gap_cost * sum(stake for name, stake, _ in last if name in gaps)
    figures.count(trace.scope, trace.action, block, summary, case.shadow)


def take_back(ctx: Context, case: Case) -> None:
    """Stops counting an open case. Call it before the case loses its trace."""
    if (trace := case.trace) and (account := case.account):
        summary = _summary(case, trace, account)
        ctx.figures.count(trace.scope, trace.action, account.block, summary, False, -1)


def on_review(case: Case, verdict: str) -> None:
    if (account := case.account) and account.ending == "open" and case.waiting:
        account.review_cost += case.waiting.listed_cost
        account.verdicts = sorted({*account.verdicts, verdict})


@contextmanager
def recounting(ctx: Context, case: Case) -> Iterator[None]:
    """Around a change to the case's labels or verdicts. Its costs were counted once, and stay."""
    trace, account = case.trace, case.account
    if not (trace and account):
        yield
        return
    old = _summary(case, trace, account)
    yield
    if (new := _summary(case, trace, account)) != old:
        for summary, times in ((old, -1), (new, 1)):
            ctx.figures.count(trace.scope, trace.action, account.block, summary, case.shadow, times)


def _ending(account: Account, choice: Choice) -> Ending:
    if choice.reason in _TAKEN_BACK:
        return "cancelled"
    if choice.route == "answer":
        return "edited" if "edit" in account.verdicts else "approved" if account.verdicts else "automatic"
    return "rejected" if "reject" in account.verdicts else "declined"


def _summary(case: Case, trace: Trace, account: Account) -> CaseSummary:
    labels = case.labels or _NO_LABELS
    claims = [
        (name, stake, it.p) for (name, it), stake in zip(trace.draft.items(), account.stakes, strict=True)
    ]
    correct = labels.final_correct if labels.correct is None and not account.last else labels.correct
    summary = CaseSummary(
        ending=account.ending,
        draft=exposure_of(claims, correct, labels.claims),
        is_audited=trace.audited,
        audit_chance=trace.draw or trace.audit_probability,
    )
    if case.grades:
        summary.passed_judge = next(iter(case.grades.values())) >= _PASSING_GRADE
    if account.last:
        summary.released = released_exposure(
            account.last, account.gaps, labels, account.ending, account.is_revised
        )
    return summary
