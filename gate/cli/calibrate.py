"""`gate calibrate`: warm a new deployment from labelled history."""

import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from gate.cli.channel import (
    BrokersOption,
    KeyOption,
    OperatorOption,
    OptionalPolicy,
    PrefixOption,
    Submit,
    TimeoutOption,
    answers_by_id,
    channel,
    destination_of,
    operator_or_login,
)
from gate.cli.common import StateOption, clear_errors, command, fail, renames_of
from gate.cli.terminal import number, print_table, printable
from gate.files import read_policy
from gate.messages.confidence import read_confidence
from gate.messages.problems import some_of
from gate.policy.model import Policy
from gate.tables.batches import Batch, batches_of
from gate.tables.fit import fit_to, scale_of
from gate.tables.history import PastCase, read_history
from gate.tables.text import TableError

app = command()

_ROUND_CASES = 500  # small enough that live proposals are not kept waiting behind them
_MOST_WARNINGS = 10


@app.command()
def calibrate(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="CSV or JSON Lines, one past case a row; - is standard input.")
    ],
    agent: Annotated[str | None, typer.Option(help="For rows that name no agent.")] = None,
    model: Annotated[str | None, typer.Option(help="For rows that name no model.")] = None,
    family: Annotated[str | None, typer.Option(help="For rows that name no family.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Such as confidence=token_prob. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column out. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and summarise the file only.")] = False,
    operator: OperatorOption = None,
    key: KeyOption = None,
    policy: OptionalPolicy = None,
    state: StateOption = None,
    bootstrap: BrokersOption = None,
    prefix: PrefixOption = None,
    timeout: TimeoutOption = 120,
) -> None:
    """Calibrate from labelled history. Sending a file again counts nothing twice."""
    destination = None if dry_run else destination_of(context, policy, state, bootstrap, prefix)
    renames = renames_of(column)
    with clear_errors():
        rules = None if policy is None else read_policy(policy).policy
        try:
            defaults = {"agent": agent, "model": model, "family": family}
            history = read_history(file, renames, defaults, ignore or ())
            warnings = fit_to(rules, history.cases)
            batches = batches_of(history.cases)
        except TableError as error:
            fail(printable(f"nothing was sent. {file}: {error}").replace("\n", "\n  "))
        if history.ignored_columns:
            warnings.insert(0, f"ignored the columns {some_of(history.ignored_columns)}")
        if history.unlabelled_rows:
            warnings.insert(0, f"skipped the rows without a label: {some_of(history.unlabelled_rows)}")
        for warning in warnings[:_MOST_WARNINGS]:
            typer.echo(f"gate: {printable(warning)}", err=True)
        _summarise(history.cases, rules)
        if destination is None:
            typer.echo(f"Read {len(history.cases):,} cases, and sent none.")
            return
        with channel(destination, key, timeout, create=True) as submit:
            tally = _send(submit, batches, operator_or_login(operator))
    repeats = f"; it had {tally['repeated']:,} already" if tally["repeated"] else ""
    typer.echo(f"The gate took {tally['taken']:,} cases{repeats}.")


def _send(submit: Submit, batches: list[Batch], operator: str) -> Counter[str]:
    tally: Counter[str] = Counter()
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Calibrating", total=sum(len(batch.cases) for batch in batches))
        for agent, group in _rounds(batches):
            # A repeat gets no answer, so the answer to an empty batch shows that the rest has been read.
            group.append(Batch(f"history-end-{uuid.uuid4()}", agent, []))
            answers = answers_by_id(submit([batch.command(operator) for batch in group]))
            refusals = []
            for batch in group:
                answer = answers.get(batch.id)
                if answer is None or _is_repeat(answer.get("error", "")):
                    tally["repeated"] += len(batch.cases)
                elif "error" in answer:
                    refusals.append(_by_row(answer["error"], batch))
                else:
                    tally["taken"] += len(batch.cases)
            progress.update(bar, completed=tally.total())
            if refusals:
                progress.stop()
                fail(f"the gate refused: {printable(refusals[0])}\nIt took {tally['taken']:,} cases.", 1)
    return tally


def _rounds(batches: list[Batch]) -> Iterator[tuple[str, list[Batch]]]:
    """A round is one agent's. Empty ones come first, to find a refused name or key before a case is sent."""
    for agent in dict.fromkeys(batch.agent for batch in batches):
        yield agent, []
    group: list[Batch] = []
    size = 0
    for batch in batches:
        if group and (batch.agent != group[0].agent or size >= _ROUND_CASES):
            yield group[0].agent, group
            group, size = [], 0
        group.append(batch)
        size += len(batch.cases)
    yield group[0].agent, group


def _is_repeat(error: str) -> bool:
    """The id follows from the cases, so only the operator's name can differ."""
    return "other content" in error


def _by_row(error: str, batch: Batch) -> str:
    return re.sub(r"^examples\[([0-9]+)\][.:]? ?", lambda it: f"row {batch.cases[int(it[1])].row}: ", error)


def _summarise(cases: list[PastCase], policy: Policy | None) -> None:
    groups = defaultdict(list)
    for case in cases:
        groups[case.agent or "", case.example.get("model", "-"), case.example.get("family", "-")].append(
            case.example
        )
    rows = []
    for names, examples in sorted(groups.items()):
        labels = [it["correct"] for it in examples if "correct" in it]
        stated = [it["draft"]["confidence"] for it in examples if it["draft"].get("confidence") is not None]
        scale = scale_of(policy, names[0])
        confidences = [read_confidence(it if isinstance(it, str) else float(it), scale) for it in stated]
        means = [number(fmean(values) if values else None, ".1%") for values in (labels, confidences)]
        rows.append([*names, number(len(examples)), means[0], number(len(stated)), means[1]])
    print_table(
        "History", ("agent", "model", "family"), ("cases", "right", "with confidence", "its mean"), rows
    )
