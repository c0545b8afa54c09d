"""`gate console`: the web page for reviewers and operators."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gate import logs
from gate.cli.channel import BrokersOption, OptionalPolicy, PrefixOption, destination_of, open_existing
from gate.cli.common import ContentDaysOption, StateOption, clear_errors, command, fail
from gate.cli.run import print_records
from gate.cli.terminal import printable
from gate.console import ConsoleError, Site, serve
from gate.messages.record import Record
from gate.policy.fields import DAY
from gate.server.app import listening, until_stopped
from gate.server.backend import Status
from gate.server.callers import REVIEWING, People, Role, add_person
from gate.transport.workers import ask_workers
from gate.view.index import Index
from gate.view.retention import Keeping

if TYPE_CHECKING:
    from gate.kafka.settings import Settings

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
    to = destination_of(context, policy, state, bootstrap, prefix)
    with console_errors():
        site = Site(host, port, url, proxy_header, proxy_address or ())
        if to.policy and to.state:
            _serve_embedded(to.policy, to.state, people, site, index)
            return
        from gate.cli.kafka_options import run_or_exit, settings_or_exit
        from gate.kafka.settings import Settings  # the Kafka client is slow to import

        settings = settings_or_exit(Settings, bootstrap=to.bootstrap, prefix=to.prefix)
        run_or_exit(_serve_kafka(settings, People(people), site, index, keeping_of(content_days), worker))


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


async def _serve_kafka(
    settings: "Settings",
    people: People,
    site: Site,
    path: Path | None,
    keeping: Keeping,
    workers: list[str] | None,
) -> None:
    from gate.server.kafka import linked

    stopped = asyncio.create_task(until_stopped())
    with closing(Index(path)) as index:
        async with (
            linked(settings, index, lambda: status_of(workers), keeping) as backend,
            listening(backend, people, site) as url,
        ):
            _announce(url)
            await stopped


def _announce(url: str) -> None:
    typer.echo(f"gate: the console is at {url}", err=True)


def status_of(workers: list[str] | None) -> Status:
    return ask_workers(workers) if workers else ({}, ["start it with --worker URL for each worker"])


def _serve_embedded(policy: Path, state: Path, people: Path, site: Site, index: Path | None) -> None:
    stopped, output_lost = threading.Event(), threading.Event()

    def deliver(records: list[Record]) -> None:
        try:
            print_records(records)
        except OSError:  # more verdicts would release work to nobody
            output_lost.set()
            stopped.set()
            raise

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    with (
        open_existing(policy, state) as gate,
        serve(gate, people, deliver, site=site, index=index) as url,
    ):
        _announce(url)
        while not stopped.wait(1):
            deliver(gate.tick())
    if output_lost.is_set():
        fail("stopped, as standard output is closed", 1)
