"""`gate calibrate`: warm a new deployment from labelled history."""

from pathlib import Path
from typing import Annotated

import typer

from gate.cli.channel import (
    GateOptions,
    OperatorOptions,
    TimeoutOption,
    session_with,
)
from gate.cli.common import command, fail, note, renames_of
from gate.cli.receipt_input import progress_bar
from gate.cli.terminal import number, print_table
from gate.files import read_policy
from gate.messages.problems import some_of
from gate.tables.batches import batches_of, send
from gate.tables.fit import fit_to, summaries
from gate.tables.history import read_history
from gate.tables.text import TableError
from gate.transport.destination import InFolder

app = command()

_FIGURES = ("cases", "right", "with confidence", "its mean")
_MOST_WARNINGS = 10


@app.command()
def calibrate(
    *,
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
    operator: OperatorOptions,
    gate: GateOptions,
    timeout: TimeoutOption = 120,
) -> None:
    """Calibrate from labelled history. Sending a file again counts nothing twice."""
    destination = None if dry_run else gate.destination()
    renames = renames_of(column)
    rules = None if gate.policy is None else read_policy(gate.policy).policy
    try:
        defaults = {"agent": agent, "model": model, "family": family}
        history = read_history(file, renames, defaults, ignore or ())
        warnings = fit_to(rules, history.cases)
        batches = batches_of(history.cases)
    except TableError as error:
        fail(f"nothing was sent. {file}: {error}".replace("\n", "\n  "))
    if history.ignored_columns:
        warnings.insert(0, f"ignored the columns {some_of(history.ignored_columns)}")
    if history.unlabelled_rows:
        warnings.insert(0, f"skipped the rows without a label: {some_of(history.unlabelled_rows)}")
    for warning in warnings[:_MOST_WARNINGS]:
        note(warning)
    rows = [
        [*names, number(cases), number(right, ".1%"), number(stated), number(mean, ".1%")]
        for names, cases, right, stated, mean in summaries(rules, history.cases)
    ]
    print_table("History", ("agent", "model", "family"), _FIGURES, rows)
    if destination is None:
        typer.echo(f"Read {len(history.cases):,} cases, and sent none.")
        return
    if isinstance(destination, InFolder) and not destination.exists:
        note(f"starting a new state in {destination.state}")
        destination = destination._replace(may_create=True)
    with session_with(destination, operator.key, timeout) as session, progress_bar() as progress:
        bar = progress.add_task("Calibrating", total=len(history.cases))
        for tally, refusal in send(batches, operator.name, session.commands):
            progress.update(bar, completed=tally.total())
            if refusal:
                progress.stop()
                fail(f"the gate refused: {refusal}\nIt took {tally['taken']:,} cases.", 1)
    repeats = f"; it had {tally['repeated']:,} already" if tally["repeated"] else ""
    typer.echo(f"The gate took {tally['taken']:,} cases{repeats}.")
