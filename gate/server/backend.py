"""What the API and the pages have of a gate: a transport to it, and an index of what it has said."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from gate.embedded import Internals
from gate.messages.jsontext import encode
from gate.messages.record import Record
from gate.transport.base import Status, Transport
from gate.transport.errors import ClientError
from gate.transport.outgoing import Outgoing
from gate.view import work
from gate.view.index import Index
from gate.view.intake import caller_key
from gate.view.packing import Json
from gate.view.retention import Keeping

if TYPE_CHECKING:
    from gate.transport.following import Follower

ANSWER_SECONDS = 15.0
_CATCH_UP_SECONDS = 3.0
_ANNOUNCE_SECONDS = 10.0
_MOST_UNHEARD = 10_000
_LOOK_SECONDS = 1.0  # a lease ends without a record

T = TypeVar("T")


class Backend:
    def __init__(
        self,
        transport: Transport,
        index: Index,
        keeping: Keeping,
        own_gate: Internals | None = None,
    ) -> None:
        """`own_gate`: where this process holds it. Its policy then says how long the index keeps things."""
        self.transport, self.index, self.own_gate = transport, index, own_gate
        self._keeping = keeping
        self.follower: Follower | None = None
        """What fills the index from Kafka."""
        self.failure: str | None = None
        self.callers_since = 0.0
        """Where all callers live in this process: when it opened the gate."""
        self._waiters: dict[bytes | str, set[asyncio.Event]] = {}
        self._unheard: deque[Record] = deque(maxlen=_MOST_UNHEARD)
        self._loop: asyncio.AbstractEventLoop | None = None
        index.listeners.append(self._hear)

    @property
    def keeping(self) -> Keeping:
        if self.own_gate is None:
            return self._keeping
        policy = self.own_gate.policy
        return self._keeping._replace(content_seconds=policy.content_seconds, seconds=policy.retention)

    @property
    def problem(self) -> str | None:
        """Why the index may be out of date."""
        return self.follower.problem if self.follower else self.failure

    async def ask(self, message: Outgoing, seconds: float) -> Record | None:
        """For a message whose effect the sender's next question should find in the index."""
        if reply := await self.transport.ask(message, seconds):
            await self.catch_up()
        return reply

    async def find(self, query: Callable[[], T]) -> T:
        """The caller may know more than the index, so that catches up before it finds nothing."""
        if not (found := query()) and await self.catch_up():
            return query()
        return found

    async def catch_up(self) -> bool:
        """Whether it may have taken more."""
        if self.follower and not self.problem:
            with suppress(Exception):  # the follower reports an outage
                await self.follower.catch_up(_CATCH_UP_SECONDS)
        return self.follower is not None

    async def until(self, query: Callable[[], T], seconds: float, *keys: bytes | str) -> T:
        """What the query gives as soon as that is true, or else after `seconds`.

        It is tried again after each record that has one of these keys (bytes) or topics (text).
        """
        self._loop, ends, changed = asyncio.get_running_loop(), time.monotonic() + seconds, asyncio.Event()
        for key in keys:
            self._waiters.setdefault(key, set()).add(changed)
        try:
            while not (found := query()) and (left := ends - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOOK_SECONDS)):
                        await changed.wait()
                changed.clear()
            return found
        finally:
            for key in keys:
                self._waiters[key].remove(changed)
                if not self._waiters[key]:
                    del self._waiters[key]

    async def claim(self, key: str, holder: str, seconds: float, *, overrides: bool = False) -> float:
        """Asks for a lease or renews one, and returns the time of asking. The index tells who has won."""
        record = _lease(key, holder, now := time.time(), seconds, overrides)
        if self.own_gate:
            await asyncio.to_thread(self.index.add, [record])
        else:
            await self.transport.send(record)
        return now

    async def announce(self, key: str, holder: str, seconds: float) -> bool:
        """A lease that nobody else asks for, so it holds here at once. Whether Kafka has it yet."""
        record = _lease(key, holder, time.time(), seconds, True)
        await asyncio.to_thread(self.index.add, [record])
        return self.own_gate is not None or await self._tell(record)

    async def announce_again(self) -> None:
        """What Kafka did not take, until it fails again. Call it every second or so."""
        while self._unheard and await self._tell(self._unheard.popleft()):
            pass

    async def status(self) -> Status:
        return await self.transport.status()

    async def is_open(self, agent: str, id: str) -> bool | None:
        """None unless the gate is in this process, and knows the proposal."""
        return await asyncio.to_thread(self.own_gate.is_open, agent, id) if self.own_gate else None

    async def policy_source(self) -> bytes | None:
        gate = self.own_gate
        return await asyncio.to_thread(lambda: gate.policy_source) if gate else None

    def unwiped(self) -> list[str]:
        return [it.unwiped for it in (self.index, self.own_gate) if it and it.unwiped]

    def has_lost_its_caller(self, receipt: Json) -> bool:
        """For a guarded call, which nobody but its caller can run."""
        lease = work.lease(self.index, caller_key(receipt["agent"], receipt["proposal_id"]))
        return lease.until < time.time() if lease else bool(receipt["time"] < self.callers_since)

    async def _tell(self, record: Record) -> bool:
        try:
            await asyncio.wait_for(self.transport.send(record), _ANNOUNCE_SECONDS)
        except (ClientError, TimeoutError):
            self._unheard.append(record)
            return False
        return True

    def _hear(self, records: list[Record]) -> None:
        if self._waiters and self._loop:
            self._loop.call_soon_threadsafe(self._wake, {key for it in records for key in (it.key, it.topic)})

    def _wake(self, keys: set[bytes | str]) -> None:
        for key in keys:
            for changed in self._waiters.get(key, ()):
                changed.set()


def _lease(key: str, holder: str, now: float, seconds: float, overrides: bool) -> Record:
    claim = {"key": key, "holder": holder, "at": now, "until": now + seconds, "overrides": overrides}
    return Record("leases", key.encode(), encode(claim))
