"""A whole run: loads the model, trains it with checkpoints, and grades it before and after."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from gate.feedback.answers import assess, form_chance
from gate.feedback.cases import Exercise, FeedbackError, split
from gate.feedback.checkpoints import TrainingCheckpoint
from gate.feedback.grading import Grade, grade
from gate.feedback.settings import Recipe
from gate.feedback.speaker import Speaker
from gate.feedback.training import TrainingRun

Tell = Callable[[str], None]
Progress = Callable[[int, int], AbstractContextManager[Callable[[float], None]]]
"""Takes the steps in all and those done, and gives a function to call with each step's mean reward."""

_MOST_HELD_OUT = 500


def load(settings: Recipe, cases: list[Exercise], tell: Tell) -> tuple[Speaker, list[Exercise]]:
    """With the cases that the model can read, and could get right."""
    tell(f"Loading {settings.model}.")
    speaker = Speaker(settings)
    for is_usable, fault in (
        (speaker.fits, f"too long for the model's {speaker.network.most_tokens:,} tokens"),
        (speaker.can_answer, f"answered in more than --answer-tokens {settings.answer_tokens}"),
    ):
        if not (usable := list(filter(is_usable, cases))):
            raise FeedbackError(f"every prompt is {fault}")
        if len(usable) < len(cases):
            tell(f"Left out {len(cases) - len(usable):,} prompt(s) {fault}.")
        cases = usable
    tell(f"Training on the {speaker.network.device} device.")
    return speaker, cases


def teach(
    settings: Recipe, cases: list[Exercise], out: Path, checkpoint_every: int, tell: Tell, progress: Progress
) -> tuple[int, dict[str, Grade]]:
    """How many prompts were held out, and the grades on them `before` and `after`."""
    checkpoint = TrainingCheckpoint(out, settings, cases)
    snapshot = checkpoint.read()
    out.mkdir(parents=True, exist_ok=True)
    speaker, cases = load(settings, cases, tell)
    cases, held_out = split(cases, min(len(cases) // 10, _MOST_HELD_OUT))
    seen = {"before": assess(speaker, held_out)} if held_out else {}
    run = TrainingRun(speaker, cases, settings)
    if snapshot:
        run.restore(snapshot)
        tell(f"Resuming after step {run.step:,}.")
    with progress(settings.steps, run.step) as advance:
        while run.step < settings.steps:
            mean_reward = run.advance()
            if run.step % checkpoint_every == 0 or run.step == settings.steps:
                checkpoint.write(run.snapshot())
            advance(mean_reward)
    seen |= {"after": assess(speaker, held_out)} if held_out else {}
    speaker.network.save(out)
    checkpoint.remove()
    if form_chance(speaker, held_out or cases) < 0.5:
        tell("the model often fails to write its confidence; train for more --steps")
    return len(held_out), {when: grade(it.stated, it.correct, it.weight) for when, it in seen.items()}
