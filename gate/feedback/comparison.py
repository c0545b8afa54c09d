"""Trains on the metacognitive reward and on correctness alone, at one budget, and grades every run alike."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gate.evaluation.cases import Array
from gate.feedback.answers import GradedAnswers, assess
from gate.feedback.cases import Exercise, FeedbackError, split
from gate.feedback.grading import Grade, gate_loss, grade, platt_scaled
from gate.feedback.settings import CaseChoice, Recipe
from gate.feedback.speaker import Speaker
from gate.feedback.training import TrainingRun

UNTRAINED, CORRECTNESS = "none", "correctness"
STATED, TOKENS, SCALED = "stated", "token probability", "token probability, scaled"


class TrainingResult(NamedTuple):
    training: str
    source: str
    """Of the confidence."""
    seed: int | None
    grade: Grade
    gate_loss: float


class TrainingComparison:
    """The cases fall in four parts: for the test, for validation, to fit the scaling, and to train on."""

    def __init__(self, cases: list[Exercise], held_out: int, *, is_validation: bool) -> None:
        if not all(case.answers for case in cases):
            raise FeedbackError("a comparison judges new answers, so every prompt needs its answer")
        rest, test = split(cases, held_out)
        rest, validation = split(rest, held_out)
        self.to_train, self.to_scale = split(rest, held_out // 2)
        self.held_out = validation if is_validation else test
        if not self.to_train:
            raise FeedbackError(
                f"{len(cases):,} prompts are too few: give over 2.5 times --held-out, which is {held_out:,}"
            )

    def results(
        self, speaker: Speaker, settings: Recipe, seeds: int, advance: Callable[[float], None]
    ) -> Iterator[TrainingResult]:
        def train(run: TrainingRun, until: int) -> None:
            while run.step < until:
                advance(run.advance())

        speaker.network.set_weights()
        yield from self._graded(speaker, UNTRAINED, None)
        for seed in range(seeds):
            seeded = replace(settings, seed=seed, selection=CaseChoice.RANDOM)
            train(TrainingRun(speaker, self.to_train, replace(seeded, alpha=None)), settings.steps)
            yield from self._graded(speaker, CORRECTNESS, seed)
            train(run := TrainingRun(speaker, self.to_train, seeded), settings.random_steps)
            shared = run.snapshot()  # the selections differ only from here on
            for selection in CaseChoice:
                run.restore(shared)
                run.selection = selection
                train(run, settings.steps)
                yield from self._graded(speaker, f"metacognitive, {selection}", seed)

    def _graded(self, speaker: Speaker, training: str, seed: int | None) -> Iterator[TrainingResult]:
        seen = assess(speaker, self.held_out)
        confidences = {STATED: seen.stated}
        if training in (UNTRAINED, CORRECTNESS):  # never taught to state one, they get their best chance too
            known = assess(speaker, self.to_scale)
            confidences[TOKENS] = seen.likelihood
            confidences[SCALED] = platt_scaled(seen.likelihood, known.likelihood, known.correct)
        for source, confidence in confidences.items():
            found = grade(confidence, seen.correct, seen.weight)
            yield TrainingResult(training, source, seed, found, self._gate_loss(confidence, seen))

    def _gate_loss(self, confidence: Array, seen: GradedAnswers) -> float:
        return gate_loss(confidence, seen.correct, [self.held_out[at].family for at in seen.case])


def steps_of(settings: Recipe, seeds: int) -> int:
    chosen = settings.steps - settings.random_steps
    return seeds * (settings.steps + settings.random_steps + len(CaseChoice) * chosen)
