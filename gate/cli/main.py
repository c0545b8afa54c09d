"""The `gate` command. Each subcommand is a module with a typer `app`, imported only when it is used."""

import importlib.util
import io
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from gate.cli.common import fail

COMMANDS = (
    "demo",
    "init",
    "trial",
    "serve",
    "mcp",
    "hook",
    "run",
    "policy",
    "keys",
    "topics",
    "acls",
    "worker",
    "monitors",
    "console",
    "status",
    "withdraw",
    "reinstate",
    "erase",
    "calibrate",
    "import",
    "dead-letters",
    "report",
    "compare",
    "evaluate",
    "tradeoff",
    "explain",
    "replay",
    "lab",
    "feedback",
    "traffic",
)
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


app = typer.Typer(cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _gate(context: typer.Context) -> None:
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
