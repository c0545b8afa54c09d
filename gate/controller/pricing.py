"""The choice, as a pure function: the core, `gate replay`, `gate evaluate` and `gate lab` all call `choose`.

Each route gets an expected loss. Rules only ever take routes away, and the least loss among the rest wins.
Declining costs the whole stake unless the policy prices it, so any answer beats it. That must not open the
gate when help runs out, which is just when things go wrong: see `_Pricing.help_wanted`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from math import inf, prod
from typing import Any, Literal, Self

from msgspec import Struct, field, structs

from gate.authority.ruling import Ruling
from gate.messages.receipts import REPAIR_ROUTES, Terms
from gate.monitors.base import Finding
from gate.policy.model import Policy
from gate.policy.routes import DEFAULT_REPAIRS, ROUTE_OF, Doubt, Repair, at_level

ON_TRIAL = "on_trial"
"""Suspended, except for exploration, which is how the route can earn its way back."""
NO_STAKE = "no_stake"
"""Nothing can be lost, so the ruling of the authority is the decision."""
WANTS = {
    "queue_full": "the review queue is full",
    "queue_crowded": "the review queue is nearly full",
    "max_rounds": "it has had the most repairs that the policy allows",
    "max_spend": "more help would cost more than the policy allows",
    "futile": "its repair was tried, and changed nothing",
    "suspended": "its repair route is suspended",
    "unserved": "nobody serves its repair route",
    "repair_failing": "its repair route is failing",
}
"""Why help that was worth its price cannot be had at that price."""
_LIKELY_RIGHT_ABOVE = 0.5 + 1e-6  # one half itself is what a gate says that knows nothing
_REPEAT_BRINGS_NEWS = 1 / 3  # on real runs, a second try mends about a third as often as the first
_TIE_ORDER = {"declined": 0, "answer": 1, "retrieve": 2, "verify": 3, "human": 4}

Branches = Sequence[tuple[float, float]]


class ClaimAtStake(Struct, frozen=True):
    id: str
    stake: float
    p: float
    doubt: Doubt = "uncertain"
    findings: Sequence[Finding] = ()
    repaired_by: Collection[str] = ()
    """The routes that have already had their try at it."""

    def chance_of_news(self, route: str) -> float:
        """A route's record is of claims that were new to it. Asked again, it mostly has nothing to add."""
        return _REPEAT_BRINGS_NEWS if route in self.repaired_by else 1.0


class Version(Struct, frozen=True):
    """One version of a proposal, scored, and what its case has been through."""

    claims: Sequence[ClaimAtStake]
    findings: Sequence[Finding] = ()
    standalone: Collection[str] = ()
    """The claims that a partial answer may release."""
    monitor_failed: bool = False
    repair_failed: bool = False
    round: int = 0
    spent: float = 0.0
    futile: Collection[str] = ()
    seconds_left: float = inf
    surcharge: float = 0.0
    """What `max_error` adds to the stake of each claim that is released wrong."""
    is_over_cap: bool = False
    has_action: bool = False
    lacks_score: bool = False
    """A slow monitor was worth its price, and `max_spend` left no room for it."""


class Prices(Struct, frozen=True):
    """What the policy lists for one family at one level."""

    costs: Mapping[str, float]
    """Of `human`, the repair routes and `declined`. Without the last, declining loses the whole stake."""
    review_error: float = 0.0
    repairs: Mapping[Doubt, list[Repair]] = field(default_factory=lambda: DEFAULT_REPAIRS)
    gap_cost: float = 0.0
    max_rounds: int = 1
    max_spend: float = inf
    reviews_when_withdrawn: bool = True

    @classmethod
    def of(cls, policy: Policy, family: str, level: str) -> Self:
        entry, human = policy.family_of(family)[1], policy.routes.human
        costs = {name: getattr(route, "cost", None) for name, route in policy.routes}
        return cls(
            {name: at_level(cost, level) for name, cost in costs.items() if cost is not None},
            human.error if human else 0.0,
            DEFAULT_REPAIRS | policy.repairs | entry.repairs,
            entry.gap_cost,
            policy.max_rounds,
            inf if policy.max_spend is None else at_level(policy.max_spend, level),
            policy.withdrawal.fallback != "decline",
        )


