"""What the API and the pages have of a gate: a transport to it, and an index of what it has said."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self, TypeVar

from gate.embedded import Tap
from gate.messages.decode import decode
from gate.messages.inputs import Message
from gate.messages.jsontext import digest_of, encode, fields_of
from gate.messages.receipts import ROUTES
from gate.messages.record import Record
from gate.transport.base import Transport
from gate.transport.errors import Refused
from gate.view import work
from gate.view.index import Index
from gate.view.intake import caller_key
from gate.view.packing import Json
from gate.view.retention import Keeping

ANSWER_SECONDS = 15.0
_LOOK_SECONDS = 1.0  # a lease ends without a record

T = TypeVar("T")
Status = tuple[Json, list[str]]


class Outgoing(NamedTuple):
    record: Record
    id: str | int
    agent: str | None
    digest: str
    message: Message

    @classmethod
    def of(cls, record: Record) -> Self:
        inbound = decode(record.topic, record.value, record.headers)
        if inbound.message is None:
            raise Refused(record.topic, str(inbound.error))
        return cls(record, inbound.message.id, inbound.agent, digest_of(inbound.canonical), inbound.message)

    def reply_among(self, records: list[Record]) -> Record | None:
        for record in records:
            it = fields_of(record.value)
            is_ours = str(it.get("id")) == str(self.id) and it.get("agent") == self.agent
            if record.topic == "dead-letter" and is_ours and it["topic"] == self.record.topic:
                raise Refused(self.record.topic, it["error"])
            is_decision = record.topic in ROUTES or it.get("shadow")
            if (record.topic == "receipts" and is_ours) or (
                is_decision and f"-{self.digest[-8:]}-" in it["decision_id"]
            ):
                return record
        return None


class Backend:
    def __init__(
        self,
        transport: Transport,
        index: Index,
        keeping: Keeping,
        ask_status: Callable[[], Status],
        own_gate: Tap | None = None,
    ) -> None:
        """`own_gate`: where this process holds it. Its policy then says how long the index keeps things."""
        self.transport, self.index, self.own_gate = transport, index, own_gate
        self._keeping, self._ask_status = keeping, ask_status
        self.problem: str | None = None
        """Why the index may be out of date."""
        self.callers_since = 0.0
        """Where all callers live in this process: when it opened the gate."""
        self._waiters: dict[bytes | str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        index.listeners.append(self._hear)

    @property
    def keeping(self) -> Keeping:
        if self.own_gate is None:
            return self._keeping
        policy = self.own_gate.policy
        return self._keeping._replace(content_seconds=policy.content_seconds, seconds=policy.retention)

    async def ask(self, message: Outgoing, seconds: float) -> Record | None:
        heard: list[Record] = []
        self.index.listeners.append(listener := heard.extend)
        try:
            records = await self.transport.send(message.record)
            if not self.transport.answers_later:
                return message.reply_among(records)
            return await self.until(
                lambda: message.reply_among(heard), seconds, "receipts", "dead-letter", *ROUTES
            )
        finally:
            self.index.listeners.remove(listener)

    async def find(self, query: Callable[[], T]) -> T:
        """Another server's index may be ahead of this one, so it catches up before it finds nothing."""
        return await self.until(query, 1.0 * self.transport.answers_later, "receipts", "proposals")

    async def status(self) -> Status:
        return await asyncio.to_thread(self._ask_status)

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
        now = time.time()
        claim = {"key": key, "holder": holder, "at": now, "until": now + seconds, "overrides": overrides}
        record = Record("leases", key.encode(), encode(claim))
        if self.own_gate:
            await asyncio.to_thread(self.index.add, [record])
        else:
            await self.transport.send(record)
        return now

    def has_lost_its_caller(self, receipt: Json) -> bool:
        """For a guarded call, which nobody but its caller can run."""
        lease = work.lease(self.index, caller_key(receipt["agent"], receipt["proposal_id"]))
        return lease.until < time.time() if lease else bool(receipt["time"] < self.callers_since)

    def _hear(self, records: list[Record]) -> None:
        if self._waiters and self._loop:
            self._loop.call_soon_threadsafe(self._wake, {key for it in records for key in (it.key, it.topic)})

    def _wake(self, keys: set[bytes | str]) -> None:
        for key in keys:
            for changed in self._waiters.get(key, ()):
                changed.set()
