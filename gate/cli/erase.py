"""`gate erase`: removes one person's content from the gate."""

import asyncio
from typing import Annotated

import typer

from gate.admin.erasure import Found, find_on_kafka, finish_in_folder, kafkas_copies
from gate.cli.channel import (
    GateOptions,
    OperatorOptions,
    ServerOption,
    TimeoutOption,
    errors_of,
    session_with,
)
from gate.cli.common import command, fail
from gate.transport.destination import InFolder, OnKafka, OverHttp

_NOT_THERE = "Check its spelling, and that your agent sends `subject`. Cases past their retention are gone."
_OUT_OF_TIME = "The erasure was made, but not all receipts were read in time: raise --timeout, or use --url."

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
    """End a person's open cases, and remove their content from the gate's and the console's files.

    Exits with 1 if it finds no case with that subject.
    """
    to = gate.destination(server)
    with session_with(to, operator.key, timeout) as session:
        receipt, unwiped = session.erase(operator.name, subject, note or None)
    with errors_of(to):
        if isinstance(to, InFolder):
            found, also_unwiped = finish_in_folder(to.state, receipt)
            unwiped += also_unwiped
        elif isinstance(to, OnKafka):
            found = asyncio.run(find_on_kafka(to.settings, receipt["subject"], timeout))
        else:
            found = Found(receipt.get("cases", 0))
    if unwiped:
        fail("\n".join([f"the content is no longer served (receipt {receipt['id']}), but:", *unwiped]), 1)
    if not found.cases:
        advice = _NOT_THERE if found.is_whole else _OUT_OF_TIME
        fail(f"found no case with exactly the subject {subject!r} (receipt {receipt['id']}). {advice}", 1)
    count = f"{'at least ' * (not found.is_whole)}{found.cases:,} case{'s' * (found.cases != 1)}"
    typer.echo(f"Erased the content of {count} with that subject (receipt {receipt['id']}).")
    if isinstance(to, OnKafka):
        typer.echo("Workers, servers and consoles that are down erase their files when they next start.")
        typer.echo(asyncio.run(kafkas_copies(to.settings)))
    elif isinstance(to, OverHttp):
        typer.echo("If that server is in front of Kafka, the topics keep their copies for their retention.")
