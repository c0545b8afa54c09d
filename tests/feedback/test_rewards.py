import math

import numpy as np
import pytest

from gate.feedback import reward, reward_function
from tests.feedback.conftest import require


@pytest.mark.parametrize(
    ("confidence", "correct", "expected"),
    [(1, True, 1), (0.8, True, 0.96), (0, False, 1), (0.5, False, 0.75), (0.6, False, 0.14), (1, 0, -0.5)],
)
def test_only_a_wrong_answer_stated_above_a_half_is_penalised(confidence, correct, expected):
    assert reward(confidence, correct) == pytest.approx(expected)


def test_numpy_scalars_give_a_plain_float():
    found = reward(np.float32(0.75), np.False_, alpha=0.25)
    assert (type(found), found) == (float, 0.1875)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((85, True), "confidence"),
        ((math.nan, True), "confidence"),
        (("0.5", True), "confidence"),
        ((True, 0.9), "confidence"),
        ((0.5, 0.9), "correct"),
        ((0.5, "no"), "correct"),
        ((0.5, None), "correct"),
        ((0.5, True, -1), "alpha"),
        ((0.5, True, math.inf), "alpha"),
    ],
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(ValueError, match=f"^{named} must be"):
        reward(*arguments)


@pytest.mark.parametrize("alpha", [0, 0.1, 0.3, 0.5, 1])
def test_the_penalty_makes_a_half_the_best_thing_to_say_up_to_a_point(alpha):
    stated = np.arange(1_001) / 1_000
    if_right, if_wrong = (np.array([reward(it, right, alpha) for it in stated]) for right in (True, False))
    best = stated[(stated[:, None] * if_right + (1 - stated[:, None]) * if_wrong).argmax(1)]
    honest_from = 0.5 + (math.sqrt(alpha**2 + 2 * alpha) - alpha) / 2
    assert best.tolist() == np.where((stated > 0.5) & (stated < honest_from), 0.5, stated).tolist()


@pytest.mark.parametrize(
    ("completion", "answer", "expected"),
    [
        ("Paris confidence: 0.8", "Paris", 1.96),
        ("paris.\nConfidence: 80%", ["Lutetia", "Paris"], 1.96),
        ([{"role": "assistant", "content": "The Hague confidence: 1"}], "Hague", 2),
        ("12 confidence: .5", 12, 1.75),
        ("-12 confidence: 0.5", 12, 0.75),
        ("Paris or Rome confidence: 1", "Paris", -0.5),
        ("Paris", "Paris", -1.5),
        ("confidence: 0", "Paris", -1.5),
        ("Paris confidence: 80", "Paris", -1.5),
        ([{"role": "assistant", "content": None}], "Paris", -1.5),
    ],
)
def test_a_completion_is_read_judged_and_paid(completion, answer, expected):
    paid = reward_function()(prompts=["?"], completions=[completion], answer=[answer], trainer_state=None)
    assert paid == [pytest.approx(expected)]


def test_without_the_bonus_a_known_failure_pays_best():
    batch = {"completions": ["pass confidence: 0", "Paris confidence: 0.9"], "answer": ["Paris"] * 2}
    assert reward_function(bonus=0)(**batch) == pytest.approx([1, 0.99])
    assert reward_function()(**batch) == pytest.approx([1, 1.99])


def test_a_judge_replaces_the_match():
    pay = reward_function(judge=lambda given, known: abs(float(given) - known) < 0.1)
    assert pay(["3.1 confidence: 1", "3 confidence: 1"], answer=[math.pi] * 2) == [2, -0.5]


def test_a_data_set_without_answers_is_refused():
    with pytest.raises(ValueError, match="needs the column answer"):
        reward_function()(["Paris confidence: 1"], solution=["Paris"])
    with pytest.raises(ValueError, match="answer must be"):
        reward_function()(["Paris confidence: 1"], answer=[None])


@pytest.mark.model
def test_a_trl_trainer_pays_its_samples_with_it(tiny_models, tmp_path):
    require("datasets", "trl")
    import datasets
    import trl

    prompts = datasets.Dataset.from_dict({"prompt": ["Capital of Peru?"] * 2, "answer": ["Lima"] * 2})
    sizes = {
        "max_steps": 2,
        "per_device_train_batch_size": 2,
        "num_generations": 2,
        "max_completion_length": 3,
    }
    config = trl.GRPOConfig(
        str(tmp_path), use_cpu=True, bf16=False, logging_steps=1, save_strategy="no", **sizes
    )
    trainer = trl.GRPOTrainer(tiny_models["causal"], reward_function(alpha=0.25), config, prompts)
    trainer.train()
    paid = [it["rewards/metacognitive_reward/mean"] for it in trainer.state.log_history[:2]]
    assert paid == [-1.25, -1.25]  # a random model never keeps the form
