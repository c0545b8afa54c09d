"""The gate's model of its own load: open cases, the review queue, and each route's real cost and duration."""

from typing import Any

import msgspec

from gate.controller.case import Case, Waiting
from gate.policy.routes import Routes
from gate.state import Kind, State, parts_of

_QUEUE_BUCKET_SECONDS = 300
_MEMORY = 1 - 1 / 50  # what an observation keeps of its weight when the next arrives
_HALF_LIFE_SECONDS = 86_400.0  # so that a route which is off offer for being slow or dear gets another try
_LISTED_COST_WEIGHT = 3.0
_MOST_COST_RATIO = 10  # so that one report in the wrong unit cannot price a route out for weeks
_LISTED_DURATION_WEIGHT = 0.1  # the time-out, which stands in for it, is far above the usual


class Backlog(msgspec.Struct, array_like=True):
    open_cases: int = 0
    early_outcomes: int = 0
    reviews: int = 0


class ReviewAges(msgspec.Struct, array_like=True):
    """Open reviews by when they were asked: enough to tell the queue's age without listing it."""

    buckets: dict[int, tuple[int, float]] = {}
    """By the first time in each, in steps of five minutes: how many there are, and that time."""

    def count(self, since: float, by: int) -> None:
        bucket = int(since // _QUEUE_BUCKET_SECONDS)
        count, first = self.buckets.pop(bucket, (0, since))
        if count + by:
            self.buckets[bucket] = (count + by, first)


class _FadingMean(msgspec.Struct, array_like=True):
    total: float = 0.0
    weight: float = 0.0
    at: float = 0.0

    def add(self, value: float, now: float) -> None:
        kept = _MEMORY * self._freshness(now)
        self.total, self.weight, self.at = self.total * kept + value, self.weight * kept + 1, now

    def mean(self, prior: float, prior_weight: float, now: float) -> float:
        if not self.weight:
            return prior
        fresh = self._freshness(now)
        return (self.total * fresh + prior * prior_weight) / (self.weight * fresh + prior_weight)

    def _freshness(self, now: float) -> float:
        return float(0.5 ** ((now - self.at) / _HALF_LIFE_SECONDS)) if self.weight else 0.0


class RouteRecord(msgspec.Struct, array_like=True):
    in_flight: int = 0
    done: int = 0
    failed: int = 0
    durations: _FadingMean = msgspec.field(default_factory=_FadingMean)
    extra_costs: _FadingMean = msgspec.field(default_factory=_FadingMean)
    """Real less listed cost, which unlike the cost itself is comparable across levels."""
    replied_at: float = 0.0
    is_failing: bool = False
    """The latest request to end brought no result."""
    unserved_since: float | None = None
    rests_until: float = 0.0

    def is_resting(self, now: float) -> bool:
        """A route that nobody serves gets one request at a time, with a rest after each."""
        return self.unserved_since is not None and (now < self.rests_until or self.in_flight > 0)

    def cost(self, listed: float, now: float) -> float:
        return max(0.0, listed + self.extra_costs.mean(0.0, _LISTED_COST_WEIGHT, now))

    def seconds(self, listed: float, now: float) -> float:
        return self.durations.mean(listed, _LISTED_DURATION_WEIGHT, now)


_BACKLOG = Kind("ledger", Backlog)
QUEUE = Kind("queue", ReviewAges)
_ROUTE = Kind("route", RouteRecord)


class Workload:
    def __init__(self, state: State) -> None:
        self._state = state

    def backlog(self, agent: str) -> Backlog:
        return _BACKLOG.get(self._state, agent) or Backlog()

    def count(self, agent: str, *, open_cases: int = 0, early_outcomes: int = 0, reviews: int = 0) -> None:
        backlog = self.backlog(agent)
        backlog.open_cases += open_cases
        backlog.early_outcomes += early_outcomes
        backlog.reviews += reviews
        if backlog == Backlog():
            self._state.delete(_BACKLOG.key(agent))
        else:
            self._state.put(_BACKLOG.key(agent), backlog)

    def route(self, case: Case, route: str) -> RouteRecord:
        return _ROUTE.get(self._state, case.agent, case.family, route) or RouteRecord()

    def begin(self, case: Case, waiting: Waiting) -> None:
        case.waiting = waiting
        self._shift(case, waiting, self.route(case, waiting.route), 1)

    def end(
        self,
        case: Case,
        now: float,
        done: bool | None,
        cost: float | None = None,
        seconds: float | None = None,
    ) -> None:
        """Stop waiting. `done` is None where the wait was called off, which says nothing about the route."""
        waiting, case.waiting = case.waiting, None
        if waiting is None:
            return
        record = self.route(case, waiting.route)
        if done is not None:
            record.done += done
            record.failed += not done
            record.is_failing = not done
            if done or now < case.due:
                record.replied_at, record.unserved_since = now, None
            # A deadline is spent in the queue as well, so a worker's own timing can only lengthen this.
            reported = min(seconds or 0.0, case.due - waiting.since)
            record.durations.add(max(now - waiting.since, reported, 0.0), now)
        if cost is not None:
            listed = waiting.listed_cost
            record.extra_costs.add(min(cost, _MOST_COST_RATIO * listed or cost) - listed, now)
        self._shift(case, waiting, record, -1)

    def mark_unserved(self, case: Case, waiting: Waiting, now: float, longest_rest: float) -> None:
        """The rest is as long as the silence so far, so it doubles with each try."""
        record = self.route(case, waiting.route)
        if record.unserved_since is None:
            record.unserved_since = waiting.since
        record.rests_until = now + min(now - record.unserved_since, longest_rest)
        self._state.put(_route_key(case, waiting.route), record)

    def oldest_review(self, agent: str) -> float | None:
        """When the oldest open review was asked for, up to five minutes early."""
        queue = QUEUE.get(self._state, agent)
        return min(first for _, first in queue.buckets.values()) if queue else None

    def routes(self, agent: str, offered: Routes) -> list[dict[str, Any]]:
        rows = []
        for key in self._state.keys(_ROUTE, agent):
            record = self._state.get(key, RouteRecord) or RouteRecord()
            durations, extra = record.durations, record.extra_costs
            rows.append(
                {
                    "family": parts_of(key)[2],
                    "route": parts_of(key)[3],
                    "in_flight": record.in_flight,
                    "done": record.done,
                    "failed": record.failed,
                    "unserved": bool(
                        record.unserved_since is not None and getattr(offered, parts_of(key)[3])
                    ),
                    "seconds": durations.total / durations.weight if durations.weight else None,
                    "extra_cost": extra.total / extra.weight if extra.weight else None,
                }
            )
        return rows

    def _shift(self, case: Case, waiting: Waiting, record: RouteRecord, by: int) -> None:
        record.in_flight += by
        self._state.put(_route_key(case, waiting.route), record)
        if waiting.route != "human":
            return
        self.count(case.agent, reviews=by)
        key = QUEUE.key(case.agent)
        queue = self._state.get(key, ReviewAges) or ReviewAges()
        queue.count(waiting.since, by)
        if queue.buckets:
            self._state.put(key, queue)
        else:
            self._state.delete(key)


def _route_key(case: Case, route: str) -> str:
    return _ROUTE.key(case.agent, case.family, route)
