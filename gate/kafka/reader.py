"""Reads committed records by position, with aiokafka's protocol client.

aiokafka's consumer prefetches in the background, so it cannot say as of when a log was drained, and timers
depend on that.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from aiokafka import TopicPartition, errors
from aiokafka.client import ConnectionGroup
from aiokafka.consumer.fetcher import READ_COMMITTED, READ_UNCOMMITTED
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from gate.kafka.errors import OpenTransaction
from gate.kafka.internals import Fetched, FollowingClient, committed_records
from gate.kafka.manifest import INPUTS, OUTPUTS
from gate.kafka.settings import Settings
from gate.messages.framing import without_header
from gate.messages.record import Record

LOG_APPEND_TIME = 1
_PAGE_BYTES = 2**20
_RESPONSE_BYTES = 50 * 2**20
_LATEST, _EARLIEST = -1, -2
_RETRY_SECONDS = 0.1

Positions = Mapping[TopicPartition, int]


@dataclass(slots=True)
class Page:
    """What one fetch found in one partition."""

    records: list[Fetched]
    start: int
    """Where it was read from: the log's first offset if the position asked for is not in the log."""
    position: int
    """Where to read next. It is past any markers and aborted records."""
    stable_end: int
    """The end of the log, or the start of its first open transaction."""
    end: int


def plain_record(topic: str, fetched: Fetched) -> Record:
    """As the gate emitted it, whether or not it was then framed for a schema registry."""
    value = fetched.value or b""
    is_public = topic in OUTPUTS or topic in INPUTS
    return Record(topic, fetched.key or b"", without_header(value) if is_public else value, fetched.headers)


