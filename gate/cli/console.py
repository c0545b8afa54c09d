"""`gate console`: the web page for reviewers and operators."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gate import logs
from gate.cli.channel import BrokersOption, OptionalPolicy, PrefixOption, destination_of, errors_of
from gate.cli.common import ContentDaysOption, StateOption, clear_errors, command, fail
from gate.cli.run import print_records
from gate.cli.terminal import printable
from gate.console import ConsoleError, Site
from gate.policy.fields import DAY
from gate.server.callers import REVIEWING, People, Role, add_person
from gate.server.hosts import Front, serve_on_kafka, serve_pages
from gate.transport.destination import InFolder, OnKafka
from gate.view.retention import Keeping

app = command()

PeopleOption = Annotated[
    Path, typer.Option(envvar="GATE_PEOPLE", help="The file of names, roles and tokens' hashes.")
]
WorkersOption = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", envvar="GATE_WORKERS", help="Each Kafka worker, for agents' standing."),
]
HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
PortOption = Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")]
SiteOption = Annotated[str | None, typer.Option(help="The address that people type, if not loopback.")]
ProxyHeaderOption = Annotated[str | None, typer.Option(help="Where a proxy puts the person's name.")]
ProxyAddressOption = Annotated[
    list[str] | None, typer.Option(metavar="CIDR", help="Believe that header only from here.")
]
SigningKeyOption = Annotated[Path | None, typer.Option(help="The private key that signs their messages.")]


@app.callback(invoke_without_command=True)
def console(
    context: typer.Context,
    policy: OptionalPolicy = None,
    state: StateOption = None,
    bootstrap: BrokersOption = None,
    prefix: PrefixOption = None,
    worker: WorkersOption = None,
    people: PeopleOption = Path("people.yaml"),
    index: Annotated[
        Path | None,
        typer.Option(help="The file that keeps what was read, so that a restart reads only news."),
    ] = None,
    content_days: ContentDaysOption = None,
    host: HostOption = Site.host,
    port: PortOption = Site.port,
    url: SiteOption = None,
    proxy_header: ProxyHeaderOption = None,
    proxy_address: ProxyAddressOption = None,
    log_format: logs.LogFormatOption = logs.LogFormat.TEXT,
) -> None:
    """Serve the console alone, for Kafka (--bootstrap) or an embedded gate (--policy and --state)."""
    if context.invoked_subcommand:
        return
    logs.set_up(log_format)
    to = destination_of(context, policy, state, bootstrap, prefix, workers=worker)
    with console_errors(), errors_of(to):
        site = Site(host, port, url, proxy_header, proxy_address or ())
        if isinstance(to, OnKafka):
            front = Front(People(people), site, None, _announce)
            asyncio.run(serve_on_kafka(to, index, keeping_of(content_days), front))
        elif isinstance(to, InFolder) and not serve_pages(to, people, site, index, _announce, print_records):
            fail("stopped, as standard output is closed", 1)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="As the policy's rosters spell it.")],
    people: PeopleOption = Path("people.yaml"),
    operator: Annotated[bool, typer.Option("--operator", help="May also withdraw and reinstate.")] = False,
    key: SigningKeyOption = None,
) -> None:
    """Let someone sign in, and print their token."""
    with console_errors():
        typer.echo(add_person(people, name, roles=REVIEWING + [Role.OPERATOR] * operator, key=key))
    typer.echo(printable(f"gate: added {name} to {people}; the token cannot be shown again"), err=True)


@contextmanager
def console_errors() -> Iterator[None]:
    try:
        with clear_errors():
            yield
    except ConsoleError as error:
        fail(printable(str(error)))


def keeping_of(content_days: int | None) -> Keeping:
    content_seconds = content_days * DAY if content_days else Keeping().content_seconds
    return Keeping(content_seconds, max(content_seconds, Keeping().seconds))


def _announce(url: str) -> None:
    typer.echo(f"gate: the console is at {url}", err=True)
