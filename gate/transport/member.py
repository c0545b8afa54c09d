"""A worker's place in its route's consumer group."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    IllegalStateError,
    KafkaError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
    TopicAuthorizationFailedError,
)

from gate.kafka.internals import follow_moved_brokers, refresh_metadata
from gate.kafka.reader import LogReader, plain_record
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.messages.framing import without_header
from gate.messages.inputs import GUARDED
from gate.messages.jsontext import fields_of
from gate.transport.base import GROUP, Handler, Subscription
from gate.transport.errors import ClientError
from gate.transport.following import OUTAGES, Survey

_HANDOVER_SECONDS = 25
_DOUBT_SECONDS = 60
_POLL_SECONDS = 0.25
_REBALANCING = (CommitFailedError, IllegalStateError)
_ROLES = {"answer": "executor", "retrieve": "worker", "verify": "worker", "human": "reviewer"}

_log = logging.getLogger(__name__)


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """One member of a route's consumer group. It never commits past a record that is not finished."""

    def __init__(self, settings: Settings, worker: Subscription, handler: Handler) -> None:
        topic, group = worker.route, worker.group
        self._settings, self._worker, self._survey = settings, worker, Survey(settings, [topic])
        self._topic, self._handler, self._concurrency = topic, handler, worker.concurrency
        self._group = f"{settings.prefix}clients.{_ROLES[topic]}.{topic}" + (f".{group}" if group else "")
        self._consumer = AIOKafkaConsumer(
            client_id="gate-client",
            group_id=self._group,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            session_timeout_ms=int(settings.session_timeout_seconds * 1000),
            heartbeat_interval_ms=int(min(1.0, settings.session_timeout_seconds / 4) * 1000),
            rebalance_timeout_ms=(_HANDOVER_SECONDS + 5) * 1000,
            max_poll_interval_ms=2**31 - 1,  # being dropped for slow work would have it done twice
            **settings.client_arguments(),
        )
        follow_moved_brokers(self._consumer)
        self._consumer.subscribe([settings.topic(topic)], listener=self)
        self._running: set[asyncio.Task[None]] = set()
        self._unfinished: dict[TopicPartition, set[int]] = {}
        self._next: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._lost: set[TopicPartition] = set()
        """Those whose position is not in the log."""
        self._replaced: set[TopicPartition] = set()
        self._committing = asyncio.Lock()
        self._failure: BaseException | None = None
        self._is_stopped = False

    async def join(self) -> None:
        await self._consumer.start()
        await self._survey.take()
        await self._place()

    async def leave(self) -> None:
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(self._consumer.stop(), _HANDOVER_SECONDS)
        await self._survey.disconnect()

    def stop(self) -> None:
        self._is_stopped = True

    async def run(self) -> None:
        try:
            while not self._is_stopped:
                if not await self._is_placed():
                    await asyncio.sleep(_POLL_SECONDS)
                elif room := self._concurrency - len(self._running):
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

    async def _is_placed(self) -> bool:
        try:
            if self._lost or self._survey.is_due:
                self._replaced |= await self._survey.take()
                known = self._consumer.partitions_for_topic(self._settings.topic(self._topic)) or ()
                if len(known) < len(self._survey.ends):  # or the group would wait minutes for them
                    await refresh_metadata(self._consumer)
            if self._lost or self._replaced:
                await self._place()
        except OUTAGES as error:
            if isinstance(error, KafkaError) and not (error.retriable or isinstance(error, _REBALANCING)):
                raise
            _log.warning("cannot read %s, and will try again: %r", self._topic, error)
            await self._survey.disconnect()
            return False
        return not self._lost

    async def _place(self) -> None:
        """Gives each partition a committed position that is in its log."""
        consumer = self._consumer
        logs = list(consumer.assignment() & self._survey.ends.keys())
        async with asyncio.timeout(_HANDOVER_SECONDS):
            committed = {log: await consumer.committed(log) for log in logs}
            firsts, ends = await consumer.beginning_offsets(logs), await consumer.end_offsets(logs)
        # Deleting a topic deletes its offsets, which otherwise last as long as the group has a member.
        self._replaced |= {log for log in logs if committed[log] is None and log in self._committed}
        absent = [log for log in logs if committed[log] is None or log in self._replaced]
        astray = [log for log in logs if log not in absent and not firsts[log] <= committed[log] <= ends[log]]
        if self._topic == "answer" and self._worker.start_from is None:
            await self._require_new(absent, astray)
        starts = {log: committed[log] for log in logs if log in self._lost}
        starts |= await self._starts(absent + astray, firsts, ends)
        async with self._committing:
            starts = {log: at for log, at in starts.items() if log in consumer.assignment()}
            if starts:  # at once, or a crash would leave a group that has worked and has no offsets
                await asyncio.wait_for(consumer.commit(starts), _HANDOVER_SECONDS)
            for log in starts.keys() & consumer.assignment():
                consumer.seek(log, starts[log])
                self._unfinished[log], self._next[log], self._committed[log] = set(), starts[log], starts[log]
        self._lost, self._replaced = (self._lost & consumer.assignment()) - set(logs), set()
        self._survey.forget(absent)

    async def _require_new(self, absent: list[TopicPartition], astray: list[TopicPartition]) -> None:
        if astray:
            problem = f"its offset in partition {astray[0].partition} is out of range"
        elif absent and (doubt := await _doubt_of_newness(self._settings, self._worker, absent)):
            problem = f"Kafka has no offsets for it (an idle group's expire), and {doubt}"
        else:
            return
        raise ClientError(
            f"the executor's group {self._group} does not know where to start: {problem}. Tell it with "
            'worker("answer", start_from=...): a datetime, "latest" to skip what is there, or "earliest" '
            "to run all of it"
        )

    async def _starts(
        self,
        logs: Collection[TopicPartition],
        firsts: dict[TopicPartition, int],
        ends: dict[TopicPartition, int],
    ) -> dict[TopicPartition, int]:
        start = self._worker.start_from
        if isinstance(start, datetime) and logs:
            found = await self._consumer.offsets_for_times(dict.fromkeys(logs, int(start.timestamp() * 1000)))
            return {log: found[log].offset if found[log] else ends[log] for log in logs}
        # All of a log that was made while this worker ran is new to it.
        skipped = set(logs) - self._replaced if start == "latest" else set()
        return {log: ends[log] if log in skipped else firsts[log] for log in logs}

    async def _take(self, room: int) -> None:
        try:
            batches = await self._consumer.getmany(timeout_ms=int(_POLL_SECONDS * 1000), max_records=room)
        except (NoOffsetForPartitionError, OffsetOutOfRangeError) as error:
            [where] = error.args
            self._lost |= where.keys() if isinstance(where, dict) else {where}
            return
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
            await self._handler(plain_record(self._topic, record))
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


