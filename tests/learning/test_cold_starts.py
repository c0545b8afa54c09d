"""The false-alarm budget holds from the first label, and that costs no real change its discovery."""

import pytest

from gate.learning.features import CONFIDENCE
from tests.learning.recorded import Replay, Step, read_answers


def answers(right, wrong, confidence=0.99999):
    return [[Step("boolq", {CONFIDENCE: confidence}, at < right)] for at in range(right + wrong)]


@pytest.fixture(scope="module")
def real(shared_data):
    return read_answers(shared_data)


@pytest.mark.parametrize(("late", "audit_rate"), [(200, 0.05), (0, 1.0), (600, 1.0)])
def test_lucky_first_labels_are_no_promise(late, audit_rate):
    """One error in the first 25, which an agent that is 80% right has in one start of 40."""
    for seed in range(4):
        replay = Replay(seed, late, audit_rate=audit_rate)
        for episode in answers(24, 1):
            replay.thread(episode)
        assert not replay.play(answers(4, 1), 300 + late).times("withdrawn")


def test_real_confidence_that_crowds_against_1_withdraws_nobody(real):
    starts = [Replay(seed).play(real["gemini-2.5-flash"], 600) for seed in range(16)]
    assert not any(it.times("withdrawn") for it in starts)


def test_a_slow_decline_that_the_calibrator_follows_is_still_drift():
    replay = Replay(0, late=0, audit_rate=1.0).play(answers(95, 5), 1_700)
    for wrong in range(6, 22):
        replay.play(answers(100 - wrong, wrong), 150)
    assert min(replay.times("withdrawn")) > 1_700


def test_a_real_swap_is_withdrawn_within_its_warning(real):
    replay = Replay(0).play(real["o3-2025-04-16"], 5_000).play(real["Meta-Llama-3.1-8B-Instruct"], 700)
    assert 5_000 < min(replay.times("signal_shift")) < min(replay.times("withdrawn"))


def wrong_steps(traffic, count, thread):
    for _ in range(count):
        traffic.case(lambda _: (0.97, 0.0), thread=thread)


@pytest.fixture
def steady(open_traffic):
    traffic = open_traffic(families={"faq": {"consequence": "low", "breaker": 1_000}})
    traffic.run(200, lambda _: (0.97, 0.97))
    return traffic


def test_one_conversation_that_goes_wrong_is_not_drift_but_several_are(steady):
    wrong_steps(steady, 20, "first")
    assert not steady.events("withdrawn")
    for thread in range(12):
        wrong_steps(steady, 3, f"next-{thread}")
    assert steady.events("withdrawn")


def test_an_agent_cannot_hide_in_one_endless_thread(steady):
    steady.run(250, lambda _: (0.97, 0.97), thread="only")
    wrong_steps(steady, 30, "only")
    assert steady.events("withdrawn")
