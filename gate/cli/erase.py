"""`gate erase`: removes one person's content from the gate."""

import asyncio
from typing import Annotated

import typer

from gate.admin.erasure import erase_from_index, kafkas_copies
from gate.cli.channel import GateOptions, OperatorOptions, ServerOption, TimeoutOption, session_with
from gate.cli.common import command, fail
from gate.transport.destination import InFolder, OnKafka, OverHttp

app = command()


@app.command()
def erase(
    *,
    subject: Annotated[str, typer.Option(help="The person, exactly as proposals name them.")],
    note: Annotated[str | None, typer.Option(help="Why. The receipt keeps it, so name nobody.")] = None,
    operator: OperatorOptions,
    gate: GateOptions,
    server: ServerOption = None,
    timeout: TimeoutOption = 30,
) -> None:
    """End a person's open cases, and remove their content from the gate's and the console's files."""
    to = gate.destination(server)
    with session_with(to, operator.key, timeout) as session:
        receipt, unwiped = session.erase(operator.name, subject, note or None)
    if isinstance(to, InFolder):
        unwiped += erase_from_index(to.state, receipt)
    if unwiped:
        fail("\n".join([f"the content is no longer served (receipt {receipt['id']}), but:", *unwiped]), 1)
    typer.echo(
        f"Erased whatever had exactly that subject: cases ended, content removed (receipt {receipt['id']})."
    )
    typer.echo("A misspelt subject erases nothing. `gate explain --by subject` shows the cases that had it.")
    if isinstance(to, OnKafka):
        typer.echo("Workers, servers and consoles that are down erase their files when they next start.")
        typer.echo(asyncio.run(kafkas_copies(to.settings)))
    elif isinstance(to, OverHttp):
        typer.echo("If that server is in front of Kafka, the topics keep their copies for their retention.")
