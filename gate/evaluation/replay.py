"""Finds the receipts that do not add up."""

from msgspec import Struct

from gate.evaluation.losses import differences
from gate.evaluation.receipts import Entry
from gate.evaluation.what_if import WhatIf
from gate.messages.receipts import DecisionReceipt


class Difference(Struct):
    agent: str
    proposal_id: str | int
    decision_id: str
    problems: list[str]


class Replayed(Struct):
    decisions: int = 0
    differing: int = 0
    differences: list[Difference] = []
    what_if: WhatIf | None = None
    format: int = 1

    def add(self, entry: Entry, most_listed: int) -> None:
        if not isinstance(entry, DecisionReceipt):
            return
        self.decisions += 1
        if problems := list(differences(entry)):
            self.differing += 1
            if len(self.differences) < most_listed:
                self.differences.append(
                    Difference(entry.agent, entry.proposal_id, entry.decision_id, problems)
                )
