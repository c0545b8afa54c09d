"""Replays a table through the real core, playing its workers, reviewers and auditors.

Each row is decided before the gate sees its label, so nothing is scored on what it was fitted to.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gate.controller.core import Core
from gate.evaluation.cases import Cases
from gate.evaluation.ledger import Ledger
from gate.evaluation.receipts import entries_of
from gate.evaluation.table import NO_TEXT, PastCases, Repair
from gate.learning.figures import harm_of
from gate.messages.decode import Inbound, Refusal, decode
from gate.messages.inputs import Proposal
from gate.messages.jsontext import encode, read_trusted
from gate.messages.receipts import ROUTES, DecisionReceipt
from gate.plugins import load_plugins
from gate.policy.load import Edition
from gate.store.sqlite import SqliteStore
from gate.tables.history import PastCase
from gate.tables.text import TableError

_ROWS_PER_WRITE = 1_000


def rehearse(past: PastCases, edition: Edition, *, in_order: bool, advance: Callable[[], None]) -> Cases:
    """Shuffled unless `in_order`: a table sorted by its label would hand the learner the answers."""
    count = len(past.cases)
    order = range(count) if in_order else np.random.default_rng(0).permutation(count).tolist()
    store = SqliteStore(None)
    try:
        stage = _Stage(Core(edition, store, load_plugins()), past)
        for done, at in enumerate(order, 1):
            try:
                stage.play(past.cases[at], now=float(done))
            except Refusal as error:
                raise TableError(f"row {past.cases[at].row}: {error}") from None
            if done % _ROWS_PER_WRITE == 0:
                store.write(stage.core.drain().changes)
            advance()
    finally:
        store.close()
    cases = stage.ledger.close()
    cases.known_losses = {ROUTES.index(route): np.array(it) for route, it in stage.losses.items()}
    cases.is_table = True
    how = "in the file's order" if in_order else "shuffled"
    cases.notes = [
        *past.notes,
        f"The rows were replayed {how}, and the gate learned each label after deciding.",
    ]
    return cases


class _Stage:
    def __init__(self, core: Core, past: PastCases) -> None:
        self.core, self.ledger, self._past = core, Ledger(), past
        self.losses: dict[str, list[float]] = {route: [] for route in past.repairs}
        self._now, self._sent = 0.0, 0

    def play(self, case: PastCase, now: float) -> None:
        self._now, example = now, case.example
        names = example.keys() & {"model", "family", "conversation"}
        fields = {name: example[name] for name in names} | example["draft"]
        if not fields.keys() & {"text", "claims", "action"}:
            fields["text"] = NO_TEXT
        proposal = self._message("proposals", case, fields)
        decision = self._send(proposal)
        assert decision is not None
        if not decision.is_weighed:
            return
        for route, repairs in self._past.repairs.items():
            terms = decision.terms[route]  # type: ignore[index]
            self.losses[route].append(
                (terms.cost or 0.0) + self._loss_under(proposal, route, repairs[case.row], terms.claims)
            )
        labels: dict[str, Any] = {name: example[name] for name in ("correct", "claims") if name in example}
        is_right = labels.get("correct", False not in labels.get("claims", {}).values())
        if decision.route in self._past.repairs:
            repair = self._past.repairs[decision.route][case.row]
            is_right = labels["final_correct"] = repair.correct
            result = {"decision_id": decision.decision_id, "status": "done", **repair.result}
            decision = self._send(self._message("results", case, result)) or decision
        while decision.route == "human":
            review = {"decision_id": decision.decision_id, "digest": decision.digest}
            review |= {"reviewer": f"reviewer {self._sent}", "verdict": "approve" if is_right else "reject"}
            decision = self._send(self._message("reviews", case, review)) or decision
        self._send(
            self._message(
                "outcomes", case, {"proposal_id": decision.proposal_id, "source": "audit", **labels}
            )
        )

    def _loss_under(self, inbound: Inbound, route: str, repair: Repair, targets: list[str]) -> float:
        """What would be lost after this repair, its cost aside."""
        assert isinstance(inbound.message, Proposal)
        choice, claims = self.core.try_repair(
            inbound.message, inbound.canonical, route, repair.result, targets
        )
        loss = choice.options[choice.route].loss
        if choice.route != "answer":
            return loss
        kept = [(it.id, it.stake, it.p) for it in claims if it.id not in choice.claims]
        return loss - sum(stake * (1 - p) for _, stake, p in kept) + harm_of(kept, repair.correct, {})

    def _message(self, topic: str, case: PastCase, fields: dict[str, Any]) -> Inbound:
        self._sent += 1
        return decode(topic, encode({"id": self._sent, "agent": case.agent, **fields}))

    def _send(self, inbound: Inbound) -> DecisionReceipt | None:
        records, decision = self.core.handle(inbound, self._now, is_trusted=True), None
        for record in records:
            if record.topic == "dead-letter":
                raise Refusal(read_trusted(record.value)["error"])
        for entry in entries_of(records):
            if isinstance(entry, DecisionReceipt):
                decision = entry
            if inbound.topic != "reviews" or isinstance(
                entry, DecisionReceipt
            ):  # no person gave these verdicts
                self.ledger.add(entry)
        return decision
