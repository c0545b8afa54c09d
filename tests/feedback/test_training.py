"""Real training steps: on tiny random models for the mechanics, and on a pretrained one for the effect."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gate.feedback.cases import Exercise, Logged
from gate.feedback.quiz import quiz
from gate.feedback.settings import Recipe
from tests.feedback.conftest import write_rows

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("tiny_models")]

PROMPTS = ["Who?", "What is the capital of Peru, please?", "Two and two?"]
SMALL = ("--batch", 2, "--answer-tokens", 3)


@pytest.fixture(params=["causal", "seq2seq"])
def settings(request, tiny_models):
    return Recipe(tiny_models[request.param], answer_tokens=4)


@pytest.fixture
def questions(tmp_path):
    return write_rows(
        tmp_path / "quiz.jsonl", [{"prompt": it.prompt, "answer": it.answers} for it in quiz(30)]
    )


def load(folder):
    import transformers as hf

    is_seq2seq = hf.AutoConfig.from_pretrained(folder).is_encoder_decoder
    model = (hf.AutoModelForSeq2SeqLM if is_seq2seq else hf.AutoModelForCausalLM).from_pretrained(folder)
    return model, hf.AutoTokenizer.from_pretrained(folder), is_seq2seq


def test_answers_and_scores_equal_those_of_the_plain_model_one_prompt_at_a_time(settings):
    import torch

    from gate.feedback.speaker import Speaker

    speaker, (model, tokenizer, is_seq2seq) = Speaker(settings), load(settings.model)
    given = speaker.answer(PROMPTS, 3, np.random.default_rng(0))
    assert all(len(set(it)) > 1 for it in given)
    answers = [it[1][:size] for size, it in enumerate(given)]
    scores = speaker.score(PROMPTS, answers, [8] * 3)
    ending = [*speaker.network.tokens(" confidence: 0."), *tokenizer.convert_tokens_to_ids(["8", "5"])]
    for at, prompt in enumerate(PROMPTS):
        read = tokenizer(prompt, return_tensors="pt").input_ids
        assert tuple(model.generate(read, max_new_tokens=4)[0, -4:].tolist()) == given[at][0]
        written = torch.tensor([[*answers[at], *ending, tokenizer.eos_token_id]])
        if is_seq2seq:
            loss = model(read, labels=written).loss
        else:
            loss = model(torch.cat([read, written], 1), labels=torch.cat([read * 0 - 100, written], 1)).loss
        whole = scores.answer[at] + scores.form[at] + scores.levels[at, 8]
        assert whole.item() == pytest.approx(-loss.item() * written.shape[1], abs=1e-3)


@pytest.mark.parametrize(
    ("alpha", "chance", "best"), [(0, 0.25, 0.25), (0, 0.65, 0.65), (0.5, 0.65, 0.45), (0.5, 0.95, 0.95)]
)
def test_the_loss_is_least_at_the_confidence_with_the_most_expected_reward(alpha, chance, best):
    import torch

    from gate.feedback.objective import confidence_loss, reward_table
    from gate.feedback.speaker import LEVELS

    levels, table = torch.zeros(10, requires_grad=True), reward_table(alpha)
    optimiser = torch.optim.LBFGS([levels], max_iter=100)

    def loss():
        optimiser.zero_grad()
        (
            value := confidence_loss(levels.expand(2, -1), table) @ torch.tensor([1 - chance, chance])
        ).backward()
        return value

    optimiser.step(loss)
    assert LEVELS[levels.argmax()] == best


def test_logged_answers_teach_a_preference_and_a_confidence_for_each(settings):
    from gate.feedback.speaker import Speaker
    from gate.feedback.training import TrainingRun

    speaker = Speaker(settings)
    case = Exercise("Capital of Peru?", logged=[Logged("Lima", True), Logged("Rome", False)])
    answers = [speaker.tokens_of(it.text) for it in case.logged]

    def leads():
        scores = speaker.score([case.prompt] * 2, answers)
        high = scores.levels[:, 5:].logsumexp(1) - scores.levels[:, :5].logsumexp(1)
        return np.array([(it[0] - it[1]).item() for it in (scores.answer, high)])

    before, run = (
        leads(),
        TrainingRun(speaker, [case], replace(settings, steps=15, batch=1, learning_rate=0.01)),
    )
    for _ in range(15):
        run.advance()
    assert (leads() > before).all()


def test_a_few_steps_move_a_pretrained_model_towards_stating_a_confidence(feedback, questions, tmp_path):
    def surprise(folder):
        model, tokenizer, _ = load(folder)
        texts = {"text": "Zoe has the apple. Who has the apple?", "text_target": "Zoe confidence: 0.85"}
        return model(**tokenizer(**texts, return_tensors="pt")).loss.item()

    result = feedback("train", questions, "--out", tmp_path / "out", "--steps", 6, *SMALL)
    assert result.exit_code == 0 and "Step 6 of 6" in result.stderr and "after" in result.stdout
    assert surprise(tmp_path / "out") < 0.92 * surprise(Recipe.model)


def test_a_resumed_run_ends_with_the_same_weights(feedback, questions, tiny_models, tmp_path, monkeypatch):
    from gate.feedback.training import TrainingRun

    def train(folder, *more):
        options = ("--model", tiny_models["seq2seq"], "--steps", 6, "--checkpoint-every", 2, *SMALL, *more)
        return feedback("train", questions, "--out", tmp_path / folder, "--selection", "difficulty", *options)

    def interrupted(run, advance=TrainingRun.advance):
        if run.step == stop:
            raise KeyboardInterrupt
        return advance(run)

    assert "fails to write its confidence" in train("whole").stderr
    with monkeypatch.context() as patch:
        patch.setattr(TrainingRun, "advance", interrupted)
        for stop in (3, 5):  # so that it resumes before the selection, and after it
            assert train("parts").exit_code != 0, stop
    assert "was made with --seed 0" in train("parts", "--seed", 1).stderr
    assert "Resuming after step 4" in train("parts").stderr
    whole, parts, untrained = (
        np.concatenate([weight.detach().ravel() for weight in load(it)[0].parameters()])
        for it in (tmp_path / "whole", tmp_path / "parts", tiny_models["seq2seq"])
    )
    assert abs(whole - parts).max() < 1e-5 < 1e-3 < abs(whole - untrained).max()
    assert "is not empty, and has no checkpoint" in train("parts").stderr
    (tmp_path / "parts/checkpoint.safetensors").write_text("cut short")
    assert "is damaged" in train("parts").stderr


def test_what_cannot_be_trained_is_named(feedback, questions, tiny_models, tmp_path):
    def error(rows, model=tiny_models["causal"]):
        file = write_rows(tmp_path / "cases.jsonl", rows)
        result = feedback("train", file, "--out", tmp_path / "out", "--model", model)
        assert result.exit_code == 2
        return result.stderr

    assert "too long for the model's 64 tokens" in error([{"prompt": "word " * 60, "answer": "a"}])
    assert "more than --answer-tokens" in error([{"prompt": "?", "answer": "word " * 20}])
    assert f"cannot load the model {tmp_path}" in error([{"prompt": "?", "answer": "a"}], tmp_path)
    assert "30 prompts are too few" in feedback("compare", questions, "--model", tiny_models["causal"]).stderr


def test_a_comparison_grades_every_arm_at_one_budget(feedback, questions, tiny_models):
    options = ("--model", tiny_models["seq2seq"], "--steps", 2, "--seeds", 1, "--held-out", 4, *SMALL)
    result = feedback("compare", questions, *options, "--json")
    assert [(it["training"], it["source"]) for it in json.loads(result.stdout)] == [
        *(
            (training, source)
            for training in ("none", "correctness")
            for source in ("stated", "token probability", "token probability, scaled")
        ),
        *((f"metacognitive, {it}", "stated") for it in ("difficulty", "uncertainty", "random")),
    ]
    assert "Step 6 of 6" in result.stderr
    assert "On 4 validation prompts" in feedback("compare", questions, *options, "--validation").stdout
