"""`gate calibrate`: warm a new deployment from labelled history."""

from collections.abc import Sequence
from contextlib import ExitStack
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
from gate.cli.log_input import LabelsOption, archive_of, unreadable_in
from gate.cli.receipt_input import progress_bar
from gate.cli.terminal import number, print_table
from gate.evaluation.sources import Source
from gate.files import read_policy
from gate.messages.problems import some_of
from gate.tables.batches import batches_of, send
from gate.tables.fit import fit_to, summaries
from gate.tables.history import PastCase, read_history
from gate.tables.text import MOST_BYTES, TableError
from gate.transcripts.history import history_in, holds_logs
from gate.transcripts.labels import LabelFile
from gate.transport.destination import InFolder

app = command()

_FIGURES = ("cases", "right", "with confidence", "its mean")
_MOST_WARNINGS = 10


@app.command()
def calibrate(
    *,
    file: Annotated[
        list[Path],
        typer.Argument(
            help="A table in CSV or JSON Lines, or logs as for `gate trial`; - is standard input."
        ),
    ],
    labels: LabelsOption = None,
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
    defaults = {"agent": agent, "model": model, "family": family}
    with ExitStack() as stack:
        sources = [Source(it, stack) for it in file]
        try:
            if labels or (not (column or ignore) and holds_logs(sources[0])):
                if rules is None and not dry_run:
                    fail("logs need --policy, which says which calls have a stake")
                archive = stack.enter_context(archive_of(sources))
                cases, warnings = history_in(archive, LabelFile(labels), defaults, rules)
                for line in unreadable_in(archive):
                    note(line)
            else:
                cases, warnings = _of_table(sources, renames, defaults, ignore or [])
            warnings += fit_to(rules, cases)
            batches = batches_of(cases)
        except TableError as error:
            fail(f"nothing was sent. {file[0]}: {error}".replace("\n", "\n  "))
    for warning in warnings[:_MOST_WARNINGS]:
        note(warning)
    rows = [
        [*names, number(count), number(right, ".1%"), number(stated), number(mean, ".1%")]
        for names, count, right, stated, mean in summaries(rules, cases)
    ]
    print_table("History", ("agent", "model", "family"), _FIGURES, rows)
    if destination is None:
        typer.echo(f"Read {len(cases):,} cases, and sent none.")
        return
    if isinstance(destination, InFolder) and not destination.exists:
        note(f"starting a new state in {destination.state}")
        destination = destination._replace(may_create=True)
    with session_with(destination, operator.key, timeout) as session, progress_bar() as progress:
        bar = progress.add_task("Calibrating", total=len(cases))
        for tally, refusal in send(batches, operator.name, session.commands):
            progress.update(bar, completed=tally.total())
            if refusal:
                progress.stop()
                fail(f"the gate refused: {refusal}\nIt took {tally['taken']:,} cases.", 1)
    repeats = f"; it had {tally['repeated']:,} already" if tally["repeated"] else ""
    typer.echo(f"The gate took {tally['taken']:,} cases{repeats}.")


def _of_table(
    sources: list[Source], renames: dict[str, str], defaults: dict[str, str | None], ignore: list[str]
) -> tuple[list[PastCase], list[str]]:
    if len(sources) > 1:
        raise TableError("is a table, and a table must come alone")
    with sources[0].on_disk(MOST_BYTES) as path:
        history = read_history(path, renames, defaults, ignore)
    gaps: dict[str, Sequence[object]] = {
        "skipped the rows without a label:": history.unlabelled_rows,
        "ignored the columns": history.ignored_columns,
    }
    return history.cases, [f"{what} {some_of(which)}" for what, which in gaps.items() if which]
