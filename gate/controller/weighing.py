"""Gathers what the choice needs from a case, the policy, the workload and the learner."""

from collections.abc import Collection
from functools import partial
from math import inf

from msgspec import structs

from gate.authority.ruling import Ruling
from gate.controller import breaker, pricing
from gate.controller.case import Case, Scored
from gate.controller.context import Context
from gate.controller.pricing import ON_TRIAL, Choice, ClaimAtStake, Reviewers, Situation, Version, Workers
from gate.learning.trace import Scope, Standing
from gate.messages.inputs import Proposal
from gate.messages.receipts import REPAIR_ROUTES
from gate.monitors.splitting import uncovered


def weigh(
    ctx: Context, case: Case, claims: list[Scored], proposal: Proposal, ruling: Ruling, scope: Scope
) -> Choice:
    prices, standing = ctx.prices(case), ctx.learner.holds.standing(scope)
    workers: dict[str, Workers] = {}
    for name in REPAIR_ROUTES:
        if route := ctx.policy.routes.repair(name):
            record = ctx.workload.route(case, name)
            workers[name] = Workers(
                record.cost(prices.costs[name], ctx.now),
                *ctx.learner.repairs.fix_and_spoil(scope, name),
                partial(ctx.learner.repairs.outlook, scope, name),
                record.seconds(route.duration or route.timeout, ctx.now),
                record.in_flight,
                _off_offer(standing, name) or ("unserved" if record.is_resting(ctx.now) else None),
                record.is_failing,
            )
    approval = ruling if ruling.verdict == "approval" else None
    is_tripped = breaker.is_tripped(ctx, case)
    situation = Situation(_reviewers(ctx, case), workers, approval, is_tripped, standing.withdrawn)
    version = _version(ctx, case, claims, _standalone(ctx, case, proposal), proposal.action is not None)
    if not ctx.learner.caps.are_set:
        return pricing.choose(version, prices, situation)
    fallback = prices.costs.get("human", prices.costs.get("declined", version.claims[0].stake))
    if cap := ctx.learner.caps.terms(scope, [it.look for it in claims], fallback):
        version = structs.replace(version, surcharge=cap.surcharge, is_over_cap=cap.is_over)
    return pricing.choose(version, prices, situation)


def to_person(ctx: Context, case: Case, operation: str, reason: str, detail: str | None = None) -> Choice:
    forced = Choice("human", operation, reason, detail=detail)
    return pricing.refer(
        forced, _version(ctx, case, case.claims, ()), ctx.prices(case), _reviewers(ctx, case)
    )


def claims_at_stake(ctx: Context, case: Case, claims: list[Scored]) -> list[ClaimAtStake]:
    return [
        ClaimAtStake(it.id, ctx.stake(it.level), it.look.p, it.doubt, it.findings, _repaired_by(case, it))
        for it in claims
    ]


def _repaired_by(case: Case, claim: Scored) -> Collection[str]:
    routes = [it.route for it in case.trace.repairs if claim.id in it.before] if case.trace else []
    # The latest repair joins the trace only once its result has been weighed.
    return [*routes, case.repaired_by] if case.repaired_by and claim.before is not None else routes


def _version(
    ctx: Context, case: Case, claims: list[Scored], standalone: Collection[str], has_action: bool = False
) -> Version:
    return Version(
        claims_at_stake(ctx, case, claims),
        case.findings,
        standalone,
        bool(case.failed_monitors),
        case.repair_failed,
        case.round,
        case.spent,
        case.futile,
        inf if case.deadline is None else case.deadline - ctx.wall,
        has_action=has_action,
        lacks_score=not ctx.policy.monitors.slow.keys().isdisjoint(case.skipped_monitors),
    )


def _off_offer(standing: Standing, route: str) -> str | None:
    if route not in standing.suspended:
        return None
    return ON_TRIAL if route in standing.on_trial else "suspended"


def _standalone(ctx: Context, case: Case, proposal: Proposal) -> Collection[str]:
    """Beside listed claims, the uncovered text is fragments that cannot stand alone."""
    if proposal.action or not ctx.policy.family_of(case.family)[1].partial:
        return ()
    if not (listed := proposal.claims):
        return {it.id for it in case.claims}
    # A claim that stands for the whole text cannot be left out: all its words would still be released.
    if len(case.claims) > len(listed) and not uncovered(
        proposal.text or "", [it.text for it in listed if it.text]
    ):
        return ()
    return {str(at if it.id is None else it.id) for at, it in enumerate(listed, 1)}


def _reviewers(ctx: Context, case: Case) -> Reviewers | None:
    if (route := ctx.policy.routes.human) is None:
        return None
    seconds = ctx.workload.route(case, "human").seconds(route.duration, ctx.now)
    return Reviewers(
        ctx.workload.backlog(case.agent).reviews, ctx.policy.review_capacity(case.agent), seconds
    )
