"""The parts of training that need no torch."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from gate.extras import install_command
from gate.feedback.cases import Exercise, Logged, read_cases, split
from gate.feedback.grading import gate_loss, grade, platt_scaled
from gate.feedback.quiz import quiz
from gate.feedback.settings import CaseChoice, select


def test_neither_the_reward_nor_the_commands_import_torch():
    script = "import gate.feedback, gate.cli.feedback, sys; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout
    assert "gate.cli.training" in modules.split()
    assert not {"torch", "transformers", "safetensors"} & set(modules.split())


def test_without_the_extra_the_command_says_what_to_install(feedback, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    result = feedback("compare")
    assert result.exit_code == 2 and install_command("feedback") in result.stderr


def test_rows_are_gathered_by_prompt(tmp_path):
    (tmp_path / "cases.csv").write_text(
        "Prompt,answer,completion,label,weight,version\n"
        "2+2?,4\n2+2?,four\nPeru?,,Cusco confidence: 0.9,no,4,draft\nPeru?,,Lima,yes,4,final\n"
    )
    assert read_cases(tmp_path / "cases.csv") == [
        Exercise("2+2?", ("4", "four")),
        Exercise("Peru?", logged=[Logged("Cusco", False, 4), Logged("Lima", True, 0)]),
    ]


def test_answers_may_be_numbers(tmp_path):
    (tmp_path / "cases.jsonl").write_text('{"prompt": "Half of 3?", "answer": [1.5, "3/2"]}')
    assert read_cases(tmp_path / "cases.jsonl")[0].answers == ("1.5", "3/2")


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ('{"prompt": "?", "chosen": "a", "rejected": "b"}', "train on the export's rewards.jsonl"),
        ('{"answer": "a"}', "row 1: needs a prompt"),
        ('{"prompt": "?", "completion": "a"}', "needs an answer, or a completion and its label"),
        ('{"prompt": "?", "answer": {}}', "answer must be"),
        ('{"prompt": "?", "completion": "a", "label": true, "weight": -1}', "weight must be a positive"),
        ('{"prompt": "?", "completion": "a", "label": true, "version": "final"}', "no draft"),
        ('{"prompt": "?", "answer": 1}\n{"prompt": "?", "completion": "a", "label": 1}', "keep one kind"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_named(feedback, tmp_path, content, error):
    (tmp_path / "cases.jsonl").write_text(content)
    result = feedback("train", tmp_path / "cases.jsonl", "--out", tmp_path / "model")
    assert result.exit_code == 2 and error in result.stderr


def test_the_held_out_prompts_depend_on_no_order():
    cases = quiz(500)
    rest, held_out = split(cases, 100)
    assert held_out == split(cases[::-1], 100)[1]
    assert len({it.prompt for it in rest + held_out}) == 500


def test_each_selection_favours_its_own_kind_of_case():
    stated, likelihood = np.tile([0.05, 0.95], 500), np.linspace(1, 0, 1_000)
    chosen = {
        how: np.array(select(how, 1_000, 200, lambda: (stated, likelihood), np.random.default_rng(0)))
        for how in CaseChoice
    }
    assert {len(set(it)) for it in chosen.values()} == {200}
    assert sorted(chosen[CaseChoice.UNCERTAINTY]) == list(range(800, 1_000))
    assert 0.85 < np.mean(stated[chosen[CaseChoice.DIFFICULTY]] < 0.5) < 1
    assert 0.4 < np.mean(stated[chosen[CaseChoice.RANDOM]] < 0.5) < 0.6


def test_the_scaling_is_logistic_regression():
    random = np.random.default_rng(0)
    odds = random.normal(2, 2, 1_000)
    scores, correct = 1 / (1 + np.exp(-odds)), random.logistic(size=1_000) < odds / 2 - 1
    expected = LogisticRegression(C=1e6).fit(odds[:, None], correct).predict_proba(odds[:, None])[:, 1]
    assert platt_scaled(scores, scores, correct) == pytest.approx(expected, abs=0.002)


def test_a_grade_by_hand():
    found = grade(np.array([0.9, 0.9, 0.2]), np.array([True, False, False]), np.array([1, 1, 2]))
    assert found == pytest.approx((0.25, 0.55, 0.3, 0.225, 5 / 6))


def test_the_gate_loses_less_on_a_confidence_that_tells():
    correct, families = np.arange(200) % 2 == 0, ["default"] * 200
    telling, blind = np.where(correct, 0.95, 0.05), np.full(200, 0.5)
    assert gate_loss(telling, correct, families) < 0.7 * gate_loss(blind, correct, families)
