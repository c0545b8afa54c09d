"""The authority table: who may do what. It is default-deny, and knows nothing of confidence."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from gate.authority.budgets import Budgets
from gate.authority.conditions import Facts
from gate.authority.matching import DenialMatcher, GrantMatcher, names_match
from gate.authority.releases import Releases
from gate.authority.request import Reader, Request, Unreadable
from gate.authority.ruling import Ruling
from gate.authority.spelling import is_action_name, is_plain_name, skeleton
from gate.authority.tool_results import Recalled, recall
from gate.messages.content import Action
from gate.messages.inputs import Proposal
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.policy.rules import ActionRule, Grant, Rule
from gate.state import Kind, State

_NO_ACTION = Ruling("allow", "no_action")
_UNLISTED_ACTION = ActionRule()
_MOST_RULES_NAMED = 5


class KeyUse(msgspec.Struct, array_like=True):
    """An idempotency key that an open case holds, or that a release has used."""

    proposal_id: str
    is_spent: bool


_KEY_USE = Kind("idempotency", KeyUse)


class _Row(NamedTuple):
    """All that concerns one agent and one action."""

    rule: ActionRule
    reader: Reader
    denials: list[DenialMatcher]
    grants: list[GrantMatcher]
    """Those that need the fewest approvals come first."""
    most_approvals: int
    has_budget: bool = False


class _Cover(msgspec.Struct):
    grant: Grant | None
    """The first grant that covers the request and has room, else the first that covers it."""
    has_room: bool
    objections: list[str]


class Authority:
    def __init__(self, policy: Policy, state: State) -> None:
        self._policy = policy
        self._state = state
        self._budgets = Budgets(state, policy.retention)
        self._releases = Releases(state, policy.retention)
        self._skeletons = {skeleton(name): name for name in policy.actions}
        rules = (*policy.grants, *policy.denials)
        self._purposes = frozenset(name for rule in rules for name in rule.purpose or ())
        models = (name for agent in policy.agents.values() for name in agent.models or ())
        known_names = self._purposes.union(policy.families, models)
        self._grants: dict[str, list[GrantMatcher]] = defaultdict(list)
        self._denials: dict[str, list[DenialMatcher]] = defaultdict(list)
        for grant in sorted(policy.grants, key=lambda grant: grant.approvals or 0):
            granter = GrantMatcher(grant, self._releases)
            for agent in agents_named(policy, grant.agent):
                self._grants[agent].append(granter)
        for denial in policy.denials:
            denier = DenialMatcher(denial, known_names, self._releases)
            for agent in _agents_denied(policy, denial.agent):
                self._denials[agent].append(denier)
        self._unlisted_reader = Reader(_UNLISTED_ACTION)
        self._rows: dict[tuple[str, str], _Row] = {}  # listed actions only, so the policy bounds it

    def rule(self, proposal: Proposal, now: float, facts: Facts | None = None) -> Ruling:
        """What may become of this version now. It changes nothing."""
        agent = self._policy.agents.get(proposal.agent)
        if agent is None:
            return Ruling("deny", "unlisted_agent", detail="the policy does not list this agent")
        if agent.families is not None and (proposal.family or DEFAULT_FAMILY) not in agent.families:
            return Ruling("deny", "family_not_allowed", detail="the agent must name one of its families")
        if agent.models is not None and proposal.model not in agent.models:
            return Ruling("deny", "model_not_allowed", detail="the agent must name one of its models")
        if proposal.action is None:
            return _NO_ACTION
        try:
            row, request = self._read(proposal, proposal.action, facts or {})
        except Unreadable as error:
            return Ruling("deny", error.args[0], detail=error.args[1])
        denial = _denial(row, request, now) if row.denials else None
        if denial and denial.verdict == "deny":
            return denial
        if (key := _idempotency_key(proposal)) and not self._is_available(key, proposal):
            return Ruling("deny", "repeated_idempotency_key", detail="its idempotency key is taken")
        if row.rule is _UNLISTED_ACTION:
            return Ruling("approval", "unlisted_action", detail="the policy does not list this action")
        permission = _permission(row, self._cover(row, proposal.agent, request, now))
        return denial._replace(approvals=permission.approvals) if denial else permission

    def recall(self, proposal: Proposal, *, is_revised: bool = False) -> Recalled:
        """The facts that this version's conversation gives."""
        return recall(self._policy, proposal, self._releases, is_revised=is_revised)

    def rules_for(self, agent: str, action: str) -> list[Rule]:
        row = self._row(agent, action)
        return [*(it.denial for it in row.denials), *(it.grant for it in row.grants)]

    def reserve(self, proposal: Proposal) -> None:
        """Reserve this version's idempotency key until `free` or `spend`."""
        if (key := _idempotency_key(proposal)) and _KEY_USE.get_by_digest(self._state, *key) is None:
            self._state.put(_KEY_USE.digest_key(*key), KeyUse(str(proposal.id), is_spent=False))

    def free(self, proposal: Proposal) -> None:
        """This version will never be released."""
        key = _idempotency_key(proposal)
        if key and _KEY_USE.get_by_digest(self._state, *key) == KeyUse(str(proposal.id), is_spent=False):
            _KEY_USE.delete_by_digest(self._state, *key)

    def spend(self, proposal: Proposal, now: float, facts: Facts | None = None) -> None:
        """This version, which `rule` did not deny, is released: use up its key, charge its grant, note it."""
        if proposal.action is None:
            return
        if key := _idempotency_key(proposal):
            _KEY_USE.delete_by_digest(self._state, *key)
            use = KeyUse(str(proposal.id), is_spent=True)
            self._state.put(_KEY_USE.digest_key(*key), use, due=now + self._policy.retention)
        has_budget = self._row(proposal.agent, proposal.action.name).has_budget
        if not has_budget and proposal.thread is None:
            return
        row, request = self._read(proposal, proposal.action, facts or {})
        if has_budget and (grant := self._cover(row, proposal.agent, request, now).grant):
            self._budgets.charge(grant, proposal.agent, request, now)
        if proposal.thread is not None:
            self._releases.add(request, proposal.action.name, now)

    def note_failure(self, proposal: Proposal, now: float) -> None:
        """This released action had no effect, so no grant's `after` may rest on it."""
        if proposal.action is not None and proposal.thread is not None:
            with suppress(Unreadable):  # under a later policy
                _, request = self._read(proposal, proposal.action, {})
                self._releases.add(request, proposal.action.name, now, has_failed=True)

    def _read(self, proposal: Proposal, action: Action, facts: Facts) -> tuple[_Row, Request]:
        if action.name not in self._policy.actions:
            if not is_action_name(action.name):
                raise Unreadable("not_canonical", "the action's name is not made of plain ASCII words")
            if listed := self._skeletons.get(skeleton(action.name)):
                raise Unreadable("not_canonical", f"the action's name is another spelling of {listed!r}")
        if action.purpose and action.purpose not in self._purposes and not is_plain_name(action.purpose):
            raise Unreadable("not_canonical", "the purpose is neither plain ASCII nor one that a rule names")
        row = self._row(proposal.agent, action.name)
        return row, row.reader.read(action, proposal, facts)

    def _row(self, agent: str, action: str) -> _Row:
        if row := self._rows.get((agent, action)):
            return row
        denials = [matcher for matcher in self._denials.get(agent, ()) if matcher.concerns(action)]
        rule = self._policy.actions.get(action)
        if rule is None:
            return _Row(_UNLISTED_ACTION, self._unlisted_reader, denials, [], 1)
        grants = [it for it in self._grants.get(agent, ()) if names_match(it.grant.action, action)]
        most_approvals = max([rule.approvals, *(it.grant.approvals or 1 for it in grants)])
        has_budget = any(it.grant.budget for it in grants)
        row = self._rows[agent, action] = _Row(
            rule, Reader(rule), denials, grants, most_approvals, has_budget
        )
        return row

    def _cover(self, row: _Row, agent: str, request: Request, now: float) -> _Cover:
        spent: Grant | None = None
        objections: list[str] = []
        for matcher in row.grants:
            grant = matcher.grant
            objection = matcher.objection(request, now)
            if objection is None:
                budget = self._budgets.exceeded(grant, agent, request, now)
                if budget is None:
                    return _Cover(grant, True, objections)
                objection = f"has no room in its budget per {budget.per:,.10g} s"
                spent = spent or grant
            objections.append(f"{grant.id} {objection}")
        return _Cover(spent, False, objections)

    def _is_available(self, key: tuple[str, str], proposal: Proposal) -> bool:
        use = _KEY_USE.get_by_digest(self._state, *key)
        return use is None or (use.proposal_id == str(proposal.id) and not use.is_spent)


