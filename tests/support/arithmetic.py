"""Recomputes a decision from its receipt and the policy's prices. Part of the checker."""

import math


def close(one, other):
    return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)


def risk(claims):
    return sum(claim["stake"] * (1 - claim["p"]) for claim in claims)


def recomputed(route, receipt, book):
    terms, claims = receipt["terms"][route], receipt["claims"]
    stake = sum(claim["stake"] for claim in claims)
    if route == "answer":
        gaps = [claim for claim in claims if claim["id"] in terms["claims"]]
        kept = [claim for claim in claims if claim not in gaps]
        surcharge = terms.get("surcharge", 0) * sum(1 - claim["p"] for claim in kept)
        return risk(kept) + surcharge + sum(terms["gap_cost"] * claim["stake"] for claim in gaps)
    if route == "declined":
        cost = book.cost(route, receipt["level"])
        return stake if cost is None else cost
    if route == "human":
        return terms["cost"] + float(book.routes[route].get("error", 0)) * stake
    if not terms.get("branches"):
        return None
    further, fallback = terms.get("further_cost") or 0, terms.get("fallback", math.inf)
    return terms["cost"] + sum(chance * min(left + further, fallback) for chance, left in terms["branches"])


def help_passed_over(receipt, book):
    """The help that an automatic answer had to wait for, by the policy's listed prices."""
    if book.cost("declined", receipt["level"]) is not None:
        return
    claims, loss = receipt["claims"], receipt["losses"]["answer"]
    kept = [it["p"] for it in claims if it["id"] not in receipt["terms"]["answer"]["claims"]]
    is_likely_wrong = math.prod(kept) < 0.5
    if "human" in book.routes and (is_likely_wrong or "action" in receipt):
        errors = float(book.routes["human"].get("error", 0)) * sum(it["stake"] for it in claims)
        if book.cost("human", receipt["level"]) + errors < loss - 1e-9:
            yield "human"
    if not is_likely_wrong:
        return
    for route in ("retrieve", "verify"):
        barred = receipt["barred"].get(route)
        if (
            route in book.routes
            and barred not in ("unsuited", "insufficient")
            and receipt["terms"][route]["claims"]
        ):
            is_down = barred in ("suspended", "on_trial", "unserved")
            if (receipt["terms"][route]["cost"] if is_down else receipt["losses"][route]) < loss - 1e-9:
                yield route
    slow = book.fields.get("monitors", {}).get("slow", {})
    yield from (name for name in receipt.get("skipped_monitors", ()) if name in slow)


def faults(receipt, book):
    """Yields the name of each broken promise, with what was seen."""
    route, losses, claims = receipt["route"], receipt["losses"], receipt["claims"]
    if route not in receipt["permitted"] or receipt["barred"].keys() & receipt["permitted"]:
        yield "route", f"{route} was chosen; permitted {receipt['permitted']}, barred {receipt['barred']}"
    if claims and not close(receipt["p_correct"], math.prod(claim["p"] for claim in claims)):
        yield "losses", "p_correct is not the product of the claims' probabilities"
    for name, loss in losses.items():
        terms = receipt["terms"][name]
        if (expected := recomputed(name, receipt, book)) is None or not close(loss, expected):
            yield "losses", f"{name} is stated as {loss}, and its terms give {expected}: {terms}"
        if terms.get("branches") and not close(sum(chance for chance, _ in terms["branches"]), 1):
            yield "losses", f"the chances of {name} do not add up to 1: {terms}"
        if name == "human" and terms["cost"] < book.cost(name, receipt["level"]) - 1e-9:
            yield "losses", f"review is priced at {terms['cost']}, below the policy's cost"
    if route == "answer" and "answer" in losses:
        for name in help_passed_over(receipt, book):
            yield "help", f"released at {receipt['p_correct']:.2f} for want of {name}"
    if route == "declined" and "too_slow" in (receipt["reason"], receipt["barred"].get("human")):
        yield "offered", "declined for want of time, while time remained"
    if receipt["path"] == "rule" and receipt["reason"] not in ("least_loss", "exploration"):
        return
    rivals = {name: losses[name] for name in receipt["permitted"] if name in losses}
    if route not in rivals:
        yield "losses", f"no rule chose {route}, and it has no loss"
    elif receipt["reason"] == "exploration":
        if not receipt.get("exploration", {}).get(route):
            yield "least_loss", f"{route} was explored with no stated chance"
    elif rivals[route] > min(rivals.values()) + 1e-9:
        yield "least_loss", f"{route} was chosen among {rivals}"
