"""Makes past first decisions again under another policy, for `gate replay` and for a dry run."""

from collections import Counter

from msgspec import Struct

from gate.authority.ruling import Ruling
from gate.controller.pricing import NO_STAKE
from gate.evaluation.losses import differences
from gate.evaluation.past import Past
from gate.evaluation.reprice import has_stake, reprice
from gate.evaluation.rulings import Rulings, Unjudged
from gate.messages.receipts import ENDINGS, REPAIR_ROUTES, DecisionReceipt, RulingEntry
from gate.messages.refusals import NEVER_RAN
from gate.policy.load import Edition
from gate.policy.model import Policy


class ChangedDecision(Struct):
    agent: str
    proposal_id: str | int
    family: str
    p_correct: float
    old: str
    new: str
    action: str | None
    why: str
    """The new ruling and its rules, where that changed. Else it is the prices."""


class RouteShift(Struct):
    family: str
    old: str
    new: str
    decisions: int


class RulingShift(Struct):
    agent: str
    action: str | None
    old: str
    new: str
    decisions: int


class NotJudged(Struct):
    cause: str
    why: str
    action: str | None
    decisions: int


class WhatIf(Struct):
    """Over first decisions, with exploration set aside. Losses are means over those that were weighed."""

    not_judged: list[NotJudged] = []
    decisions: int = 0
    """Those that were judged."""
    changed: int = 0
    changed_of_other_policies: int = 0
    """Of those: made under another policy than the old one, which may itself have changed them."""
    logged_loss: float = 0
    old_routes_loss: float = 0
    """The logged routes at the new policy's stakes and prices, which is the fair baseline for `new_loss`."""
    new_loss: float = 0
    old_reviews: int = 0
    new_reviews: int = 0
    moves: list[RouteShift] = []
    rulings: list[RulingShift] = []
    examples: list[ChangedDecision] = []
    unpriced_routes: list[str] = []
    """Repairs that the new policy offers and some receipts know nothing about."""
    reviews_saved: dict[str, int] = {}
    """By the grant that now covers them."""
    actions_as_logged: int = 0
    """Of those not judged: actions whose content was not at hand."""
    no_longer_denied: int = 0


def what_if(past: Past, new: Edition, old: Edition | None = None, most_listed: int = 0) -> WhatIf:
    """With `old`, a ruling that nothing bears on is known to stay, even where its action is not at hand."""
    rulings, tally = Rulings(new, old), _Tally(new.policy, most_listed, old.digest if old else None)
    unchanged: set[tuple[str, str | int]] = set()
    for decision, proposal in past.decisions():
        case, is_counted = (decision.agent, decision.proposal_id), decision.time >= past.since
        route: str | None = decision.route if case in unchanged else None
        if decision.step == 1:
            is_sound = not any(differences(decision))
            ruling = rulings.of(decision, proposal) if is_sound else Unjudged.inconsistent
            route = (tally if is_counted else _Tally(new.policy, 0)).add(
                decision, ruling
            ) or decision.intended
        # In shadow mode the agent made the call, whatever the gate would have said.
        if decision.reason not in NEVER_RAN if decision.shadow else route == "answer":
            rulings.release(decision, proposal)
        # While a case goes as it went, a later release uses up budgets and keys here too.
        if route == decision.intended and route not in ENDINGS and not decision.shadow:
            unchanged.add(case)
        else:
            unchanged.discard(case)
    return tally.result()