async def _doubt_of_newness(
    settings: Settings, worker: Subscription, logs: list[TopicPartition]
) -> str | None:
    """Why starting at the beginning of these logs of `answer` may repeat work; None if it cannot.

    Kafka forgets an idle group whole, but `results` remembers its work.
    """
    try:
        async with asyncio.timeout(_DOUBT_SECONDS), LogReader(settings, _DOUBT_SECONDS) as reader:
            waiting = {
                str(release.get("decision_id"))
                async for release in _read(reader, logs)
                if GUARDED not in _metadata(release.get("proposal"))
            }
            if waiting:
                async for result in _read(reader, await logs_of(settings, "results")):
                    if str(result.get("decision_id")) in waiting and _is_of(worker, result):
                        return f"it has already run some of these releases, such as {result['decision_id']!r}"
    except TopicAuthorizationFailedError:
        return f"it may not read {settings.topic('results')} to see whether it has run these releases"
    except TimeoutError:
        return f"it could not tell within {_DOUBT_SECONDS} s whether it has run these releases"
    return None


async def _read(reader: LogReader, logs: Iterable[TopicPartition]) -> AsyncIterator[dict[str, Any]]:
    for log in logs:
        async for page in reader.scan(log):
            for record in page.records:
                yield fields_of(without_header(record.value or b""))


def _is_of(worker: Subscription, result: dict[str, Any]) -> bool:
    if (group := _metadata(result).get(GROUP)) is not None:
        return bool(group == (worker.group or ""))
    return not worker.group or result.get("worker") == worker.name


def _metadata(message: Any) -> dict[str, Any]:
    metadata = message.get("metadata") if type(message) is dict else None
    return metadata if type(metadata) is dict else {}
