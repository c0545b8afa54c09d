"""Chooses a route: the rules first, which only ever take routes away, and then the least expected loss."""

from dataclasses import dataclass, field
from typing import Any

from gate.authority.ruling import Ruling
from gate.controller import losses, threads
from gate.controller.case import Case, Scored
from gate.controller.context import Context
from gate.controller.options import Option, Pricing
from gate.controller.scoring import scope_of
from gate.learning.trace import Scope, Standing
from gate.messages.inputs import Proposal
from gate.messages.outputs import REPAIR_ROUTES
from gate.monitors.splitting import uncovered
from gate.policy.repairs import ROUTE_OF

ON_TRIAL = "on_trial"
"""Suspended, except for exploration, which is how the route can earn its way back."""


@dataclass(slots=True)
class Choice:
    route: str
    operation: str
    reason: str
    path: str = "rule"
    """`rule`: a rule chose. `fast`: the risk is below the price of any help. `slow`: all was weighed."""
    options: dict[str, Option] = field(default_factory=dict)
    detail: str | None = None
    exploration: dict[str, float] = field(default_factory=dict)
    """The chance that each route had of being tried in place of the best."""
    wording: dict[str, Any] | None = None
    reworded: bytes | None = None
    """The version that is released, where its wording differs from the case's."""

    @property
    def claims(self) -> list[str]:
        option = self.options.get(self.route)
        return option.claims if option else []


def choose(
    ctx: Context, case: Case, claims: list[Scored], proposal: Proposal, ruling: Ruling, scope: Scope
) -> Choice:
    pricing = Pricing(ctx, case, claims, scope)
    standing = ctx.learner.standing(scope)
    options = {"answer": _answer(pricing, claims, proposal), "declined": pricing.declined()}
    if human := pricing.human():
        options["human"] = human
    forced = _forced(ctx, case, ruling, pricing, standing.withdrawn)
    is_fast = not forced and not options["answer"].barred and pricing.risk <= pricing.cheapest_intervention()
    fallback = min(options[name].loss for name in options if name != "answer" and not options[name].barred)
    for name in REPAIR_ROUTES:
        if route := ctx.policy.routes.repair(name):
            options[name] = pricing.repair(name, route, fallback, look_ahead=not (is_fast or forced))
            options[name].barred = options[name].barred or _off_offer(name, case, standing)
    if forced:
        return _impose(forced, options)
    permitted = [name for name, option in options.items() if not option.barred]
    best = losses.least({name: option.loss for name, option in options.items()}, permitted)
    reason = options["answer"].barred or ("low_risk" if is_fast and best == "answer" else "least_loss")
    return Choice(best, options[best].operation, reason, "fast" if is_fast else "slow", options)


def to_person(ctx: Context, case: Case, operation: str, reason: str, detail: str | None = None) -> Choice:
    """For work that only a person can move on, outside the weighing of a new version."""
    human = Pricing(ctx, case, case.claims, scope_of(ctx, case)).human()
    return _impose(Choice("human", operation, reason, detail=detail), {"human": human} if human else {})


def _answer(pricing: Pricing, claims: list[Scored], proposal: Proposal) -> Option:
    """A claim that stands for the whole text cannot be left out: all its words would still be released."""
    option, listed = pricing.answer(proposal), proposal.claims
    if option.operation != "partial" or not listed or len(claims) == len(listed):
        return option
    if uncovered(proposal.text or "", [it.text for it in listed if it.text]):
        return option
    return Option("release", pricing.risk, {}, pricing.blockers[0].code if pricing.blockers else None)


def _forced(
    ctx: Context, case: Case, ruling: Ruling, pricing: Pricing, withdrawn: str | None
) -> Choice | None:
    if ruling.verdict == "approval":
        return Choice("human", "approve", ruling.reason, detail=ruling.detail)
    if threads.is_tripped(ctx, case):
        return Choice("human", "review", "breaker_tripped")
    # A blocking finding whose first repair is no machine's takes the choice away; people come first.
    for route in ("human", "declined"):
        for finding in pricing.blockers:
            repairs = pricing.repairs_for(finding.doubt)
            if repairs and ROUTE_OF[repairs[0]] == route:
                return Choice(route, repairs[0], finding.code, detail=finding.detail)
    if withdrawn and ctx.policy.withdrawal.fallback == "decline":
        return Choice("declined", "abstain", "withdrawn", detail=withdrawn)
    return Choice("human", "review", "withdrawn", detail=withdrawn) if withdrawn else None


def _off_offer(route: str, case: Case, standing: Standing) -> str | None:
    if case.failed_monitors:
        return "monitor_failed"
    if route in standing.suspended:
        return ON_TRIAL if route in standing.on_trial else "suspended"
    return None


def _impose(forced: Choice, options: dict[str, Option]) -> Choice:
    """Bar every other route. What needs a person and cannot have one is declined."""
    for name, option in options.items():
        if name not in (forced.route, "declined"):
            option.barred = forced.reason
    forced.options = options
    if forced.route == "human":
        obstacle = options["human"].barred if "human" in options else "no_reviewers"
        if obstacle:
            return Choice(
                "declined", "abstain", obstacle, "rule", options, f"needs a person: {forced.reason}"
            )
    return forced