class _Tally:
    def __init__(self, policy: Policy, most_listed: int, old_digest: str | None = None) -> None:
        self._old_digest = old_digest
        self._policy, self._most_listed, self._sums, self._weighed = policy, most_listed, WhatIf(), 0
        self._moves: Counter[tuple[str, str, str]] = Counter()
        self._rulings: Counter[tuple[str, str | None, str, str]] = Counter()
        self._unjudged: Counter[tuple[Unjudged, str | None]] = Counter()
        self._saved: Counter[str] = Counter()
        self._unpriced: set[str] = set()

    def add(self, decision: DecisionReceipt, ruling: Ruling | Unjudged) -> str | None:
        """Returns the new route, if that can be told."""
        if isinstance(ruling, Unjudged):
            self._unjudged[ruling, decision.action] += 1
            return None
        logged, why = decision.authority, "prices"
        if logged and (logged.verdict, logged.approvals) != (ruling.verdict, ruling.approvals):
            why = _in_words(ruling)
            self._rulings[decision.agent, decision.action, _in_words(logged), why] += 1
            self._sums.no_longer_denied += logged.verdict == "deny" and ruling.verdict != "deny"
        old = decision.intended
        new = self._reprice(decision, ruling) if decision.is_weighed else self._by_rule(decision, ruling)
        if new is None:
            self._unjudged[Unjudged.never_scored, decision.action] += 1
            return None
        self._moves[decision.family, old, new] += 1
        if old != new and self._old_digest not in (None, decision.policy.digest):
            self._sums.changed_of_other_policies += 1
        if old == "human" != new and ruling.verdict == "allow":
            self._saved.update(ruling.rules)
        if old != new and len(self._sums.examples) < self._most_listed:
            names = decision.agent, decision.proposal_id, decision.family
            self._sums.examples.append(
                ChangedDecision(*names, decision.p_correct, old, new, decision.action, why)
            )
        return new

    def result(self) -> WhatIf:
        sums, moves, weighed = self._sums, self._moves, max(self._weighed, 1)
        sums.not_judged = [
            NotJudged(cause.name, cause.value, action, count)
            for (cause, action), count in self._unjudged.most_common()
        ]
        sums.actions_as_logged = sum(it.decisions for it in sums.not_judged if it.cause == "no_action")
        sums.moves = [RouteShift(*move, count) for move, count in moves.most_common() if move[1] != move[2]]
        sums.rulings = [RulingShift(*shift, count) for shift, count in self._rulings.most_common()]
        sums.decisions, sums.changed = moves.total(), sum(it.decisions for it in sums.moves)
        sums.old_reviews = sum(count for (_, old, _), count in moves.items() if old == "human")
        sums.new_reviews = sum(count for (_, _, new), count in moves.items() if new == "human")
        sums.unpriced_routes, sums.reviews_saved = sorted(self._unpriced), dict(self._saved)
        sums.logged_loss /= weighed
        sums.old_routes_loss /= weighed
        sums.new_loss /= weighed
        return sums

    def _reprice(self, decision: DecisionReceipt, ruling: Ruling) -> str:
        new = reprice(decision, self._policy, ruling)
        self._weighed += 1
        self._sums.logged_loss += decision.losses[decision.intended]
        self._sums.old_routes_loss += new.loss_of_old_route
        self._sums.new_loss += new.loss
        offered = (it for it in REPAIR_ROUTES if self._policy.routes.repair(it))
        self._unpriced.update(it for it in offered if it not in decision.terms)
        return new.route

    def _by_rule(self, decision: DecisionReceipt, ruling: Ruling) -> str | None:
        """For a proposal that was never scored."""
        if ruling.verdict == "deny" or (decision.operation != "deny" and decision.reason != NO_STAKE):
            return "declined" if ruling.verdict == "deny" else decision.route
        action = self._policy.actions.get(decision.action or "")
        if action and action.verify:
            return "verify"
        if ruling.verdict == "approval":
            return "human" if self._policy.routes.human else "declined"
        return None if has_stake(decision, self._policy) else "answer"


def _in_words(ruling: Ruling | RulingEntry) -> str:
    verdict = (
        f"{ruling.approvals} approvals" if ruling.verdict == "approval" and ruling.approvals > 1 else None
    )
    return f"{verdict or ruling.verdict} ({', '.join(ruling.rules) or ruling.reason})"
