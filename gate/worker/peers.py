"""Holds a partition's timers while an answer that was sent in time may lie unread on another partition.

Any key works, so after an outage a case's approval may still be waiting to be forwarded. The group's
committed offsets show how old the oldest such record is.
"""

import asyncio
import logging
import time
from math import inf

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from gate.kafka.reader import LogReader
from gate.kafka.settings import WorkerSettings
from gate.worker.feed import BrokerClock, Feed

SLACK_SECONDS = 1.0
"""How far timers may run ahead of the other partitions. With none, partitions would move in lockstep."""

AWAITS_REGISTRY = "awaits the schema registry"
"""The note on a partition's offsets while the registry holds it up, and until it has made up for that."""

_ANSWERS = ("results", "reviews", "monitor-replies")
_PAUSE_SECONDS = 0.05
_GLANCE_BYTES = 16 * 1024

_log = logging.getLogger(__name__)


class Peers:
    def __init__(
        self,
        admin: AIOKafkaAdminClient,
        reader: LogReader,
        settings: WorkerSettings,
        partition: int,
        count: int,
    ) -> None:
        self._admin, self._reader, self._settings, self._partition = admin, reader, settings, partition
        self._logs = [
            TopicPartition(settings.topic(topic), other)
            for topic in _ANSWERS
            for other in range(count)
            if other != partition
        ]
        self._waited_seconds = 0.0
        self.safe_until = -inf if self._logs and settings.peer_wait_seconds else inf
        """Timers up to this time may fire."""

    async def check(self, feed: Feed, clock: BrokerClock, needed: float) -> None:
        """Try to move `safe_until` to `needed`.

        One backlog holds us for `peer_wait_seconds` at most, unless the schema registry is its cause.
        """
        began, present = time.monotonic(), clock.now()
        oldest, awaits_registry = await self._oldest_unread()
        if awaits_registry:
            self._waited_seconds = 0.0
        patience = self._settings.peer_wait_seconds - self._waited_seconds
        forwarded_to = min(present, oldest)
        await feed.refresh()
        end = feed.forwarded_end
        while not feed.has_forwarded(end) and time.monotonic() - began < patience:  # a transaction is open
            await asyncio.sleep(_PAUSE_SECONDS)
            await feed.refresh()
        if feed.has_forwarded(end) and forwarded_to + SLACK_SECONDS >= present:
            self._waited_seconds = 0.0
            self.safe_until = forwarded_to + SLACK_SECONDS
        elif patience <= 0:
            self.safe_until = present + SLACK_SECONDS
        else:
            if feed.has_forwarded(end):
                self.safe_until = forwarded_to + SLACK_SECONDS
            if self.safe_until < needed:
                await asyncio.sleep(_PAUSE_SECONDS)
                self._waited_seconds += time.monotonic() - began
            if self._waited_seconds >= self._settings.peer_wait_seconds and not awaits_registry:
                _log.warning(
                    "Partition %d: other partitions are behind; timers no longer wait", self._partition
                )

    async def _oldest_unread(self) -> tuple[float, bool]:
        """Its time, and whether the schema registry holds up any."""
        committed = await self._admin.list_consumer_group_offsets(
            self._settings.group_id, partitions=self._logs
        )
        positions = dict.fromkeys(self._logs, 0) | {log: max(it.offset, 0) for log, it in committed.items()}
        held = {log for log, it in committed.items() if it.metadata == AWAITS_REGISTRY}
        oldest, awaits_registry = inf, False
        while positions:
            pages = await self._reader.read(positions, _GLANCE_BYTES)
            oldest = min(
                [oldest, *(page.records[0].timestamp / 1000 for page in pages.values() if page.records)]
            )
            awaits_registry |= any(page.records for log, page in pages.items() if log in held)
            positions = {
                log: page.position
                for log, page in pages.items()
                if not page.records and page.position < page.stable_end
            }
        return oldest, awaits_registry
