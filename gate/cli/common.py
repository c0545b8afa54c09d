"""What every subcommand shares: its typer application, the usual options, and how it fails."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from gate.cli.terminal import printable
from gate.messages.problems import ExplainedError

PolicyOption = Annotated[Path, typer.Option("--policy", envvar="GATE_POLICY", help="The policy file.")]
StateOption = Annotated[
    Path | None, typer.Option("--state", envvar="GATE_STATE", help="The folder that keeps the state.")
]
PrefixOption = Annotated[
    str | None,
    typer.Option(envvar="GATE_PREFIX", help="Goes before every topic's name.", show_default="gate."),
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


class _App(typer.Typer):
    def command(self, *names: Any, **options: Any) -> Any:
        register = super().command(*names, **options)
        return lambda function: register(_as_command(function))

    def callback(self, **options: Any) -> Any:
        register = super().callback(**options)
        return lambda function: register(_as_command(function))


def command(help: str | None = None) -> typer.Typer:
    """With `help`, a group of commands."""
    # Even a help of None would hide the docstring of the group's callback.
    described: dict[str, Any] = {"help": help, "no_args_is_help": True} if help else {}
    return _App(add_completion=False, pretty_exceptions_enable=False, **described)


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so a parameter that is a dataclass becomes one for each field."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: it.annotation for name, it in own.items() if is_dataclass(it.annotation)}
    spread: dict[str, inspect.Parameter] = {}
    for name, it in own.items():
        spread |= inspect.signature(groups[name]).parameters if name in groups else {name: it}

    @wraps(function)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{it.name: given[it.name] for it in fields(group)})
        with clear_errors():
            function(**{name: given[name] for name in own})

    parameters = [it.replace(kind=it.KEYWORD_ONLY) for it in spread.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in parameters}
    return run


def fail(message: str, code: int = 2) -> NoReturn:
    note(message)
    raise typer.Exit(code)


def note(message: str) -> None:
    typer.echo(f"gate: {printable(message)}", err=True)


def is_typed(context: typer.Context, option: str) -> bool:
    source = context.get_parameter_source(option)
    return source is not None and source.name == "COMMANDLINE"


def renames_of(columns: list[str] | None) -> dict[str, str]:
    """Reads the values of `--column`."""
    if bad := [pair for pair in columns or () if not re.fullmatch(".+=.+", pair)]:
        fail(f"--column takes OURS=YOURS, such as confidence=token_prob, not {bad[0]!r}")
    return dict(pair.split("=", 1) for pair in columns or ())


@contextmanager
def clear_errors() -> Iterator[None]:
    """Every command runs in this."""
    try:
        yield
    except ExplainedError as error:
        fail(str(error))
    except BrokenPipeError:
        raise
    except IsADirectoryError as error:
        fail(f"{error.filename} is a folder, but a file is needed here. Name the file")
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
