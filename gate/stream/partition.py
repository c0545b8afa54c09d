"""One partition while this worker owns it: fence, restore, decide, and after any failure start over."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from gate.controller.core import Core
from gate.messages.jsontext import encode
from gate.messages.record import Record
from gate.monitors.base import Plugins
from gate.policy.load import Edition
from gate.state import Change, Store, parts_of
from gate.stream.changelog import DAMAGE, Checkpoint, LocalStore
from gate.stream.clock import BrokerClock
from gate.stream.decider import BrokenTimer, Decider, Work
from gate.stream.errors import StreamError
from gate.stream.feed import Feed
from gate.stream.manifest import CHANGELOG, CONSUMED, FORWARDED, output_partition, partition_of
from gate.stream.metrics import Metrics
from gate.stream.peers import Peers, group_offsets
from gate.stream.poison import Suspects
from gate.stream.reader import LOG_APPEND_TIME, LogReader, Page
from gate.stream.settings import WorkerSettings
from gate.stream.topics import Layout, read_layout
from gate.stream.transaction import ChangelogShrank, TooLarge, Transactions

_STATUS_SECONDS = 1.0
_IDLE_COMMIT_SECONDS = 3600.0  # keeps the local store fresh, the transactional id alive and the clock set
_POSTPONE_SECONDS = 3600.0
_LONGEST_PAUSE_SECONDS = 5.0
_STOP_SECONDS = 10.0

_REJECTIONS = (
    TooLarge,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)
_FENCES = (errors.ProducerFenced, errors.InvalidProducerEpoch, errors.InvalidTxnState)
_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Host:
    """What a worker's partitions share."""

    settings: WorkerSettings
    edition: Edition
    plugins: Plugins
    folder: Path
    admin: AIOKafkaAdminClient
    metrics: Metrics
    confirm_owner: Callable[[int], Awaitable[None]]


class _UnfitTopics(Exception):
    """Someone changed the topics under a running worker. It waits until they are put right."""


