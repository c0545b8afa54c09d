"""A monitor panel on the test policy, with no controller around it."""

from gate.messages.inputs import Proposal
from gate.monitors.panel import Panel
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.support.desk import POLICY, START


class Bench:
    def __init__(self, plugins=None, **changes):
        self.policy = policy_from(POLICY | changes).policy
        self.store = SqliteStore(None)
        self.state = State(self.store)
        self.panel = Panel(self.policy, self.state, plugins)

    def assess(self, is_draft=True, thread_failures=0, **fields):
        proposal = Proposal.model_validate({"id": 1, "agent": "bot", **fields})
        return self.panel.read(proposal, START, is_draft=is_draft, thread_failures=thread_failures)

    def readings(self, **fields):
        assessment = self.assess(**fields)
        assert not assessment.failed
        return assessment.readings

    def reading(self, **fields):
        [reading] = self.readings(**fields)
        return reading

    def signals(self, **fields):
        return self.reading(**fields).signals

    def blockers(self, **fields):
        """The codes of all the findings that forbid the answer."""
        assessment = self.assess(**fields)
        assert not assessment.failed
        findings = [*assessment.findings, *(it for reading in assessment.readings for it in reading.findings)]
        return [it.code for it in findings if it.blocks]
