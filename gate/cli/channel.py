"""The options that say which gate a command means, and the exit codes of a session with it."""

import getpass
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gate.admin.session import GateSession, NoAnswer
from gate.cli.common import PrefixOption, StateOption, fail, is_typed
from gate.messages.refusals import RefusalCode
from gate.transport.destination import Destination, InFolder, OnKafka, OverHttp
from gate.transport.errors import Refused

OptionalPolicy = Annotated[
    Path | None, typer.Option("--policy", envvar="GATE_POLICY", help="The policy file of an embedded gate.")
]
BrokersOption = Annotated[
    str | None,
    typer.Option("--bootstrap", envvar="GATE_BOOTSTRAP", metavar="HOST:PORT", help="Send through Kafka."),
]
ServerOption = Annotated[
    str | None,
    typer.Option("--url", envvar="GATE_URL", help="Send through `gate serve`, with the token in GATE_TOKEN."),
]
TimeoutOption = Annotated[
    float, typer.Option(min=0.1, max=86_400, help="Seconds to wait for an answer on Kafka.")
]

_NO_ANSWER = 3


@dataclass
class GateOptions:
    context: typer.Context
    policy: OptionalPolicy = None
    state: StateOption = None
    bootstrap: BrokersOption = None
    prefix: PrefixOption = None

    def destination(self, url: str | None = None, workers: list[str] | None = None) -> Destination:
        return destination_of(
            self.context, self.policy, self.state, self.bootstrap, self.prefix, url, workers
        )


@dataclass
class OperatorOptions:
    operator: Annotated[
        str | None,
        typer.Option(envvar="GATE_OPERATOR", help="Your name in the policy.", show_default="your login"),
    ] = None
    key: Annotated[
        Path | None,
        typer.Option(envvar="GATE_OPERATOR_KEY", help="Your private key, if the policy gives you one."),
    ] = None

    @property
    def name(self) -> str:
        try:
            return self.operator or getpass.getuser()
        except (KeyError, OSError):
            fail("this command is recorded under a name, so say who you are with --operator NAME")


def destination_of(
    context: typer.Context,
    policy: Path | None,
    state: Path | None,
    bootstrap: str | None,
    prefix: str | None,
    url: str | None = None,
    workers: list[str] | None = None,
) -> Destination:
    """A flag wins over a variable. Beside a worker both variables are set, and then Kafka is meant."""
    kafka, on_kafka = ("bootstrap", bootstrap) if "bootstrap" in context.params else ("worker", workers)
    is_embedded = state is not None and is_typed(context, "state")
    if is_embedded and is_typed(context, kafka):
        fail(f"--state is for an embedded gate and --{kafka} for Kafka: give one of them")
    if url and (is_typed(context, "server") or not (on_kafka or state)):
        if is_embedded or is_typed(context, kafka):
            fail(f"--url is for `gate serve`: give it without --state and --{kafka}")
        return OverHttp(url)
    if on_kafka and not is_embedded:
        from gate.cli.kafka_options import settings_or_exit  # the Kafka client is slow to import
        from gate.kafka.settings import Settings

        return OnKafka(settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix), tuple(workers or ()))
    if policy is None or state is None:
        fail(
            f"say which gate: {'--policy and ' * ('policy' in context.params)}--state for an embedded one, "
            f"or --{kafka}{' URL' * (kafka == 'worker')} for Kafka"
            + ", or --url for `gate serve`"
            * ("server" in context.params)
        )
    return InFolder(policy, state)


def errors_of(to: Destination) -> AbstractContextManager[None]:
    if not isinstance(to, OnKafka):
        return nullcontext()
    from gate.cli.kafka_options import kafka_errors  # slow to import

    return kafka_errors()


@contextmanager
def session_with(to: Destination, key: Path | None = None, timeout: float = 30) -> Iterator[GateSession]:
    with errors_of(to), closing(GateSession(to, key, timeout)) as session:
        try:
            yield session
        except NoAnswer as error:
            fail(str(error), _NO_ANSWER)
        except Refused as refusal:
            if refusal.code == RefusalCode.MALFORMED:
                fail(refusal.error)
            fail(f"the gate refused: {refusal.error}", 1)
