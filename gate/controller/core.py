"""The whole gate without I/O: state, an event and its time go in; records and changed state come out.

A host calls `handle` and `tick` any number of times, then `drain`, and makes the records and the changes
durable together. If any of these raises, the host drops this core and builds another on the same store.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from gate.controller import accounting, lapsing, serving, threads
from gate.controller.case import Case
from gate.controller.context import CLOCK, Clock, Context, current_version
from gate.controller.dispatch import dispatch, forget_content
from gate.controller.handlers import effects, erasure, history, outcomes, results, reviews, slow_monitors
from gate.controller.handlers.control import earlier_policy, earlier_revisions, policy_in_force
from gate.controller.handlers.intake import take_in
from gate.controller.lifecycle import OPEN, Phase
from gate.controller.packing import CASE
from gate.controller.pricing import Choice, ClaimAtStake
from gate.learning.reporting import Reporter
from gate.messages.decode import Inbound, Refusal
from gate.messages.ids import ref_of
from gate.messages.inputs import MODELS, Control, MonitorReply, Proposal, Result, Review
from gate.messages.record import Record
from gate.messages.refusals import RefusalCode
from gate.policy.load import Edition
from gate.policy.model import Policy
from gate.state import Change, State, Store, Timer, parts_of


class Batch(NamedTuple):
    changes: list[Change]
    counts: dict[tuple[str, ...], int]


class Core:
    def __init__(
        self,
        edition: Edition,
        store: Store,
        plugins: Mapping[str, Any] | None = None,
        owns: Callable[[str], bool] = lambda agent: True,
        *,
        explains_shadow: bool = False,
    ) -> None:
        """`owns` tells this partition's agents. The one that owns "" reports on commands to all.

        With `explains_shadow`, a shadow decision also gives its record, on `shadow`, which is no real topic.
        """
        self._state = State(store)
        self._clock = CLOCK.get(self._state) or Clock()
        self._ctx = Context(policy_in_force(self._state, edition), self._state, plugins or {}, owns)
        self._ctx.out.explains_shadow = explains_shadow
        self._state.on_timer(CASE, self._case_timed_out)
        self._state.on_timer(lapsing.DEADLINE, lambda key, _: lapsing.on_deadline(self._ctx, key))
        self._state.on_timer(outcomes.EARLY, lambda key, _: outcomes.on_timeout(self._ctx, key))
        self._state.on_timer(threads.MEMBERS, lambda key, _: threads.expire(self._state, key))
        self._state.on_timer(erasure.ERASURE, lambda key, _: erasure.on_timer(self._ctx, key))

    @property
    def edition(self) -> Edition:
        return self._ctx.edition

    @property
    def policy(self) -> Policy:
        return self._ctx.policy

    @property
    def time(self) -> float:
        """Of the latest event; 0 before the first."""
        return self._clock.now

    def handle(
        self, inbound: Inbound, now: float, wall: float | None = None, *, is_trusted: bool = False
    ) -> list[Record]:
        """Timers that are due fire first, so the output does not depend on how often the host ticks."""
        ctx = self._ctx
        self._fire_timers(max(now, self._clock.now), None, wall)
        self._begin(now, inbound.topic, wall)
        ctx.out.counts["input", inbound.topic if inbound.topic in MODELS else "unknown"] += 1
        try:
            take_in(ctx, inbound, is_trusted=is_trusted)
        except Refusal as refusal:
            if not inbound.is_broadcast or ctx.owns(""):
                ctx.out.dead_letter(inbound, refusal, ctx.now)
        return ctx.out.take_records()

    def read_ahead(self, coming: list[tuple[Inbound, float]]) -> None:
        """For speed alone: these are likely to be handled next, at these times."""
        drafts = [(it.message, now) for it, now in coming if isinstance(it.message, Proposal)]
        for draft, _ in drafts:  # in a row, each read of the store costs a third
            self._ctx.case(draft.agent, ref_of(draft.agent, draft.id))
        self._ctx.panel.read_ahead(drafts)

    def tick(self, now: float, limit: int | None = None, wall: float | None = None) -> list[Record]:
        self._fire_timers(now, limit, wall)
        return self._ctx.out.take_records()

    def pass_time(self, now: float) -> list[Record]:
        """Like `tick`, and the clock moves even where no timer is due."""
        records = self.tick(now)
        self._begin(now, "timer")
        return records

    def next_due(self, now: float) -> Timer | None:
        return self._state.next_due(now)

    def is_open(self, agent: str, proposal_id: str | int) -> bool | None:
        """None for a proposal that the gate does not know."""
        case = self._ctx.case(agent, ref_of(agent, proposal_id))
        return None if case is None else case.phase in OPEN

    def has_due(self, now: float) -> bool:
        return self._state.next_due(now) is not None

    def quarantine(self, inbound: Inbound, now: float, error: str) -> list[Record]:
        """Set aside a record that the host cannot get through, and decline the open case that it was for."""
        ctx = self._ctx
        self._fire_timers(max(now, self._clock.now), None)
        self._begin(now, inbound.topic)
        ctx.out.dead_letter(inbound, Refusal(error, RefusalCode.UNPROCESSABLE), ctx.now, with_value=False)
        case = self._case_answered_by(inbound)
        if case is not None and case.phase in OPEN:
            self._abandon(case)
        return ctx.out.take_records()

    def quarantine_timer(self, now: float) -> list[Record]:
        """Get past the earliest due timer, which the host cannot get through, by giving up on its case."""
        due, key = self._state.pop_due(now) or (now, "")
        case = self._state.get(key, Case) if parts_of(key)[0] == CASE.name else None
        if case is None:
            raise RuntimeError("only a case's timer can be set aside: another might hold a withdrawal")
        self._begin(due, "timer")
        if case.phase in OPEN:
            self._abandon(case)
        else:
            effects.give_up(self._ctx, case)
        return self._ctx.out.take_records()

    def try_repair(
        self, draft: Proposal, form: bytes, route: str, result: dict[str, Any], targets: list[str]
    ) -> tuple[Choice, list[ClaimAtStake]]:
        """The choice that would follow this result of a repair. It opens no case, and learns nothing."""
        return history.try_repair(self._ctx, draft, form, route, result, targets)

    def earlier_policy(self, rollback: Control) -> dict[str, Any]:
        """The policy that this command would put in force. Raises Refused."""
        return earlier_policy(self._ctx, rollback)

    def drain(self) -> Batch:
        counts = dict(self._ctx.out.counts)
        self._ctx.out.counts.clear()
        return Batch(self._state.drain(), counts)

    def status(self) -> dict[str, Any]:
        ctx, agents = self._ctx, {}
        for agent in filter(ctx.owns, ctx.policy.agents):
            backlog = ctx.workload.backlog(agent)
            agents[agent] = {
                "shadow": ctx.policy.is_in_shadow(agent),
                "open_cases": backlog.open_cases,
                "early_outcomes": backlog.early_outcomes,
                "reviews": {
                    "depth": backlog.reviews,
                    "capacity": ctx.policy.review_capacity(agent),
                    "oldest_at": ctx.workload.oldest_review(agent),
                },
                "routes": ctx.workload.routes(agent, ctx.policy.routes),
                "learning": Reporter(ctx.learner).agent(agent),
            }
        return {
            "time": self._clock.now,
            "policy": {
                **msgspec.structs.asdict(ctx.stamp),
                "shadow": ctx.policy.shadow,
                "unit": ctx.policy.unit,
                "earlier": earlier_revisions(self._state),
            },
            "agents": agents,
        }

    def _begin(self, now: float, trigger: str, wall: float | None = None) -> None:
        if now > self._clock.now:
            self._clock.now = float(now)
            self._state.put(CLOCK.key(), self._clock)
        ctx = self._ctx
        ctx.now, ctx.trigger = self._clock.now, trigger
        ctx.wall = ctx.now if wall is None else max(ctx.now, wall)

    def _fire_timers(self, now: float, limit: int | None, wall: float | None = None) -> None:
        fired = 0
        while fired != limit and (timer := self._state.pop_due(now)):
            due, key = timer
            self._begin(due, "timer", wall)
            self._state.fire(key, self._ctx.now)
            fired += 1

    def _case_timed_out(self, key: str, _now: float) -> None:
        case = self._state.get(key, Case)
        assert case is not None
        if not (case.phase is Phase.CLOSED or (case.phase is Phase.RELEASED and not case.needs_confirmation)):
            serving.saw_timeout(self._ctx, case)
            _ON_TIMEOUT.get(case.phase, effects.on_timeout)(self._ctx, case)
            return
        forget_content(case)
        case.due = case.forget_at
        self._ctx.save(case)
        if case.due <= self._ctx.now:
            self._state.delete(key)

    def _abandon(self, case: Case) -> None:
        self._ctx.workload.end(case, self._ctx.now, None)
        accounting.take_back(self._ctx, case)
        # What the case has gathered may be what made it too large to write.
        case.claims, case.findings, case.consulting, case.draft, case.trace = [], [], {}, None, None
        dispatch(self._ctx, case, current_version(case), Choice("declined", "abstain", "unprocessable"))

    def _case_answered_by(self, inbound: Inbound) -> Case | None:
        """Only a sender that could have answered the case can bring it down."""
        message = inbound.message
        if not isinstance(message, Result | Review | MonitorReply):
            return None
        try:
            self._ctx.signatures.check(inbound, self._ctx.now)
        except Refusal:
            return None
        answered = message.request_id if isinstance(message, MonitorReply) else message.decision_id
        case = self._ctx.case_of_decision(message.agent, answered)
        return (
            case if case and answered == (case.request_id if case.consulting else case.decision_id) else None
        )


_ON_TIMEOUT = {
    Phase.SCORING: slow_monitors.on_timeout,
    Phase.REPAIRING: results.on_timeout,
    Phase.REVIEWING: reviews.on_timeout,
}
