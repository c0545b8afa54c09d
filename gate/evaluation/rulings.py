"""What another policy's authority would rule on a past decision, or why that cannot be told."""

from contextlib import suppress
from enum import StrEnum
from typing import Any

from gate.authority.conditions import Facts, Gap, values_at
from gate.authority.request import Unreadable
from gate.authority.ruling import Ruling
from gate.authority.table import Authority
from gate.messages.content import Action
from gate.messages.inputs import Proposal
from gate.messages.receipts import DecisionReceipt
from gate.policy.conditions import steps_of
from gate.policy.load import Edition
from gate.policy.model import Policy
from gate.policy.rules import Grant, Rule
from gate.state import State
from gate.store.sqlite import SqliteStore

_OF_THE_AGENT = ("unlisted_agent", "family_not_allowed", "model_not_allowed")
_OF_THE_CONTENT = ("not_canonical", "conflicting_fields", "repeated_idempotency_key")
_NAMES = {"id", "agent", "action", "model", "family", "starts", "expires", "approvals"}


class Unjudged(StrEnum):
    no_action = "rules read the action's arguments, which are not at hand"
    no_fact = "rules read a fact, or a field of it, that the receipt may not have kept"
    no_history = "rules count earlier releases, some of which are not at hand"
    never_scored = "they would no longer be denied or plainly allowed, and were never scored"
    inconsistent = "their receipts do not add up"


