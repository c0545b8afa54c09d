"""The whole policy, and the references between its parts."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from gate.messages.confidence import UNIT_SCALE, Scale
from gate.messages.fields import Input, Name, Probability, Revision
from gate.messages.problems import Problem, suggest
from gate.policy.audiences import SHIPPED, Audience, Term
from gate.policy.conditions import EVERY, steps_of
from gate.policy.fields import DAY, Names, Seconds, bare_names_as_entries
from gate.policy.globs import Glob
from gate.policy.identities import Identity, Roster
from gate.policy.learning import Learning, Withdrawal
from gate.policy.monitoring import FamilyMonitoring, Monitoring, SelfModel
from gate.policy.routes import Cost, RepairTable, Routes
from gate.policy.rules import ActionRule, Denial, Grant
from gate.policy.slow import FACT, Fact, Service

DEFAULT_FAMILY = "default"

FactName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,60}$")]


class Promises(Input):
    max_error: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The most that may be wrong, as a share of the answers that no person saw."""
    min_accuracy: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The agent is withdrawn while its drafts are right less often than this."""


class Family(FamilyMonitoring, Promises):
    consequence: Name | None = None
    """The lowest level of a proposal in this family. Where absent, the highest."""
    breaker: Annotated[int, Field(ge=1)] = 3
    """Failures in one thread after which its proposals go to a person."""
    partial: bool = False
    """Whether the supported claims may be released without the others."""
    gap_cost: Probability = 0.25
    """The share of a claim's stake that is lost by leaving it out of a partial answer."""
    repairs: RepairTable = {}
    """Replaces rows of the policy's `repairs` for this family."""
    audience: Name | None = None
    """Decisions carry this audience's phrase for their probability."""
    reword: bool = False
    """Whether an automatic answer's unearned certainty and needless hedges are replaced."""


class Agent(Identity, Promises):
    families: Names | None = None
    """The families that the agent may name; by default, any. List `default` to allow naming none."""
    models: Names | None = None
    """The models that the agent may name. Where absent, any."""
    confidence_scale: Scale = UNIT_SCALE
    """How the agent states its confidence, if that is not from 0 to 1."""
    self_model: SelfModel | None = None
    """The areas in which the agent is strong, weak or not allowed to work."""
    review_capacity: Annotated[int, Field(ge=0)] | None = None
    """Replaces `routes.human.capacity` for this agent."""
    shadow: bool = False
    """Puts this agent alone in shadow mode."""


class Limits(Input):
    open_cases: Annotated[int, Field(ge=1)] = 5_000_000
    """The most proposals of one agent that may wait for a monitor, a worker or a person."""
    early_outcomes: Annotated[int, Field(ge=0)] = 10_000
    """The most outcomes of one agent that may wait for their proposal."""


