"""`gate erase`: removes one person's content from the gate."""

import asyncio
import math
import time
import uuid
from contextlib import closing
from typing import Annotated

import typer

from gate.cli import channel
from gate.cli.common import StateOption, command, fail
from gate.cli.console import console_errors
from gate.cli.terminal import printable
from gate.evaluation.wording import moment
from gate.messages.decode import problem_of
from gate.view.index import INDEX_FILE, Index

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
    id = f"erase-{uuid.uuid4()}"
    message = {
        "id": id,
        "operator": channel.operator_or_login(operator),
        "command": "erase",
        "subject": subject,
    }
    message |= {"note": note} if note else {}
    if problem := problem_of("control", message):
        fail(problem)
    with console_errors():
        with channel.channel(to, key, timeout) as submit:
            records = submit([message])
        if "error" in (answer := channel.answers_by_id(records)[id]):
            fail(f"the gate refused: {printable(answer['error'])}", 1)
        if to.state and (to.state / INDEX_FILE).exists():
            with closing(Index(to.state / INDEX_FILE)) as index:
                index.erase(answer)
    typer.echo(f"Erased whatever had exactly that subject: cases ended, content removed (receipt {id}).")
    typer.echo("A misspelt subject erases nothing. `gate explain --by subject` shows the cases that had it.")
    if to.bootstrap:
        typer.echo("Workers, servers and consoles that are down erase their files when they next start.")
        typer.echo(asyncio.run(_kafkas_copies(to)))
    elif to.url:
        typer.echo("If that server is in front of Kafka, the topics keep their copies for their retention.")


async def _kafkas_copies(to: channel.Destination) -> str:
    from aiokafka.errors import KafkaError  # slow to import

    from gate.kafka.errors import StreamError
    from gate.kafka.settings import Settings
    from gate.kafka.topics import admin_client, content_lifetimes, read_layout

    try:
        settings = Settings.load(bootstrap=to.bootstrap, prefix=to.prefix)
        async with admin_client(settings) as admin:
            lifetimes = content_lifetimes(await read_layout(admin, settings))
    except (KafkaError, StreamError, OSError) as error:
        return f"Kafka's copies expire with the topics' retention, which cannot be read: {error!r}"
    endless = [settings.topic(name) for name, it in lifetimes.items() if it == math.inf]
    last = max((it for it in lifetimes.values() if it < math.inf), default=0)
    return f"Kafka's copies expire by {moment(time.time() + last)}" + (
        f", but never on {', '.join(endless)}: set retention.ms, or max.compaction.lag.ms on the changelog."
        if endless
        else "."
    )