class Reviewers(Struct, frozen=True):
    depth: int
    capacity: int
    seconds: float = 0.0


class Workers(Struct, frozen=True):
    """A repair route as the gate has measured it."""

    cost: float
    fix: float
    spoil: float
    outlook: Callable[[float], Branches]
    """From a claim's probability to each way in which it can come back: (chance, probability)."""
    seconds: float = 0.0
    in_flight: int = 0
    barred: str | None = None
    is_failing: bool = False
    """Its latest request brought no result."""


class Situation(Struct, frozen=True):
    """The routes and the rules as they stand now. A route that is absent is not on offer."""

    reviewers: Reviewers | None
    workers: Mapping[str, Workers]
    approval: Ruling | None = None
    """The authority's ruling, where only people may release the work."""
    is_breaker_tripped: bool = False
    withdrawn: str | None = None


class Option(Struct):
    loss: float
    terms: Terms
    """What the loss was computed from."""
    barred: str | None = None


class Choice(Struct):
    route: str
    operation: str
    reason: str
    path: Literal["rule", "fast", "slow"] = "rule"
    """`rule`: a rule chose. `fast`: the risk is below the price of any help. `slow`: all was weighed."""
    options: dict[str, Option] = {}
    detail: str | None = None
    exploration: dict[str, float] = {}
    """The chance that each route had of being tried in place of the best."""
    wording: dict[str, Any] | None = None
    reworded: bytes | None = None
    """The version that is released, where its wording differs from the case's."""
    unedited: bytes | None = None
    """The version that was weighed, where less or other words are released."""
    checked: list[str] | None = None
    """For a required check: the claims that stand for the action."""

    @property
    def claims(self) -> list[str]:
        """The claims to repair, or those that a partial answer leaves out."""
        if self.checked is not None:
            return self.checked
        option = self.options.get(self.route)
        return option.terms.claims if option else []


def choose(version: Version, prices: Prices, situation: Situation) -> Choice:
    pricing = _Pricing(version, prices)
    options = {"answer": pricing.answer(), "declined": pricing.declined()}
    fallback, cheapest = options["declined"].loss, inf
    if situation.reviewers:
        human = options["human"] = pricing.human(situation.reviewers)
        fallback, cheapest = fallback if human.barred else min(fallback, human.loss), prices.costs["human"]
    for workers in situation.workers.values():
        cheapest = min(cheapest, workers.cost)
    forced = _forced(pricing.blockers, prices, situation)
    if not (situation.approval or pricing.whole_stake):
        forced, options["answer"] = plain_allow(), Option(0.0, Terms("release", []))
    is_fast = not forced and not options["answer"].barred and pricing.risk <= cheapest
    for name, workers in situation.workers.items():
        options[name] = pricing.repair(name, workers, fallback, look_ahead=not (is_fast or forced))
    if forced:
        return impose(forced, options)
    answer, best, detail = options["answer"], _best(options), None
    if best == "declined" or (best == "answer" and (not is_fast or version.lacks_score)):
        is_likely_wrong = best == "answer" and pricing.is_likely_wrong(answer)
        if best == "declined" or is_likely_wrong:
            _offer_while_time_remains(options, options)
        elif version.has_action:
            _offer_while_time_remains(options, ["human"])
        best = _best(options)
        if best == "answer" and (want := pricing.help_wanted(options, situation, is_likely_wrong)):
            fault = "is likely to be wrong" if is_likely_wrong else "is worth a review"
            answer.barred, detail, is_fast = want, f"it {fault}, and {WANTS[want]}", False
            best = _best(options)
    reason = answer.barred or ("low_risk" if is_fast and best == "answer" else "least_loss")
    return Choice(best, options[best].terms.operation, reason, "fast" if is_fast else "slow", options, detail)


def plain_allow() -> Choice:
    return Choice("answer", "release", NO_STAKE)


