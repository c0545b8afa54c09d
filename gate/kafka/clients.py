"""Reads all that a topic has committed so far."""

from collections.abc import AsyncIterator
from contextlib import suppress

from gate.kafka.errors import explained
from gate.kafka.manifest import INPUTS
from gate.kafka.reader import LogReader, plain_record
from gate.kafka.registry.writers import Writers, as_for_json, writers_of
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.messages.record import Record

_DEADLINE_SECONDS = 60


async def read_committed(
    settings: Settings, topic: str, partitions: int | None = None
) -> AsyncIterator[Record]:
    """Avro inputs come as JSON, where the settings name a schema registry."""
    writers = writers_of(settings) if topic in INPUTS else None
    with explained(settings.bootstrap):
        logs = await logs_of(settings, topic)
        async with LogReader(settings, _DEADLINE_SECONDS) as reader:
            for log in logs[:partitions]:
                async for page in reader.scan(log):
                    for it in page.records:
                        if topic not in INPUTS:
                            yield plain_record(topic, it)
                        else:
                            yield await _as_json(
                                Record(topic, it.key or b"", it.value or b"", it.headers), writers
                            )


async def _as_json(record: Record, writers: Writers | None) -> Record:
    """What cannot be read stays as it is, and is passed over like any other that the gate refused."""
    if writers and (translation := await writers.translation_now(record.value, record.headers)):
        with suppress(ValueError):
            return record._replace(value=translation(), headers=as_for_json(record.headers))
    return record
