"""One partition while this worker owns it: fence, restore, decide, and after any failure start over."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from gate.alert_log import log_unserved_routes
from gate.controller.core import Core
from gate.controller.outbox import Emitter
from gate.kafka.changelog import Attempt, Checkpoint
from gate.kafka.errors import FORBIDDEN, StreamError
from gate.kafka.manifest import CHANGELOG, CONSUMED, output_partition, partition_of
from gate.kafka.reader import LogReader
from gate.kafka.registry.writers import Waiting, Writers
from gate.kafka.settings import WorkerSettings
from gate.kafka.topics import Layout, group_offsets, read_layout
from gate.messages.decode import Inbound, Refusal
from gate.messages.known_turns import KNOWN_TURNS
from gate.messages.refusals import RefusalCode
from gate.monitors.base import Plugins
from gate.policy.load import Edition
from gate.state import Change, Store, parts_of
from gate.tracing import tracer
from gate.worker.decider import BrokenTimer, Decider, Pending
from gate.worker.feed import BrokerClock, Feed, InputShrank
from gate.worker.metrics import Metrics
from gate.worker.overtaking import Overtaking
from gate.worker.peers import AWAITS_REGISTRY, Peers
from gate.worker.poison import Probation, Suspects, TooSlow
from gate.worker.restore import DAMAGE, LocalStore, rewind_changed_logs, store_path
from gate.worker.transaction import ChangelogShrank, Outgoing, TooLarge, Transactions

_STATUS_SECONDS = 1.0
_IDLE_COMMIT_SECONDS = 3600.0  # keeps the local store fresh, the transactional id alive and the clock set
_POSTPONE_SECONDS = 3600.0
_LONGEST_PAUSE_SECONDS = 5.0
_STOP_SECONDS = 10.0
_SCHEMA_PAUSE_SECONDS = 0.25
_STEP_SHARE = 0.75  # of the session time-out, which leaves room for a heartbeat
_MOST_STORE_FAILURES = 3

_REJECTIONS = (
    TooLarge,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)
_FENCES = (errors.ProducerFenced, errors.InvalidProducerEpoch, errors.InvalidTxnState)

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
    writers: Writers | None
    frames: Mapping[str, bytes]


class _UnfitTopics(Exception):
    """Someone changed the topics under a running worker. It waits until they are put right."""


class StoreUnusable(Exception):
    """Rebuilding the local store does not help, so another worker should have the partition."""


class Partition:
    def __init__(self, number: int, host: Host, suspects: Suspects) -> None:
        self.number = number
        self.is_deciding = False
        self.condition = "starting"
        self.awaits_schema_since: float | None = None
        self.status: dict[str, Any] | None = None
        """The core's status as of a commit."""
        self._host, self._settings = host, host.settings
        self._local = LocalStore(store_path(host.folder, number), self._log_of(CHANGELOG))
        self._suspects, self._trace = suspects, tracer()
        self._committing = asyncio.Lock()
        """Held for as long as the core has anything uncommitted."""
        self._unreported: Core | None = None
        self._reported_at = 0.0
        self._failures = self._store_failures = 0
        self.task = asyncio.create_task(self._run(), name=f"partition {number}")

    async def refresh_status(self) -> None:
        """Only when it is asked for, as its cost grows with the agents. A slow commit is not waited for."""
        with suppress(TimeoutError, *DAMAGE):
            async with asyncio.timeout(_STATUS_SECONDS), self._committing:
                if self._unreported and time.monotonic() - self._reported_at >= _STATUS_SECONDS:
                    self._report(self._unreported)

    def _report(self, core: Core) -> None:
        self.status, self._unreported, self._reported_at = core.status(), None, time.monotonic()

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
                except FORBIDDEN as error:
                    raise StreamError(f"Kafka's ACLs refuse this worker: {error}") from error
                except Exception as error:
                    self._note(error)
                await asyncio.sleep(min(0.05 * 2 ** min(self._failures, 10), _LONGEST_PAUSE_SECONDS))
        finally:
            self.is_deciding, self._unreported = False, None
            KNOWN_TURNS.clear()
            self._local.close()

    def _note(self, error: Exception) -> None:
        cause = _cause_of(error)
        self.is_deciding, self._unreported = False, None
        self.condition = f"recovering from {cause}: {str(error) or type(error).__name__}"
        self._failures += 1
        self._host.metrics.aborted(self.number, cause)
        _log.warning(
            "Partition %d: %s", self.number, self.condition, exc_info=error if cause == "error" else None
        )
        # A disk or a topic that fails is not the fault of the record that met it. A value that cannot be
        # decoded may be: it stays a suspect, in case the changelog holds the same.
        is_disk = cause == "store" and not isinstance(error, msgspec.DecodeError)
        if cause == "topics" or is_disk:
            self._suspects.clear()
        if cause == "store":
            with suppress(*DAMAGE):  # the next restore meets that, and it counts then
                self._local.discard()
        self._store_failures += is_disk
        if self._store_failures >= _MOST_STORE_FAILURES:
            raise StoreUnusable(str(error)) from error

    async def _own(self) -> None:
        """Ends only by raising. All that it has not committed is dropped with it."""
        host, settings = self._host, self._settings
        async with asyncio.timeout(settings.transaction_timeout_seconds):
            # A fenced worker must not fence back unless the group says that the partition is its own.
            await host.confirm_owner(self.number)
            layout = await read_layout(host.admin, settings)
        async with (
            Transactions(settings, self.number, self._local, host.frames) as transactions,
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

        def owns(agent: str) -> bool:
            return partition_of(agent, layout.partitions) == number

        async def write(records: list[Outgoing], changes: list[Change]) -> float:
            checkpoint.sequence += 1
            return await transactions.commit(records, changes, checkpoint)

        if not checkpoint.has_present_keys:
            for renamed in self._local.renamings():
                async with self._committing:
                    await write([], renamed)
            checkpoint.has_present_keys = True
        core = _open_core(host, self._local.store, owns)
        rewound = await rewind_changed_logs(reader, {it: self._log_of(it) for it in CONSUMED}, checkpoint)
        unfinished, checkpoint.attempt = checkpoint.attempt, None
        async with self._committing:
            alerts = self._placed(_rewind_alerts(rewound, number, checkpoint), layout)
            clock = BrokerClock(await write(alerts, core.drain().changes))
        probation = Probation(unfinished, settings.batch_size, self._suspects)
        for topic in rewound:
            self._report_rewind(topic)
        feed = Feed(reader, settings, number, checkpoint, clock, self._report_gap, host.writers)
        peers = Peers(host.admin, reader, settings, number, layout.partitions)
        overtaking = Overtaking(core, feed, checkpoint, owns)
        step_seconds = _STEP_SHARE * settings.session_timeout_seconds
        decider = Decider(core, feed, overtaking, layout, number, self._suspects, step_seconds)

        async def note(attempt: Attempt | None) -> None:
            checkpoint.attempt = attempt
            await write([], [])

        async def fill(first_step: str) -> Pending:
            attempt = probation.attempt(first_step)
            if attempt is None:
                return decider.fill(probation.most_steps)
            await note(attempt)
            try:
                return decider.fill(probation.most_steps)
            finally:  # on its own, so that a worker that dies in the commit casts no blame on the records
                await note(None)

        async def commit(work: Pending, changes: list[Change]) -> None:
            checkpoint.time, checkpoint.appended = max(checkpoint.time, feed.latest), feed.appended()
            checkpoint.offsets, checkpoint.handled_ahead = feed.offsets(), feed.handled_ahead()
            checkpoint.forwarded_early = sorted(overtaking.forwarded)
            checkpoint.applied_early = list(overtaking.applied.values())
            try:
                clock.saw(await write(work.records, changes))
            except _REJECTIONS as error:
                self._suspects.failed(work.steps, error)
                raise
            if self._trace:
                self._trace(record for _, record in work.records)
            self._suspects.committed(work.steps)
            probation.passed(len(work.steps))
            self._failures = self._store_failures = 0

        async def transact(first_step: str | None) -> None:
            self._unreported = None
            try:
                work = Pending() if first_step is None else await fill(first_step)
            except BrokenTimer as broken:
                await commit(*self._postpone(broken, clock.now(), layout))
                host.metrics.committed(number, {("dead_letter", CHANGELOG): 1}, [], 0.0)
                raise
            began, batch = time.monotonic(), core.drain()
            await commit(work, batch.changes)
            latencies = [clock.now() - at for at in work.input_times]
            host.metrics.committed(number, batch.counts, latencies, time.monotonic() - began)
            self._unreported = core
            if any(key[0] == "alert" for key in batch.counts):  # whoever hears of it may ask at once
                self._reported_at = 0.0
                log_unserved_routes(record for _, record in work.records)

        self._report(core)
        host.metrics.attach(number, lambda: self.status or {})
        self.is_deciding, self.condition = True, "deciding"
        committed_at, awaited_until = time.monotonic(), -inf
        while True:
            await feed.refresh()
            self._note_wait(awaited := feed.awaited_schema())
            if awaited:
                awaited_until = clock.now()
            offset_note = AWAITS_REGISTRY if awaited or feed.present <= awaited_until else ""
            is_news, transactions.offset_note = offset_note != transactions.offset_note, offset_note
            first_step = decider.plan(peers.safe_until)
            if first_step or is_news or time.monotonic() - committed_at > _IDLE_COMMIT_SECONDS:
                async with self._committing:
                    await transact(first_step)
                committed_at = time.monotonic()
            lags = feed.lags()
            for topic, records in lags.items():
                host.metrics.lag(number, topic, records)
            if decider.held_at is not None:
                await asyncio.wait_for(
                    peers.check(feed, clock, decider.held_at),
                    settings.transaction_timeout_seconds + settings.peer_wait_seconds,
                )
            elif awaited and host.writers:
                await host.writers.pause(_SCHEMA_PAUSE_SECONDS)
            elif not core.has_due(feed.drained_to):
                if not any(lags.values()):
                    probation.end()
                await feed.wait()

    def _note_wait(self, awaited: Waiting | None) -> None:
        """A first look-up that is merely under way leaves the partition ready."""
        self.awaits_schema_since = (self.awaits_schema_since or time.monotonic()) if awaited else None
        condition = f"waiting for a schema: {awaited.problem}" if awaited and awaited.problem else "deciding"
        if condition != self.condition:
            self.is_deciding, self.condition = condition == "deciding", condition
            _log.log(
                logging.INFO if self.is_deciding else logging.WARNING,
                "Partition %d: %s",
                self.number,
                condition,
            )

    def _postpone(self, timer: BrokenTimer, now: float, layout: Layout) -> tuple[Pending, list[Change]]:
        """The entry is kept, so that a release that mends the fault can still fire it."""
        entry, out = "/".join(parts_of(timer.key)), Emitter()
        error = f"the timer of {entry} fails, and is tried again in an hour: {self._suspects.error}"
        out.dead_letter(
            Inbound(CHANGELOG, None, (), fields={"id": entry}), Refusal(error, RefusalCode.UNPROCESSABLE), now
        )
        change = Change(timer.key, self._local.store.read(timer.key), now + _POSTPONE_SECONDS)
        return Pending([timer.step], self._placed(out, layout)), [change]

    def _placed(self, out: Emitter, layout: Layout) -> list[Outgoing]:
        return [(output_partition(it, self.number, layout.counts[it.topic]), it) for it in out.take_records()]

    def _report_rewind(self, topic: str) -> None:
        self._suspects.clear()  # its offsets name other records
        self._report_gap(topic)
        self._host.metrics.rewind(self.number, topic)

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


def _rewind_alerts(topics: list[str], partition: int, checkpoint: Checkpoint) -> Emitter:
    out = Emitter()
    for topic in topics:
        evidence = {"topic": topic, "partition": partition, "offset": checkpoint.rewinds[topic].offset}
        out.alert(
            {"event": "warning", "agent": "", "cause": "input_rewound", "evidence": evidence}, time.time()
        )
    return out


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
        ((_UnfitTopics, ChangelogShrank, InputShrank), "topics"),
        (BrokenTimer, "timer"),
        (TooSlow, "slow"),
        (errors.KafkaError, "kafka"),
    ]
    return next((cause for kinds, cause in causes if isinstance(error, kinds)), "error")
