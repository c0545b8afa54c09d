"""Scores and facts. A late or doubled reply is ignored; a failed or missing score forbids `answer`."""

from gate.controller import consulting, facts
from gate.controller.advance import advance
from gate.controller.case import Case
from gate.controller.context import Context, current_version
from gate.controller.handlers.outcomes import join_early
from gate.controller.lifecycle import Phase
from gate.controller.scoring import follow_policy, scope_of
from gate.messages.inputs import MonitorReply
from gate.monitors.base import Finding, Reading
from gate.monitors.slow import slow_problem
from gate.policy.slow import FACT


def on_reply(ctx: Context, reply: MonitorReply) -> None:
    case = ctx.case_of_decision(reply.agent, reply.request_id)
    if case is None or case.phase is not Phase.SCORING or reply.request_id != case.request_id:
        return
    asked = case.consulting.pop(reply.monitor, None)
    if asked is None:
        return
    if reply.status == "done":
        consulting.note_answer(ctx, reply.agent, reply.monitor)
    if reply.monitor.startswith(FACT):
        case.findings = [it for it in case.findings if it.monitor != reply.monitor]
        if problem := facts.take(case, reply):
            _fail(ctx, case, reply.monitor, problem)
        else:
            facts.start_ageing(ctx, case, reply.monitor.removeprefix(FACT))
    elif problem := _problem(ctx, reply, asked):
        _fail(ctx, case, reply.monitor, problem)
    else:
        scores = {claim: reply.signals[claim] for claim in asked}
        case.claims = consulting.enriched(ctx, case, scope_of(ctx, case), reply.monitor, scores, reply.reason)
    _go_on(ctx, case)


def on_timeout(ctx: Context, case: Case) -> None:
    for name in [name for name in case.consulting if consulting.due_of(ctx, case, name) <= ctx.now]:
        del case.consulting[name]
        _fail(ctx, case, name, "no reply came in time")
    _go_on(ctx, case)


def _problem(ctx: Context, reply: MonitorReply, asked: list[str]) -> str | None:
    settings = ctx.policy.monitors.slow.get(reply.monitor)
    if settings is None or reply.agent not in ctx.policy.agents:
        return "the policy no longer lists the monitor or the agent"
    if reply.status != "done":
        return reply.error or "it failed"
    for claim in asked:
        if problem := slow_problem(reply.monitor, settings, reply.signals.get(claim, {})):
            return f"claim {claim!r} {problem}"
    return None


def _fail(ctx: Context, case: Case, monitor: str, problem: str) -> None:
    is_fact = monitor.startswith(FACT)  # then the rules that read it say what follows
    if not is_fact:
        case.failed_monitors = [*case.failed_monitors, monitor]
    finding = Finding(monitor, "lookup_failed" if is_fact else "monitor_failed", "uncertain", False, problem)
    case.findings = [*(it for it in case.findings if it.monitor != monitor), finding]
    ctx.out.counts["monitor_failure", monitor] += 1


def _go_on(ctx: Context, case: Case) -> None:
    if case.consulting:
        consulting.wait(ctx, case)
        return
    proposal = current_version(case)

    def read_again() -> list[Reading] | None:
        """After facts the slow monitors are still to be asked, and a new policy may require another."""
        if not (case.lookups or consulting.has_policy_changed(ctx, case)):
            return None
        follow_policy(ctx, case, proposal)
        return (
            ctx.panel.read(proposal, ctx.now, is_draft=False).readings if case.resumes == "decide" else None
        )

    advance(ctx, case, proposal, case.resumes, read_again)
    join_early(ctx, case)
