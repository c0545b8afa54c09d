"""Where a gate is. `open` gives a transport to it, for the caller to close."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gate.embedded import STATE_FILE, Gate
from gate.files import read_policy
from gate.store.sqlite import SqliteStore, StoreError
from gate.transport.base import Transport
from gate.transport.embedded import Deliver, GuestTransport
from gate.transport.errors import ClientError

if TYPE_CHECKING:  # these, like aiohttp, are slow to import
    from gate.kafka.settings import Settings
    from gate.transport.http import HttpTransport
    from gate.transport.kafka import KafkaTransport


class InFolder(NamedTuple):
    policy: Path
    state: Path
    receipts: Path | None = None
    may_create: bool = False
    deliver: Deliver = lambda records: None
    """Gets all that each message causes."""

    @property
    def exists(self) -> bool:
        return (self.state / STATE_FILE).exists()

    def open_gate(self, *, may_have_moved: bool = False) -> Gate:
        """With a mistyped folder, a new gate would confirm a withdrawal that the real one never hears of."""
        if not (self.may_create or self.exists):
            raise StoreError(
                f"{self.state} holds no embedded gate's state; "
                "a worker is reached with --bootstrap or --worker"
            )
        edition, store = read_policy(self.policy), SqliteStore(self.state / STATE_FILE)
        return Gate(edition, store, self.receipts, may_have_moved=may_have_moved)

    def open(self) -> Transport:
        """At the gate's own time no timer fires: an expiry must reach the application, not a terminal."""
        gate = self.open_gate(may_have_moved=True)
        transport = GuestTransport(gate, self.deliver, owns_gate=True)
        transport.now = gate.status()["time"] or None
        return transport


class OverHttp(NamedTuple):
    url: str | None
    token: str | None = None

    def open(self) -> "HttpTransport":
        from gate.transport.http import HttpTransport

        return HttpTransport(*self)


class OnKafka(NamedTuple):
    settings: "Settings"
    workers: tuple[str, ...] = ()

    @classmethod
    def load(cls, **settings: Any) -> Self:
        """What is not given comes from the GATE_* variables."""
        from gate.kafka.errors import StreamError
        from gate.kafka.settings import Settings

        if unknown := sorted(settings.keys() - Settings.model_fields.keys()):
            raise TypeError(f"{unknown[0]} is not one of the settings: {', '.join(Settings.model_fields)}")
        try:
            return cls(Settings.load(**settings))
        except StreamError as error:
            raise ClientError(str(error)) from None

    def open(self) -> "KafkaTransport":
        from gate.transport.kafka import KafkaTransport

        return KafkaTransport(*self)


Destination = InFolder | OverHttp | OnKafka
