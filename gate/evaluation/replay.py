"""Goes through receipts once: which do not add up, and which would go elsewhere under another policy."""

from collections import Counter

import msgspec
from msgspec import Struct

from gate.authority.table import Authority
from gate.evaluation.losses import differences
from gate.evaluation.receipts import Entry
from gate.evaluation.reprice import Repriced, reprice, ruling_of
from gate.messages.inputs import Proposal
from gate.messages.jsontext import read_trusted
from gate.messages.receipts import REPAIR_ROUTES, ROUTES, DecisionReceipt
from gate.messages.record import Record
from gate.policy.model import Policy
from gate.state import State
from gate.store.sqlite import SqliteStore


class Difference(Struct):
    agent: str
    proposal_id: str | int
    decision_id: str
    problems: list[str]


class ChangedDecision(Struct):
    agent: str
    proposal_id: str | int
    family: str
    p_correct: float
    old: str
    new: str


class RouteShift(Struct):
    family: str
    old: str
    new: str
    decisions: int


class WhatIf(Struct):
    """Over first decisions, with exploration set aside on both sides. Losses are means per proposal."""

    decisions: int
    changed: int
    logged_loss: float
    old_routes_loss: float
    """The logged routes at the new policy's stakes and prices, which is the fair baseline for `new_loss`."""
    new_loss: float
    old_reviews: int
    new_reviews: int
    moves: list[RouteShift]
    examples: list[ChangedDecision]
    unpriced_routes: list[str]
    """Repairs that the new policy offers and some receipts know nothing about."""
    actions_as_logged: int = 0
    """Actions whose content was not at hand, so that grants and denials could not be tried on them."""
    no_longer_denied: int = 0
    """They were never scored, so they have no route here."""


class _Routed(Struct):
    decision_id: str = ""
    proposal: msgspec.Raw = msgspec.Raw()


class _WithAction(Struct):
    action: msgspec.Raw = msgspec.Raw()


class Replayed(Struct):
    decisions: int
    differing: int
    differences: list[Difference]
    what_if: WhatIf | None
    format: int = 1


class Replay:
    def __init__(self, policy: Policy | None, most_listed: int) -> None:
        self._policy, self._most_listed = policy, most_listed
        self._result = Replayed(0, 0, [], None)
        self._seen: set[int] = set()
        self._moves: Counter[tuple[str, str, str]] = Counter()
        self._examples: list[ChangedDecision] = []
        self._unpriced: set[str] = set()
        self._logged_loss = self._old_routes_loss = self._new_loss = 0.0
        self._authority = policy and Authority(policy, State(SqliteStore(None)))
        self._actions: dict[str, bytes] = {}
        self._unchanged: set[tuple[str, str | int]] = set()
        self._as_logged = self._no_longer_denied = 0

    def add_content(self, record: Record) -> None:
        """A routed record. It must come before its receipt."""
        if self._policy and record.topic in ROUTES:
            try:
                routed = msgspec.json.decode(record.value, type=_Routed)
                if len(routed.proposal) and len(
                    msgspec.json.decode(routed.proposal, type=_WithAction).action
                ):
                    self._actions[routed.decision_id] = bytes(routed.proposal)
            except (msgspec.MsgspecError, RecursionError) as error:
                raise ValueError(f"is not a valid record of {record.topic}: {error}") from None
        elif not record.topic:
            raise ValueError('is not a receipt, an outcome, an alert or a {"topic", "value"} line')

    def add(self, entry: Entry) -> None:
        if not isinstance(entry, DecisionReceipt):
            return
        result = self._result
        result.decisions += 1
        if problems := list(differences(entry)):
            result.differing += 1
            if len(result.differences) < self._most_listed:
                result.differences.append(
                    Difference(entry.agent, entry.proposal_id, entry.decision_id, problems)
                )
        elif self._policy and self._authority:
            self._decide_again(entry, self._policy, self._authority)

    def result(self) -> Replayed:
        moves, count = self._moves, max(self._moves.total(), 1)
        if self._policy:
            changes = [RouteShift(*move, times) for move, times in moves.most_common() if move[1] != move[2]]
            self._result.what_if = WhatIf(
                decisions=moves.total(),
                changed=sum(it.decisions for it in changes),
                logged_loss=self._logged_loss / count,
                old_routes_loss=self._old_routes_loss / count,
                new_loss=self._new_loss / count,
                old_reviews=sum(times for (_, old, _), times in moves.items() if old == "human"),
                new_reviews=sum(times for (_, _, new), times in moves.items() if new == "human"),
                moves=changes,
                examples=self._examples,
                unpriced_routes=sorted(self._unpriced),
                actions_as_logged=self._as_logged,
                no_longer_denied=self._no_longer_denied,
            )
        return self._result

    def _decide_again(self, decision: DecisionReceipt, policy: Policy, authority: Authority) -> None:
        if (key := hash((decision.decision_id, decision.time))) in self._seen:
            return
        self._seen.add(key)
        content, case = self._actions.pop(decision.decision_id, None), (decision.agent, decision.proposal_id)
        proposal = Proposal.model_validate(read_trusted(content)) if content else None
        route: str | None = decision.route if case in self._unchanged else None
        if decision.step == 1:
            ruling = ruling_of(decision, proposal, authority)
            self._no_longer_denied += decision.operation == "deny" and ruling.verdict != "deny"
            if decision.is_weighed:
                self._as_logged += decision.action is not None and proposal is None
                route = self._count(decision, policy, reprice(decision, policy, ruling))
        if (
            proposal
            and route == "answer"
            and authority.rule(proposal, decision.time, decision.facts).verdict != "deny"
        ):
            authority.spend(proposal, decision.time, decision.facts)
        # While a case goes as it went, a later release uses up budgets and keys here too.
        if proposal and route == decision.intended and route not in ("answer", "declined"):
            self._unchanged.add(case)
        else:
            self._unchanged.discard(case)

    def _count(self, decision: DecisionReceipt, policy: Policy, new: Repriced) -> str:
        old = decision.intended
        self._logged_loss += decision.losses[old]
        self._old_routes_loss += new.loss_of_old_route
        self._new_loss += new.loss
        self._moves[decision.family, old, new.route] += 1
        self._unpriced.update(
            it for it in REPAIR_ROUTES if policy.routes.repair(it) and it not in decision.terms
        )
        if old != new.route and len(self._examples) < self._most_listed:
            names = decision.agent, decision.proposal_id, decision.family
            self._examples.append(ChangedDecision(*names, decision.p_correct, old, new.route))
        return new.route
