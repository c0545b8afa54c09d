"""What every subcommand shares: its typer application, the usual options, and how it fails."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from gate.cli.terminal import printable
from gate.policy.load import PolicyError
from gate.store.sqlite import StoreError
from gate.transport.errors import ClientError

PolicyOption = Annotated[Path, typer.Option("--policy", envvar="GATE_POLICY", help="The policy file.")]
StateOption = Annotated[
    Path | None, typer.Option("--state", envvar="GATE_STATE", help="The folder that keeps the state.")
]
UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url", envvar="GATE_URL", help="Where `gate serve` is.", show_default="http://127.0.0.1:8066"
    ),
]
ContentDaysOption = Annotated[
    int | None,
    typer.Option(
        envvar="GATE_CONTENT_DAYS",
        min=1,
        max=3_650,
        help="On Kafka: how long content is kept.",
        show_default="30",
    ),
]


def command() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def fail(message: str, code: int = 2) -> NoReturn:
    typer.echo(f"gate: {message}", err=True)
    raise typer.Exit(code)


def note(message: str) -> None:
    typer.echo(f"gate: {printable(message)}", err=True)


def require_posix(what: str) -> None:
    """The services lock files with `fcntl` and stop on POSIX signals."""
    if importlib.util.find_spec("fcntl") is None:
        fail(f"{what} needs Linux or macOS, as this system has no fcntl; on Windows use WSL 2 or a container")


def renames_of(columns: list[str] | None) -> dict[str, str]:
    """Reads the values of `--column`."""
    if bad := [pair for pair in columns or () if not re.fullmatch(".+=.+", pair)]:
        fail(f"--column takes OURS=YOURS, such as confidence=token_prob, not {bad[0]!r}")
    return dict(pair.split("=", 1) for pair in columns or ())


@contextmanager
def clear_errors() -> Iterator[None]:
    """Report a bad policy, state folder or file in a line, with no traceback."""
    try:
        yield
    except (PolicyError, StoreError, ClientError) as error:
        fail(str(error))
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
