"""The answers that a model gives to some cases, judged, and the confidence that it states in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from gate.evaluation.cases import Array
from gate.feedback.cases import Exercise
from gate.feedback.completions import is_right
from gate.feedback.network import Tokens
from gate.feedback.speaker import LEVELS, Speaker

MOST_LOGGED = 8
_BATCH = 64
_FORM_CASES = 8


class Answer(NamedTuple):
    case: int
    prompt: str
    tokens: Tokens
    correct: bool
    weight: float
    """0 for a sampled, known or repaired answer: it says nothing of how often the model is right."""


class GradedAnswers(NamedTuple):
    """One entry for each answer given."""

    case: Array
    correct: Array
    weight: Array
    stated: Array
    likelihood: Array


def answers_to(
    speaker: Speaker, cases: Sequence[Exercise], each: int, random: np.random.Generator
) -> list[Answer]:
    """The distinct ones among `each` of the model's own, or a case's logged ones."""
    prompts = [case.prompt for case in cases if case.answers]
    given = iter(speaker.answer(prompts, each, random) if prompts else ())
    answers = []
    for at, case in enumerate(cases):
        for rank, tokens in enumerate(dict.fromkeys(next(given)) if case.answers else ()):
            correct = is_right(speaker.text_of(tokens), case.answers)
            answers.append(Answer(at, case.prompt, tokens, correct, float(rank == 0)))
        for is_draft in (True, False):
            logged = [it for it in case.logged if bool(it.weight) is is_draft]
            stands_for = max(len(logged) / MOST_LOGGED, 1)
            for place in random.permutation(len(logged))[:MOST_LOGGED]:
                text, correct, weight = logged[place]
                answers.append(Answer(at, case.prompt, speaker.tokens_of(text), correct, weight * stands_for))
    return answers


def missed_answers(speaker: Speaker, cases: Sequence[Exercise], given: Sequence[Answer]) -> list[Answer]:
    """The known answer to each case that the model never got right, or it would have nothing to prefer."""
    solved = {it.case for it in given if it.correct}
    return [
        Answer(at, case.prompt, min(map(speaker.tokens_of, case.answers), key=len), True, 0.0)
        for at, case in enumerate(cases)
        if case.answers and at not in solved
    ]


def assess(speaker: Speaker, cases: Sequence[Exercise]) -> GradedAnswers:
    order = sorted(range(len(cases)), key=lambda at: len(cases[at].prompt))  # like lengths pad least
    rows, random = [], np.random.default_rng(0)
    for start in range(0, len(order), _BATCH):
        places = order[start : start + _BATCH]
        answers = answers_to(speaker, [cases[at] for at in places], 1, random)
        answers.sort(key=lambda it: len(it.tokens))
        for part in (answers[at : at + _BATCH // 2] for at in range(0, len(answers), _BATCH // 2)):
            with torch.no_grad():
                scores = speaker.score([it.prompt for it in part], [it.tokens for it in part])
            digits, likelihoods = scores.levels.argmax(-1).tolist(), scores.answer.exp().tolist()
            for it, digit, likelihood in zip(part, digits, likelihoods, strict=True):
                rows.append((places[it.case], it.correct, it.weight, LEVELS[digit], min(likelihood, 1.0)))
    return GradedAnswers(*map(np.array, zip(*sorted(rows, key=lambda row: row[0]), strict=True)))


def form_chance(speaker: Speaker, cases: Sequence[Exercise]) -> float:
    """That the model writes its confidence unasked. `assess` writes the cue for it."""
    answers = answers_to(speaker, cases[:_FORM_CASES], 1, np.random.default_rng(0))[:_FORM_CASES]
    prompts, tokens = [it.prompt for it in answers], [it.tokens for it in answers]
    with torch.no_grad():
        digits = speaker.score(prompts, tokens).levels.argmax(-1).tolist()
        return float(speaker.score(prompts, tokens, digits).form.exp().mean())
