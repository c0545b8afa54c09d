"""Decides a receipt's first decision again under another policy's stakes, prices and routes.

Probabilities, findings, queues and the authority's ruling stay as logged: a receipt holds no content.
"""

from typing import NamedTuple

from msgspec.structs import replace

from gate.controller import losses
from gate.evaluation.pricing import risk_of
from gate.evaluation.receipts import Claim, Decision, Terms
from gate.evaluation.recompute import losses_of
from gate.messages.outputs import REPAIR_ROUTES, Route
from gate.policy.model import Policy
from gate.policy.routes import at_level

_HELD_BY_POLICY = ("max_rounds", "max_spend", "queue_full")
_NO_PERSON = ("no_reviewers", "queue_full")


class Repriced(NamedTuple):
    route: Route
    loss: float
    loss_of_old_route: float
    """Under the new prices too. Where the new policy lacks that route, as it was logged."""


def reprice(decision: Decision, policy: Policy) -> Repriced:
    """For a first decision that was weighed."""
    claims = _restaked(decision, policy)
    level = max(claims, key=lambda claim: claim.stake).level
    stake, routes = sum(it.stake for it in claims), policy.routes
    barred = {name for name, why in decision.barred.items() if why not in _HELD_BY_POLICY}
    cost = stake if routes.declined.cost is None else at_level(routes.declined.cost, level)
    terms: dict[Route, Terms] = {"answer": decision.terms["answer"], "declined": Terms("abstain", cost=cost)}
    if routes.human:
        entry = policy.agents.get(decision.agent)
        own = entry.review_capacity if entry else None
        capacity = routes.human.capacity if own is None else own
        depth = decision.terms["human"].in_flight if "human" in decision.terms else 0
        price = losses.review_price(at_level(routes.human.cost, level), depth, capacity)
        terms["human"] = Terms("review", cost=price, error=routes.human.error)
        if depth >= capacity:
            barred.add("human")
    fresh = replace(decision, claims=claims, terms=terms, losses=dict.fromkeys(terms, 0.0))
    fallback = min(loss for name, loss in losses_of(fresh).items() if name != "answer" and name not in barred)
    for name in REPAIR_ROUTES:
        if (offer := routes.repair(name)) and (old := decision.terms.get(name)):
            extra = 0.0 if old.listed_cost is None else old.cost - old.listed_cost
            cost = max(at_level(offer.cost, level) + extra, 0.0)
            terms[name] = replace(
                old, cost=cost, fallback=fallback, branches=_branches(old, decision, claims)
            )
            cap = None if policy.max_spend is None else at_level(policy.max_spend, level)
            if not policy.max_rounds or (cap is not None and cost > cap * (1 + 1e-9)):
                barred.add(name)
    found = losses_of(fresh)
    route = _choose(decision, policy, {name: loss for name, loss in found.items() if name not in barred})
    return Repriced(route, found[route], found.get(decision.intended, decision.losses[decision.intended]))


def _choose(decision: Decision, policy: Policy, permitted: dict[Route, float]) -> Route:
    entry = policy.agents.get(decision.agent)
    if entry is None or (entry.models is not None and decision.model not in entry.models):
        return "declined"
    if entry.families is not None and decision.family not in (*entry.families, "default"):
        return "declined"
    if decision.path != "rule":
        return losses.least(dict(permitted.items()), permitted)  # type: ignore[return-value]
    if decision.reason == "withdrawn" and policy.withdrawal.fallback == "decline":
        return "declined"
    if decision.reason == "withdrawn" and decision.route == "declined" and policy.routes.human:
        return "human"
    needs_person = decision.route == "human" or decision.reason in _NO_PERSON
    return "human" if needs_person and "human" in permitted else "declined"


def _restaked(decision: Decision, policy: Policy) -> list[Claim]:
    stakes = policy.consequences

    def highest(*levels: str | None) -> str:
        known = [it if it is not None and it in stakes else policy.highest_level for it in levels]
        return max(known, key=stakes.__getitem__)

    floors = [policy.family_of(decision.family)[1].consequence]
    if decision.action is not None:
        rule = policy.actions.get(decision.action)
        floors.append(rule.consequence if rule else None)
    if decision.consequence is not None:
        floors.append(decision.consequence)
    # A claim above the old floor asked for its level itself, and keeps it.
    levels = [highest(*floors, *([] if it.level == decision.floor else [it.level])) for it in decision.claims]
    return [
        replace(it, level=level, stake=stakes[level])
        for it, level in zip(decision.claims, levels, strict=True)
    ]


def _branches(terms: Terms, decision: Decision, claims: list[Claim]) -> list[tuple[float, float]]:
    """What a repair takes off the risk grows with the stake of the claim that it is mainly for."""
    at = next((at for at, it in enumerate(claims) if terms.claims[:1] == [it.id]), 0)
    old_stake, old_risk, risk = decision.claims[at].stake, risk_of(decision.claims), risk_of(claims)
    scale = claims[at].stake / old_stake if old_stake else 1.0
    return [(chance, max(risk + scale * (left - old_risk), 0.0)) for chance, left in terms.branches]
