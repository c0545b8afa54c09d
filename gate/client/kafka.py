"""The link to a gate on Kafka. It reads committed records only."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from gate.client.errors import ClientError, Forbidden
from gate.client.link import Consumer, Handler, Listener
from gate.messages.record import Record
from gate.stream.clients import drop_producer
from gate.stream.errors import StreamError, explained
from gate.stream.reader import LogReader
from gate.stream.settings import Settings
from gate.stream.topics import admin_client, partition_counts

_DEADLINE_SECONDS = 60
_HANDOVER_SECONDS = 25
_POLL_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_ROLES = {"answer": "executor", "retrieve": "worker", "verify": "worker", "human": "reviewer"}

_log = logging.getLogger(__name__)


class KafkaLink:
    def __init__(self, **settings: Any) -> None:
        if unknown := sorted(settings.keys() - Settings.model_fields.keys()):
            raise TypeError(f"{unknown[0]} is not one of the settings: {', '.join(Settings.model_fields)}")
        try:
            self._settings = Settings.load(**settings)
        except StreamError as error:
            raise ClientError(str(error)) from None
        self._resources = AsyncExitStack()
        self._connecting = asyncio.Lock()
        self._producer: AIOKafkaProducer | None = None
        self._counts: dict[str, int] = {}

    async def send(self, record: Record) -> list[Record]:
        with self._explained():
            async with asyncio.timeout(_DEADLINE_SECONDS):
                await self._logs_of([record.topic])
                producer = self._producer or await self._connect()
                topic = self._settings.topic(record.topic)
                await producer.send_and_wait(topic, record.value, record.key, headers=list(record.headers))
        return []

    async def listen(self, topics: tuple[str, ...], listener: Listener) -> None:
        with self._explained():
            logs = await self._logs_of(topics)
            async with AsyncExitStack() as stack:
                reader = await stack.enter_async_context(LogReader(self._settings, _DEADLINE_SECONDS))
                pages = await reader.read(dict.fromkeys(logs, 0), page_bytes=1)
                ends = {log: page.stable_end for log, page in pages.items()}
                stack.push_async_callback(_cancel, asyncio.create_task(self._follow(reader, ends, listener)))
                self._resources.push_async_exit(stack.pop_all())

    async def consumer(self, topic: str, handler: Handler, concurrency: int, group: str | None) -> Consumer:
        with self._explained():
            await self._logs_of([topic])
            member = _Member(self._settings, topic, handler, concurrency, group)
            self._resources.push_async_callback(member.leave)
            await member.join()
        return member

    async def close(self) -> None:
        await self._resources.aclose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with explained(self._settings.bootstrap):
                yield
        except StreamError as error:
            kind = Forbidden if isinstance(error.__cause__, TopicAuthorizationFailedError) else ClientError
            raise kind(str(error).replace("--bootstrap", "the address")) from error

    async def _connect(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._producer is None:
                arguments = self._settings.client_arguments()
                producer = AIOKafkaProducer(client_id="gate-client", enable_idempotence=True, **arguments)
                try:
                    await producer.start()
                except BaseException:
                    await drop_producer(producer)
                    raise
                self._resources.push_async_callback(drop_producer, producer)
                self._producer = producer
            return self._producer

    async def _logs_of(self, topics: Iterable[str]) -> list[TopicPartition]:
        names = [self._settings.topic(topic) for topic in topics]
        if not self._counts.keys() >= set(names):
            async with self._connecting:
                if unknown := [name for name in names if name not in self._counts]:
                    async with admin_client(self._settings) as admin:
                        self._counts |= await partition_counts(admin, unknown)
        for name in names:
            if name not in self._counts:
                raise ClientError(
                    f"the topic {name} does not exist; check the prefix, or run `gate topics create`"
                )
        return [TopicPartition(name, number) for name in names for number in range(self._counts[name])]

    async def _follow(
        self, reader: LogReader, positions: dict[TopicPartition, int], listener: Listener
    ) -> None:
        while True:
            try:
                pages = await reader.wait(positions, _RETRY_SECONDS) or await reader.read(positions)
            except (KafkaError, OSError) as error:
                _log.warning("cannot read from Kafka, and will try again: %r", error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            for log, page in pages.items():
                # A fetch that began earlier may repeat records, which finds nobody waiting for them.
                if page.start == positions[log] or page.position > positions[log]:
                    positions[log] = page.position
                topic = log.topic.removeprefix(self._settings.prefix)
                for record in page.records:
                    listener(Record(topic, record.key or b"", record.value or b"", record.headers))


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """One member of a route's consumer group. It never commits past a record that is not finished."""

    def __init__(
        self, settings: Settings, topic: str, handler: Handler, concurrency: int, group: str | None
    ) -> None:
        self._topic, self._handler, self._concurrency = topic, handler, concurrency
        self._consumer = AIOKafkaConsumer(
            client_id="gate-client",
            group_id=f"{settings.prefix}clients.{_ROLES[topic]}.{topic}" + (f".{group}" if group else ""),
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=int(settings.session_timeout_seconds * 1000),
            heartbeat_interval_ms=int(min(1.0, settings.session_timeout_seconds / 4) * 1000),
            rebalance_timeout_ms=(_HANDOVER_SECONDS + 5) * 1000,
            max_poll_interval_ms=2**31 - 1,  # being dropped for slow work would have it done twice
            **settings.client_arguments(),
        )
        self._consumer.subscribe([settings.topic(topic)], listener=self)
        self._running: set[asyncio.Task[None]] = set()
        self._unfinished: dict[TopicPartition, set[int]] = {}
        self._next: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._committing = asyncio.Lock()
        self._failure: BaseException | None = None
        self._is_stopped = False

    async def join(self) -> None:
        await self._consumer.start()

    async def leave(self) -> None:
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(self._consumer.stop(), _HANDOVER_SECONDS)

    def stop(self) -> None:
        self._is_stopped = True

    async def run(self) -> None:
        try:
            while not self._is_stopped:
                if room := self._concurrency - len(self._running):
                    await self._take(room)
                else:
                    await asyncio.wait(
                        self._running, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                await self._commit()
        except KafkaError as error:
            raise ClientError(f"the worker on {self._topic} cannot go on: {error!r}") from error
        finally:
            if self._running:
                await asyncio.wait(self._running)
            await self._commit()
            await self.leave()  # a member that has stopped would keep its partitions from the others
        if self._failure:
            raise self._failure

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=_HANDOVER_SECONDS)
        await self._commit()
        self._unfinished, self._next, self._committed = {}, {}, {}

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """Each starts at the group's committed offset."""

    async def _take(self, room: int) -> None:
        batches = await self._consumer.getmany(timeout_ms=int(_POLL_SECONDS * 1000), max_records=room)
        for log, records in batches.items():
            for record in records:
                unfinished = self._unfinished.setdefault(log, set())
                unfinished.add(record.offset)
                self._next[log] = record.offset + 1
                task = asyncio.create_task(self._handle(record, unfinished))
                self._running.add(task)
                task.add_done_callback(self._running.discard)

    async def _handle(self, record: Any, unfinished: set[int]) -> None:
        try:
            await self._handler(Record(self._topic, record.key or b"", record.value or b"", record.headers))
        except Exception as error:
            self._failure, self._is_stopped = error, True
        else:
            unfinished.discard(record.offset)

    async def _commit(self) -> None:
        async with self._committing:
            safe = {log: min(self._unfinished[log], default=at) for log, at in self._next.items()}
            if offsets := {log: at for log, at in safe.items() if at != self._committed.get(log)}:
                try:
                    await asyncio.wait_for(self._consumer.commit(offsets), _HANDOVER_SECONDS)
                except (KafkaError, TimeoutError) as error:
                    _log.warning("cannot commit on %s, so some work may come again: %r", self._topic, error)
                else:
                    self._committed |= offsets


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
