"""Follows topics by position, through outages and through a topic that is deleted and made again."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack
from typing import Protocol

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from gate.kafka.errors import StreamError, explained
from gate.kafka.reader import LogReader, Page, plain_record
from gate.kafka.settings import Settings
from gate.kafka.topics import admin_client, partition_counts
from gate.messages.record import Record

OUTAGES = (KafkaError, OSError, StreamError)
_SURVEY_SECONDS = 1.0
_READ_SECONDS = 10.0
_CLOCK_SKEW_SECONDS = 60.0
_CATCHING_UP = "The console is still reading the topics, so this page is incomplete."

_log = logging.getLogger(__name__)


class Survey:
    """Tells a log from its namesake by its first record: aiokafka does not read topic ids."""

    def __init__(self, settings: Settings, topics: Collection[str]) -> None:
        self._settings, self._names = settings, [settings.topic(topic) for topic in topics]
        self._resources = AsyncExitStack()
        self._clients: tuple[AIOKafkaAdminClient, LogReader] | None = None
        self._firsts: dict[TopicPartition, tuple[int, int | None]] = {}
        self._taken_at = 0.0
        self.ends: dict[TopicPartition, int] = {}
        """Of the logs that there were at the last survey."""

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._taken_at >= _SURVEY_SECONDS

    async def reader(self) -> LogReader:
        return (await self._connect())[1]

    async def take(self) -> set[TopicPartition]:
        """The logs that have been replaced since the last survey."""
        try:
            admin, reader = await self._connect()
            counts = await partition_counts(admin, self._names)
            logs = [TopicPartition(name, number) for name, count in counts.items() for number in range(count)]
            pages = await reader.read(dict.fromkeys(logs, 0), page_bytes=1)
        finally:
            self._taken_at = time.monotonic()
        replaced = {log for log, page in pages.items() if self._is_replaced(log, page)}
        for log, page in pages.items():
            if page.records or page.start != self._firsts.get(log, (None,))[0]:
                self._firsts[log] = page.start, page.records[0].timestamp if page.records else None
        self.ends = {log: page.stable_end for log, page in pages.items()}
        return replaced

    def saw(self, log: TopicPartition, page: Page) -> None:
        """A log that was empty at the last survey may fill up and be replaced before the next."""
        if page.records and self._firsts.get(log) == (page.start, None):
            self._firsts[log] = page.start, page.records[0].timestamp

    def forget(self, logs: Collection[TopicPartition]) -> None:
        """For logs that are known to be new, so that they do not count as replaced a second time."""
        for log in logs:
            self._firsts.pop(log, None)

    async def disconnect(self) -> None:
        """The next call starts from the bootstrap addresses."""
        self._clients = None
        await self._resources.aclose()

    def _is_replaced(self, log: TopicPartition, page: Page) -> bool:
        if log not in self._firsts:
            return False
        start, written = self._firsts[log]
        if page.start != start:
            return page.start < start  # retention only moves the start forwards
        if not page.records:  # a new leader may not show them yet
            return False
        return written not in (None, page.records[0].timestamp)

    async def _connect(self) -> tuple[AIOKafkaAdminClient, LogReader]:
        if self._clients is None:
            admin = await self._resources.enter_async_context(admin_client(self._settings))
            reader = await self._resources.enter_async_context(LogReader(self._settings, _READ_SECONDS))
            self._clients = admin, reader
        return self._clients


class Follower(ABC):
    """Reads topics in the order given. A subclass says where to begin, and what a replaced log means."""

    def __init__(self, settings: Settings, topics: Sequence[str]) -> None:
        self._settings, self._survey = settings, Survey(settings, topics)
        self._order = [settings.topic(it) for it in topics]
        self._positions: dict[TopicPartition, int] = {}
        self._stepped = asyncio.Condition()
        self._task: asyncio.Task[None] | None = None
        self.problem: str | None = _CATCHING_UP
        """Why what was read may be out of date."""

    async def start(self) -> None:
        await self._survey.take()
        # It would later be read from its start, and an old release would answer a new message.
        if missing := sorted({*self._order} - {log.topic for log in self._survey.ends}):
            raise StreamError(f"the broker does not know the topic {missing[0]} at present; try again")
        self._begin()
        self._task = asyncio.create_task(self._follow())

    async def catch_up(self, seconds: float) -> None:
        """Return once all that was committed before the call is taken. Raises one of `OUTAGES`."""
        async with asyncio.timeout(seconds):
            pages = await (await self._survey.reader()).read(self._positions, page_bytes=1)
            async with self._stepped:
                await self._stepped.wait_for(
                    lambda: all(self._positions.get(log, 0) >= page.end for log, page in pages.items())
                )

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._survey.disconnect()

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _start_again(self, logs: Collection[TopicPartition]) -> None:
        """These are not the logs that were read so far. Sets the positions to go on from."""

    def _note_survey(self, replaced: Collection[TopicPartition]) -> None:
        self._start_again(replaced)

    @abstractmethod
    async def _take(self, log: TopicPartition, page: Page) -> None: ...

    async def _follow(self) -> None:
        while True:
            try:
                with explained(self._settings.bootstrap):
                    await self._step()
            except Exception as error:
                _log.warning("cannot follow the topics, and will try again: %s", error)
                self.problem = f"This page may be out of date: {error}"
                await self._survey.disconnect()
                await asyncio.sleep(_SURVEY_SECONDS)
            async with self._stepped:
                self._stepped.notify_all()

    async def _step(self) -> None:
        if self._survey.is_due:
            self._note_survey(await self._survey.take())
        logs = sorted(self._survey.ends, key=lambda it: self._order.index(it.topic))
        positions = {log: self._positions.setdefault(log, 0) for log in logs}
        reader = await self._survey.reader()
        if self.problem:
            for log in logs:
                if self._positions[log] != self._survey.ends[log]:
                    async for page in reader.scan(log, self._positions[log]):
                        if not await self._go_on(log, page):
                            return
            self.problem = None
            return
        pages = await reader.wait(positions, _SURVEY_SECONDS)
        if not pages:  # a log is missing, or its leader
            await asyncio.sleep(0.1)
        # Either a fetch that began earlier, or a position that is not in the log: a new fetch tells which.
        if odd := {log: at for log, at in positions.items() if log in pages and pages[log].start != at}:
            pages |= await reader.read(odd)
        for log in logs:
            if log in pages and not await self._go_on(log, pages[log]):
                return

    async def _go_on(self, log: TopicPartition, page: Page) -> bool:
        if page.start < self._positions[log]:
            self._start_again([log])
            return False
        self._survey.saw(log, page)
        if page.position > self._positions[log]:
            await self._take(log, page)
            self._positions[log] = page.position
        return True

    def _records(self, log: TopicPartition, page: Page) -> list[Record]:
        topic = log.topic.removeprefix(self._settings.prefix)
        return [plain_record(topic, it) for it in page.records]


class LiveFollower(Follower):
    """Tells a listener of what is committed from now on."""

    def __init__(self, settings: Settings, topics: Sequence[str], listener: Callable[[Record], None]) -> None:
        super().__init__(settings, topics)
        self._listener, self._began = listener, int((time.time() - _CLOCK_SKEW_SECONDS) * 1000)
        self._heard_until: dict[TopicPartition, int] = {}
        self._surveyed: dict[TopicPartition, int] = {}
        self._rewound: set[TopicPartition] = set()

    def _begin(self) -> None:
        self._positions, self.problem = dict(self._survey.ends), None

    def _start_again(self, logs: Collection[TopicPartition]) -> None:
        self._positions |= dict.fromkeys(logs, 0)
        self._rewound.update(logs)

    def _note_survey(self, replaced: Collection[TopicPartition]) -> None:
        self._start_again(replaced)
        # What was heard since the last survey may be from the middle of the new log.
        self._heard_until |= {log: self._surveyed.get(log, self._began) for log in replaced}
        self._surveyed = dict(self._heard_until)

    async def _take(self, log: TopicPartition, page: Page) -> None:
        for fetched, record in zip(page.records, self._records(log, page), strict=True):
            # A log that was cut back is read from its start, and an old release must not answer a repeat.
            if log not in self._rewound or fetched.timestamp >= self._heard_until.get(log, self._began):
                self._heard_until[log] = fetched.timestamp
                self._listener(record)


class ReadModel(Protocol):
    """What keeps all that topics have said, with the positions up to which it has them."""

    def positions(self) -> dict[tuple[str, int], int]: ...

    def add(self, records: list[Record], position: tuple[str, int, int]) -> None: ...

    def clear(self) -> None: ...


class ModelFollower(Follower):
    """Keeps a read model up to date. If one log is replaced, all are read again."""

    def __init__(self, settings: Settings, topics: Sequence[str], model: ReadModel) -> None:
        super().__init__(settings, topics)
        self._model = model

    def _begin(self) -> None:
        self._positions = {TopicPartition(*log): at for log, at in self._model.positions().items()}
        self._start_again(self._positions.keys() - self._survey.ends.keys())  # it was built from other topics

    def _start_again(self, logs: Collection[TopicPartition]) -> None:
        if logs:
            self._model.clear()
            self._positions, self.problem = {}, _CATCHING_UP

    async def _take(self, log: TopicPartition, page: Page) -> None:
        position = log.topic, log.partition, page.position
        await asyncio.to_thread(self._model.add, self._records(log, page), position)
