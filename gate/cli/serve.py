"""`gate serve`: the HTTP API, the console and the metrics in one process."""

import asyncio
import gc
from pathlib import Path
from typing import Annotated

import typer

from gate import logs
from gate.cli import console
from gate.cli.channel import BrokersOption, OptionalPolicy, PrefixOption, destination_of, errors_of, is_typed
from gate.cli.common import ContentDaysOption, StateOption, command, fail
from gate.cli.terminal import printable
from gate.console import Site
from gate.server.api.admission import Bounds
from gate.server.callers import People, Role, add_person
from gate.server.hosts import Front, serve_embedded, serve_on_kafka
from gate.transport.destination import InFolder, OnKafka
from gate.view.index import INDEX_FILE

app = command()


@app.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    policy: OptionalPolicy = None,
    state: StateOption = None,
    bootstrap: BrokersOption = None,
    prefix: PrefixOption = None,
    worker: console.WorkersOption = None,
    people: console.PeopleOption = Path("people.yaml"),
    content_days: ContentDaysOption = None,
    host: console.HostOption = Site.host,
    port: console.PortOption = Site.port,
    url: console.SiteOption = None,
    proxy_header: console.ProxyHeaderOption = None,
    proxy_address: console.ProxyAddressOption = None,
    rate: Annotated[
        float, typer.Option(min=1, max=1e9, help="Requests a second for each caller.")
    ] = Bounds().rate,
    waiters: Annotated[int, typer.Option(min=2, help="Requests that may wait at once.")] = Bounds().waiters,
    log_format: logs.LogFormatOption = logs.LogFormat.TEXT,
) -> None:
    """Serve the API and the console, embedded (--policy and --state) or in front of Kafka (--bootstrap)."""
    if context.invoked_subcommand:
        return
    logs.set_up(log_format)
    to = destination_of(context, policy, state, bootstrap, prefix, workers=worker, state_may_hold_index=True)
    with console.console_errors(), errors_of(to):
        site = Site(host, port, url, proxy_header, proxy_address or ())
        front = Front(People(people, may_be_empty=True), site, Bounds(rate, waiters), _announce)
        if isinstance(to, OnKafka):
            keeping = console.keeping_of(content_days)._replace(most_cases=None)
            asyncio.run(serve_on_kafka(to, state and state / INDEX_FILE, keeping, front))
        elif is_typed(context, "content_days"):
            fail("--content-days is for Kafka; an embedded gate goes by its policy's content_retention")
        elif isinstance(to, InFolder):
            asyncio.run(serve_embedded(to.policy, to.state, front))


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="As the policy spells it.")],
    role: Annotated[
        list[Role], typer.Option(help="What the token may do. Only an agent cannot have several.")
    ],
    people: console.PeopleOption = Path("people.yaml"),
    key: console.SigningKeyOption = None,
) -> None:
    """Add a caller, and print its token. A server that is running knows it at once."""
    with console.console_errors():
        token = add_person(people, name, key=key, roles=role)
    typer.echo(printable(f"gate: added {name} to {people}; the token cannot be shown again"), err=True)
    typer.echo(token)


def _announce(url: str) -> None:
    gc.freeze()  # or each full collection stalls every request to walk the imports
    typer.echo(f"gate: the API and the console are at {url}", err=True)