def _best(options: Mapping[str, Option]) -> str:
    return least({name: option.loss for name, option in options.items() if not option.barred})


def _offer_while_time_remains(options: Mapping[str, Option], routes: Iterable[str]) -> None:
    """A route's duration is an average. Where the work has no other way out, it may as well try."""
    for name in routes:
        if name in options and options[name].barred == "too_slow":
            options[name].barred = None


def refer(forced: Choice, version: Version, prices: Prices, reviewers: Reviewers | None) -> Choice:
    """For work that only a person can move on, outside the weighing of a new version."""
    return impose(forced, {"human": _Pricing(version, prices).human(reviewers)} if reviewers else {})


def risk(claims: Iterable[tuple[float, float]]) -> float:
    """Of (stake, probability) pairs. A mean would hide one bad claim; a product would punish length."""
    return sum([stake * (1 - p) for stake, p in claims])


def after_repair(p: float, fix: float, spoil: float) -> float:
    return p * (1 - spoil) + (1 - p) * fix


def repair_loss(cost: float, branches: Branches, fallback: float) -> float:
    """Its cost, plus the best next step in each (chance, risk) branch: answering, or the fallback."""
    return cost + sum([chance * min(left, fallback) for chance, left in branches])


def review_price(cost: float, depth: int, capacity: int) -> float:
    """Nearly flat while the queue is short, and steep near its cap, so the last places go to the riskiest."""
    return cost / (1 - (depth / capacity) ** 2) if depth < capacity else cost


def least(losses: Mapping[str, float]) -> str:
    """In a tie, the route that asks least of others, and not releasing before releasing."""
    return min([(loss, _TIE_ORDER[route], route) for route, loss in losses.items()])[2]


def _forced(blockers: list[Finding], prices: Prices, situation: Situation) -> Choice | None:
    if ruling := situation.approval:
        return Choice("human", "approve", ruling.reason, detail=ruling.detail)
    if situation.is_breaker_tripped:
        return Choice("human", "review", "breaker_tripped")
    # A blocking finding whose first repair is no machine's takes the choice away; people come first.
    for route in ("human", "declined"):
        for finding in blockers:
            repairs = prices.repairs[finding.doubt]
            if repairs and ROUTE_OF[repairs[0]] == route:
                return Choice(route, repairs[0], finding.code, detail=finding.detail)
    if not situation.withdrawn:
        return None
    route, operation = ("human", "review") if prices.reviews_when_withdrawn else ("declined", "abstain")
    return Choice(route, operation, "withdrawn", detail=situation.withdrawn)


def impose(forced: Choice, options: dict[str, Option]) -> Choice:
    """Bar every other route. What needs a person and cannot have one is declined."""
    _offer_while_time_remains(options, [forced.route])
    for name, option in options.items():
        if name not in (forced.route, "declined"):
            option.barred = forced.reason
    forced.options = options
    obstacle = options["human"].barred if "human" in options else "no_reviewers"
    if forced.route == "human" and obstacle:
        detail = f"needs a person: {forced.reason}" + (f" ({forced.detail})" if forced.detail else "")
        return Choice("declined", "abstain", obstacle, "rule", options, detail)
    return forced


