"""`gate feedback train` and `compare`. torch is imported only once the input is known to be good."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Annotated

import typer

from gate.cli.common import fail, note
from gate.cli.export import AlphaOption, finite
from gate.cli.receipt_input import JsonOption, print_json, progress_bar
from gate.cli.terminal import number, print_table
from gate.extras import install_command
from gate.feedback.cases import read_cases
from gate.feedback.quiz import quiz
from gate.feedback.rewards import ALPHA
from gate.feedback.settings import CaseChoice, Recipe
from gate.tables.text import TableError

if TYPE_CHECKING:
    from gate.feedback.comparison import TrainingResult

_PROGRESS_LINES = 20
_MEASURES = ["accuracy", "confidence", "ECE", "Brier", "AUROC"]

ModelOption = Annotated[str, typer.Option(help="A name on the Hugging Face hub, or a folder.")]
StepsOption = Annotated[int, typer.Option(min=1, max=100_000, help="Of training.")]
BatchOption = Annotated[int, typer.Option(min=1, max=256, help="Prompts in a step.")]
LayersOption = Annotated[int, typer.Option(min=1, help="How many of the last blocks learn.")]
TokensOption = Annotated[int, typer.Option(min=1, max=512, help="The longest answer that the model gives.")]
RateOption = Annotated[float, typer.Option(callback=finite, max=1, help="At its peak.")]


def train(
    file: Annotated[Path, typer.Argument(help="Prompts with their answers, or an export's rewards.jsonl.")],
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", file_okay=False, help="For checkpoints and the model.")
    ],
    model: ModelOption = Recipe.model,
    steps: StepsOption = Recipe.steps,
    batch: BatchOption = Recipe.batch,
    samples: Annotated[int, typer.Option(min=1, max=16, help="Answers for each prompt.")] = Recipe.samples,
    layers: LayersOption = Recipe.layers,
    answer_tokens: TokensOption = Recipe.answer_tokens,
    learning_rate: RateOption = Recipe.learning_rate,
    alpha: AlphaOption = ALPHA,
    selection: Annotated[CaseChoice, typer.Option(help="How cases are chosen.")] = Recipe.selection,
    seed: Annotated[int, typer.Option(min=0, help="Of the order and the samples.")] = Recipe.seed,
    checkpoint_every: Annotated[int, typer.Option(min=1, metavar="STEPS", help="How often to save.")] = 20,
) -> None:
    """Teach a model to follow its answer with how sure it is. The same command resumes a stopped run."""
    settings = Recipe(
        model, steps, batch, samples, layers, answer_tokens, learning_rate, alpha, selection, seed
    )
    with _explained(file):
        cases = read_cases(file)
        _need_extra()
        from gate.feedback.course import teach

        held_out, grades = teach(settings, cases, out, checkpoint_every, note, _progress)
    rows = [[when, *(number(it, ".3f") for it in grade)] for when, grade in grades.items()]
    print_table(f"On {held_out:,} held-out prompts", [""], _MEASURES, rows)
    typer.echo(f"The model is in {out}.")


def compare(
    file: Annotated[
        Path | None, typer.Argument(help="Prompts with their answers. Without it, a built-in quiz.")
    ] = None,
    model: ModelOption = Recipe.model,
    steps: StepsOption = Recipe.steps,
    batch: BatchOption = Recipe.batch,
    layers: LayersOption = Recipe.layers,
    answer_tokens: TokensOption = 4,
    learning_rate: RateOption = Recipe.learning_rate,
    alpha: AlphaOption = ALPHA,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each kind.")] = 3,
    held_out: Annotated[int, typer.Option(min=2, help="Prompts to grade on.")] = 1_000,
    validation: Annotated[
        bool, typer.Option("--validation", help="Grade on the validation split, not the test: for tuning.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Train on the metacognitive reward and on correctness alone, and grade both on held-out prompts."""
    settings = Recipe(model, steps, batch, Recipe.samples, layers, answer_tokens, learning_rate, alpha)
    with _explained(file):
        cases = read_cases(file) if file else quiz()
        _need_extra()
        from gate.feedback.comparison import TrainingComparison, steps_of
        from gate.feedback.course import load

        speaker, cases = load(settings, cases, note)
        comparison = TrainingComparison(cases, held_out, is_validation=validation)
        with _progress(steps_of(settings, seeds)) as advance:
            results = list(comparison.results(speaker, settings, seeds, advance))
    if as_json:
        print_json([it._asdict() | {"grade": it.grade._asdict()} for it in results])
    else:
        title = f"On {held_out:,} {'validation' if validation else 'test'} prompts, over {seeds} seed(s)"
        print_table(title, ["reward", "confidence from"], [*_MEASURES, "gate's loss"], _summary(results))


def _summary(results: list["TrainingResult"]) -> Iterator[list[str]]:
    for kind in dict.fromkeys((it.training, it.source) for it in results):
        runs = [(*it.grade, it.gate_loss) for it in results if (it.training, it.source) == kind]
        yield [*kind, *map(_spread, zip(*runs, strict=True))]


def _spread(values: tuple[float | None, ...]) -> str:
    known = [it for it in values if it is not None]
    if len(known) < len(values):
        return "-"
    return f"{fmean(known):.3f}" + (f" ± {stdev(known):.3f}" if known[1:] else "")


def _need_extra() -> None:
    if missing := [it for it in ("torch", "transformers") if not importlib.util.find_spec(it)]:
        fail(f"training needs {' and '.join(missing)}; run: {install_command('feedback')}")


@contextmanager
def _progress(total: int, done: int = 0) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and some lines in a log."""
    steps, rewards = count(done + 1), []
    with progress_bar() as progress:
        bar = progress.add_task("Training", total=total, completed=done)

        def advance(mean_reward: float) -> None:
            rewards.append(mean_reward)
            step = next(steps)
            progress.advance(bar)
            if step % max(total // _PROGRESS_LINES, 1) == 0:
                line = f"Step {step:,} of {total:,}, mean reward {fmean(rewards):.3f}"
                progress.update(bar, description=line)
                if progress.disable:
                    typer.echo(line, err=True)
                rewards.clear()

        yield advance


@contextmanager
def _explained(file: Path | None) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        fail(f"{file}: {error}")
    except RuntimeError as error:  # torch has no type for a failed allocation on the CPU
        if not any(it in str(error) for it in ("out of memory", "can't allocate memory")):
            raise
        fail("out of memory; lower --batch, --layers or --answer-tokens, or use a smaller --model")
