"""The transport to a gate in this process. It also hears what others' messages cause."""

import asyncio
import logging
import math
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from weakref import WeakKeyDictionary

from gate.embedded import Gate, Internals
from gate.messages.jsontext import fields_of, read_trusted
from gate.messages.outputs import emptied
from gate.messages.receipts import ENDINGS
from gate.messages.record import Record
from gate.store.outbox import erased_subject, number_of, subject_in
from gate.store.seal import Moved
from gate.store.sqlite import StoreError
from gate.transport.base import Consumer, ConsumerPool, Handler, Start, Status, Subscription, Transport
from gate.transport.batching import Batcher
from gate.transport.errors import ClientError, NoEnding, Undecided
from gate.transport.outgoing import Outgoing

BACKLOG = 1_000
_TICK_SECONDS = 0.25
_ROUTES = ("answer", "retrieve", "verify", "human")

Deliver = Callable[[list[Record]], None]

_log = logging.getLogger(__name__)
# The records that wait for each worker of a gate, by route and group, whichever client it belongs to.
_served: WeakKeyDictionary[Gate, dict[tuple[str, str | None], deque[Record]]] = WeakKeyDictionary()
# Since a gate's first client, so that a new one can resume.
_latest_endings: WeakKeyDictionary[Gate, deque[Record]] = WeakKeyDictionary()
_served_lock = threading.Lock()
if hasattr(os, "fork"):
    os.register_at_fork(
        before=_served_lock.acquire, after_in_parent=_served_lock.release, after_in_child=_served_lock.release
    )


class _Queue(ConsumerPool):
    def __init__(self, backlog: deque[Record], worker: Subscription, handler: Handler) -> None:
        super().__init__(worker, handler)
        self.records, self.changed, self._is_stopped = deque(backlog), asyncio.Event(), False

    def offer(self, record: Record) -> None:
        self.records.append(record)
        self.changed.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.changed.set()

    async def _next(self) -> Record | None:
        """Nothing would deliver the queue again, so a stop empties it first."""
        while not (self.records or self._is_stopped):
            self.changed.clear()
            await self.changed.wait()
        return self.records.popleft() if self.records else None


class _DurableQueue(_Queue):
    """Fed from the outbox, where a record stays until its handler has returned."""

    def __init__(self, gate: Gate, worker: Subscription, handler: Handler) -> None:
        async def handle(record: Record) -> None:
            await handler(record)
            await asyncio.to_thread(gate.acknowledge, [record])

        super().__init__(deque(), worker, handle)
        self._gate, self._route, self._read_to, self._reading = gate, worker.route, 0, asyncio.Lock()

    def offer(self, record: Record) -> None:
        self.changed.set()

    async def _next(self) -> Record | None:
        async with self._reading:
            while not (self.records or self._is_stopped):
                self.changed.clear()
                found = await asyncio.to_thread(
                    Internals(self._gate).pending_after, self._read_to, [self._route]
                )
                if found:
                    self.records += found
                    self._read_to = number_of(found[-1]) or 0
                else:
                    await self.changed.wait()
            return None if self._is_stopped else self.records.popleft()


