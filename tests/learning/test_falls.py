"""A model that got worse is named without a judge, even where its confidence says so honestly."""

import pytest

from gate.learning.features import CONFIDENCE
from tests.learning.recorded import Replay, Step, read_answers


def work(family, confidence, right, times=1):
    return times * [[Step(family, {CONFIDENCE: confidence}, at < right)] for at in range(100)]


GOOD, WORSE = work("boolq", 0.95, 92), work("boolq", 0.8, 78)


def falls(replay):
    return [alert for _, alert in replay.alerts if alert["cause"] == "accuracy_fell"]


def standing_falls(replay):
    return replay.status()["falls"]


@pytest.fixture
def fallen():
    never = {"outcomes_per_false_alarm": 10**9}
    return Replay(1, late=50, audit_rate=0.25, withdrawal=never).play(GOOD, 1_500).play(WORSE, 600)


def test_a_fall_is_named_with_both_levels_and_lasts_until_accuracy_is_back(fallen):
    [alert] = falls(fallen)
    assert alert["event"] == "warning"
    assert alert["evidence"]["accuracy_before"] == pytest.approx(0.92, abs=0.04)
    assert alert["evidence"]["accuracy"] == pytest.approx(0.78, abs=0.08)
    assert [it["id"] for it in standing_falls(fallen.play(WORSE, 2_000))] == [alert["hold"]]
    assert not standing_falls(fallen.play(GOOD, 3_000))
    assert len(fallen.times("resolved")) == len(falls(fallen)) == 1


def test_an_accepted_level_is_the_one_that_the_next_fall_is_measured_from(fallen):
    fallen.learner.reinstate("agent", None, None, None, "ana", 0.0, hold_id=falls(fallen)[0]["hold"])
    assert not standing_falls(fallen.play(WORSE, 1_500))
    _, second = falls(fallen.play(work("boolq", 0.6, 58), 600))
    assert second["evidence"]["accuracy_before"] == pytest.approx(0.78, abs=0.05)


def test_a_harder_mix_of_families_is_no_fall_even_under_a_warning():
    before = work("boolq", 0.95, 95, times=4) + work("lsat_ar", 0.7, 60)
    after = work("boolq", 0.85, 95) + work("lsat_ar", 0.6, 60, times=4)
    replay = Replay(0, late=50, audit_rate=0.25).play(before, 1_500).play(after, 1_200)
    assert replay.times("signal_shift") and not falls(replay)


def test_a_real_swap_of_eight_points_is_told(shared_data):
    real = read_answers(shared_data)
    replay = Replay(0).play(real["gemini-2.5-flash"], 6_000).play(real["Meta-Llama-3.1-70B-Instruct"], 1_000)
    assert min(replay.times("accuracy_fell") + replay.times("withdrawn")) > 6_000