def agents_named(policy: Policy, names: list[str] | None) -> list[str]:
    """The listed agents that a rule's `agent` stands for."""
    if names is not None and not any("*" in name for name in names):
        return [name for name in dict.fromkeys(names) if name in policy.agents]
    return [agent for agent in policy.agents if names_match(names, agent)]


def _agents_denied(policy: Policy, names: list[str] | None) -> list[str]:
    """A slip of case or punctuation in an agent's name must not switch a denial off."""
    slips = {skeleton(name) for name in names or () if name not in policy.agents and "*" not in name}
    meant = [agent for agent in policy.agents if skeleton(agent) in slips] if slips else []
    return list(dict.fromkeys(agents_named(policy, names) + meant))


def _idempotency_key(proposal: Proposal) -> tuple[str, str] | None:
    if proposal.action is None or proposal.action.idempotency_key is None:
        return None
    return proposal.agent, str(proposal.action.idempotency_key)


def _denial(row: _Row, request: Request, now: float) -> Ruling | None:
    found = {it: fields for it in row.denials if (fields := it.unknowns(request, now)) is not None}
    if not found:
        return None
    if certain := _ids(it for it, fields in found.items() if not fields):
        return Ruling("deny", "denied", certain, detail=f"it falls under the rule {', '.join(certain)}")
    if lacking := [it for it, fields in found.items() if not it.is_for_a_person(request, fields)]:
        name, field = lacking[0].denial.id, found[lacking[0]][0]
        detail = f"{name} cannot be ruled out: {field} is missing, of the wrong type or not plainly spelt"
        return Ruling("deny", "denied", _ids(lacking), detail=detail, is_for_want_of_knowledge=True)
    detail = f"the gate cannot tell whether the shell line runs what {', '.join(_ids(found))} denies"
    return Ruling("approval", "may_be_denied", _ids(found), detail=detail)


def _ids(denials: Iterable[DenialMatcher]) -> tuple[str, ...]:
    return tuple(it.denial.id for it in denials)[:_MOST_RULES_NAMED]


def _permission(row: _Row, cover: _Cover) -> Ruling:
    grant = cover.grant
    rules = (grant.id,) if grant else ()
    if grant and cover.has_room:
        approvals = max(row.rule.approvals, grant.approvals or 1)
        if row.rule.irreversible:
            return Ruling("approval", "irreversible", rules, approvals)
        if grant.approvals:
            return Ruling("approval", "approval_required", rules, approvals)
        return Ruling("allow", "granted", rules, approvals)
    # The strictest count, or spoiling a field would be a way round a grant that asks for more reviewers.
    reason = "irreversible" if row.rule.irreversible else "budget_exceeded" if grant else "no_grant"
    detail = "; ".join(cover.objections[:_MOST_RULES_NAMED]) or "no grant names this agent and action"
    return Ruling("approval", reason, rules, row.most_approvals, detail, unmet=detail)
