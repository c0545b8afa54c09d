"""The commit order. Nothing else in the worker writes to Kafka or to the local store's newest state."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition

from gate.kafka.changelog import Checkpoint, checkpoint_change, encode_change
from gate.kafka.internals import drop_producer, new_batch
from gate.kafka.manifest import CHANGELOG, FORWARDED, RECORD_BYTES
from gate.kafka.settings import WorkerSettings
from gate.messages.record import Headers, Record
from gate.state import Change
from gate.worker.restore import LocalStore

_BATCH_BYTES = 512 * 1024  # a larger record goes in a batch of its own

Outgoing = tuple[int, Record]
"""A record and the partition that it goes to."""


class TooLarge(Exception):
    """A record would not fit in a Kafka message."""


class ChangelogShrank(Exception):
    """It was recreated or truncated, so it would hold only the entries written from now on."""


class Transactions:
    """One partition's producer. Entering fences whoever had the partition, and aborts what they left open.

    The transactional id is the partition's, not the worker's: aiokafka does not fence by group generation.
    """

    def __init__(
        self, settings: WorkerSettings, partition: int, local: LocalStore, frames: Mapping[str, bytes]
    ) -> None:
        self._settings, self._partition, self._local, self._frames = settings, partition, local, frames
        self.offset_note = ""
        """Goes with the group's offsets, where other partitions see it."""
        self._changelog_offset = -1
        self._writer = secrets.token_urlsafe(9)
        self._producer = AIOKafkaProducer(
            client_id="gate",
            transactional_id=f"{settings.topic('partition')}-{partition}",
            transaction_timeout_ms=int(settings.transaction_timeout_seconds * 1000),
            max_batch_size=_BATCH_BYTES,
            retry_backoff_ms=20,
            **settings.client_arguments(),
        )

    async def __aenter__(self) -> Self:
        try:
            await asyncio.wait_for(self._producer.start(), self._settings.transaction_timeout_seconds)
        except BaseException:
            await drop_producer(self._producer)
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await drop_producer(self._producer)

    async def commit(self, records: list[Outgoing], changes: list[Change], checkpoint: Checkpoint) -> float:
        """Commit all or nothing, and return the broker's time. After any error this object is spent."""
        checkpoint.sign(self._writer)
        changes = [*changes, checkpoint_change(checkpoint)]
        async with asyncio.timeout(self._settings.transaction_timeout_seconds):  # aiokafka retries for ever
            await self._begin()
            deliveries = await self._send(records, changes)
            last_change = await self._await_deliveries(deliveries)
            if last_change.offset <= self._changelog_offset:
                raise ChangelogShrank("the changelog has lost records that were committed")
            self._changelog_offset = last_change.offset
            await self._send_offsets(checkpoint)
            await self._end()
        await self._write_locally(changes, checkpoint, last_change.offset)
        return float(last_change.timestamp) / 1000

    async def _begin(self) -> None:
        await self._producer.begin_transaction()

    async def _send(self, records: list[Outgoing], changes: list[Change]) -> list[asyncio.Future[Any]]:
        batches: dict[tuple[str, int], list[Any]] = defaultdict(list)
        for partition, (topic, key, value, headers) in records:
            framed = self._frames.get(topic, b"") + value
            self._append(batches[topic, partition], topic, key or None, framed, headers)
        for change in changes:
            self._append(batches[CHANGELOG, self._partition], CHANGELOG, *encode_change(change), ())
        # Each log's first batch is queued before any second one, so one request enrols them all.
        rounds = zip_longest(*([(log, batch) for batch in queue] for log, queue in batches.items()))
        return [
            await self._producer.send_batch(batch, self._settings.topic(topic), partition=partition)
            for (topic, partition), batch in filter(None, chain.from_iterable(rounds))
        ]

    async def _await_deliveries(self, deliveries: list[asyncio.Future[Any]]) -> Any:
        """aiokafka would commit although a send has failed. Returns where the checkpoint's batch went."""
        results = await asyncio.gather(*deliveries, return_exceptions=True)
        changelog, last = self._settings.topic(CHANGELOG), None
        for result in results:
            if isinstance(result, BaseException):
                raise result
            if result.topic == changelog:
                last = result
        return last

    async def _send_offsets(self, checkpoint: Checkpoint) -> None:
        offsets = {
            TopicPartition(self._settings.topic(topic), self._partition): (offset, self.offset_note)
            for topic, offset in checkpoint.offsets.items()
        }
        if offsets:
            await self._producer.send_offsets_to_transaction(offsets, self._settings.group_id)

    async def _end(self) -> None:
        await self._producer.commit_transaction()

    async def _write_locally(self, changes: list[Change], checkpoint: Checkpoint, offset: int) -> None:
        self._local.write(changes, checkpoint, offset)

    def _append(
        self, queue: list[Any], topic: str, key: bytes | None, value: bytes | None, headers: Headers
    ) -> None:
        headers = list(headers)
        added = queue[-1].append(timestamp=None, key=key, value=value, headers=headers) if queue else None
        if added is None:
            settings, is_internal = self._settings, topic in (CHANGELOG, FORWARDED)
            queue.append(
                new_batch(
                    _BATCH_BYTES, settings.internal_compression if is_internal else settings.compression
                )
            )
            added = queue[-1].append(timestamp=None, key=key, value=value, headers=headers)
        if added.size > RECORD_BYTES:
            raise TooLarge(f"it leads to a record of {added.size:,} bytes; the limit is {RECORD_BYTES:,}")