class Partition:
    def __init__(self, number: int, host: Host) -> None:
        self.number = number
        self.is_deciding = False
        self.condition = "starting"
        self.status: dict[str, Any] | None = None
        """The core's status as of a commit."""
        self._host, self._settings = host, host.settings
        self._local = LocalStore(host.folder / f"partition-{number}.sqlite", self._log_of(CHANGELOG))
        self._suspects = Suspects()
        self._committing = asyncio.Lock()
        self._failures = 0
        self.task = asyncio.create_task(self._run(), name=f"partition {number}")

    async def stop(self) -> None:
        """Let a commit that is under way finish, so that readers need not wait for it to time out."""
        try:
            await asyncio.wait_for(self._committing.acquire(), _STOP_SECONDS)
        except TimeoutError:
            _log.warning("Partition %d: leaving a transaction open; the next owner aborts it", self.number)
        while not self.task.done():  # aiokafka swallows some cancellations
            self.task.cancel()
            await asyncio.wait([self.task], timeout=2.0)
        self._host.metrics.detach(self.number)

    async def _run(self) -> None:
        try:
            while True:
                try:
                    await self._own()
                except StreamError:
                    raise
                except _FORBIDDEN as error:
                    raise StreamError(f"Kafka's ACLs refuse this worker: {error}") from error
                except Exception as error:
                    self._note(error)
                await asyncio.sleep(min(0.05 * 2 ** min(self._failures, 10), _LONGEST_PAUSE_SECONDS))
        finally:
            self.is_deciding = False
            self._local.close()

    def _note(self, error: Exception) -> None:
        cause = _cause_of(error)
        self.is_deciding = False
        self.condition = f"recovering from {cause}: {str(error) or type(error).__name__}"
        self._failures += 1
        self._host.metrics.aborted(self.number, cause)
        _log.warning(
            "Partition %d: %s", self.number, self.condition, exc_info=error if cause == "error" else None
        )
        if cause == "store":
            self._local.discard()
        # A disk or a topic that fails is not the fault of the record that met it. A value that cannot be
        # decoded may be: it stays a suspect, in case the changelog holds the same.
        if cause == "topics" or (cause == "store" and not isinstance(error, msgspec.DecodeError)):
            self._suspects.clear()

    async def _own(self) -> None:
        """Ends only by raising. All that it has not committed is dropped with it."""
        host, settings = self._host, self._settings
        async with asyncio.timeout(settings.transaction_timeout_seconds):
            # A fenced worker must not fence back unless the group says that the partition is its own.
            await host.confirm_owner(self.number)
            layout = await read_layout(host.admin, settings)
        async with (
            Transactions(settings, self.number, self._local) as transactions,
            LogReader(settings, settings.transaction_timeout_seconds) as reader,
        ):
            if problems := layout.problems(settings):  # after fencing, which ends a failed transaction
                raise _UnfitTopics("; ".join(problems))
            self.condition = "restoring"
            checkpoint = await self._restore(reader, layout)
            await self._decide(transactions, reader, layout, checkpoint)

    async def _restore(self, reader: LogReader, layout: Layout) -> Checkpoint:
        began = time.monotonic()
        checkpoint = await self._local.restore(reader, layout.tombstone_seconds) or await self._begin_anew(
            layout
        )
        if checkpoint.partitions != layout.partitions:
            raise StreamError(
                f"the state was written for {checkpoint.partitions} partitions and the topics now have "
                f"{layout.partitions}, so agents would lose their state; run `gate topics grow`"
            )
        logs = {topic: self._log_of(topic) for topic, offset in checkpoint.offsets.items() if offset}
        pages = await reader.read(dict.fromkeys(logs.values(), 0), 1)
        for topic, log in logs.items():
            if _was_recreated(pages[log], checkpoint.offsets[topic], checkpoint.time):
                self._report_gap(topic)
                del checkpoint.offsets[topic]
                if topic == FORWARDED:
                    checkpoint.handled_ahead = []
        _log.info("Partition %d: restored in %.1f s", self.number, time.monotonic() - began)
        return checkpoint

    async def _begin_anew(self, layout: Layout) -> Checkpoint:
        logs = {topic: self._log_of(topic) for topic in CONSUMED}
        found = await group_offsets(self._host.admin, self._settings.group_id, list(logs.values()))
        if any(found.values()):
            if not self._settings.accept_state_loss:
                raise StreamError(
                    f"partition {self.number} of {self._settings.topic(CHANGELOG)} is empty, but the group "
                    "has handled input: open cases, budgets and withdrawals are lost. Restore the topic, or "
                    "start once with --accept-state-loss"
                )
            self._report_gap(CHANGELOG)
        offsets = {topic: found[log] for topic, log in logs.items() if log in found}
        return Checkpoint(
            uuid.uuid4().hex, layout.partitions, time=time.time() if offsets else 0.0, offsets=offsets
        )

    async def _decide(
        self, transactions: Transactions, reader: LogReader, layout: Layout, checkpoint: Checkpoint
    ) -> None:
        host, settings, number = self._host, self._settings, self.number
        core = _open_core(
            host, self._local.store, lambda agent: partition_of(agent, layout.partitions) == number
        )
        checkpoint.sequence += 1
        async with self._committing:
            clock = BrokerClock(await transactions.commit([], core.drain().changes, checkpoint))
        feed = Feed(reader, settings, number, checkpoint, clock, self._report_gap)
        peers = Peers(host.admin, reader, settings, number, layout.partitions)
        decider = Decider(core, self._local.store, feed, layout, number, self._suspects)

        async def commit(work: Work, changes: list[Change]) -> None:
            checkpoint.sequence += 1
            checkpoint.time = max(checkpoint.time, feed.latest)
            checkpoint.offsets, checkpoint.handled_ahead = feed.offsets(), feed.handled_ahead()
            try:
                async with self._committing:
                    clock.saw(await transactions.commit(work.records, changes, checkpoint))
            except _REJECTIONS as error:
                self._suspects.failed(work.steps, error)
                raise
            self._suspects.committed(work.steps)
            self._failures = 0

        self.status = core.status()
        host.metrics.attach(number, lambda: self.status or {})
        self.is_deciding, self.condition = True, "deciding"
        committed_at = reported_at = time.monotonic()
        while True:
            await feed.refresh()
            try:
                work = decider.fill(settings.batch_size, peers.safe_until)
            except BrokenTimer as broken:
                await commit(*self._postpone(broken.key, clock.now(), layout))
                raise
            began = time.monotonic()
            if work.steps or began - committed_at > _IDLE_COMMIT_SECONDS:
                batch = core.drain()
                await commit(work, batch.changes)
                committed_at, now = time.monotonic(), clock.now()
                host.metrics.committed(
                    number, batch.counts, [now - at for at in work.input_times], committed_at - began
                )
            if reported_at < committed_at and time.monotonic() - reported_at >= _STATUS_SECONDS:
                self.status, reported_at = core.status(), time.monotonic()
            for topic, records in feed.lags().items():
                host.metrics.lag(number, topic, records)
            if work.held_at is not None:
                await asyncio.wait_for(
                    peers.check(feed, clock, work.held_at),
                    settings.transaction_timeout_seconds + settings.peer_wait_seconds,
                )
            elif not core.has_due(feed.drained_to):
                await feed.wait()

    def _postpone(self, key: str, now: float, layout: Layout) -> tuple[Work, list[Change]]:
        """The entry is kept, so that a release that mends the fault can still fire it."""
        entry = "/".join(parts_of(key))
        error = f"the timer of {entry} fails, and is tried again in an hour: {self._suspects.error}"
        letter = Record("dead-letter", entry.encode(), encode({"error": error, "topic": CHANGELOG}))
        partition = output_partition(letter, self.number, layout.counts[letter.topic])
        change = Change(key, self._local.store.read(key), now + _POSTPONE_SECONDS)
        return Work(["timers"], [(partition, letter)]), [change]

    def _report_gap(self, topic: str) -> None:
        _log.error(
            "Partition %d: %s has lost records that may not have been read; going on without them",
            self.number,
            self._settings.topic(topic),
        )
        self._host.metrics.retention_gap(self.number, topic)

    def _log_of(self, topic: str) -> TopicPartition:
        return TopicPartition(self._settings.topic(topic), self.number)


def _open_core(host: Host, store: Store, owns: Callable[[str], bool]) -> Core:
    try:
        return Core(host.edition, store, plugins=host.plugins, owns=owns)
    except DAMAGE:
        raise
    except ValueError as error:
        raise StreamError(f"cannot use the policy: {error}") from error


def _was_recreated(first_page: Page, offset: int, handled_by: float) -> bool:
    """A record that we have handled cannot have been appended after we did."""
    return any(
        record.offset < offset
        and record.timestamp_type == LOG_APPEND_TIME
        and record.timestamp / 1000 > handled_by
        for record in first_page.records[:1]
    )


def _cause_of(error: BaseException) -> str:
    if (
        type(error) is errors.KafkaError and error.__cause__
    ):  # aiokafka's sender wraps what it does not expect
        error = error.__cause__
    causes: list[tuple[Any, str]] = [
        (_FENCES, "fenced"),
        (_REJECTIONS, "rejected"),
        (TimeoutError, "deadline"),
        (DAMAGE, "store"),
        ((_UnfitTopics, ChangelogShrank), "topics"),
        (BrokenTimer, "timer"),
        (errors.KafkaError, "kafka"),
    ]
    return next((cause for kinds, cause in causes if isinstance(error, kinds)), "error")
