"""A new model name starts from its predecessor's calibration, less sure of it, and is audited more."""

import pytest

from gate.learning.features import CONFIDENCE, logit
from tests.learning.recorded import Replay, Step
from tests.learning.test_falls import GOOD, falls, work
from tests.learning.traffic import broken

OVERCONFIDENT = work("boolq", 0.99, 80) + work("sciq", 0.7, 95)


def look(replay, model, family="boolq", confidence=0.99, action=None):
    scope = replay.learner.scope("agent", model, family, float(replay.proposals))
    return replay.learner.predict_draft(scope, [{CONFIDENCE: confidence}], action)[0]


def test_it_predicts_the_same_and_is_less_sure():
    replay = Replay(0, late=0, audit_rate=1.0).play(OVERCONFIDENT, 800, "v1")
    for family, confidence in (("boolq", 0.99), ("sciq", 0.7)):
        old, new = (look(replay, it, family, confidence) for it in ("v1", "v2"))
        assert logit(new.p) == pytest.approx(logit(old.p), abs=0.1)
        assert new.sd > 1.5 * old.sd


def test_a_tool_keeps_the_trust_that_it_had_earned_and_no_more():
    steps = [[Step("boolq", {CONFIDENCE: 0.5}, at < 97, "refund")] for at in range(100)]
    replay = Replay(0, late=0, audit_rate=1.0, actions={"refund": {}, "wire": {}}).play(steps, 300, "v1")
    for action in ("refund", "wire"):
        old, new = (look(replay, it, confidence=0.5, action=action).p for it in ("v1", "v2"))
        assert new == pytest.approx(old, abs=0.01) and (new > 0.9) == (action == "refund")


def test_new_names_get_more_audits_but_leave_half_of_the_reserve_to_warnings():
    replay = Replay(0, late=0).play(GOOD, 1_000, "v1")
    reserve, labels = replay.status()["audit_reserve"], replay.outcomes
    assert replay.play(GOOD, 100, "v2").outcomes - labels == 100
    for version in range(3, 8):
        replay.play(GOOD, 100, f"v{version}")
    assert 299 < replay.status()["audit_reserve"] < reserve
    assert not replay.alerts


def test_a_worse_version_is_named_beside_its_predecessor():
    replay = Replay(0, late=50, audit_rate=0.25).play(GOOD, 1_500, "v1")
    [alert] = falls(replay.play(work("boolq", 0.8, 78), 600, "v2"))
    assert (alert["model"], alert["evidence"]["predecessor"]) == ("v2", "v1")


def test_a_better_version_is_later_measured_against_itself():
    never = {"outcomes_per_false_alarm": 10**9}
    replay = Replay(0, late=0, audit_rate=0.5, withdrawal=never).play(work("boolq", 0.8, 78), 800, "v1")
    assert not replay.play(GOOD, 900, "v2").alerts
    [alert] = falls(replay.play(work("boolq", 0.7, 78), 500, "v2"))
    assert alert["evidence"]["accuracy_before"] == pytest.approx(0.92, abs=0.04)


def test_nothing_is_taken_from_a_withdrawn_model_or_given_to_history(open_traffic):
    traffic, alone = open_traffic(), open_traffic()
    traffic.run(100, model="v1")
    example = {"model": "past", "family": "billing", "draft": {"confidence": 0.9}, "correct": True}
    for it in (traffic, alone):
        it.control("calibrate", examples=[example])
    traffic.run_until("withdrawn", 150, broken, model="v1")
    traffic.run(40, broken, model="v1")
    traffic.propose(model="v2")
    assert traffic.family(model="v1")["weights"] and not traffic.family(model="v2")["weights"]
    assert traffic.family("billing", "past")["weights"] == alone.family("billing", "past")["weights"]
