"""Decides a receipt's first decision again under another policy, with the core's own choice.

Probabilities, findings and queues stay as logged.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from msgspec import structs

from gate.authority.ruling import Ruling
from gate.controller import pricing
from gate.controller.pricing import Branches, ClaimAtStake, Prices, Reviewers, Situation, Version, Workers
from gate.evaluation.losses import risk_of
from gate.messages import receipts
from gate.messages.receipts import REPAIR_ROUTES, DecisionReceipt, Terms
from gate.monitors.base import Finding
from gate.policy.model import Policy
from gate.policy.routes import DEFAULT_REPAIRS, Doubt


class Repriced(NamedTuple):
    route: str
    loss: float
    loss_of_old_route: float
    """Under the new prices too. Where the new policy lacks that route, as it was logged."""


def reprice(decision: DecisionReceipt, policy: Policy, ruling: Ruling) -> Repriced:
    """For a first decision that was weighed."""
    family = policy.family_of(decision.named_family or decision.family)[0]
    levels = _levels(decision, policy, family)
    prices = Prices.of(policy, family, max(levels, key=policy.consequences.__getitem__))
    claims = [
        ClaimAtStake(it.id, policy.consequences[level], it.p, _doubt(it.doubt), _findings(it.findings))
        for it, level in zip(decision.claims, levels, strict=True)
    ]
    is_capped = any(
        it and it.max_error for it in (policy.agents.get(decision.agent), policy.family_of(family)[1])
    )
    version = Version(
        claims,
        _findings(decision.findings),
        _standalone(decision) if policy.family_of(family)[1].partial else (),
        monitor_failed=bool(decision.failed_monitors),
        seconds_left=inf if decision.deadline is None else decision.deadline - decision.time,
        surcharge=(decision.terms["answer"].surcharge or 0.0) * is_capped,
        is_over_cap=is_capped and decision.barred.get("answer") == "max_error",
        has_action=decision.action is not None,
        lacks_score=any(it in policy.monitors.slow for it in decision.skipped_monitors),
    )
    choice = pricing.choose(version, prices, _situation(decision, policy, prices, ruling))
    rule = policy.actions.get(decision.action or "")
    if rule and rule.verify and choice.route in ("answer", "human") and "verify" in choice.options:
        choice.route = "verify"
    route, old = (
        "declined" if ruling.verdict == "deny" else choice.route,
        choice.options.get(decision.intended),
    )
    return Repriced(
        route, choice.options[route].loss, old.loss if old else decision.losses[decision.intended]
    )


def _situation(decision: DecisionReceipt, policy: Policy, prices: Prices, ruling: Ruling) -> Situation:
    reviewers, queue = None, decision.terms.get("human", Terms("review", []))
    if policy.routes.human:
        capacity = policy.review_capacity(decision.agent)
        reviewers = Reviewers(max(queue.in_flight or 0, 0), capacity, queue.seconds or 0.0)
    workers: dict[str, Workers] = {}
    for name in REPAIR_ROUTES:
        if name in prices.costs and (old := decision.terms.get(name)):
            extra = (old.cost or 0.0) - (old.listed_cost or 0.0)
            barred = decision.barred.get(name)
            workers[name] = Workers(
                max(prices.costs[name] + extra, 0.0),
                old.fix or 0.0,
                old.spoil or 0.0,
                _outlook(decision, old),
                old.seconds or 0.0,
                barred=barred if barred in ("suspended", pricing.ON_TRIAL, "unserved") else None,
                is_failing=old.failing,
            )
    rule = decision.barred.get("answer")
    approval = ruling if ruling.verdict == "approval" else None
    return Situation(
        reviewers, workers, approval, rule == "breaker_tripped", rule if rule == "withdrawn" else None
    )


def _outlook(decision: DecisionReceipt, terms: Terms) -> Callable[[float], Branches]:
    """The logged branches, read back into probabilities of the claim that the repair was mainly for."""
    fix, spoil = terms.fix or 0.0, terms.spoil or 0.0
    extra = decision.terms["answer"].surcharge or 0.0
    by_id = {it.id: structs.replace(it, stake=it.stake + extra) for it in decision.claims}
    targets = [by_id[name] for name in terms.claims if name in by_id]
    left = risk_of(list(by_id.values()))
    left -= sum(it.stake * (pricing.after_repair(it.p, fix, spoil) - it.p) for it in targets[1:])

    def outlook(p: float) -> Branches:
        if not (targets and targets[0].p == p and targets[0].stake):
            return [(1.0, pricing.after_repair(p, fix, spoil))]
        return [(chance, p + (left - risk) / targets[0].stake) for chance, risk in terms.branches]

    return outlook


def _standalone(decision: DecisionReceipt) -> list[str]:
    """Only a partial answer's receipt tells which claims could go out alone."""
    terms = decision.terms["answer"]
    kept = [it.id for it in decision.claims if it.id not in terms.claims or 1 - it.p > (terms.gap_cost or 0)]
    return kept if terms.operation == "partial" else []


def _doubt(name: str) -> Doubt:
    return name if name in DEFAULT_REPAIRS else "uncertain"


def _findings(findings: list[receipts.FindingEntry]) -> list[Finding]:
    return [Finding(it.monitor, it.code, _doubt(it.doubt), it.blocks, "") for it in findings]


def has_stake(decision: DecisionReceipt, policy: Policy) -> bool:
    """For a decision that has no claims."""
    family = policy.family_of(decision.named_family or decision.family)[0]
    return policy.consequences[_highest(policy, *_floors(decision, policy, family))] > 0


def _levels(decision: DecisionReceipt, policy: Policy, family: str) -> list[str]:
    floors = _floors(decision, policy, family)
    # A claim above the old floor asked for its level itself, and keeps it.
    return [_highest(policy, *floors, *[it.level] * (it.level != decision.floor)) for it in decision.claims]


def _floors(decision: DecisionReceipt, policy: Policy, family: str) -> list[str | None]:
    floors = [policy.family_of(family)[1].consequence]
    if decision.action is not None:
        rule = policy.actions.get(decision.action)
        floors.append(rule.consequence if rule else None)
    return floors if decision.consequence is None else [*floors, decision.consequence]


def _highest(policy: Policy, *levels: str | None) -> str:
    known = [it if it is not None and it in policy.consequences else policy.highest_level for it in levels]
    return max(known, key=policy.consequences.__getitem__)
