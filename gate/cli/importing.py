"""`gate import`: send the scores in an evaluation tool's export as outcomes."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from gate.cli.channel import (
    GateOptions,
    ServerOption,
    session_with,
)
from gate.cli.common import command, fail, renames_of
from gate.cli.terminal import printable
from gate.tables.scores import Options, read_scores
from gate.tables.text import TableError
from gate.transport.destination import InFolder, OnKafka, OverHttp

app = command()

_STANDS = ". A label from elsewhere stands, even one that differs; correct that in the console"


class OutcomeSource(StrEnum):
    judge = "judge"
    audit = "audit"
    complaint = "complaint"


@app.command()
def import_scores(
    *,
    file: Annotated[Path, typer.Argument(help="CSV or JSON, one score a row; - is standard input.")],
    agent: Annotated[str, typer.Option(help="Whose proposals they judge.")],
    name: Annotated[list[str] | None, typer.Option(help="Only scores of this name. Repeatable.")] = None,
    source: Annotated[OutcomeSource | None, typer.Option(help="For every row.")] = None,
    reporter: Annotated[str | None, typer.Option(help="The sender.", show_default="the score's name")] = None,
    scale: Annotated[tuple[float, float], typer.Option(metavar="WORST BEST", help="Of the scores.")] = (0, 1),
    column: Annotated[
        list[str] | None, typer.Option(metavar="OURS=YOURS", help="Such as proposal_id=ticket. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and summarise the file only.")] = False,
    key: Annotated[Path | None, typer.Option(help="The reporter's private key, if it has one.")] = None,
    gate: GateOptions,
    receipts: Annotated[Path | None, typer.Option(help="An embedded gate's file of receipts.")] = None,
    server: ServerOption = None,
) -> None:
    """Send scores from Langfuse, LangSmith, promptfoo or your own file. None is ever counted twice."""
    destination = None if dry_run else gate.destination(server)
    if scale[0] == scale[1]:
        fail("--scale takes the worst score and the best, which must differ")
    if isinstance(destination, OverHttp):
        if len(name or ()) > 1:
            fail("a token is one reporter, so give one --name with --url")
        with session_with(destination) as session:
            reporter = reporter or session.sender()
    try:
        outcomes, skipped = read_scores(
            file, Options(agent, renames_of(column), name or (), source and source.value, reporter, scale)
        )
    except TableError as error:
        fail(f"nothing was sent. {file}: {error}")
    for (kind, sender), count in Counter((it["source"], it["reporter"]) for it in outcomes).items():
        typer.echo(printable(f"{count:,} from {sender}, as the source {kind}"))
    for cause, count in skipped.items():
        typer.echo(f"{count:,} rows {cause} were skipped")
    if destination is None:
        typer.echo("Nothing was sent.")
        return
    if isinstance(destination, InFolder):
        destination = destination._replace(receipts=receipts)
    with session_with(destination, key) as session:
        replies = session.report(outcomes)
    if isinstance(destination, OnKafka):
        typer.echo(f"Kafka has {replies.count({}):,} outcomes. `gate dead-letters` lists any refused.")
        replies = [it for it in replies if it]
    _print(replies)


def _print(replies: list[dict[str, Any]]) -> None:
    errors = [it["error"] for it in replies if "error" in it]
    unanswered = "sent before, or about a proposal that the gate does not know yet"
    for status, count in Counter(it.get("status", unanswered) for it in replies if "error" not in it).items():
        typer.echo(f"{count:,}: {status}" + (_STANDS if status == "repeated" else ""))
    if errors:
        fail(f"the gate refused {len(errors):,}, the first because of: {errors[0]}", 1)
