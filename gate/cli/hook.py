"""`gate hook`: its help, and the commands that install it, check it and print its starter policies."""

import json
import os
import re
import secrets
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import UrlOption, command, fail, note
from gate.cli.terminal import printable
from gate.hook import DEFAULT_SECONDS, DEFAULT_URL, events, installation
from gate.hook.paths import canonical
from gate.hook.status import status_in
from gate.policy.load import PolicyError, parse_policy

app = command()

_REVIEW_SECONDS = 300

TimeoutOption = Annotated[float, typer.Option(min=1, max=86_400, help="Seconds to wait for the gate.")]
UnattendedOption = Annotated[
    bool, typer.Option("--unattended", help="The gate alone approves, and reviews go to the console.")
]
ProjectArgument = Annotated[
    str | None, typer.Argument(help="The folder that the agent works in.", show_default="every folder")
]


@dataclass
class HookChoices:
    url: UrlOption = None
    unattended: UnattendedOption = False
    console: Annotated[bool, typer.Option("--console", help="Reviews go to the console.")] = False
    proxied: Annotated[
        list[str] | None, typer.Option(metavar="SERVER", help="An MCP server that is behind `gate mcp`.")
    ] = None

    def arguments(self, timeout: float, project: str | None = None) -> list[str]:
        words = ["--url", self.url or DEFAULT_URL, "--timeout", f"{timeout:g}"]
        words += ["--unattended"] * self.unattended + ["--console"] * self.console
        words += [word for it in self.proxied or () for word in ("--proxied", it)]
        return words + (["--project", project] if project else [])


@app.callback(invoke_without_command=True)
def hook(
    context: typer.Context,
    choices: HookChoices,
    timeout: TimeoutOption = DEFAULT_SECONDS,
    project: Annotated[str | None, typer.Option(help="Do nothing outside this folder.")] = None,
    token_file: Annotated[str | None, typer.Option(help="Holds the token, in place of GATE_TOKEN.")] = None,
) -> None:
    """A hook for Claude Code. It reads the event on standard input, and the token from GATE_TOKEN."""
    if not context.invoked_subcommand:
        token = ["--token-file", token_file] if token_file else []
        raise typer.Exit(events.main([*choices.arguments(timeout, project), *token]))


@app.command()
def install(
    choices: HookChoices, project: ProjectArgument = None, timeout: TimeoutOption = _REVIEW_SECONDS
) -> None:
    """Add the hook to your own Claude Code settings, with the token that is in GATE_TOKEN."""
    folder = None if project is None else _folder(project)
    if not (token := os.environ.get("GATE_TOKEN", "").strip()):
        fail("set GATE_TOKEN to what `gate serve add coder --role agent` printed")
    has_changed = installation.install(choices.arguments(timeout, folder), token)
    done = "Added the hook to" if has_changed else "The hook was already in"
    typer.echo(printable(f"{done} {installation.user_settings()}, for {folder or 'every folder'}."))


@app.command()
def uninstall(project: ProjectArgument = None) -> None:
    """Take out what `install` added for this project."""
    folder = None if project is None else str(Path(project).resolve())
    if not installation.uninstall(folder):
        path = installation.user_settings()
        projects = installation.projects_in(installation.read_settings(path))
        others = f"; name one of the projects that have it: {', '.join(projects)}" if projects else ""
        fail(f"{path} has no hook that was installed for {folder or 'all folders'}{others}", 1)
    typer.echo(printable(f"Removed the hook from {installation.user_settings()}."))


@app.command()
def status(folder: Annotated[str, typer.Argument(help="Where Claude Code would start.")] = ".") -> None:
    """Say whether the hook is active here. The exit code is 1 if it is not."""
    found = status_in(Path(_folder(folder)))
    typer.echo(printable(f"{'Active' if found.is_active else 'Not active'}: {found.text}."))
    raise typer.Exit(not found.is_active)


@app.command()
def settings(choices: HookChoices, timeout: TimeoutOption = _REVIEW_SECONDS) -> None:
    """Print the hook's settings, for a file that you manage yourself. It edits nothing."""
    typer.echo(json.dumps({"hooks": installation.hooks_for(choices.arguments(timeout))}, indent=2))


@app.command()
def policy(
    project: Annotated[str, typer.Argument(help="The folder that the agent works in.")],
    unattended: UnattendedOption = False,
) -> None:
    """Print a starter policy for the agent `coder`."""
    if Path.cwd().is_relative_to(folder := _folder(project)):
        note("the agent can edit this folder, so keep the policy and the state elsewhere")
    paths = {"PROJECT": folder, "CLAUDE_FOLDER": str(installation.claude_folder())}
    paths["CLAUDE_TARGET"] = os.path.realpath(paths["CLAUDE_FOLDER"])
    values = {name: json.dumps(canonical(it), ensure_ascii=False)[1:-1] for name, it in paths.items()}
    values |= {"AUDIT_SEED": secrets.token_hex(16), "STAKE": "low" if unattended else "none"}
    parts = ("coder.yaml", "coder-unattended.yaml" if unattended else "coder-attended.yaml")
    text = "".join((files("gate.cli") / "starter" / it).read_text("utf-8") for it in parts)
    text = re.sub("|".join(values), lambda it: values[it[0]], text)
    try:
        parse_policy(text.encode())
    except PolicyError as error:
        fail(f"a policy cannot name this folder: {error}")
    typer.echo(text, nl=False)


def _folder(given: str) -> str:
    if not (given and (path := Path(given).resolve()).is_dir()):
        fail(f"{given!r} is no folder: name the project that the agent works in")
    return str(path)