class _Pricing:
    """Prices each route for one version, and says why a route is not on offer."""

    def __init__(self, version: Version, prices: Prices) -> None:
        self._version, self._prices, claims = version, prices, version.claims
        self.whole_stake = sum([claim.stake for claim in claims])
        if extra := version.surcharge:
            claims = [structs.replace(it, stake=it.stake + extra) for it in claims]
            self._version = structs.replace(version, claims=claims)
        self.risk = risk([(claim.stake, claim.p) for claim in claims])
        found = [*version.findings]
        for claim in claims:
            found += claim.findings
        self.blockers = found and [it for it in found if it.blocks]
        self._treatable = self._claims_by_repair()

    def answer(self) -> Option:
        option = self._whole_or_partial()
        option.terms.surcharge = self._version.surcharge or None
        option.barred = option.barred or ("max_error" if self._version.is_over_cap else None)
        return option

    def _whole_or_partial(self) -> Option:
        version = self._version
        whole = Option(self.risk, Terms("release", []), self.blockers[0].code if self.blockers else None)
        if version.monitor_failed or version.repair_failed:
            whole.barred = "monitor_failed" if version.monitor_failed else "repair_failed"
        elif version.standalone and not any(it.blocks for it in version.findings):
            partial = self._partial()
            return partial if partial and (whole.barred or partial.loss < whole.loss) else whole
        return whole

    def is_likely_wrong(self, answer: Option) -> bool:
        released = [it.p for it in self._version.claims if it.id not in answer.terms.claims]
        return prod(released) < _LIKELY_RIGHT_ABOVE

    def help_wanted(
        self, options: Mapping[str, Option], situation: Situation, is_likely_wrong: bool
    ) -> str | None:
        """Where the answer wins only because better help is lacking, and must not: one of `WANTS`."""
        costs, loss = self._prices.costs, options["answer"].loss
        if "declined" in costs or not (is_likely_wrong or self._version.has_action):
            return None
        if "human" in options and costs["human"] + self._prices.review_error * self.whole_stake < loss:
            return options["human"].barred or "queue_crowded"
        if not is_likely_wrong:
            return None
        for name, workers in situation.workers.items():
            option = options[name]
            # The record of a route that is down says nothing of what it is worth when it works.
            hoped = workers.cost if workers.barred or workers.is_failing else option.loss
            want = "suspended" if option.barred == ON_TRIAL else option.barred or "repair_failing"
            if hoped < loss and want in WANTS:
                return want
        return "max_spend" if self._version.lacks_score else None

    def declined(self) -> Option:
        loss = self._prices.costs.get("declined", self.whole_stake)
        return Option(loss, Terms("abstain", [], loss))

    def human(self, reviewers: Reviewers) -> Option:
        depth, capacity, seconds = reviewers.depth, reviewers.capacity, reviewers.seconds
        error = self._prices.review_error
        price = review_price(self._prices.costs["human"], depth, capacity)
        terms = Terms("review", [], price, error=error, seconds=seconds, in_flight=depth, capacity=capacity)
        barred = "queue_full" if depth >= capacity else self._too_slow(seconds)
        return Option(price + error * self.whole_stake, terms, barred)

    def repair(self, route: str, workers: Workers, fallback: float, *, look_ahead: bool) -> Option:
        """The best operation on this route. `fallback` is the loss of not answering after it."""
        best = None
        for operation, claims in self._treatable.items():
            if ROUTE_OF[operation] != route:
                continue
            targets = self._targets(operation, claims, workers)
            further = self._further_cost(operation) if self.blockers else 0.0
            branches = self._branches(route, targets, workers, look_ahead)
            option = self._repair(route, workers, operation, targets, further or 0.0, branches, fallback)
            if operation in self._version.futile or further is None:
                option.barred = "futile" if operation in self._version.futile else "insufficient"
            if best is None or (bool(option.barred), option.loss) < (bool(best.barred), best.loss):
                best = option
        if best is None:
            best = self._repair(route, workers, "none", [], 0.0, [(1.0, self.risk)], fallback)
            best.barred = "unsuited"
        else:
            off_offer = "monitor_failed" if self._version.monitor_failed else workers.barred
            barred = self._stopping_rule(workers) or best.barred or off_offer
            best.barred = barred or self._too_slow(workers.seconds)  # last, as it alone may be lifted
        return best

    def _repair(
        self,
        route: str,
        workers: Workers,
        operation: str,
        targets: list[ClaimAtStake],
        further_cost: float,
        branches: list[tuple[float, float]],
        fallback: float,
    ) -> Option:
        terms = Terms(
            operation,
            [claim.id for claim in targets],
            workers.cost,
            listed_cost=self._prices.costs[route],
            fix=workers.fix,
            spoil=workers.spoil,
            seconds=workers.seconds,
            in_flight=workers.in_flight,
            further_cost=further_cost,
            branches=branches,
            fallback=fallback,
            failing=workers.is_failing,
        )
        return Option(repair_loss(workers.cost + further_cost, branches, fallback), terms)

    def _stopping_rule(self, workers: Workers) -> str | None:
        if self._version.round >= self._prices.max_rounds:
            return "max_rounds"
        # The margin lets 0.1 + 0.2 fit a cap of 0.3.
        if self._version.spent + workers.cost > self._prices.max_spend * (1 + 1e-9):
            return "max_spend"
        return None

    def _too_slow(self, seconds: float) -> str | None:
        return "too_slow" if seconds > self._version.seconds_left else None

    def _claims_by_repair(self) -> dict[Repair, list[ClaimAtStake]]:
        """The claims whose kind of doubt each operation can repair."""
        shared = [it.doubt for it in self._version.findings]
        treatable: dict[Repair, list[ClaimAtStake]] = {}
        for claim in self._version.claims:
            doubts = [claim.doubt, *shared]
            if claim.findings:
                doubts += [it.doubt for it in claim.findings if it.blocks]
            for doubt in doubts:
                for operation in self._prices.repairs[doubt]:
                    claims = treatable.setdefault(operation, [])
                    if not claims or claims[-1] is not claim:
                        claims.append(claim)
        return treatable

    def _targets(self, operation: Repair, claims: list[ClaimAtStake], workers: Workers) -> list[ClaimAtStake]:
        """Riskiest first. A claim that the repair is likelier to spoil than to fix is left alone."""
        if len(claims) == 1:
            return claims
        ranked = sorted(claims, key=lambda claim: claim.stake * (claim.p - 1))
        return ranked[:1] + [
            claim
            for claim in ranked[1:]
            if after_repair(claim.p, workers.fix, workers.spoil) > claim.p
            or any(it.blocks and operation in self._prices.repairs[it.doubt] for it in claim.findings)
        ]

    def _branches(
        self, route: str, targets: list[ClaimAtStake], workers: Workers, look_ahead: bool
    ) -> list[tuple[float, float]]:
        """The risk left in each way the result can come back.

        Only the riskiest claim branches, and the others count at their mean. That keeps the cost linear in
        the claims, and can only understate what the second look is worth.
        """
        left = self.risk
        for claim in targets[1:] if look_ahead else targets:
            gain = after_repair(claim.p, workers.fix, workers.spoil) - claim.p
            left -= claim.stake * gain * claim.chance_of_news(route)
        if not look_ahead:
            return [(1.0, left)]
        stake, p, news = targets[0].stake, targets[0].p, targets[0].chance_of_news(route)
        branches = [(news * chance, left - stake * (after - p)) for chance, after in workers.outlook(p)]
        return branches if news == 1 else [*branches, (1 - news, left)]

    def _further_cost(self, operation: Repair) -> float | None:
        """Of the other repairs that blocking findings need before an answer; None if they cannot be had."""
        needed: dict[Repair, float] = {}
        for blocker in self.blockers:
            repairs = self._prices.repairs[blocker.doubt]
            if operation in repairs:
                continue
            offers = [
                (self._prices.costs[ROUTE_OF[other]], other)
                for other in repairs
                if ROUTE_OF[other] in REPAIR_ROUTES and other not in self._version.futile
                if ROUTE_OF[other] in self._prices.costs
            ]
            if not offers:
                return None
            cost, other = min(offers)
            needed[other] = cost
        rounds_after = self._prices.max_rounds - self._version.round - 1
        return None if needed and len(needed) > rounds_after else sum(needed.values())

    def _partial(self) -> Option | None:
        share, gaps, loss = self._prices.gap_cost, [], 0.0
        for claim in self._version.claims:
            is_blocked = claim.id not in self._version.standalone or any(it.blocks for it in claim.findings)
            if is_gap := is_blocked or 1 - claim.p > share:
                gaps.append(claim.id)
            loss += (claim.stake - self._version.surcharge) * share if is_gap else claim.stake * (1 - claim.p)
        is_partial = 0 < len(gaps) < len(self._version.claims)
        return Option(loss, Terms("partial", gaps, gap_cost=share)) if is_partial else None
