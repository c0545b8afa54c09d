"""Goes through receipts once: which do not add up, and which would go elsewhere under another policy."""

from collections import Counter

from msgspec import Struct

from gate.evaluation.receipts import Decision, Entry
from gate.evaluation.recompute import differences
from gate.evaluation.reprice import reprice
from gate.messages.outputs import REPAIR_ROUTES
from gate.policy.model import Policy


class Difference(Struct):
    agent: str
    proposal_id: str | int
    decision_id: str
    problems: list[str]


class Change(Struct):
    agent: str
    proposal_id: str | int
    family: str
    p_correct: float
    old: str
    new: str


class Move(Struct):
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
    moves: list[Move]
    examples: list[Change]
    unpriced_routes: list[str]
    """Repairs that the new policy offers and some receipts know nothing about."""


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
        self._examples: list[Change] = []
        self._unpriced: set[str] = set()
        self._logged_loss = self._old_routes_loss = self._new_loss = 0.0

    def add(self, entry: Entry) -> None:
        if not isinstance(entry, Decision):
            return
        result = self._result
        result.decisions += 1
        if problems := list(differences(entry)):
            result.differing += 1
            if len(result.differences) < self._most_listed:
                result.differences.append(
                    Difference(entry.agent, entry.proposal_id, entry.decision_id, problems)
                )
        elif self._policy and entry.step == 1 and entry.is_weighed:
            self._reprice(entry, self._policy)

    def result(self) -> Replayed:
        moves, count = self._moves, max(self._moves.total(), 1)
        if self._policy:
            changes = [Move(*move, times) for move, times in moves.most_common() if move[1] != move[2]]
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
            )
        return self._result

    def _reprice(self, decision: Decision, policy: Policy) -> None:
        if (key := hash((decision.decision_id, decision.time))) in self._seen:
            return
        self._seen.add(key)
        old, new = decision.intended, reprice(decision, policy)
        self._logged_loss += decision.losses[old]
        self._old_routes_loss += new.loss_of_old_route
        self._new_loss += new.loss
        self._moves[decision.family, old, new.route] += 1
        self._unpriced.update(
            it for it in REPAIR_ROUTES if policy.routes.repair(it) and it not in decision.terms
        )
        if old != new.route and len(self._examples) < self._most_listed:
            names = decision.agent, decision.proposal_id, decision.family
            self._examples.append(Change(*names, decision.p_correct, old, new.route))
