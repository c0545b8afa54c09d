"""`gate hook`: its help, and the commands that print its settings and its starter policy."""

import json
import secrets
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import UrlOption, command, fail, note
from gate.hook import DEFAULT_SECONDS, DEFAULT_URL, events
from gate.policy.load import PolicyError, parse_policy

app = command()

_SPARE_SECONDS = 10
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")

TimeoutOption = Annotated[float, typer.Option(min=1, max=86_400, help="Seconds to wait for a review.")]


@app.callback(invoke_without_command=True)
def hook(context: typer.Context, url: UrlOption = None, timeout: TimeoutOption = DEFAULT_SECONDS) -> None:
    """A hook for Claude Code. It reads the event on standard input, and the token from GATE_TOKEN."""
    if not context.invoked_subcommand:
        raise typer.Exit(events.main(["--url", url or DEFAULT_URL, "--timeout", str(timeout)]))


@app.command()
def settings(url: UrlOption = None, timeout: TimeoutOption = 300) -> None:
    """Print the settings to paste into Claude Code's. It edits nothing."""
    # Isolated, so that no file in the agent's project can stand in for a module.
    line = shlex.join(
        [sys.executable, "-I", "-m", "gate", "hook", "--url", url or DEFAULT_URL, "--timeout", f"{timeout:g}"]
    )
    hooks = {}
    for event in ("UserPromptSubmit", *_TOOL_EVENTS, "Stop", "SessionEnd"):
        # Any other failure, such as a missing program, would let the tool run.
        text = f"{line} || exit 2" if event == "PreToolUse" else line
        entry = {"hooks": [{"type": "command", "command": text, "timeout": int(timeout) + _SPARE_SECONDS}]}
        hooks[event] = [{"matcher": "*", **entry} if event in _TOOL_EVENTS else entry]
    typer.echo(json.dumps({"hooks": hooks}, indent=2))


@app.command()
def policy(
    project: Annotated[str, typer.Argument(help="The folder that the agent works in.")],
) -> None:
    """Print a starter policy for the agent `coder`."""
    if not (project and (path := Path(project).resolve()).is_dir()):
        fail(f"{project!r} is no folder: name the project that the agent works in")
    if Path.cwd().is_relative_to(path):
        note("the agent can edit this folder, so keep the policy and the state elsewhere")
    folder = json.dumps(str(path), ensure_ascii=False)[1:-1]
    unusual = "".join(
        sorted({it for it in folder if not (it.isascii() and it.isalnum()) and it not in "/._- "})
    )
    text = (
        (files("gate.cli") / "starter" / "coder.yaml")
        .read_text("utf-8")
        .replace("AUDIT_SEED", secrets.token_hex(16))
    )
    text = text.replace("UNUSUAL", unusual).replace("PROJECT", folder)
    try:
        parse_policy(text.encode())
    except PolicyError as error:
        fail(f"a policy cannot name this folder: {error}")
    typer.echo(text, nl=False)
