"""`gate status`: each agent's standing, and what the gate has learned about itself."""

import asyncio
import json
from typing import Annotated

import typer

from gate.cli.channel import OptionalPolicy, ServerOption, is_typed, open_existing
from gate.cli.common import StateOption, clear_errors, command, fail
from gate.cli.status_tables import print_status
from gate.cli.terminal import printable
from gate.messages.problems import suggest
from gate.transport.workers import Status, ask_workers

app = command()


@app.command()
def status(
    context: typer.Context,
    policy: OptionalPolicy = None,
    state: StateOption = None,
    worker: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL", envvar="GATE_WORKERS", help="A Kafka worker's address. Give one for each."
        ),
    ] = None,
    server: ServerOption = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
) -> None:
    """Show standing, calibration, and each route's learned success, cost, duration and load."""
    if is_typed(context, "worker") and is_typed(context, "state"):
        fail("--state is for an embedded gate and --worker for Kafka: give one of them")
    problems: list[str] = []
    if server and (is_typed(context, "server") or not (worker or state)):
        with clear_errors():
            report = asyncio.run(_ask_server(server))
    elif worker and not is_typed(context, "state"):
        report, problems = ask_workers(worker)
    elif policy and state:
        with clear_errors(), open_existing(policy, state) as gate:
            report = gate.status()
    else:
        fail(
            "say which gate: --policy and --state for an embedded one, or --worker URL for Kafka, "
            "or --url for `gate serve`"
        )
    if report and agent is not None:
        if agent not in report["agents"]:
            problems.append(f"no agent {agent!r} was reported{suggest(agent, report['agents'])}")
        report["agents"] = {name: it for name, it in report["agents"].items() if name == agent}
    if report and as_json:
        typer.echo(json.dumps(report, indent=2))
    elif report:
        print_status(report)
    for problem in problems:
        typer.echo(f"gate: {printable(problem)}", err=True)
    if problems:
        raise typer.Exit(1)


async def _ask_server(url: str) -> Status:
    from gate.transport.http import HttpTransport  # slow to import

    transport = HttpTransport(url, None)
    try:
        return await transport.get("status")
    finally:
        await transport.close()
