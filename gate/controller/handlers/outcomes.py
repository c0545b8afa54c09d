"""Joins outcomes to their cases, in whatever order they come, and counts each case once."""

import msgspec

from gate.controller import accounting, breaker, threads
from gate.controller.case import Case, SentOutcome
from gate.controller.context import Context
from gate.controller.lifecycle import Phase
from gate.learning.detectors.judges import grade_of
from gate.learning.trace import Labels, Trace
from gate.learning.verdicts import whole_verdict
from gate.messages.decode import Refusal, decode
from gate.messages.ids import ref_of
from gate.messages.inputs import Judgement, Outcome, superseded
from gate.messages.jsontext import canonical
from gate.messages.problems import suggest
from gate.messages.receipts import OutcomeReceipt
from gate.state import Kind, parts_of

_MOST_PER_PROPOSAL = 16
_OF_A_THREAD = " (thread)"


class _Early(msgspec.Struct, array_like=True):
    """Outcomes that came before their proposal's first decision."""

    due: float
    outcomes: list[bytes] = []


EARLY = Kind("early", _Early)


def on_outcome(ctx: Context, outcome: Outcome) -> None:
    if outcome.agent not in ctx.policy.agents:
        raise Refusal(
            f"agent: {outcome.agent!r} is not in the policy{suggest(outcome.agent, ctx.policy.agents)}"
        )
    if outcome.proposal_id is None:
        _join_thread(ctx, outcome)
        return
    ref = ref_of(outcome.agent, outcome.proposal_id)
    case = ctx.case(outcome.agent, ref)
    if case is None or (case.trace is None and case.phase is Phase.SCORING):
        _keep_early(ctx, outcome, ref)
    else:
        _join(ctx, case, outcome)


def join_early(ctx: Context, case: Case) -> None:
    if case.trace is None or not ctx.workload.backlog(case.agent).early_outcomes:
        return
    for held in _take(ctx, EARLY.key(case.agent, case.ref)):
        inbound = decode("outcomes", held)
        assert isinstance(inbound.message, Outcome)
        try:
            _join(ctx, case, inbound.message)
        except Refusal as error:
            ctx.out.dead_letter(inbound, error, ctx.now)


def on_timeout(ctx: Context, key: str) -> None:
    for held in _take(ctx, key):
        error = "its proposal was not scored within the retention"
        ctx.out.dead_letter(decode("outcomes", held), Refusal(error), ctx.now)


def labels_of(judgement: Judgement, trace: Trace) -> Labels:
    """Spread a bare verdict over the claims: `true` says that all are right, `false` not which is wrong."""
    claims, correct = dict(judgement.claims or {}), judgement.correct
    for name in claims:
        if name not in trace.draft:
            raise Refusal(f"claims: the draft has no claim {name!r}{suggest(name, trace.draft)}")
    if correct is None and not all(claims.values()):
        correct = False
    elif correct is None and len(claims) == len(trace.draft):
        correct = True
    elif correct is None and trace.is_unrevised:
        correct = judgement.final_correct
    if correct or (correct is False and len(trace.draft) == 1):
        claims = dict.fromkeys(trace.draft, correct) | claims
    final = judgement.final_correct
    return Labels(
        correct, correct if final is None and trace.repairs and trace.is_unrevised else final, claims
    )


def _keep_early(ctx: Context, outcome: Outcome, ref: str) -> None:
    key, most = EARLY.key(outcome.agent, ref), ctx.policy.limits.early_outcomes
    early = ctx.state.get(key, _Early) or _Early(ctx.now + ctx.policy.retention)
    if (
        ctx.workload.backlog(outcome.agent).early_outcomes >= most
        or len(early.outcomes) >= _MOST_PER_PROPOSAL
    ):
        raise Refusal(
            f"proposal {outcome.proposal_id!r} is unknown, and too many outcomes wait for theirs "
            f"(at most {most:,} per agent and {_MOST_PER_PROPOSAL} per proposal)"
        )
    early.outcomes.append(
        canonical(
            {name: it for name, it in outcome if it is not None and name not in ("metadata", "sent_at")}
        )
    )
    ctx.state.put(key, early, early.due)
    ctx.workload.count(outcome.agent, early_outcomes=1)


def _take(ctx: Context, key: str) -> list[bytes]:
    early = ctx.state.get(key, _Early)
    if early is None:
        return []
    ctx.state.delete(key)
    ctx.workload.count(parts_of(key)[1], early_outcomes=-len(early.outcomes))
    return early.outcomes


def _join_thread(ctx: Context, outcome: Outcome) -> None:
    """A wrong episode does not say which step was wrong, so even a person's word is read as a judge's."""
    cases = threads.cases(ctx, outcome.agent, str(outcome.thread))
    if not cases:
        raise Refusal(f"thread: {outcome.thread!r} has no scored proposal within the retention")
    if outcome.source == "complaint" or (outcome.source != "judge" and len(cases) == 1):
        _join(ctx, cases[-1], outcome)
        return
    name = (outcome.reporter or outcome.source) + _OF_A_THREAD
    for case in cases:
        _admit(ctx, case, name)
    for case in cases:
        _join_verdict(ctx, case, outcome, name)


