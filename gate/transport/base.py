"""All that a caller needs of a gate, wherever that runs."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from gate.messages.record import Record
from gate.transport.errors import Forbidden
from gate.transport.outgoing import Outgoing

Watcher = Callable[[Record], bool | None]
"""True takes the record, so that two calls never act on one ending."""
Handler = Callable[[Record], Awaitable[None]]
Start = Literal["earliest", "latest"] | datetime
Status = tuple[dict[str, Any], list[str]]
"""What `Gate.status` gives, and its gaps, each of which could hide a withdrawal."""

GROUP = "gate.group"
"""In an executor's result: its group, which tells a group that Kafka has forgotten from a new one."""

_TOLD_ONLY_BY = {"dead-letter": "a message that the gate refuses", "receipts": "a decision in shadow mode"}

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Subscription:
    name: str
    route: str
    concurrency: int
    group: str | None
    start_from: Start | None


class Consumer(Protocol):
    async def run(self) -> None:
        """Handle records until `stop`, then finish those under way. Raises what the handler raises."""

    def stop(self) -> None: ...


class ConsumerPool(ABC):
    """A consumer whose places each take one record at a time. A failure in one stops the others."""

    def __init__(self, worker: Subscription, handler: Handler) -> None:
        self._worker, self._handler = worker, handler

    async def run(self) -> None:
        places = (self._work() for _ in range(self._worker.concurrency))
        for failure in filter(None, await asyncio.gather(*places, return_exceptions=True)):
            raise failure

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    async def _next(self) -> Record | None:
        """None after `stop`."""

    async def _work(self) -> None:
        try:
            while record := await self._next():
                await self._handler(record)
        finally:
            self.stop()


class Transport(ABC):
    longest_lag = 0.0
    """For how many seconds a message that was sent may lie unread, as far as a caller should wait for it."""
    ordered_sends = 1
    """How many messages may be under way at once, and still arrive in order."""
    now: float | None = None
    """The gate's time, if that is not the clock's."""

    def __init__(self) -> None:
        self._watchers: dict[bytes | str, list[Watcher]] = {}
        self._forbidden: set[str] = set()

    @abstractmethod
    async def send(self, record: Record) -> list[Record]:
        """Return once the message is safe, with its records if they are known by then.

        Raises `Undecided` if it may have arrived, and any other `ClientError` only if it has not.
        """

    async def ask(self, message: Outgoing, seconds: float) -> Record | None:
        """Send, and give the reply: None if none comes in time, as for a repeat. Raises `Refused` too."""
        [reply] = await self.ask_together([message], seconds)
        if refusal := message.refusal_in(reply):
            raise refusal
        return reply

    async def ask_together(self, messages: Sequence[Outgoing], seconds: float) -> list[Record | None]:
        """Each one's reply or dead letter. They are one agent's, so the wait ends with the last's."""
        replies = []
        for it in messages:
            records = await self.send(it.record)
            replies.append(next(filter(it.is_answered_by, records), None))
        return replies

    async def follow(self, *topics: str) -> None:  # noqa: B027
        """From its return on, watchers hear what these topics commit and `send` does not tell."""

    async def may_follow(self, topic: str) -> bool:
        """For a topic that tells more, but that the ACLs may keep from this role."""
        if topic not in self._forbidden:
            try:
                await self.follow(topic)
            except Forbidden:
                self._forbidden.add(topic)
                _log.warning("may not read %s, so %s can go unnoticed", topic, _TOLD_ONLY_BY[topic])
        return topic not in self._forbidden

    @contextmanager
    def watching(self, watcher: Watcher, *keys: bytes | str) -> Iterator[None]:
        """Of the records that have one of these keys (bytes) or topics (text)."""
        for key in keys:
            self._watchers.setdefault(key, []).append(watcher)
        try:
            yield
        finally:
            for key in keys:
                self._watchers[key].remove(watcher)
                if not self._watchers[key]:
                    del self._watchers[key]

    async def await_ending(self, proposal: Outgoing, *, is_guarded: bool) -> None:  # noqa: B027
        """Does whatever a caller's wait needs, for as long as that lasts. Watchers hear the ending."""

    async def knows(self, agent: str, proposal_id: str | int) -> bool:
        """True only if the gate has this proposal, and that is cheap to learn."""
        return False

    @abstractmethod
    async def ending(self, agent: str, proposal_id: str | int) -> Record | None:
        """Its ending or shadow receipt, however old. None if watchers are yet to hear it, or it raises."""

    @abstractmethod
    async def status(self) -> Status: ...

    def unwiped(self) -> list[str]:
        """What an erasure has left on this process's disk for now, and why."""
        return []

    async def sender(self) -> str | None:
        """The only name under which this transport may send, if it has one."""
        return None

    @abstractmethod
    async def consumer(self, worker: Subscription, handler: Handler) -> Consumer: ...

    @abstractmethod
    async def close(self) -> None: ...

    def _hear(self, record: Record) -> None:
        for watcher in (*self._watchers.get(record.key, ()), *self._watchers.get(record.topic, ())):
            if watcher(record):
                return
