"""`gate mcp`: the gate in front of an MCP server."""

import asyncio
import importlib.util
import os
import uuid
from typing import Annotated

import typer

from gate import logs
from gate.cli.common import UrlOption, command, fail, note
from gate.client import AsyncClient, Proposal
from gate.client.endings import DECIDE_SECONDS
from gate.extras import install_command

app = command()


@app.command()
def mcp(
    server_command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="What starts the server.")
    ] = None,
    url: UrlOption = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A Streamable HTTP server, in place of COMMAND.")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VARIABLE", help="A header for --server, with its value in that variable."),
    ] = None,
    draft_policy: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Print a policy for the server's tools, and stop.")
    ] = None,
    thread: Annotated[str | None, typer.Option(help="Of every call.", show_default="a new one")] = None,
    subject: Annotated[str | None, typer.Option(help="The person whom every call is for.")] = None,
    family: Annotated[str | None, typer.Option(help="Of every call.")] = None,
    timeout: Annotated[
        float, typer.Option(min=1, max=604_800, help="Seconds to wait for a review.")
    ] = DECIDE_SECONDS,
    patience: Annotated[
        float,
        typer.Option(min=1, max=604_800, help="Seconds after which the model is told that a review goes on."),
    ] = 50.0,  # most clients give up after 60 s
) -> None:
    """Serve MCP on stdio in front of another server, and gate its tool calls. The token is in GATE_TOKEN."""
    if importlib.util.find_spec("mcp") is None:
        fail(f"the MCP SDK is not installed; run: {install_command('mcp')}")
    from gate.proxy import drafting, serving
    from gate.proxy.upstream import Upstream, problem_of

    if bool(server_command) == bool(server):
        fail("name one server: -- COMMAND, or --server URL")
    logs.set_up(logs.LogFormat.TEXT)
    upstream = Upstream(server_command or [], server, dict(map(_header, header or ())))
    if draft_policy:
        try:
            typer.echo(asyncio.run(drafting.draft_policy(upstream, draft_policy)), nl=False)
        except ExceptionGroup as errors:
            fail(problem_of(errors), 1)
        return
    thread = thread or f"mcp-{uuid.uuid4().hex}"
    fields = Proposal(thread=thread, subject=subject, family=family)
    asyncio.run(serving.serve(AsyncClient.http(url), fields, timeout, patience, upstream, note))


def _header(pair: str) -> tuple[str, str]:
    name, _, variable = pair.partition("=")
    if variable not in os.environ:
        fail("--header takes NAME=VARIABLE, with the header's value in that variable")
    return name, os.environ[variable]
