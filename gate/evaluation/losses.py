"""Reads a decision's expected losses apart, and recomputes them from its own receipt."""

from collections.abc import Iterator
from math import isclose, prod
from typing import NamedTuple

from gate.controller import pricing
from gate.messages.receipts import REPAIR_ROUTES, ClaimEntry, DecisionReceipt, Route, Terms


class Price(NamedTuple):
    loss: float
    cost: float
    variance: float


def released_claims(decision: DecisionReceipt) -> list[ClaimEntry]:
    terms = decision.terms["answer"]
    if terms.operation != "partial":
        return decision.claims
    return [it for it in decision.claims if it.id not in terms.claims]


def risk_of(claims: list[ClaimEntry]) -> float:
    return pricing.risk((it.stake, it.p) for it in claims)


def listed_review_cost(terms: Terms) -> float:
    """Without the surcharge of a long queue, which steers the choice but is not paid."""
    return (terms.cost or 0.0) / pricing.review_price(1.0, max(terms.in_flight or 0, 0), terms.capacity or 0)


def price_of(decision: DecisionReceipt, route: Route, stake: float) -> Price:
    loss, terms = decision.losses[route], decision.terms[route]
    if route == "answer":
        claims = released_claims(decision)
        loss -= (terms.surcharge or 0.0) * sum(1 - it.p for it in claims)  # it steers, but is not paid
        variance = sum(it.stake**2 * it.p * (1 - it.p) for it in claims)
        return Price(loss, max(loss - risk_of(claims), 0.0) if terms.claims else 0.0, variance)
    if route == "human":
        cost = listed_review_cost(terms)
        return Price(cost + (terms.error or 0.0) * stake, cost, 0.0)
    if route == "declined":
        return Price(loss, loss, 0.0)
    cost, further, fallback = terms.cost or 0.0, terms.further_cost or 0.0, terms.fallback or 0.0
    largest = max(it.stake for it in decision.claims)
    square = sum(
        chance * (left * max(largest, left) if left <= fallback else fallback**2)
        for chance, left in terms.branches
    )
    return Price(loss, cost, max(square - (loss - cost - further) ** 2, 0.0))


def losses_of(decision: DecisionReceipt) -> dict[Route, float]:
    stake = sum(it.stake for it in decision.claims)
    found: dict[Route, float] = {}
    for route, terms in decision.terms.items():
        cost = (terms.cost or 0.0) + (terms.further_cost or 0.0)
        if route == "answer":
            released = released_claims(decision)
            left_out = stake - sum(it.stake for it in released)
            found[route] = risk_of(released) + (terms.gap_cost or 0.0) * left_out
            found[route] += (terms.surcharge or 0.0) * sum(1 - it.p for it in released)
        elif route in REPAIR_ROUTES:
            found[route] = pricing.repair_loss(cost, terms.branches, terms.fallback or 0.0)
        else:
            found[route] = cost + (terms.error or 0.0) * stake
    return found


def differences(decision: DecisionReceipt) -> Iterator[str]:
    """Every way in which the receipt does not follow from its own terms."""
    route, found = decision.route, losses_of(decision)
    p = prod(it.p for it in decision.claims) if decision.claims else 0.0
    if not _is_same(p, decision.p_correct):
        yield f"p_correct is {decision.p_correct:.6g}, but its claims give {p:.6g}"
    for name, loss in found.items():
        if not _is_same(loss, decision.losses[name]):
            yield f"the loss of {name} is {decision.losses[name]:.6g}, but its terms give {loss:.6g}"
        if (branches := decision.terms[name].branches) and not _is_same(sum(it for it, _ in branches), 1):
            yield f"the branches of {name} do not sum to 1"
    if route not in decision.permitted or route in decision.barred:
        yield f"{route} was taken, but not permitted"
    if found and (unexplained := set(found) - {*decision.permitted, *decision.barred}):
        yield f"{min(unexplained)} is neither permitted nor barred"
    weighed = [it for it in decision.permitted if it in found]
    if decision.reason == "exploration":
        weighed = [it for it in weighed if it not in decision.exploration]
    if decision.path != "rule" and weighed:
        best = min(weighed, key=found.__getitem__)
        if decision.intended not in found or not _is_same(found[decision.intended], found[best]):
            yield f"{decision.intended} was chosen, but {best} has the least loss"
    if route == "answer":
        yield from _against_release(decision)


def _against_release(decision: DecisionReceipt) -> Iterator[str]:
    ruling, approvals = decision.authority, len(decision.approved_by)
    if ruling is None:
        yield "it was released with no ruling of the authority"
    elif ruling.verdict == "deny":
        yield f"it was released against a denial ({ruling.reason})"
    elif decision.reason == pricing.NO_STAKE and ruling.verdict == "allow":
        if any(it.stake for it in decision.claims):
            yield "it was released as having no stake, but it has one"
        return
    elif (ruling.verdict == "approval" or not decision.is_weighed) and approvals < ruling.approvals:
        yield f"it was released with {approvals} of the {ruling.approvals} approvals that it needs"
    if decision.is_weighed:
        findings = decision.findings + [it for claim in released_claims(decision) for it in claim.findings]
        if blocker := next((it for it in findings if it.blocks), None):
            yield f"it was released automatically despite the blocking finding {blocker.code}"
        if decision.failed_monitors:
            yield f"it was released automatically although the monitor {decision.failed_monitors[0]} failed"


def _is_same(one: float, other: float) -> bool:
    return isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
