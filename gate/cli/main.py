"""The `gate` command. Each subcommand is a module with a typer `app`, imported only when it is used."""

import importlib.util
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gate import __version__
from gate.cli.common import fail

# The summaries stand here so that `gate --help` need not import every command.
JOBS = {
    "Get started": {
        "demo": "Watch the gate learn, catch drift and recover.",
        "trial": "See what the gate would have held in your logs.",
        "init": "Write a starter policy and its tests.",
        "policy": "Check, test, apply and roll back a policy.",
    },
    "Run the gate": {
        "worker": "Decide proposals from Kafka.",
        "serve": "Serve the HTTP API and the review console.",
        "console": "Serve the review console alone.",
        "monitors": "Run the slow monitors apart from the workers.",
        "run": "Decide the messages of a file.",
        "hook": "Gate the tool calls of Claude Code.",
        "mcp": "Gate the tool calls to an MCP server.",
    },
    "Operate": {
        "status": "Show how each agent and route is doing.",
        "explain": "Tell what happened to a proposal, and why.",
        "withdraw": "Stop an agent's automatic answers.",
        "reinstate": "Allow them again.",
        "dead-letters": "List the input that was refused, and send it again.",
        "erase": "Remove one person's content.",
    },
    "Measure": {
        "report": "Say what the gate stopped, cost and saved.",
        "compare": "Say whether to promote a new model or prompt.",
        "evaluate": "Judge a gate by its receipts, or by past cases.",
        "tradeoff": "Weigh errors against the load on reviewers.",
        "replay": "Recompute decisions, or try another policy on them.",
    },
    "Teach": {
        "calibrate": "Calibrate the gate from labelled history.",
        "import": "Send scores from another tool as outcomes.",
        "feedback": "Turn outcomes into training data for a model.",
    },
    "Set up": {
        "topics": "Create the Kafka topics, add partitions, or register schemas.",
        "move": "Move an embedded gate's state to Kafka.",
        "acls": "Print or apply the Kafka ACLs of each role.",
        "keys": "Make keys, and sign messages with them.",
    },
    "Simulate": {
        "traffic": "Send simulated traffic to a test deployment.",
        "lab": "Compare routing rules on synthetic cases.",
    },
}
COMMANDS = tuple(name for commands in JOBS.values() for name in commands)
_SHARED = {
    "report": ("report", "report"),
    "compare": ("report", "compare"),
    "withdraw": ("standing", "withdraw"),
    "reinstate": ("standing", "reinstate"),
    "import": ("importing", "app"),
}
_SERVICES = ("worker", "monitors", "traffic")


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module, name = _SHARED.get(cmd_name, (cmd_name.replace("-", "_"), "app"))
        command = typer.main.get_command(getattr(importlib.import_module(f"gate.cli.{module}"), name))
        command.name = cmd_name
        return command

    def format_help(self, ctx: Any, formatter: Any) -> None:
        summaries = [
            TyperCommand(name, help=summary, rich_help_panel=job)
            for job, commands in JOBS.items()
            for name, summary in commands.items()
        ]
        listing = TyperGroup(
            commands=summaries,
            params=self.params,
            help=self.help,
            epilog="Run `gate COMMAND --help` for a command's options.",
        )
        listing.format_help(ctx, formatter)


app = typer.Typer(cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"gate {__version__}")
        raise typer.Exit


@app.callback()
def _gate(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The gate between an AI agent and the world."""
    # The services lock files with `fcntl` and stop on POSIX signals.
    if context.invoked_subcommand in _SERVICES and importlib.util.find_spec("fcntl") is None:
        fail(
            f"`gate {context.invoked_subcommand}` needs Linux or macOS, as this system has no fcntl; "
            "on Windows use WSL 2 or a container"
        )


def main() -> None:
    # A name that the terminal's encoding lacks must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
