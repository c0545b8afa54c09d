"""The calibrator and the detector's bets, below the gate."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.learning.features import CONFIDENCE, Signal, logit, sigmoid
from gate.learning.learner import Learner
from gate.learning.reporting import Reporter
from gate.learning.shiryaev_roberts import DRAFT_STAKES, Detector, bets, tolerated_logit
from gate.learning.trace import Labels, Trace
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.learning.traffic import POLICY

SIGNALS = {
    CONFIDENCE: Signal(1, "probability"),
    "token": Signal(1, "probability"),
    "hedging": Signal(-1, "share", 0.0),
    **{f"unsent-{at}": Signal(0) for at in range(40)},
}


class Pupil:
    def __init__(self):
        self.rng, self.alerts, self._store = random.Random(0), [], SqliteStore(None)
        self._state = State(self._store)
        self.restart(SIGNALS)

    def restart(self, signals):
        self._store.write(self._state.drain())
        self._state = State(self._store)
        self.learner = Learner(policy_from(POLICY).policy, self._state, signals, self.alerts.append)

    def look(self, family="faq", **signals):
        return self.learner.predict_draft(self.learner.scope("bot", None, family, 0.0), [signals])[0]

    def teach(self, chance, family="faq", **signals):
        scope, right = self.learner.scope("bot", None, family, 0.0), self.rng.random() < chance
        trace = Trace(scope, "low", {"1": self.look(family, **signals)}, 1.0, True)
        self.learner.saw_proposal(trace, 0.0)
        self.learner.learn(trace, Labels(right, None, {"1": right}), None, 0.0)

    def weights(self):
        return Reporter(self.learner).agent("bot")["models"]["default"]["families"]["faq"]["weights"]

    def withdrawals(self):
        return [alert for alert in self.alerts if alert["event"] == "withdrawn"]


@pytest.fixture
def pupil():
    return Pupil()


def test_before_any_label_signals_count_in_their_declared_direction(pupil):
    plain = pupil.look(confidence=0.9).p
    assert pupil.look(confidence=0.9, hedging=1.0).p < plain < pupil.look(confidence=0.9, token=0.99).p
    assert pupil.look().p == 0.5
    assert pupil.look(confidence=1.0).p < 0.98


def test_one_surprise_does_not_overturn_the_prior(pupil):
    pupil.teach(0.0, confidence=0.99)
    assert 0.15 < pupil.look(confidence=0.99).p < 0.7


def test_leaving_the_confidence_out_does_not_inherit_the_agents_good_record(pupil):
    for _ in range(300):
        pupil.teach(0.97, confidence=0.5)
    assert pupil.look(confidence=0.5).p > 0.94
    assert pupil.look().p < 0.9


def test_the_nines_of_a_probability_carry_information(pupil):
    truth = {1 - 1e-3: 0.6, 1 - 1e-8: 0.95}
    for _ in range(800):
        token = pupil.rng.choice(list(truth))
        pupil.teach(truth[token], confidence=0.9, token=token)
    for token, chance in truth.items():
        assert pupil.look(confidence=0.9, token=token).p == pytest.approx(chance, abs=0.05)
    assert not any(name.startswith("unsent") for name in pupil.weights())


def test_stating_less_confidence_never_pays(pupil):
    for _ in range(300):
        confidence = pupil.rng.choice((0.3, 0.9))
        pupil.teach(1.1 - confidence, confidence=confidence)
    assert pupil.look(confidence=0.3).p == pupil.look(confidence=0.9).p == pytest.approx(0.5, abs=0.1)


def test_a_new_family_starts_from_the_others_and_then_goes_its_own_way(pupil):
    cold = pupil.look("billing", confidence=0.95).p
    for _ in range(200):
        pupil.teach(0.4, confidence=0.95)
    assert pupil.look("billing", confidence=0.95).p < cold - 0.25
    for _ in range(200):
        pupil.teach(0.95, "billing", confidence=0.95)
    assert pupil.look("billing", confidence=0.95).p > 0.9
    assert pupil.look(confidence=0.95).p < 0.5


def test_it_agrees_with_a_batch_fit(pupil):
    rows, rights = [], []
    for _ in range(500):
        confidence, hedging = pupil.rng.uniform(0.2, 0.98), pupil.rng.random()
        rights.append(pupil.rng.random() < sigmoid(0.5 * logit(confidence) - 2 * hedging + 1))
        rows.append((1, logit(confidence), 2 * hedging))
        pupil.teach(rights[-1], confidence=confidence, hedging=hedging)
    x, fit = np.array(rows), np.zeros(3)
    for _ in range(20):
        p = 1 / (1 + np.exp(-x @ fit))
        fit += np.linalg.solve((x.T * p * (1 - p)) @ x, x.T @ (rights - p))
    assert list(pupil.weights().values()) == pytest.approx(fit, abs=0.15)


def test_dropping_a_signal_from_the_policy_refits_the_rest_and_is_not_drift(pupil):
    for _ in range(600):
        hedging = pupil.rng.choice((0.0, 1.0))
        pupil.teach(
            0.85 - 0.5 * hedging, pupil.rng.choice(("faq", "billing")), confidence=0.9, hedging=hedging
        )
    assert pupil.look(confidence=0.9).p > 0.75
    pupil.restart({CONFIDENCE: SIGNALS[CONFIDENCE]})
    assert pupil.look(confidence=0.9).p == pytest.approx(
        0.6, abs=0.1
    )  # a refit from stored curvature is approximate
    for _ in range(400):
        pupil.teach(0.6, confidence=0.9)
    assert list(pupil.weights()) == ["base", "confidence"]
    assert not pupil.withdrawals()


def test_restarts_change_no_prediction():
    steady, restarted = Pupil(), Pupil()
    for at in range(150):
        for pupil in (steady, restarted):
            signals = {"confidence": 0.9, "hedging": at % 3 / 2} | ({"token": 0.9999} if at > 60 else {})
            pupil.teach(0.9 if at < 100 else 0.0, ("faq", "billing")[at % 2], **signals)
        if at % 7 == 0:
            restarted.restart(SIGNALS)
        assert steady.look(confidence=0.8) == restarted.look(confidence=0.8)
    assert steady.withdrawals() and steady.alerts == restarted.alerts


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-21, 21), st.floats(0, 20), st.floats(-10, 10), st.floats(0, 1))
def test_no_bet_gains_on_average_while_the_error_is_tolerated(error_logit, sd, base_logit, share):
    edge = tolerated_logit(error_logit, sd)
    error = share * sigmoid(edge)
    if_wrong, if_right = (bets(wrong, error_logit, edge, base_logit) for wrong in (True, False))
    for won, lost in zip(if_wrong, if_right, strict=True):
        assert won >= 1 >= lost >= 0
        assert error * won + (1 - error) * lost <= 1 + 1e-9


def test_false_alarms_at_the_edge_of_the_band_keep_to_the_bound():
    rng, detector, alarms = random.Random(0), Detector(), 0
    edge = sigmoid(tolerated_logit(-1.5, 0.0))
    factors = {wrong: bets(wrong, -1.5, logit(edge), -1.0) for wrong in (True, False)}
    for _ in range(30_000):
        detector.update(factors[rng.random() < edge])
        if detector.evidence >= 200:
            detector, alarms = Detector(), alarms + 1
    assert 30 < alarms <= 30_000 / 200


def test_the_stakes_add_no_more_evidence_than_the_guarantee_allows():
    detector = Detector()
    detector.update([1 + 1e-9] * len(DRAFT_STAKES), DRAFT_STAKES)
    assert detector.evidence == pytest.approx(1)


def test_the_audits_of_a_warning_do_not_become_the_new_normal():
    state = State(SqliteStore(None))
    learner = Learner(policy_from(POLICY | {"audit_rate": 0.05}).policy, state, SIGNALS, print)
    scope = learner.scope("bot", None, "faq", 0.0)

    def snapshots_after(labels, audit_probability):
        for _ in range(labels):
            look = learner.predict_draft(scope, [{CONFIDENCE: 0.9}])[0]
            trace = Trace(scope, "low", {"1": look}, audit_probability, True)
            learner.learn(trace, Labels(True, None, {"1": True}), None, 0.0)
        return sum(change.key.startswith("learn.snapshot") for change in state.drain())

    assert snapshots_after(24, 0.05) == 0 and snapshots_after(1, 0.05) == 1
    assert snapshots_after(40, 1.0) == 0
    assert snapshots_after(1, 0.05) == 1
