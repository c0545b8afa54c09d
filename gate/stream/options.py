"""What the commands that talk to Kafka share: their options, and running with one-line errors."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Annotated, Any, TypeVar

import typer

from gate.stream.errors import StreamError
from gate.stream.settings import Settings

BootstrapOption = Annotated[
    str | None,
    typer.Option(
        envvar="GATE_BOOTSTRAP", metavar="HOST:PORT", help="Kafka's brokers.", show_default="127.0.0.1:9092"
    ),
]
PrefixOption = Annotated[
    str | None,
    typer.Option(envvar="GATE_PREFIX", help="Goes before every topic's name.", show_default="gate."),
]

Result = TypeVar("Result")
AnySettings = TypeVar("AnySettings", bound=Settings)


def settings_or_exit(kind: type[AnySettings], **flags: Any) -> AnySettings:
    try:
        return kind.load(**flags)
    except StreamError as error:
        raise _exit(error, 2) from None


def run_or_exit(work: Coroutine[Any, Any, Result]) -> Result:
    # Without a handler, aiokafka's log of each failed attempt would be printed above our one line.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    try:
        return asyncio.run(work)
    except StreamError as error:
        raise _exit(error, 1) from None


def _exit(error: StreamError, code: int) -> typer.Exit:
    for line in str(error).splitlines():
        typer.echo(f"gate: {line}", err=True)
    return typer.Exit(code)