def _admit(ctx: Context, case: Case, name: str) -> None:
    if case.trace:
        ctx.learner.judges.admit(case.trace.scope, name)


def _join_verdict(ctx: Context, case: Case, outcome: Outcome, name: str) -> None:
    """A judge's verdict stands beside people's labels, and never in their place."""
    trace, status = case.trace, "unscored"
    labels = labels_of(outcome, trace) if trace else Labels(outcome.correct, outcome.final_correct, {})
    score = labels.correct if outcome.score is None else outcome.score
    if trace:
        status = "not_sampled" if score is None else "repeated" if name in case.grades else "judged"
    if trace and score is not None and status == "judged":
        with accounting.recounting(ctx, case):
            case.grades = case.grades | {name: grade_of(score)}
        ctx.learner.saw_verdict(trace, name, case.grades[name], case.grades.keys() - {name})
        if (is_right := _verdict_of_people(case)) is not None:
            ctx.learner.compare_verdict(trace, name, case.grades[name], is_right, ctx.now)
        ctx.save(case)
    _record(ctx, case, outcome, labels, status, "judge")


def _verdict_of_people(case: Case) -> bool | None:
    return whole_verdict(case.trace, case.labels) if case.trace and case.labels else None


def _join(ctx: Context, case: Case, outcome: Outcome) -> None:
    if outcome.source == "judge":
        _admit(ctx, case, name := outcome.reporter or outcome.source)
        _join_verdict(ctx, case, outcome, name)
        return
    if len(case.reports) >= _MOST_PER_PROPOSAL:
        raise Refusal(f"proposal {case.id!r} has {_MOST_PER_PROPOSAL} outcomes already")
    trace = case.trace
    labels = labels_of(outcome, trace) if trace else Labels(outcome.correct, outcome.final_correct, {})
    supersedes = None if outcome.supersedes is None else str(outcome.supersedes)
    report = SentOutcome(
        str(outcome.id), outcome.source, labels, supersedes, len(trace.repairs) if trace else 0
    )
    case.reports.append(report)
    status = _learn(ctx, case, trace, report) if trace else "unscored"
    verdict = labels.correct if labels.final_correct is None else labels.final_correct
    was_revised = trace is not None and bool(trace.repairs or trace.edited)
    if status != "repeated" and verdict is not None and (labels.final_correct is not None or not was_revised):
        (breaker.count_success if verdict else breaker.count_failure)(ctx, case)
    ctx.save(case)
    _record(ctx, case, outcome, labels, status, outcome.source)


def _record(ctx: Context, case: Case, outcome: Outcome, labels: Labels, status: str, source: str) -> None:
    trace = case.trace
    ctx.receipt(
        case,
        OutcomeReceipt,
        id=outcome.id,
        source=source,
        supersedes=outcome.supersedes,
        correct=labels.correct,
        final_correct=labels.final_correct,
        claims=labels.claims,
        audited=trace.audited if trace else False,
        review=trace.review if trace else None,
        status=status,
        reporter=outcome.reporter,
        score=outcome.score,
        thread=outcome.thread,
    )
    ctx.out.counts["outcome", case.agent, source, status] += 1


def _learn(ctx: Context, case: Case, trace: Trace, report: SentOutcome) -> str:
    if report.source == "complaint":
        ctx.learner.saw_complaint(
            trace.scope, is_first=sum(it.source == "complaint" for it in case.reports) == 1
        )
        return "complaint"
    was_known = _verdict_of_people(case) is not None
    with accounting.recounting(ctx, case):
        previous, case.labels = case.labels, _known_labels(case, trace)
    if case.labels == previous:
        return "repeated"
    if not was_known and (is_right := _verdict_of_people(case)) is not None:
        for name, grade in case.grades.items():
            ctx.learner.compare_verdict(trace, name, grade, is_right, ctx.now)
    if not ctx.learner.learn(trace, case.labels, previous, ctx.now):
        return "not_sampled"
    return "corrected" if previous and report.supersedes else "learned"


def _known_labels(case: Case, trace: Trace) -> Labels:
    """The first word on each point stands, unless it is superseded. Complaints say nothing here."""
    reports = [it for it in case.reports if it.source != "complaint"]
    replaced = superseded((it.id, it.supersedes) for it in reports)
    known = Labels(None, None, {})
    for report in reversed([it for it in reports if it.id not in replaced]):
        if report.labels.correct is not None:
            known.correct = report.labels.correct
        if report.labels.final_correct is not None and report.repairs == len(trace.repairs):
            known.final_correct = report.labels.final_correct
        known.claims.update(report.labels.claims)
    return known
