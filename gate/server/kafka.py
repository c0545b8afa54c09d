"""The console of a gate on Kafka: it follows the output topics into its index."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from gate.kafka.errors import explained
from gate.kafka.reader import LogReader, Page
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.messages.record import Record
from gate.server.backend import Backend, Status
from gate.transport.kafka import KafkaTransport
from gate.view.index import TOPICS, Index
from gate.view.retention import Keeping

_RETRY_SECONDS = 2.0
_CATCHING_UP = "The console is still reading the topics, so this page is incomplete."

_log = logging.getLogger(__name__)


class _LogReplaced(Exception):
    """A log is shorter than what the index has read of it."""


class _Indexer:
    def __init__(self, settings: Settings, backend: Backend) -> None:
        self._settings, self._backend = settings, backend
        self._positions: dict[TopicPartition, int] = {}

    async def find_logs(self) -> None:
        with explained(self._settings.bootstrap):
            logs = await logs_of(self._settings, *TOPICS)
        stored = self._backend.index.positions()
        if not stored.keys() <= set(logs):  # it was built from other topics
            self._backend.index.clear()
            stored = {}
        self._positions = {log: stored.get(log, 0) for log in logs}

    async def follow(self) -> None:
        while True:
            try:
                await self.find_logs()
                with explained(self._settings.bootstrap):
                    await self._read()
            except _LogReplaced:
                self._backend.problem = _CATCHING_UP
                self._backend.index.clear()
            except Exception as error:
                self._backend.problem = f"This page may be out of date: {error}"
                _log.warning("cannot follow the topics: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _read(self) -> None:
        async with LogReader(self._settings) as reader:
            for log in self._positions:
                async for page in reader.scan(log, self._positions[log]):
                    await self._take(log, page)
            self._backend.problem = None
            while True:
                # `wait` is quiet about a broker that is gone, and `read` is not.
                await reader.wait(dict(self._positions), 1.0)
                pages = await reader.read(self._positions)
                for log in self._positions:
                    await self._take(log, pages[log])

    async def _take(self, log: TopicPartition, page: Page) -> None:
        if page.start < self._positions[log]:
            raise _LogReplaced
        if page.position > self._positions[log]:
            topic = log.topic.removeprefix(self._settings.prefix)
            records = [Record(topic, it.key or b"", it.value or b"", it.headers) for it in page.records]
            await asyncio.to_thread(
                self._backend.index.add, records, (log.topic, log.partition, page.position)
            )
            self._positions[log] = page.position


@asynccontextmanager
async def linked(
    settings: Settings, index: Index, ask_status: Callable[[], Status], keeping: Keeping
) -> AsyncIterator[Backend]:
    """The index follows the topics until the block ends."""
    backend = Backend(KafkaTransport(settings), index, keeping, ask_status)
    backend.problem = _CATCHING_UP
    indexer = _Indexer(settings, backend)
    await indexer.find_logs()
    following = asyncio.create_task(indexer.follow())
    try:
        yield backend
    finally:
        following.cancel()
        await asyncio.wait([following])
        await backend.transport.close()
