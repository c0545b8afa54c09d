"""Reads and changes the state of a deployment whose workers are stopped, for growing it or moving a gate in.

It takes the partitions' own transactional ids, so a worker that starts meanwhile fences it and nothing is
committed.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import product

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from gate.kafka.changelog import CHECKPOINT, Checkpoint, checkpoint_change, decode_change, encode_change
from gate.kafka.errors import StreamError, explained
from gate.kafka.internals import drop_producer
from gate.kafka.manifest import CHANGELOG, RECORD_BYTES
from gate.kafka.reader import LogReader
from gate.kafka.settings import Settings
from gate.kafka.topics import admin_client, partition_counts
from gate.messages.record import Record
from gate.state import ERASURE_KIND, Change, parts_of

STEP_SECONDS = 60
POLICY, CLOCK = "policy", "clock"

_TRANSACTION_SECONDS = 900  # the longest that a broker allows by default
_ABORT_SECONDS = 10
_BYTES_IN_FLIGHT, _RECORDS_IN_FLIGHT = 8 * 2**20, 10_000
_MOST_SOUGHT = 10_000
# A new cluster makes its coordinators when a group is first asked for.
_NO_COORDINATOR_YET = (
    errors.CoordinatorNotAvailableError,
    errors.CoordinatorLoadInProgressError,
    errors.NotCoordinatorError,
)


@dataclass(slots=True)
class Survey:
    """One partition of the changelog: where it ends, and the entries that belong to no agent."""

    end: int = 0
    checkpoint: Checkpoint | None = None
    shared: dict[str, Change] = field(default_factory=dict)
    has_had_agents: bool = False
    sought: set[str] = field(default_factory=set)
    """The keys that were asked for and exist. Of very many it has the first, deleted since or not."""

    @property
    def policy(self) -> tuple[object, ...]:
        """Without its history, which differs where only one partition met an earlier file."""
        stored = self.shared.get(POLICY)
        return tuple(msgspec.msgpack.decode(stored.value)[:3]) if stored and stored.value else ()

    def note(self, change: Change, is_sought: Callable[[str], bool]) -> None:
        key = change.key
        if key == CHECKPOINT and change.value:
            self.checkpoint = msgspec.msgpack.decode(change.value, type=Checkpoint)
        elif agent_of(key):
            self.has_had_agents = True
            if len(self.sought) < _MOST_SOUGHT and is_sought(key):
                self.sought.discard(key) if change.value is None else self.sought.add(key)
        elif change.value is None:
            self.shared.pop(key, None)
        else:
            self.shared[key] = change


def agent_of(key: str) -> str:
    """Whose entry this is; empty for one that every partition has."""
    kind, *names = parts_of(key)
    if kind in ("seen", "filed"):  # by topic or subject, then agent
        return names[1]
    if kind in (POLICY, ERASURE_KIND):  # with each earlier revision, and each subject
        return ""
    if names and kind != "worker":
        return names[0]
    if key not in (CLOCK, CHECKPOINT):
        raise StreamError(f"the state has an entry {key!r} that this release cannot place")
    return ""


class Transaction:
    def __init__(self, settings: Settings, producer: AIOKafkaProducer, checkpoints: list[Checkpoint]) -> None:
        self._settings, self._producer, self.checkpoints = settings, producer, checkpoints
        self._deliveries: list[asyncio.Future[object]] = []
        self._bytes = 0

    async def change(self, partition: int, change: Change) -> None:
        await self._send(partition, CHANGELOG, *encode_change(change))

    async def emit(self, partition: int, record: Record) -> None:
        await self._send(partition, record.topic, record.key or None, record.value, record.headers)

    async def write_checkpoints(self) -> None:
        for number, checkpoint in enumerate(self.checkpoints):
            await self.change(number, checkpoint_change(checkpoint))
        await self.flush()

    async def flush(self) -> None:
        """aiokafka would commit although a send has failed."""
        deliveries, self._deliveries, self._bytes = self._deliveries, [], 0
        for result in await asyncio.gather(*deliveries, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def _send(
        self,
        partition: int,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        headers: Iterable[tuple[str, bytes]] = (),
    ) -> None:
        name = self._settings.topic(topic)
        self._deliveries.append(await self._producer.send(name, value, key, partition, headers=[*headers]))
        self._bytes += len(value or b"")
        if self._bytes >= _BYTES_IN_FLIGHT or len(self._deliveries) >= _RECORDS_IN_FLIGHT:
            await self.flush()


class Deployment:
    def __init__(self, settings: Settings, admin: AIOKafkaAdminClient, reader: LogReader) -> None:
        self.settings, self.admin, self.reader = settings, admin, reader

    def log(self, topic: str, number: int) -> TopicPartition:
        return TopicPartition(self.settings.topic(topic), number)

    async def counts(self, *topics: str) -> dict[str, int]:
        names = [self.settings.topic(topic) for topic in topics]
        counts = await partition_counts(self.admin, names)
        if missing := [name for name in names if name not in counts]:
            raise StreamError(f"the topic {missing[0]} does not exist; check --prefix")
        return counts

    async def survey(self, is_sought: Callable[[str], bool] = lambda key: False) -> list[Survey]:
        """Of every partition. Those that the state was written for come first, and have a checkpoint."""
        await self._require_stopped()
        [count] = (await self.counts(CHANGELOG)).values()
        for number in range(count):  # all first, as each one's open transaction may span the others' logs
            await self._fence(number)
        surveys = [await self._survey(number, is_sought) for number in range(count)]
        stored = [it.checkpoint.partitions for it in surveys if it.checkpoint]
        written = surveys[: len(stored)]
        if set(stored) - {len(stored)} or not all(it.checkpoint for it in written):
            raise StreamError("the partitions' states do not belong together; has a worker run on them all?")
        if len({it.policy for it in written}) > 1:
            raise StreamError(
                "the partitions have different policies; apply one to all, then stop the workers"
            )
        return surveys

    async def glance(self) -> Survey:
        """At the first partition, without disturbing any worker that runs."""
        if not await self._is_in_use():
            await self._fence(0)
        return await self._survey(0, lambda key: False)

    @asynccontextmanager
    async def transaction(
        self, surveys: list[Survey], *clocks: Change, before_commit: Callable[[], None] = lambda: None
    ) -> AsyncIterator[Transaction]:
        """After it each partition has a checkpoint and the latest clock, so no time runs backwards."""
        latest = max((it.checkpoint.time for it in surveys if it.checkpoint), default=0.0)
        checkpoints = [it.checkpoint or Checkpoint(uuid.uuid4().hex, 0, time=latest) for it in surveys]
        for checkpoint in checkpoints:
            checkpoint.partitions, checkpoint.sequence = len(surveys), checkpoint.sequence + 1
        clocks += tuple(it.shared[CLOCK] for it in surveys if CLOCK in it.shared)
        latest_clock = sorted(clocks, key=lambda it: msgspec.msgpack.decode(it.value or b""))[-1:]
        async with asyncio.timeout(_TRANSACTION_SECONDS), self._producer(0) as producer:
            await producer.begin_transaction()
            try:
                # First as well as last: a worker that starts from now on waits for them, and restores them.
                await (transaction := Transaction(self.settings, producer, checkpoints)).write_checkpoints()
                await self._require_unchanged(surveys)
                yield transaction
                for number, clock in product(range(len(surveys)), latest_clock):
                    await transaction.change(number, clock)
                await transaction.write_checkpoints()
                before_commit()
            except BaseException:
                with suppress(Exception):  # or readers of these topics wait until a producer takes the id
                    await asyncio.wait_for(producer.abort_transaction(), _ABORT_SECONDS)
                raise
            await producer.commit_transaction()

    async def _is_in_use(self) -> bool:
        async with asyncio.timeout(STEP_SECONDS):
            while True:
                with suppress(*_NO_COORDINATOR_YET):
                    [response] = await self.admin.describe_consumer_groups([self.settings.group_id])
                    [(code, _, _, _, _, members, *_)] = response.groups
                    if code:
                        raise errors.for_code(code)(self.settings.group_id)
                    return bool(members)
                await asyncio.sleep(0.1)

    async def _require_stopped(self) -> None:
        if await self._is_in_use():
            raise StreamError(f"the group {self.settings.group_id} is still in use; stop every worker first")

    async def _require_unchanged(self, surveys: list[Survey]) -> None:
        await self._require_stopped()
        ends = {self.log(CHANGELOG, number): it.end for number, it in enumerate(surveys)}
        if any(page.records for page in (await self.reader.read(ends)).values()):
            raise StreamError("the state has changed since it was read; stop every worker, and try again")

    async def _survey(self, number: int, is_sought: Callable[[str], bool]) -> Survey:
        survey = Survey()
        async for page in self.reader.scan(self.log(CHANGELOG, number)):
            survey.end = page.position
            for record in page.records:
                survey.note(decode_change(record.key, record.value), is_sought)
        return survey

    async def _fence(self, number: int) -> None:
        async with self._producer(number):
            pass

    @asynccontextmanager
    async def _producer(self, number: int) -> AsyncIterator[AIOKafkaProducer]:
        """The partition's own. Starting it aborts what a killed worker left open."""
        producer = AIOKafkaProducer(
            client_id="gate",
            transactional_id=f"{self.settings.topic('partition')}-{number}",
            transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
            max_batch_size=RECORD_BYTES // 2,
            **self.settings.client_arguments(),
        )
        try:
            await asyncio.wait_for(producer.start(), STEP_SECONDS)
            yield producer
        finally:
            await drop_producer(producer)


@asynccontextmanager
async def deployment_at(settings: Settings) -> AsyncIterator[Deployment]:
    with explained(settings.bootstrap):
        async with admin_client(settings) as admin, LogReader(settings, STEP_SECONDS) as reader:
            yield Deployment(settings, admin, reader)