class Rulings:
    """Its budgets, keys and threads start empty, and fill with `release`."""

    def __init__(self, new: Edition, old: Edition | None) -> None:
        self._policy, self._authority = new.policy, fresh_authority(new.policy)
        self._known = {it.digest: (it.policy, fresh_authority(it.policy)) for it in (old, new) if it}
        by_name = {
            section: [it for it in getattr(new.policy, section) if _reads_only_names(it)]
            for section in ("grants", "denials")
        }
        self._by_name = fresh_authority(new.policy.model_copy(update=by_name))
        self._unseen_in_threads: set[int] = set()
        self._unseen_writes_in_threads: set[int] = set()
        self._unseen_actions: set[tuple[str, str | None]] = set()

    def of(self, decision: DecisionReceipt, proposal: Proposal | None) -> Ruling | Unjudged:
        by_name = self._by_name.rule(_named(decision), decision.time)
        if decision.action is None or by_name.reason in _OF_THE_AGENT:
            return by_name
        if by_name.reason == "denied" and not by_name.is_for_want_of_knowledge:
            return by_name
        rules = self._authority.rules_for(decision.agent, decision.action)
        if proposal is None:
            found = self._without_content(decision, by_name, rules)
        else:
            found = self._with_content(decision, proposal, rules)
        return (self._as_logged(decision, rules) or found) if isinstance(found, Unjudged) else found

    def release(self, decision: DecisionReceipt, proposal: Proposal | None) -> None:
        if proposal is not None:
            with suppress(Unreadable):  # in shadow mode it ran all the same
                self._authority.spend(proposal, decision.time, self._facts(decision, proposal)[0])
        elif decision.action is not None:
            self._unseen_in_threads.add(hash((decision.agent, decision.thread)))
            if self._policy.has_stake(decision.action):
                self._unseen_writes_in_threads.add(hash((decision.agent, decision.thread)))
            self._unseen_actions.add((decision.agent, decision.action))

    def _without_content(
        self, decision: DecisionReceipt, by_name: Ruling, rules: list[Rule]
    ) -> Ruling | Unjudged:
        reading = [it for it in rules if not _reads_only_names(it)]
        is_settled = by_name.verdict == "allow" and all(isinstance(it, Grant) for it in reading)
        action = self._policy.actions.get(decision.action or "")
        may_be_unreadable = (action and (action.amount_from or action.resource_from)) or (
            decision.authority and decision.authority.reason in _OF_THE_CONTENT
        )
        return by_name if (is_settled or not reading) and not may_be_unreadable else Unjudged.no_action

    def _with_content(
        self, decision: DecisionReceipt, proposal: Proposal, rules: list[Rule]
    ) -> Ruling | Unjudged:
        facts, is_whole = self._facts(decision, proposal)
        ruling = self._authority.rule(proposal, decision.time, facts)
        if ruling.verdict == "deny" and not ruling.is_for_want_of_knowledge:
            return ruling
        if self._rests_on_unseen_calls(decision, rules) or (
            (decision.agent, decision.action) in self._unseen_actions
            and any(isinstance(it, Grant) and it.budget for it in rules)
        ):
            return Unjudged.no_history
        # What is unknown never helps, so what is allowed without a fact is allowed with it.
        return ruling if is_whole or ruling.verdict == "allow" else Unjudged.no_fact

    def _rests_on_unseen_calls(self, decision: DecisionReceipt, rules: list[Rule]) -> bool:
        """An earlier call in the thread may meet an `after`, and a write may outdate a tool's result."""
        if decision.thread is None:
            return False
        thread = hash((decision.agent, decision.thread))
        uses = (use for rule in rules for it in rule.when for _, use in it.references())
        return (thread in self._unseen_in_threads and any(it.after for it in rules)) or (
            thread in self._unseen_writes_in_threads
            and any(self._policy.facts[str(steps_of(it.fact)[0])].tools for it in uses)
        )

    def _facts(self, decision: DecisionReceipt, proposal: Proposal) -> tuple[Facts, bool]:
        """And whether they are all that the rules read."""
        if not self._policy.facts:
            return {}, True
        action = decision.action or ""
        recalled = self._authority.recall(proposal).facts if proposal.conversation is not None else {}
        conditions = (it for rule in self._authority.rules_for(decision.agent, action) for it in rule.when)
        paths = {steps_of(use.fact) for it in conditions for _, use in it.references()}
        logged = set(self._policy.facts_for(action)) - recalled.keys()
        lost = {path[0] for path in paths if path[0] in logged and not self._was_kept(decision, path)}
        return {name: decision.facts.get(name) for name in logged - lost} | recalled, not lost

    def _was_kept(self, decision: DecisionReceipt, path: tuple[Any, ...]) -> bool:
        """A receipt has only the fields that its own policy tested."""
        if path[0] not in decision.facts:
            return False
        if known := self._known.get(decision.policy.digest):
            if known[0].facts.get(path[0]) != self._policy.facts[path[0]]:
                return False
            if known[0] is self._policy or any(path[: len(it)] == it for it in known[0].tested_facts):
                return True
        # An object or a list may have lost some of its parts.
        values = values_at(decision.facts, path)
        return decision.facts[path[0]] is None or all(
            it is not None and type(it) not in (Gap, dict, list) for it in values
        )

    def _as_logged(self, decision: DecisionReceipt, rules: list[Rule]) -> Ruling | None:
        """Where the decision's own policy is known, and says the same of this action."""
        known, logged, name = self._known.get(decision.policy.digest), decision.authority, decision.action
        if not (known and logged and name) or logged.reason in _OF_THE_AGENT:
            return None
        old, new = (
            (it.actions.get(name), [it.facts[fact] for fact in it.facts_for(name)])
            for it in (known[0], self._policy)
        )
        if old != new or known[1].rules_for(decision.agent, name) != rules:
            return None
        return Ruling(logged.verdict, logged.reason, logged.rules, logged.approvals)


def fresh_authority(policy: Policy) -> Authority:
    return Authority(policy, State(SqliteStore(None)))


def _reads_only_names(rule: Rule) -> bool:
    return all(name in _NAMES or value == type(rule).model_fields[name].default for name, value in rule)


def _named(decision: DecisionReceipt) -> Proposal:
    """As much of the proposal as its receipt has."""
    family = decision.named_family or decision.family
    return Proposal.model_construct(
        id=decision.proposal_id,
        agent=decision.agent,
        model=decision.model,
        family=family,
        action=None if decision.action is None else Action.model_construct(name=decision.action),
    )
