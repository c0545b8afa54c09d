"""Reads all that a topic has committed so far."""

from collections.abc import AsyncIterator

from gate.kafka.errors import explained
from gate.kafka.reader import LogReader
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.messages.record import Record

_DEADLINE_SECONDS = 60


async def read_committed(
    settings: Settings, topic: str, partitions: int | None = None
) -> AsyncIterator[Record]:
    with explained(settings.bootstrap):
        logs = await logs_of(settings, topic)
        async with LogReader(settings, _DEADLINE_SECONDS) as reader:
            for log in logs[:partitions]:
                async for page in reader.scan(log):
                    for record in page.records:
                        yield Record(topic, record.key or b"", record.value or b"", tuple(record.headers))
