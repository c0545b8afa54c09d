"""`gate status`: each agent's standing, and what the gate has learned about itself."""

import json
from typing import Annotated

import typer

from gate.cli.channel import OptionalPolicy, ServerOption, destination_of, session_with
from gate.cli.common import StateOption, command, note
from gate.cli.status_tables import print_status
from gate.messages.problems import suggest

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
    with session_with(destination_of(context, policy, state, None, None, server, worker)) as session:
        report, problems = session.status()
    if report and agent is not None:
        if agent not in report["agents"]:
            problems.append(f"no agent {agent!r} was reported{suggest(agent, report['agents'])}")
        report["agents"] = {name: it for name, it in report["agents"].items() if name == agent}
    if report and as_json:
        typer.echo(json.dumps(report, indent=2))
    elif report:
        print_status(report)
    for problem in problems:
        note(problem)
    if problems:
        raise typer.Exit(1)
