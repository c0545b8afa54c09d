"""`max_error` allows for labels that say late that the agent has changed."""

from collections import deque

import pytest

from gate.learning.error_cap import ErrorCaps, _Account
from gate.learning.trace import Labels, Prediction, Scope, Trace
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.learning.traffic import POLICY

CAP = 0.1


class LateLabels:
    def __init__(self, traffic, late):
        self.traffic, self.released, self._late, self._waiting = traffic, [], late, deque()

    def run(self, count, accuracy):
        """Returns the share that went out with no person."""
        traffic, before = self.traffic, len(self.released)
        for _ in range(count):
            audits, is_right = traffic.audits, traffic.rng.random() < accuracy
            step = traffic.propose(confidence=0.98)
            if step["route"] == "answer":
                self.released.append(is_right)
            elif step["route"] == "human":
                link = {"decision_id": step["decision_id"], "digest": step["digest"]}
                traffic.send("reviews", **link, reviewer="cy", verdict="approve" if is_right else "reject")
            is_labelled = traffic.audits > audits or step["route"] == "human"
            self._waiting.append(is_labelled and (step["proposal_id"], is_right))
            if len(self._waiting) > self._late and (label := self._waiting.popleft()):
                traffic.outcome(*label)
        return (len(self.released) - before) / count

    @property
    def excess(self):
        """The wrong answers beyond those that the cap allows."""
        return self.released.count(False) - CAP * len(self.released)


@pytest.fixture
def capped(open_traffic):
    def open_one(late, **changes):
        traffic = open_traffic(agents={"bot": {}}, **changes)
        traffic.run(150, lambda _: (0.98, 0.98))
        traffic.set_policy(agents={"bot": {"max_error": CAP}}, audit_rate=0.2)
        return LateLabels(traffic, late)

    return open_one


def test_a_fall_that_labels_show_late_stays_under_the_cap(capped):
    desk = capped(late=400)
    assert desk.run(800, 0.98) < desk.run(1_600, 0.98) < 0.6
    desk.run(600, 0.7)
    assert desk.excess <= 0


def test_prompt_labels_hold_nothing_back(capped):
    assert capped(late=20).run(400, 0.98) > 0.95


def test_a_debt_stops_the_answers_until_the_agent_has_been_good_for_long():
    """Bursts put 10% of errors among drafts that are each predicted at 2%, under a cap of 5%."""
    policy = policy_from(POLICY | {"agents": {"bot": {"max_error": 0.05}}}).policy
    caps, scope = ErrorCaps(policy, State(SqliteStore(None)), lambda _: None), Scope("bot", "m", "faq")
    look, waiting, released = Prediction(0.98, 0.0, {}), deque(), []

    def run(count, is_right):
        for _ in range(count):
            trace = Trace(scope, "low", {"1": look}, 1.0, True, draw=1.0, capped_answers=caps.answers(scope))
            if caps.terms(scope, [look], 1.0).is_over:
                caps.saw_refusal(scope)
            else:
                trace.capped_error = caps.charge(scope, [look])
                released.append(is_right)
            waiting.append((trace, Labels(is_right, None, {})))
            if len(waiting) > 200:
                caps.update(*waiting.popleft(), None, is_current=True)

    for _ in range(20):
        run(900, True), run(100, False)
    assert released.count(False) - 0.05 * len(released) < 150
    run(5_000, True)
    assert not caps.terms(scope, [look], 1.0).is_over


@pytest.mark.parametrize(
    ("balance", "share"), [(150, 1), (0, 0.92), (-10, 0.92), (-30, 0.8), (-75, 0.5), (-150, 0)]
)
def test_a_debt_tightens_the_cap_only_by_what_the_margin_does_not(balance, share):
    assert _Account(balance=balance).earnings(CAP) == pytest.approx(share * CAP)


def test_answers_stop_when_no_label_ever_comes(capped):
    desk = capped(late=10**6)
    desk.run(300, 0.98)
    assert len(desk.released) == 12.5 / CAP
