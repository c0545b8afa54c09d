"""Days of an agent's traffic through a real gate, with a truth that the test knows."""

import json
import random
from contextlib import closing

import msgspec
import pytest

from gate.evaluation.receipts import entry_of
from gate.report.journal import Journal
from gate.report.statement import statement_of

DAY = 86_400
TRADING = {"audit_rate": 0.3, "unit": "EUR", "agents": {"bot": {}, "other-bot": {"shadow": True}}}


def trade(desk, count, days, seed=0):
    """Reviews label the doubtful drafts, and audits are answered a day late. Returns the ids of the wrong."""
    rng, wrong = random.Random(seed), set()
    for day in range(days):
        late = []
        for number in range(count // days):
            id, is_doubtful = f"p{seed}-{day}-{number}", rng.random() < 0.15
            is_right = rng.random() > (0.45 if is_doubtful else 0.03)
            wrong |= set() if is_right else {id}
            fields = {"id": id, "model": rng.choice(["old", "new"]), "family": rng.choice(["chat", "orders"])}
            if is_doubtful:
                emitted = desk.credit(500, confidence=0.55, **fields)
                desk.review(emitted.decision, "approve" if is_right else "reject")
                desk.outcome(id, is_right, "review")
                continue
            agent = "other-bot" if rng.random() < 0.1 else "bot"
            first = emitted = desk.propose(agent=agent, **fields)
            while emitted.decisions and (route := emitted.decision["route"]) not in ("answer", "declined"):
                if route == "human":
                    emitted = desk.review(emitted.decision, "approve" if is_right else "reject")
                    desk.outcome(id, is_right, "review")
                else:
                    emitted = desk.result(emitted.decision, text="Delivery takes two days.", confidence=0.999)
            late += [(id, is_right, agent)] * first.receipt["audited"]
        if day < days - 1:
            desk.wait(DAY)
        for id, is_right, agent in late:
            desk.outcome(id, is_right, agent=agent, final_correct=is_right)
    return wrong


def reported(log, selection):
    """What `gate report` makes of the receipts."""
    with closing(Journal(selection)) as journal:
        for receipt in log.on("receipts"):
            journal.add(entry_of("receipts", json.dumps(receipt).encode()))
        return statement_of(journal)


def assert_same(found, expected, path=""):
    found, expected = msgspec.to_builtins(found), msgspec.to_builtins(expected)
    if isinstance(expected, dict | list):
        assert found is not None and len(found) == len(expected), path
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key], f"{path}.{key}")
    else:
        assert found == pytest.approx(expected, abs=1e-4), path
