"""What the commands that talk to Kafka share: their options, and running with one-line errors."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import typer

from gate import logs
from gate.cli.common import note
from gate.kafka.errors import Refusals, StreamError
from gate.kafka.settings import Settings
from gate.transport.errors import ClientError

BootstrapOption = Annotated[
    str | None,
    typer.Option(
        envvar="GATE_BOOTSTRAP", metavar="HOST:PORT", help="Kafka's brokers.", show_default="127.0.0.1:9092"
    ),
]
GroupOption = Annotated[
    str | None,
    typer.Option(envvar="GATE_GROUP", help="The workers' consumer group.", show_default="<prefix>worker"),
]
RegistryOption = Annotated[
    str | None,
    typer.Option(
        envvar="GATE_SCHEMA_REGISTRY_URL",
        metavar="URL",
        help="A Confluent-compatible schema registry. With it, outputs are framed and Avro is read.",
    ),
]

Result = TypeVar("Result")
AnySettings = TypeVar("AnySettings", bound=Settings)


def settings_or_exit(kind: type[AnySettings], **flags: Any) -> AnySettings:
    try:
        settings = kind.load(**flags)
    except StreamError as error:
        raise _exit(str(error), 2) from None
    passwords = (settings.sasl_password, settings.tls_key_password)
    logs.hide(password.get_secret_value() for password in passwords if password)
    logs.hide(settings.registry_secrets)
    return settings


def run_or_exit(work: Coroutine[Any, Any, Result]) -> Result:
    with kafka_errors():
        return asyncio.run(work)


@contextmanager
def kafka_errors() -> Iterator[None]:
    # Without a handler, aiokafka's log of each failed attempt would be printed above our one line.
    refusals, library_log = Refusals(), logging.getLogger("aiokafka")
    library_log.addHandler(refusals)
    try:
        yield
    except StreamError as error:
        raise _exit(refusals.explain(error), 1) from None
    except ClientError as error:
        cause = error.__cause__
        raise _exit(refusals.explain(cause) if isinstance(cause, StreamError) else str(error), 1) from None
    finally:
        library_log.removeHandler(refusals)


def _exit(message: str, code: int) -> typer.Exit:
    for line in message.splitlines():
        note(line)
    return typer.Exit(code)
