"""The parts that every step of the controller works with, bound to the policy in force."""

from collections.abc import Callable
from typing import Any

import msgspec

from gate.authority.conditions import Facts
from gate.authority.ruling import Ruling
from gate.authority.signatures import Signatures
from gate.authority.table import Authority
from gate.controller.case import Case
from gate.controller.outbox import Emitter
from gate.controller.packing import CASE
from gate.controller.pricing import Prices
from gate.controller.workload import Workload
from gate.learning.learner import Learner
from gate.learning.recent_figures import RecentFigures
from gate.messages.ids import DecisionId
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.messages.outputs import FORMAT
from gate.messages.receipts import ControlReceipt, Receipt, Stamp
from gate.monitors.panel import Panel
from gate.policy.fields import DAY
from gate.policy.load import Edition, PolicyError
from gate.state import Kind, State

_OUTAGE_SECONDS = 10.0


class Clock(msgspec.Struct, array_like=True):
    now: float = 0.0


class _Filed(msgspec.Struct, array_like=True):
    """Its key has a subject's digest, then the agent and ref of a case that holds their content."""


class _Cancelled(msgspec.Struct, array_like=True):
    """A cancellation that came before its proposal."""


CANCELLED = Kind("cancelled", _Cancelled)
CLOCK = Kind("clock", Clock)
FILED = Kind("filed", _Filed)


class Context:
    def __init__(self, edition: Edition, state: State, plugins: Any, owns: Callable[[str], bool]) -> None:
        self.state = state
        self.owns = owns
        self.out = Emitter()
        self.workload, self.figures = Workload(state), RecentFigures(state)
        self.has_early_cancellations = bool(state.keys(CANCELLED))
        """They are rare, and without any a proposal is spared a read of the store."""
        self.now = 0.0
        self.wall = 0.0
        """The later of `now` and the host's clock. Deadlines are held to it, and waits start from it."""
        self.trigger = ""
        """The input topic, or `timer`, that caused this event."""
        self._plugins = plugins
        self.adopt(edition)

    def adopt(self, edition: Edition) -> None:
        policy = edition.policy
        try:
            self.panel = Panel(policy, self.state, self._plugins)
        except ValueError as error:
            raise PolicyError(str(error)) from error
        self.edition, self.policy = edition, policy
        self._stakes, self._highest_stake = policy.consequences, max(policy.consequences.values())
        self.authority = Authority(policy, self.state)
        self.signatures = Signatures(policy)
        self.learner = Learner(policy, self.state, self.panel.signals, self.alert)
        self.stamp = Stamp(edition.digest, policy.revision)
        self._prices: dict[tuple[str, str], Prices] = {}
        self.floors: dict[tuple[str, str | None], str] = {}
        """By listed family and action."""

    @property
    def is_catching_up(self) -> bool:
        """After our own outage a time-out says nothing about the route, which may have had no way in."""
        return self.wall - self.now > _OUTAGE_SECONDS

    @property
    def approval_lifetime(self) -> float:
        return self.policy.routes.human.approval_ttl if self.policy.routes.human else DAY

    def alert(self, alert: dict[str, Any]) -> None:
        self.out.alert(alert, self.now)

    def rule(self, case: Case, proposal: Proposal) -> Ruling:
        """On a backlog, a grant must hold both when the message was written and now."""
        facts = self.facts(case, proposal)
        ruling = self.authority.rule(proposal, self.now, facts)
        if self.wall == self.now or proposal.action is None:
            return ruling
        return max(ruling, self.authority.rule(proposal, self.wall, facts), key=_strictness)

    def facts(self, case: Case, proposal: Proposal) -> Facts:
        """Those that were looked up for this very action, however long ago."""
        return {
            name: None if it.value is None else read_trusted(it.value)
            for name, it in case.facts.items()
            if it.about == self.lookup_digest(name, proposal)
        }

    def lookup_digest(self, fact: str, proposal: Proposal) -> str:
        settings, action = self.policy.facts.get(fact), proposal.action
        origin = settings and (settings.tools or settings.url)
        return digest_of(canonical([origin, action and action.model_dump()]))[-32:]

    def case(self, agent: str, ref: str) -> Case | None:
        return CASE.get(self.state, agent, ref)

    def case_of_decision(self, agent: str, decision_id: str) -> Case | None:
        return self.case(agent, DecisionId.split(decision_id).ref)

    def save(self, case: Case) -> None:
        if case.subject and case.is_filed != bool(case.proposal):
            case.is_filed, key = not case.is_filed, FILED.key(case.subject, case.agent, case.ref)
            self.state.put(key, _Filed()) if case.is_filed else self.state.delete(key)
        self.state.put(case.key, case, case.due)

    def receipt(self, case: Case, kind: Callable[..., Receipt], **fields: Any) -> None:
        receipt = kind(
            format=FORMAT, time=self.now, policy=self.stamp, proposal_id=case.id, agent=case.agent, **fields
        )
        self.out.receipt(case.id, receipt, case.traceparent)

    def control_receipt(self, key: str | int, **fields: Any) -> None:
        self.out.receipt(key, ControlReceipt(format=FORMAT, time=self.now, policy=self.stamp, **fields))

    def prices(self, case: Case) -> Prices:
        if prices := self._prices.get((case.family, case.level)):
            return prices
        key = self.policy.family_of(case.family)[0], self.level(case.level)
        if key not in self._prices:
            self._prices[key] = Prices.of(self.policy, *key)
        return self._prices[key]

    def level(self, name: str | None) -> str:
        """A level that the policy lacks, or no longer has, counts as the highest."""
        return name if name is not None and name in self._stakes else self.policy.highest_level

    def stake(self, level: str) -> float:
        return self._stakes.get(level, self._highest_stake)

    def has_stake(self, case: Case) -> bool:
        return self._stakes.get(case.level, self._highest_stake) > 0

    def higher(self, level: str, other: str | None) -> str:
        return self.level(other if other and self.stake(other) > self.stake(level) else level)

    def label(self, agent: str) -> str:
        """The agent's name in counts, where made-up names must not multiply."""
        return agent if agent in self.policy.agents else "unlisted"


def _strictness(ruling: Ruling) -> tuple[bool, bool, int]:
    return ruling.verdict == "deny", ruling.verdict == "approval", ruling.approvals


def current_version(case: Case) -> Proposal:
    return Proposal.model_validate(read_trusted(case.in_context))
