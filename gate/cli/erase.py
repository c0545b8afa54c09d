"""`gate erase`: removes one person's content from the gate."""

import asyncio
from typing import Annotated

import typer

from gate.admin.erasure import erase_from_index, kafkas_copies
from gate.cli import channel
from gate.cli.common import StateOption, clear_errors, command
from gate.transport.destination import InFolder, OnKafka, OverHttp

app = command()


@app.command()
def erase(
    context: typer.Context,
    subject: Annotated[str, typer.Option(help="The person, exactly as proposals name them.")],
    note: Annotated[str | None, typer.Option(help="Why. The receipt keeps it, so name nobody.")] = None,
    operator: channel.OperatorOption = None,
    key: channel.KeyOption = None,
    policy: channel.OptionalPolicy = None,
    state: StateOption = None,
    bootstrap: channel.BrokersOption = None,
    prefix: channel.PrefixOption = None,
    server: channel.ServerOption = None,
    timeout: channel.TimeoutOption = 30,
) -> None:
    """End a person's open cases, and remove their content from the gate's and the console's files."""
    to = channel.destination_of(context, policy, state, bootstrap, prefix, server)
    with channel.session_with(to, key, timeout) as session:
        receipt = session.command(
            "erase", channel.operator_or_login(operator), subject=subject, note=note or None
        )
    if isinstance(to, InFolder):
        with clear_errors():
            erase_from_index(to.state, receipt)
    typer.echo(
        f"Erased whatever had exactly that subject: cases ended, content removed (receipt {receipt['id']})."
    )
    typer.echo("A misspelt subject erases nothing. `gate explain --by subject` shows the cases that had it.")
    if isinstance(to, OnKafka):
        typer.echo("Workers, servers and consoles that are down erase their files when they next start.")
        typer.echo(asyncio.run(kafkas_copies(to.settings)))
    elif isinstance(to, OverHttp):
        typer.echo("If that server is in front of Kafka, the topics keep their copies for their retention.")
