"""Whatever the core writes in the fault simulation, evaluation must read and agree with."""

import re

import pytest

from gate.evaluation.losses import differences
from gate.evaluation.page import render
from gate.evaluation.receipts import entries_of
from gate.evaluation.reprice import reprice
from gate.evaluation.rulings import Rulings
from gate.evaluation.story import tell
from gate.evaluation.summary import evaluate
from gate.messages.receipts import DecisionReceipt
from gate.policy.load import policy_from
from tests.evaluation.world import cases_of
from tests.simulation.host import simulate


@pytest.mark.parametrize("seed", range(3))
def test_receipts_add_up_and_give_a_report(seed):
    run = simulate(seed)
    edition = policy_from(run.policy)
    rulings = Rulings(edition, None)
    decisions = [it for it in entries_of(run.outputs) if isinstance(it, DecisionReceipt)]
    assert len(decisions) > 50
    for decision in decisions:
        assert not list(differences(decision)), decision
        assert decision.decision_id in "\n".join(tell([decision]))
        if decision.step == 1 and decision.is_weighed and decision.policy.digest == edition.digest:
            again = reprice(decision, edition.policy, rulings.of(decision, None))
            assert again.route == decision.intended, decision
            assert again.loss == pytest.approx(decision.losses[decision.intended]), decision
    evaluation = evaluate(cases_of(run.outputs))
    assert not evaluation.operations.unresolved
    assert not re.search(r"\b(nan|inf)\b", render(evaluation))
