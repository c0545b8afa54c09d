"""All that the client needs of a gate, wherever that runs."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from gate.messages.record import Record

Listener = Callable[[Record], None]
Handler = Callable[[Record], Awaitable[None]]


class Consumer(Protocol):
    async def run(self) -> None:
        """Handle records until `stop`, then finish those under way. Raises what the handler raises."""

    def stop(self) -> None: ...


class Link(Protocol):
    async def send(self, record: Record) -> list[Record]:
        """Return once the message is safe, with its records if they are known by then."""

    async def listen(self, topics: tuple[str, ...], listener: Listener) -> None:
        """From its return on, the listener hears each committed record. One call for each topic."""

    async def consumer(
        self, topic: str, handler: Handler, concurrency: int, group: str | None
    ) -> Consumer: ...

    async def close(self) -> None: ...
