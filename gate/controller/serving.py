"""Notices a route that nobody serves: a request ran out of time, and no other was answered meanwhile."""

from gate.controller.case import Case
from gate.controller.context import Context
from gate.messages.receipts import REPAIR_ROUTES

OVERDUE_RATIO = 3.0
"""A request that has taken this many times the route's usual duration is overdue."""


def hands_over(ctx: Context, route: str) -> bool:
    """Whether a request on this route goes to a person when its time runs out."""
    routes = ctx.policy.routes
    if route not in REPAIR_ROUTES or routes.human is None:
        return False
    repair = routes.repair(route)
    return repair is None or repair.on_timeout == "human"


def saw_timeout(ctx: Context, case: Case) -> None:
    waiting = case.waiting
    if waiting is None or ctx.is_catching_up:
        return
    record, waited = ctx.workload.route(case, waiting.route), ctx.now - waiting.since
    was_cut_short = ctx.now == case.deadline and waited < OVERDUE_RATIO * waiting.usual_seconds
    if was_cut_short or record.replied_at >= waiting.since:
        return
    if record.unserved_since is None:
        about = {"agent": case.agent, "family": case.family, "route": waiting.route}
        evidence = {"proposal_id": case.id, "waited_seconds": round(waited, 3)}
        ctx.alert({"event": "warning", **about, "cause": "route_unserved", "evidence": evidence})
    ctx.workload.mark_unserved(case, waiting, ctx.now, ctx.policy.withdrawal.retry_route_after)
