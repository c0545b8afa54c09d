"""What a policy implies, in plain words. The bands come from the core's own choice."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from gate.controller import pricing
from gate.controller.pricing import ClaimAtStake, Prices, Reviewers, Situation, Version, Workers
from gate.messages.receipts import REPAIR_ROUTES
from gate.policy.model import DEFAULT_FAMILY, Policy, Promises

_FIX, _SPOIL = 0.5, 0.01
_STEPS = 1_000
_DONE = {
    "answer": "released",
    "retrieve": "looked up",
    "verify": "verified",
    "human": "reviewed",
    "declined": "declined",
}


def in_words(policy: Policy) -> Iterator[str]:
    families = dict.fromkeys([*policy.families, DEFAULT_FAMILY])
    levels = {it: policy.family_of(it)[1].consequence or policy.highest_level for it in families}
    for family, level in levels.items():
        what = f"An answer in {family}" if family in policy.families else "An answer in any other family"
        yield f"{what} is {_bands(policy, family, level)}."
    lowest = min(levels, key=lambda it: policy.consequences[levels[it]])
    for name, rule in policy.actions.items():
        level = max(
            rule.consequence or policy.highest_level, levels[lowest], key=policy.consequences.__getitem__
        )
        check = ", once a checker has passed it" if rule.verify else ""
        if rule.irreversible:
            yield f"The action {name} always needs {rule.approvals} of your reviewers{check}."
        else:
            bands = _bands(policy, lowest, level)
            yield f"The action {name}, in {lowest} and within a grant{check}, is {bands}."
    promising: list[tuple[str, Promises]] = [(f"the agent {name}", it) for name, it in policy.agents.items()]
    for name, it in (*promising, *((f"the family {name}", it) for name, it in policy.families.items())):
        if it.max_error:
            yield f"For {name}, the bar rises as far as needed to keep errors within {it.max_error:.1%}."
        if it.min_accuracy:
            yield f"If under {100 * it.min_accuracy:g}% of the drafts of {name} are right, it is withdrawn."
    more = ", and more at first and after a warning" if policy.audit_rate else ""
    yield f"{policy.audit_rate:.1%} of proposals are audited{more}."
    yield "Percentages are the calibrated chance of being right, for one claim and an empty review queue."
    if any(policy.routes.repair(it) for it in REPAIR_ROUTES):
        yield "Until outcomes show otherwise, a repair is taken to mend half of the wrong drafts."


def _bands(policy: Policy, family: str, level: str) -> str:
    prices = Prices.of(policy, family, level)
    workers: dict[str, Workers] = {
        it: Workers(prices.costs[it], _FIX, _SPOIL, _outlook) for it in REPAIR_ROUTES if it in prices.costs
    }
    people = Reviewers(0, policy.routes.human.capacity) if policy.routes.human else None
    route_at = partial(_route, prices, Situation(people, workers), policy.consequences[level])
    bands = [(route, min(steps)) for route, steps in groupby(range(_STEPS, -1, -1), route_at)]
    if len(bands) == 1:
        return f"always {_DONE[bands[0][0]]}"
    upper = [f"{_DONE[route]} from {100 * least / _STEPS:g}%" for route, least in bands[:-1]]
    return f"{', '.join(upper)}, and {_DONE[bands[-1][0]]} below that"


def _route(prices: Prices, situation: Situation, stake: float, step: int) -> str:
    return pricing.choose(Version([ClaimAtStake("text", stake, step / _STEPS)]), prices, situation).route


def _outlook(p: float) -> pricing.Branches:
    return [(1.0, pricing.after_repair(p, _FIX, _SPOIL))]
