"""`gate serve`: the HTTP API, the console and the metrics in one process."""

import asyncio
import gc
from pathlib import Path
from typing import Annotated

import typer

from gate import logs
from gate.cli import console
from gate.cli.channel import (
    errors_of,
)
from gate.cli.common import command, fail, is_typed, note
from gate.cli.folders import refuse_embedded_folder, refuse_kafka_folder
from gate.server.api.admission import Quotas
from gate.server.callers import People, Role, add_person
from gate.server.hosts import Front, serve_embedded, serve_on_kafka
from gate.transport.destination import InFolder, OnKafka
from gate.view.index import INDEX_FILE

app = command()


@app.callback(invoke_without_command=True)
def serve(
    options: console.ServerOptions,
    rate: Annotated[
        float, typer.Option(min=1, max=1e9, help="Requests a second for each caller.")
    ] = Quotas().rate,
    waiters: Annotated[int, typer.Option(min=2, help="Requests that may wait at once.")] = Quotas().waiters,
) -> None:
    """Serve the API and the console, embedded (--policy and --state) or in front of Kafka (--bootstrap)."""
    context, state = options.context, options.state
    if context.invoked_subcommand:
        return
    logs.set_up(options.log_format)
    if options.bootstrap and (is_typed(context, "bootstrap") or not is_typed(context, "policy")):
        options.state = None  # it holds only the index
    to = options.destination(workers=options.worker)
    with errors_of(to):
        people = People(options.people, may_be_empty=True)
        front = Front(people, options.site(), Quotas(rate, waiters), _announce)
        if isinstance(to, OnKafka):
            if state:
                refuse_embedded_folder(state)
            keeping = options.keeping()._replace(most_cases=None)
            asyncio.run(serve_on_kafka(to, state and state / INDEX_FILE, keeping, front))
        elif is_typed(context, "content_days"):
            fail("--content-days is for Kafka; an embedded gate goes by its policy's content_retention")
        elif isinstance(to, InFolder):
            refuse_kafka_folder(to.state)
            asyncio.run(serve_embedded(to.policy, to.state, front))


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="As the policy spells it.")],
    role: Annotated[
        list[Role], typer.Option(help="What the token may do. Only an agent cannot have several.")
    ],
    people: console.PeopleOption = Path("people.yaml"),
    key: console.SigningKeyOption = None,
    agents: console.AgentsOption = None,
    openid: console.OpenIdOption = None,
) -> None:
    """Add a caller, and print its token. A server that is running knows it at once."""
    token = add_person(people, name, key=key, roles=role, agents=agents, openid=openid)
    note(f"added {name} to {people}; the token cannot be shown again")
    typer.echo(token)


def _announce(url: str) -> None:
    gc.freeze()  # or each full collection stalls every request to walk the imports
    logs.announce(f"the API and the console are at {url}")
