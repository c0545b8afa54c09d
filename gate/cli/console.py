"""`gate console`: the web page for reviewers and operators."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gate import logs
from gate.cli.channel import (
    GateOptions,
    errors_of,
)
from gate.cli.common import ContentDaysOption, command, fail, note
from gate.cli.folders import refuse_embedded_folder
from gate.cli.run import print_records
from gate.console import Site
from gate.policy.fields import DAY
from gate.server.callers import REVIEWING, People, Role, add_person
from gate.server.hosts import Front, serve_on_kafka, serve_pages
from gate.transport.destination import InFolder, OnKafka
from gate.view.index import INDEX_FILE
from gate.view.retention import Keeping

app = command()

PeopleOption = Annotated[
    Path, typer.Option(envvar="GATE_PEOPLE", help="The file of names, roles and tokens' hashes.")
]
SigningKeyOption = Annotated[Path | None, typer.Option(help="The private key that signs their messages.")]
AgentsOption = Annotated[
    list[str] | None, typer.Option("--agent", help="Limit them to this agent. It may be given several times.")
]
OpenIdOption = Annotated[
    str | None, typer.Option(metavar="ID", help="Their account at the identity provider, or `none`.")
]


@dataclass
class ServerOptions(GateOptions):
    worker: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", envvar="GATE_WORKERS", help="Each Kafka worker, for agents' standing."),
    ] = None
    people: PeopleOption = Path("people.yaml")
    content_days: ContentDaysOption = None
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Site.host
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")] = Site.port
    url: Annotated[str | None, typer.Option(help="The address that people type, if not loopback.")] = None
    proxy_header: Annotated[str | None, typer.Option(help="Where a proxy puts the person's name.")] = None
    proxy_address: Annotated[
        list[str] | None, typer.Option(metavar="CIDR", help="Believe that header only from here.")
    ] = None
    log_format: logs.LogFormatOption = logs.LogFormat.TEXT

    def site(self) -> Site:
        return Site(self.host, self.port, self.url, self.proxy_header, self.proxy_address or ())

    def keeping(self) -> Keeping:
        content_seconds = self.content_days * DAY if self.content_days else Keeping().content_seconds
        return Keeping(content_seconds, max(content_seconds, Keeping().seconds))


@app.callback(invoke_without_command=True)
def console(
    options: ServerOptions,
    index: Annotated[
        Path | None,
        typer.Option(help="The file that keeps what was read, so that a restart reads only news."),
    ] = None,
) -> None:
    """Serve the console alone, for Kafka (--bootstrap) or an embedded gate (--policy and --state)."""
    if options.context.invoked_subcommand:
        return
    logs.set_up(options.log_format)
    to, site, people = options.destination(workers=options.worker), options.site(), options.people
    with errors_of(to):
        if isinstance(to, OnKafka):
            if index and index.name == INDEX_FILE:
                refuse_embedded_folder(index.parent)
            front = Front(People(people), site, None, _announce)
            asyncio.run(serve_on_kafka(to, index, options.keeping(), front))
        elif isinstance(to, InFolder) and not serve_pages(to, people, site, index, _announce, print_records):
            fail("stopped, as standard output is closed", 1)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="As the policy's rosters spell it.")],
    people: PeopleOption = Path("people.yaml"),
    operator: Annotated[bool, typer.Option("--operator", help="May also withdraw and reinstate.")] = False,
    key: SigningKeyOption = None,
    agents: AgentsOption = None,
    openid: OpenIdOption = None,
) -> None:
    """Let someone sign in, and print their token."""
    roles = REVIEWING + [Role.OPERATOR] * operator
    typer.echo(add_person(people, name, roles=roles, key=key, agents=agents, openid=openid))
    note(f"added {name} to {people}; the token cannot be shown again")


def _announce(url: str) -> None:
    logs.announce(f"the console is at {url}")