class EmbeddedTransport(Transport):
    def __init__(self, gate: Gate, *, owns_gate: bool = False) -> None:
        super().__init__()
        self._gate, self._internals, self._owns_gate = gate, Internals(gate), owns_gate
        self._loop: asyncio.AbstractEventLoop | None = None
        self._ticker: asyncio.Task[None] | None = None
        self._backlogs: dict[str, deque[Record]] = defaultdict(lambda: deque(maxlen=BACKLOG))
        self._queues: dict[tuple[str, str | None], _Queue] = {}
        self._batcher, self._tidied_to = Batcher(self._internals), 0

    async def ask_together(self, messages: Sequence[Outgoing], seconds: float) -> list[Record | None]:
        for topic, waiting in self._workloads() if any(it.is_proposal for it in messages) else ():
            if waiting >= BACKLOG:
                raise ClientError(f"{BACKLOG:,} decisions wait for the worker on {topic}; try again later")
        return await super().ask_together(messages, seconds)

    async def send(self, record: Record) -> list[Record]:
        await self._attach()
        if self._internals.is_closed:
            raise ClientError("the gate is closed")
        try:
            return await self._handle(record)
        except Moved as error:
            raise ClientError(str(error)) from error
        except StoreError as error:
            # A message may take several writes.
            raise Undecided(f"it is unknown whether the gate has taken the message: {error}") from error

    async def follow(self, *topics: str) -> None:
        await self._attach()

    async def status(self) -> Status:
        return await asyncio.to_thread(self._gate.status), []

    def unwiped(self) -> list[str]:
        return [it] if (it := self._internals.unwiped) else []

    async def knows(self, agent: str, proposal_id: str | int) -> bool:
        try:
            return await asyncio.to_thread(self._internals.is_open, agent, proposal_id) is not None
        except StoreError as error:
            raise ClientError(str(error)) from error

    async def ending(self, agent: str, proposal_id: str | int) -> Record | None:
        try:
            is_open = await asyncio.to_thread(self._internals.is_open, agent, proposal_id)
            if is_open:
                return None
            if self._internals.has_outbox and (
                kept := await asyncio.to_thread(self._internals.ending, agent, proposal_id)
            ):
                return kept
        except StoreError as error:
            raise ClientError(str(error)) from error
        if is_open is None:
            raise ClientError(f"the gate knows no proposal {proposal_id!r} of {agent!r}")
        with _served_lock:
            endings = list(_latest_endings.get(self._gate, ()))
        for record in reversed(endings):
            if record.key == str(proposal_id).encode() and fields_of(record.value)["agent"] == agent:
                return record
        raise NoEnding(
            f"proposal {proposal_id!r} has ended. Only a gate with an outbox keeps endings, "
            "and shadow mode gives none",
            may_have_been_released=not self._internals.has_outbox,
        )

    async def consumer(self, worker: Subscription, handler: Handler) -> Consumer:
        topic, group = worker.route, worker.group
        if topic == "answer" and group is None and self._internals.has_outbox:
            await asyncio.to_thread(self._start_executor, worker.start_from)
        with _served_lock:
            served = _served.setdefault(self._gate, {})
            if (topic, group) in served:
                raise ClientError(f"this gate has a worker on {topic} already; each would do all the work")
            queue = self._queues[topic, group] = (
                _DurableQueue(self._gate, worker, handler)
                if self._internals.has_outbox and group is None
                else _Queue(self._backlogs[topic], worker, handler)
            )
            served[topic, group] = queue.records
        await self._attach()
        return queue

    async def close(self) -> None:
        with _served_lock:
            for worker in self._queues:
                del _served[self._gate][worker]
        if self._ticker:
            self._ticker.cancel()
            await asyncio.wait([self._ticker])
        await self._batcher.close()
        await asyncio.to_thread(self._detach)

    async def _handle(self, record: Record) -> list[Record]:
        if self._internals.has_outbox:
            return await self._batcher.handle(record)
        return await asyncio.to_thread(self._gate.handle, record.topic, record.value, None, record.headers)

    def _start_executor(self, start: Start | None) -> None:
        named = {None: None, "earliest": 0.0, "latest": math.inf}
        if old := self._internals.start_executor(
            start.timestamp() if isinstance(start, datetime) else named[start]
        ):
            raise ClientError(
                f"the first executor must say where to start: earlier releases, such as {old}, may have run "
                'already. Give worker("answer", start_from=...) a datetime, "latest" to skip them, or '
                '"earliest" to run them all'
            )

    def _workloads(self) -> list[tuple[str, int]]:
        with _served_lock:
            return [(topic, len(records)) for (topic, _), records in _served.get(self._gate, {}).items()]

    async def _attach(self) -> None:
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            with _served_lock:
                endings = _latest_endings.setdefault(self._gate, first := deque[Record](maxlen=BACKLOG))
            if endings is first:  # for the gate's life, as an erasure may come while it has no client
                self._internals.watch(partial(_keep_endings, endings))
            self._internals.watch(self._saw)
            self._ticker = asyncio.create_task(self._tick())

    def _detach(self) -> None:
        if self._loop:
            self._internals.unwatch(self._saw)
        if self._owns_gate:
            self._gate.close()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                await asyncio.to_thread(self._gate.tick)
                if self._owns_gate and self._internals.has_outbox:
                    await asyncio.to_thread(self._tidy)
            except StoreError as error:
                if self._internals.is_closed:
                    return
                _log.warning("cannot fire the gate's timers: %s", error)

    def _tidy(self) -> None:
        """Nobody else can reach this gate's outbox, to acknowledge what needs no worker."""
        topics = ("declined", "receipts", "alerts") if self._internals.has_receipt_file else ("declined",)
        while records := self._internals.pending_after(self._tidied_to):
            self._gate.acknowledge(it for it in records if it.topic in topics)
            self._tidied_to = number_of(records[-1]) or 0

    def _saw(self, records: list[Record]) -> None:
        if records and self._loop:
            with suppress(RuntimeError):  # the loop has ended, and nobody closed the client
                self._loop.call_soon_threadsafe(self._deliver, records, dict(self._workloads()))

    def _deliver(self, records: list[Record], served: Container[str]) -> None:
        for record in records:
            if record.topic in (*ENDINGS, "receipts"):
                self._hear(record)
            if subject := erased_subject(record):  # as in the outbox, no worker gets their content any more
                for waiting in (*self._backlogs.values(), *(it.records for it in self._queues.values())):
                    others = [it for it in waiting if subject_in(it.topic, it.value) != subject]
                    waiting.clear()
                    waiting.extend(others)
            if record.topic in _ROUTES:
                queues = [queue for (topic, _), queue in self._queues.items() if topic == record.topic]
                for queue in queues:
                    queue.offer(record)
                if not queues and record.topic not in served:  # or a later worker would do it again
                    self._backlogs[record.topic].append(record)


def _keep_endings(endings: deque[Record], records: list[Record]) -> None:
    with _served_lock:
        for record in records:
            if record.topic in ENDINGS:
                endings.append(record)
            elif subject := erased_subject(record):
                for at, it in enumerate(list(endings)):
                    if subject_in(it.topic, it.value) == subject:
                        endings[at] = Record(it.topic, it.key, emptied(read_trusted(it.value)))


class GuestTransport(EmbeddedTransport):
    """To a gate whose holder fires its timers. All that a message causes goes to `deliver`."""

    def __init__(self, gate: Gate, deliver: Deliver, *, owns_gate: bool = False) -> None:
        super().__init__(gate, owns_gate=owns_gate)
        self._hand_over, self._one_at_a_time = deliver, threading.Lock()

    async def _attach(self) -> None:
        pass

    async def _handle(self, record: Record) -> list[Record]:
        def handle() -> list[Record]:
            with self._one_at_a_time:
                records = self._gate.handle(record.topic, record.value, self.now, record.headers)
                self._hand_over(records)
            return records

        return await asyncio.to_thread(handle)
