"""`gate explain`: one proposal's story, or those of a thread or a subject."""

from typing import Annotated

import typer

from gate.cli.common import command, fail
from gate.cli.receipt_input import (
    ReceiptOptions,
)
from gate.cli.terminal import printable
from gate.evaluation.finding import By, StoryFinder
from gate.evaluation.story import tell
from gate.messages.receipts import ROUTES

app = command()


@app.command()
def explain(
    id: Annotated[
        str, typer.Argument(metavar="ID", help="A proposal's id, or that of one of its decisions.")
    ],
    receipts: ReceiptOptions,
    by: Annotated[
        By | None, typer.Option(help="ID is a thread or a subject: tell its first 1,000 cases.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Where several agents have used the id.")] = None,
) -> None:
    """Tell what happened to a proposal, and why. Exits with 1 if no receipt has the id."""
    finder = StoryFinder(id, by, agent)
    with receipts.opened():
        receipts.read(finder.take, rest=finder.take_content)
        if finder.stories and not receipts.files:
            receipts.read(finder.take, tuple(ROUTES), finder.take_content)
    if not finder.stories:
        fail(
            f"no receipt has the {by or 'id'} {id!r}; a proposal that was refused is on dead-letter instead",
            1,
        )
    if len(finder.stories) > 1 and not by:
        agents = ", ".join(sorted(name for name, _ in finder.stories)[:10])
        fail(f"several agents have a proposal {id!r}: choose among {agents} with --agent")
    for at, (case, chapters) in enumerate(finder.stories.items()):
        for line in [*["", ""][: 2 * bool(at)], *tell(list(chapters.values()), finder.contents(case))]:
            typer.echo(printable(line.replace("\n", "\\n")))