class LogReader:
    def __init__(self, settings: Settings, deadline_seconds: float = 30.0) -> None:
        self._client = FollowingClient(
            client_id="gate", request_timeout_ms=int(deadline_seconds * 1000), **settings.client_arguments()
        )
        self._deadline_seconds = deadline_seconds
        self._polls: dict[int, asyncio.Task[dict[TopicPartition, Page]]] = {}

    async def __aenter__(self) -> Self:
        try:
            await self._client.bootstrap()
        except BaseException:
            await self._client.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for poll in self._polls.values():
            poll.cancel()
        await asyncio.gather(*self._polls.values(), return_exceptions=True)
        await self._client.close()

    async def read(self, positions: Positions, page_bytes: int = _PAGE_BYTES) -> dict[TopicPartition, Page]:
        """One page of every partition, at once: each shows its log as it was after this call began."""
        wanted = dict(positions)
        pages: dict[TopicPartition, Page] = {}
        async with asyncio.timeout(self._deadline_seconds):
            while wanted:
                fetches = [self._fetch(node, part, 0, page_bytes) for node, part in self._by_leader(wanted)]
                for found in await asyncio.gather(*fetches):
                    pages |= found
                if wanted := {log: position for log, position in wanted.items() if log not in pages}:
                    await self._find_leaders(wanted)
        return pages

    async def wait(self, positions: Positions, seconds: float) -> dict[TopicPartition, Page]:
        """Pages from the first broker to have any. One may answer an earlier call, so check its `start`."""
        for node, part in self._by_leader(positions):
            if node not in self._polls:
                self._polls[node] = asyncio.create_task(self._fetch(node, part, seconds, _PAGE_BYTES))
        if not self._polls:
            return {}
        await asyncio.wait(self._polls.values(), timeout=2 * seconds, return_when=asyncio.FIRST_COMPLETED)
        pages: dict[TopicPartition, Page] = {}
        for node in [node for node, poll in self._polls.items() if poll.done()]:
            pages |= self._polls.pop(node).result()
        return pages

    async def scan(self, log: TopicPartition, position: int = 0) -> AsyncIterator[Page]:
        """Every page up to the log's present end, waiting for transactions that are open before it."""
        end = None
        while end is None or position < end:
            async with asyncio.timeout(self._deadline_seconds) as deadline:
                page = (await self.read({log: position}))[log]
                if end is None or page.end < end:
                    present = await self._end_of(log)
                    end = present if end is None else min(end, present)
            page = await self._once_readable(log, page, end, deadline.when())
            # By position, not by the last record: a log may end in a marker or in aborted records.
            position = page.position
            yield page

    async def open_transactions(self, logs: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """Where the oldest starts, in each log that has one and a leader. It needs no right to read them."""
        wanted, starts = dict.fromkeys(logs, 0), dict[TopicPartition, int]()
        await self._find_leaders(())
        for node, part in self._by_leader(wanted):
            # In this order, or a commit between the two would look like an open transaction.
            ends = await self._ends(node, part, READ_UNCOMMITTED)
            stable = await self._ends(node, part, READ_COMMITTED)
            starts |= {log: at for log, at in stable.items() if at < ends.get(log, 0)}
        return starts

    async def _ends(self, node: int, logs: Iterable[TopicPartition], isolation: int) -> Positions:
        topics = defaultdict(list)
        for log in logs:
            topics[log.topic].append((log.partition, _LATEST))
        response = await self._client.send(node, OffsetRequest(-1, isolation, [*topics.items()]))
        return {
            TopicPartition(topic, partition): offset
            for topic, partitions in response.topics
            for partition, code, _, offset, *_ in partitions
            if not code
        }

    async def _once_readable(self, log: TopicPartition, page: Page, end: int, until: float | None) -> Page:
        """The page itself, unless it stopped short of `end` with nothing read."""
        try:
            async with asyncio.timeout_at(until):
                while page.position == page.start < end:
                    await asyncio.sleep(_RETRY_SECONDS)
                    page = (await self.read({log: page.start}))[log]
        except TimeoutError:
            if page.stable_end < page.end:
                raise OpenTransaction(
                    f"a transaction at offset {page.stable_end} of {log.topic}, partition {log.partition}, "
                    f"is still open after {self._deadline_seconds:g} s"
                ) from None
            raise
        return page

    async def _end_of(self, log: TopicPartition) -> int:
        """A new leader's fetch may show an end before the last commits. ListOffsets waits until it knows."""
        while True:
            try:
                for node, _ in self._by_leader({log: 0}):
                    return await self._offset(node, log, _LATEST)
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await self._find_leaders([log])

    def _by_leader(self, positions: Positions) -> Iterable[tuple[int, Positions]]:
        parts: dict[int, dict[TopicPartition, int]] = defaultdict(dict)
        for log, position in positions.items():
            leader = self._client.cluster.leader_for_partition(log)
            if leader is not None and leader >= 0:
                parts[leader][log] = position
        return parts.items()

    async def _find_leaders(self, logs: Iterable[TopicPartition]) -> None:
        await asyncio.sleep(_RETRY_SECONDS)
        await self._client.force_metadata_update()
        for log in logs:
            if log.topic in self._client.cluster.unauthorized_topics:
                raise errors.TopicAuthorizationFailedError(log.topic)

    async def _fetch(
        self, node: int, positions: Positions, wait_seconds: float, page_bytes: int
    ) -> dict[TopicPartition, Page]:
        """Leaves out the partitions that are worth another try."""
        topics = defaultdict(list)
        for log, position in positions.items():
            topics[log.topic].append((log.partition, position, page_bytes))
        request = FetchRequest(
            int(wait_seconds * 1000), 1, _RESPONSE_BYTES, READ_COMMITTED, [*topics.items()]
        )
        # A broker answers a connection's requests in order, so one that waits gets a connection to itself.
        group = ConnectionGroup.COORDINATION if wait_seconds else ConnectionGroup.DEFAULT
        pages = {}
        try:
            response = await self._client.send(node, request, group=group)
            for topic, partitions in response.topics:
                for partition, code, end, stable_end, _, aborted, *_, data in partitions:
                    log = TopicPartition(topic, partition)
                    if not code:
                        start = positions[log]
                        records, position = committed_records(log, data or b"", aborted, start)
                        page = Page(records, start, position, stable_end, end)
                        # Only a response's first batch may exceed its page; the others get another turn.
                        if page.position > start or start >= stable_end or len(positions) == 1:
                            pages[log] = page
                        elif not wait_seconds:
                            pages |= await self._fetch(node, {log: start}, 0, page_bytes)
                    elif code == errors.OffsetOutOfRangeError.errno:
                        first = await self._offset(node, log, _EARLIEST)
                        pages |= await self._fetch(node, {log: first}, 0, page_bytes)
                    elif not errors.for_code(code).retriable:
                        raise errors.for_code(code)(topic)
        except errors.KafkaError as error:
            if not error.retriable:
                raise
        return pages

    async def _offset(self, node: int, log: TopicPartition, which: int) -> int:
        request = OffsetRequest(-1, READ_UNCOMMITTED, [(log.topic, [(log.partition, which)])])
        [(_, [(_, code, _, offset, *_)])] = (await self._client.send(node, request)).topics
        if code:
            raise errors.for_code(code)(log.topic)
        return int(offset)
