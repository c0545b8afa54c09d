"""The worker's place in its consumer group: it runs one `Partition` for each partition that it is given."""

import asyncio
import logging
import os
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import KafkaError

from gate.kafka.errors import StreamError, explained
from gate.kafka.manifest import CONSUMED, TOPICS
from gate.kafka.reader import LogReader
from gate.kafka.registry.api import Unavailable
from gate.kafka.registry.subjects import output_frames
from gate.kafka.registry.writers import writers_of
from gate.kafka.releases import release_warnings
from gate.kafka.settings import WorkerSettings
from gate.kafka.topics import admin_client, partition_counts, read_layout
from gate.monitors.base import Plugins
from gate.policy.load import Edition
from gate.worker import open_transactions
from gate.worker.metrics import Metrics
from gate.worker.partition import Host, Partition, StoreUnusable
from gate.worker.poison import Suspects
from gate.worker.restore import discard_idle_stores

_START_SECONDS = 60.0
_LEAVE_SECONDS = 5.0
_POLL_SECONDS = 0.2
_CONTACT_SECONDS = 2.0
_REGISTER_SECONDS = 1.0
_FIRST_ABSENCE_SECONDS, _LONGEST_ABSENCE_SECONDS = 10.0, 300.0
_SWEEP_SECONDS = 60.0
_PROBE_BYTES = 2**20

_log = logging.getLogger(__name__)


class WorkerMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """The group's consumer only holds the membership. Each partition reads for itself, after its restore."""

    def __init__(self, settings: WorkerSettings, edition: Edition, plugins: Plugins, folder: Path) -> None:
        self.metrics = Metrics(self._registry_wait)
        self._writers, self._frames = writers_of(settings), dict[str, bytes]()
        self._registering_since: float | None = None
        self._settings, self._edition, self._plugins, self._folder = settings, edition, plugins, folder
        self._client_id = f"gate-{uuid.uuid4().hex[:12]}"
        self._partition_count, self._sweep_at = 0, time.monotonic() + _SWEEP_SECONDS
        self._assigned: set[int] | None = None
        self._partitions: dict[int, Partition] = {}
        # Kept across rebalances, as the record that cost us a partition is still there when it comes back.
        self._suspects: dict[int, Suspects] = defaultdict(Suspects)
        self._absence = self._silence = ""

    async def check_topics(self) -> None:
        with explained(self._settings.bootstrap):
            async with asyncio.timeout(_START_SECONDS), admin_client(self._settings) as admin:
                layout = await read_layout(admin, self._settings)
        layout.require_usable(self._settings)
        self._partition_count = layout.partitions
        self.metrics.expect(layout.partitions)
        for warning in await release_warnings(self._settings):
            _log.warning("%s", warning)

    async def run(self) -> None:
        """Until cancelled. Raises `StreamError` where only a person can help."""
        await self._register()
        pause = _FIRST_ABSENCE_SECONDS
        while True:
            joined_at = time.monotonic()
            try:
                await self._be_member()
            except StoreUnusable as error:
                self._absence = f"out of the group, as the state folder is unusable: {error}"
            _log.error("This worker is %s", self._absence)
            if time.monotonic() - joined_at > _LONGEST_ABSENCE_SECONDS:
                pause = _FIRST_ABSENCE_SECONDS
            await asyncio.sleep(pause)
            while not await asyncio.to_thread(_is_writable, self._folder):  # noqa: ASYNC110
                await asyncio.sleep(_FIRST_ABSENCE_SECONDS)
            self._absence, pause = "", min(2 * pause, _LONGEST_ABSENCE_SECONDS)

    async def _register(self) -> None:
        """Before joining, so that the partitions stay with the workers that already know their ids."""
        self._registering_since = time.monotonic()
        while True:
            try:
                self._frames = await output_frames(self._settings, self._settings.prefix)
                break
            except Unavailable as error:
                if (absence := f"out of the group, as {error}") != self._absence:
                    _log.warning("This worker is %s", absence)
                self._absence = absence
            await asyncio.sleep(_REGISTER_SECONDS)
        self._absence, self._registering_since = "", None
        if self._writers and self._frames:
            self._writers.readable_id = str(int.from_bytes(min(self._frames.values())))

    def _registry_wait(self) -> float:
        starts = [self._registering_since, *(it.awaits_schema_since for it in self._partitions.values())]
        return max((time.monotonic() - it for it in starts if it is not None), default=0.0)

    async def refresh_status(self) -> None:
        await asyncio.gather(*(it.refresh_status() for it in self._partitions.values()))

    async def _be_member(self) -> None:
        settings = self._settings
        async with AsyncExitStack() as stack:
            with explained(settings.bootstrap):
                self._admin = await stack.enter_async_context(admin_client(settings))
                self._consumer = self._group_consumer()
                stack.push_async_callback(self._leave)
                await self._consumer.start()
                stack.callback(asyncio.create_task(self._keep_in_touch()).cancel)
                stack.callback(asyncio.create_task(self._watch_transactions()).cancel)
                host = Host(
                    settings,
                    self._edition,
                    self._plugins,
                    self._folder,
                    self._admin,
                    self.metrics,
                    self._confirm_owner,
                    self._writers,
                    self._frames,
                )
                while True:
                    await self._follow_assignment(host)
                    await self._stay_in_group()

    def not_ready(self) -> list[str]:
        """Why this worker is not deciding on every partition that it has."""
        if self._absence:
            return [self._absence]
        silence = [self._silence] if self._silence else []
        if self._assigned is None or self._assigned != self._partitions.keys():
            return [*silence, "joining the group"]
        return silence + [
            f"partition {n}: {it.condition}"
            for n, it in sorted(self._partitions.items())
            if not it.is_deciding
        ]

    def status(self) -> dict[str, Any]:
        partitions = sorted(self._partitions.items())
        return {
            "not_ready": self.not_ready(),
            "partition_count": self._partition_count,
            "partitions": {str(number): it.status for number, it in partitions if it.status is not None},
        }

    # aiokafka only logs what a listener raises, so these two do nothing that can fail. Work goes on through a
    # rebalance: fencing makes that safe, and a partition that stays here need not be restored again.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        pass

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._assigned = {log.partition for log in assigned}

    def _group_consumer(self) -> AIOKafkaConsumer:
        session_ms = int(self._settings.session_timeout_seconds * 1000)
        consumer = AIOKafkaConsumer(
            client_id=self._client_id,
            group_id=self._settings.group_id,
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            partition_assignment_strategy=[
                RangePartitionAssignor
            ],  # partition n of every topic goes together
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
            request_timeout_ms=session_ms + 30_000,
            **self._settings.client_arguments(),
        )
        consumer.subscribe([self._settings.topic(topic) for topic in CONSUMED], listener=self)
        return consumer

    async def _stay_in_group(self) -> None:
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                await self._consumer.getone()
        except TimeoutError:
            pass
        except KafkaError as error:
            if not error.retriable:
                raise
            _log.warning("The consumer group is out of reach: %s", error)

    async def _keep_in_touch(self) -> None:
        """A partition notices an outage only at its deadline, and a standby has none to notice it."""
        while True:
            try:
                async with asyncio.timeout(self._settings.session_timeout_seconds):
                    await self._admin.describe_consumer_groups([self._settings.group_id])
                self._silence = ""
            except (KafkaError, OSError) as error:
                self._silence = (
                    f"Kafka at {self._settings.bootstrap} does not answer ({type(error).__name__})"
                )
            await asyncio.sleep(_CONTACT_SECONDS)

    async def _watch_transactions(self) -> None:
        """An output topic may have more partitions than the inputs, so they are dealt out in turn."""
        settings, seen = self._settings, open_transactions.OpenTransactions()
        while True:
            await asyncio.sleep(open_transactions.LOOK_SECONDS)
            with suppress(KafkaError, OSError):  # `_keep_in_touch` reports an outage
                async with asyncio.timeout(settings.transaction_timeout_seconds), LogReader(settings) as it:
                    counts = await partition_counts(self._admin, [settings.topic(x.name) for x in TOPICS])
                    starts = await it.open_transactions(
                        TopicPartition(topic, number)
                        for topic, count in counts.items()
                        for number in range(count)
                        if number % self._partition_count in self._partitions
                    )
                ages = sorted(seen.saw(starts).items(), key=lambda pair: pair[1])
                for number in self._partitions:
                    own = (pair for pair in ages if pair[0].partition % self._partition_count == number)
                    self.metrics.open_transactions(
                        number, {log.topic.removeprefix(settings.prefix): age for log, age in own}
                    )

    async def _follow_assignment(self, host: Host) -> None:
        for partition in self._partitions.values():
            if partition.task.done():
                partition.task.result()
                raise StreamError(f"partition {partition.number} stopped")
        assigned = self._assigned
        if assigned is None:
            return
        if assigned == self._partitions.keys():
            if time.monotonic() > self._sweep_at:
                self._sweep_at = time.monotonic() + _SWEEP_SECONDS
                discard_idle_stores(self._folder, set(range(self._partition_count)) - assigned)
            return
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        _log.info("Assigned the partitions %s", sorted(assigned))
        await self._stop(self._partitions.keys() - assigned)
        for number in assigned - self._partitions.keys():
            self._partitions[number] = Partition(number, host, self._suspects[number])

    async def _confirm_owner(self, number: int) -> None:
        """Wait until the coordinator itself says so: a worker that was frozen believes an old assignment."""
        while True:
            [response] = await self._admin.describe_consumer_groups([self._settings.group_id])
            [(_, _, state, _, _, members, *_)] = response.groups
            for _, client, *_, assignment in members if state == "Stable" else ():
                logs = ConsumerProtocolMemberAssignment.decode(assignment).partitions() if assignment else []
                if client == self._client_id and any(log.partition == number for log in logs):
                    return
            await asyncio.sleep(_POLL_SECONDS)

    async def _stop(self, numbers: set[int]) -> None:
        await asyncio.gather(*(self._partitions[number].stop() for number in numbers))
        for number in numbers:
            del self._partitions[number]

    async def _leave(self) -> None:
        self._assigned = None
        await self._stop(set(self._partitions))
        with suppress(TimeoutError, KafkaError):  # the group then finds out when the session times out
            await asyncio.wait_for(self._consumer.stop(), _LEAVE_SECONDS)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError:
        return False
    return True