class Policy(Input):
    version: Literal[1]
    """The version of the policy's format."""
    revision: Revision = 0
    """Only goes up: the gate keeps the policy that it has when it is given a lower revision."""
    consequences: Annotated[dict[Name, Annotated[float, Field(ge=0, le=1e15)]], Field(min_length=1)]
    """Named levels, each with the loss of one wrong release. With a stake of 0, authority alone decides."""
    unit: Annotated[Name, Field(max_length=20)] | None = None
    """What stakes and costs are counted in, such as EUR, in up to 20 characters. Reports show it."""
    routes: Routes
    """The routes that the gate may use, with their costs and time-outs."""
    agents: dict[Name, Agent]
    """The agents that may propose, by name. A proposal from any other agent is declined."""
    families: dict[Name, Family] = {}
    """The kinds of work, by name. A missing or unlisted family takes the entry `default`."""
    actions: dict[Name, ActionRule] = {}
    """The actions that the gate knows, by name. An unlisted action goes to a person."""
    facts: Annotated[dict[FactName, Fact], Field(max_length=16)] = {}
    """The records that rules can read, such as an order, by name. There may be up to 16."""
    grants: list[Grant] = []
    """The rules that let an action be released without a person's approval."""
    denials: list[Denial] = []
    """The rules that forbid an action. No grant and no reviewer overrides them."""
    reviewers: Roster | None = None
    """Who may send reviews. Without this roster, anyone who can write to the topic may."""
    workers: Roster | None = None
    """Who may send results. Without this roster, anyone who can write to the topic may."""
    outcome_sources: Roster | None = None
    """Who may send outcomes. Without this roster, anyone who can write to the topic may."""
    operators: Roster | None = None
    """Who may send commands. Without this roster, anyone who can write to the topic may."""
    audit_rate: Probability = 0.05
    """The share of proposals that are drawn at random for an audit, which asks for a label."""
    audit_seed: str = ""
    """A secret for the draws. An agent that knows it can tell which ids will be audited."""
    max_rounds: Annotated[int, Field(ge=0, le=20)] = 2
    """The most machine repairs for one proposal, up to 20."""
    max_spend: Cost | None = None
    """The most that the machine repairs of one proposal may cost: a number, or one for each level."""
    retention: Seconds = 30 * DAY
    """How long ids, ended cases and idempotency keys are remembered."""
    content_retention: Seconds | None = None
    """How long content is kept once its case has ended. Where absent or longer, the `retention`."""
    max_message_age: Seconds | None = None
    """How old a signed message may be. The default, half the `retention`, is also the most."""
    shadow: bool = False
    """Puts every agent in shadow mode, in which the gate writes receipts and routes nothing."""
    repairs: RepairTable = {}
    """The repairs to try for each kind of doubt. An entry replaces that row of the default table."""
    audiences: dict[Name, Audience] = {}
    """Phrases for probabilities, surest first. An entry replaces a shipped audience of its name."""
    monitors: Monitoring = Monitoring()
    """The settings of the monitors, which score each claim."""
    learning: Learning = Learning()
    """The settings for exploration and for extra audits."""
    withdrawal: Withdrawal = Withdrawal()
    """When the gate stops answering automatically, and when it starts again."""
    limits: Limits = Limits()
    """The bounds on what one agent may have waiting."""

    _bare_names = field_validator("agents", "families", "actions", mode="before")(bare_names_as_entries)

    @cached_property
    def highest_level(self) -> str:
        return max(self.consequences, key=self.consequences.__getitem__)

    @property
    def content_seconds(self) -> float:
        return min(self.content_retention or self.retention, self.retention)

    def family_of(self, name: str | None) -> tuple[str, Family]:
        """The entry that governs a proposal's family, and its name. Unlisted families share one."""
        if name is not None and name in self.families:
            return name, self.families[name]
        return DEFAULT_FAMILY, self.families.get(DEFAULT_FAMILY, _UNLISTED_FAMILY)

    def is_in_shadow(self, agent: str) -> bool:
        return self.shadow or (agent in self.agents and self.agents[agent].shadow)

    def review_capacity(self, agent: str) -> int:
        human, entry = self.routes.human, self.agents.get(agent)
        if human is None:
            return 0
        return human.capacity if entry is None or entry.review_capacity is None else entry.review_capacity

    @property
    def services(self) -> list[Service]:
        return [*self.monitors.slow.values(), *self.facts.values()]

    def facts_for(self, action: str) -> list[str]:
        return [
            name for name, it in self.facts.items() if any(Glob(each).matches(action) for each in it.actions)
        ]

    @cached_property
    def tested_facts(self) -> set[tuple[Any, ...]]:
        """The paths that rules read, each starting with a fact's name."""
        conditions = (it for rule in (*self.grants, *self.denials) for it in rule.when)
        uses = (use for it in conditions for _, use in it.references())
        # A count needs the items, and none of their fields.
        return {
            steps_of(it.fact) + (EVERY, "") * (it.take == "count" and "[*]" not in it.fact) for it in uses
        }

    def has_stake(self, action: str) -> bool:
        """By the action's own level. Nothing says that an unlisted one is harmless."""
        rule = self.actions.get(action)
        return rule is None or self.consequences[rule.consequence or self.highest_level] > 0

    def audience(self, name: str) -> list[Term]:
        return self.audiences.get(name) or SHIPPED[name]

    def broken_references(self) -> Iterator[Problem]:
        """Levels and audiences that are used but not defined, and costs that leave a level out."""
        if (self.max_message_age or 0) > self.retention / 2:
            text = "must be at most half the retention, or a copy could arrive after its id is forgotten"
            yield Problem(("max_message_age",), text)
        yield from self._broken_checks()
        yield from self._broken_facts()
        known = [*SHIPPED, *self.audiences]
        for name, family in self.families.items():
            if family.audience is None and family.reword:
                yield Problem(("families", name, "reword"), "needs an audience, such as general")
            elif family.audience is not None and family.audience not in known:
                text = f"{family.audience!r} is not one of the audiences{suggest(family.audience, known)}"
                yield Problem(("families", name, "audience"), text)
        levels = self.consequences
        used: list[tuple[tuple[str, ...], str | None]] = []
        used += [(("families", name, "consequence"), it.consequence) for name, it in self.families.items()]
        used += [(("actions", name, "consequence"), it.consequence) for name, it in self.actions.items()]
        costs = {("routes", name, "cost"): getattr(route, "cost", None) for name, route in self.routes}
        for path, cost in [*costs.items(), (("max_spend",), self.max_spend)]:
            if isinstance(cost, dict):
                used += [((*path, level), level) for level in cost]
                if missing := [level for level in levels if level not in cost]:
                    yield Problem(path, f"has no number for {', '.join(missing)}")
        for path, level in used:
            if level is not None and level not in levels:
                yield Problem(path, f"{level!r} is not one of the consequences{suggest(str(level), levels)}")

    def _broken_checks(self) -> Iterator[Problem]:
        for name, action in self.actions.items():
            if action.verify and self.routes.verify is None:
                yield Problem(("actions", name, "verify"), "needs the route verify")
        for section, entries in (("agents", self.agents), ("families", self.families)):
            for name in [name for name, it in entries.items() if it.min_accuracy and not self.audit_rate]:
                yield Problem((section, name, "min_accuracy"), "needs an audit_rate above 0")
        for name in self.monitors.slow:
            if name.startswith(FACT):
                yield Problem(("monitors", "slow", name), f"must not start with {FACT}")

    def _broken_facts(self) -> Iterator[Problem]:
        for section, rules in (("grants", self.grants), ("denials", self.denials)):
            for number, rule in enumerate(rules):
                for at, condition in enumerate(rule.when):
                    for keys, use in condition.references():
                        name, *path = map(str, steps_of(use.fact))
                        place: tuple[str | int, ...] = (section, number, "when", at, *keys, "fact")
                        if name not in self.facts:
                            yield Problem(
                                place, f"{name!r} is not one of the facts{suggest(name, self.facts)}"
                            )
                        elif not (path or use.take or self.facts[name].tools):
                            yield Problem(place, f"must name a field of the fact, such as {name}.status")
        for name, fact in self.facts.items():
            for other in (self.facts.get(it) for it in fact.rests_on):
                if other is None or not other.tools or other.rests_on:
                    text = "can only name a fact that is from a tool, and that names no fact itself"
                    yield Problem(("facts", name, "same"), text)


_UNLISTED_FAMILY = Family()
