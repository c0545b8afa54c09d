"""Reads all that a topic has committed so far."""

import logging
from collections.abc import AsyncIterator
from contextlib import suppress

from gate.kafka.errors import explained
from gate.kafka.manifest import INPUTS
from gate.kafka.reader import LogReader, plain_record
from gate.kafka.registry.settings import GROUP
from gate.kafka.registry.writers import Writers, as_for_json, needs_a_schema, writers_of
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.messages.record import Record

_DEADLINE_SECONDS = 60

_log = logging.getLogger(__name__)


async def read_committed(
    settings: Settings, topic: str, partitions: int | None = None
) -> AsyncIterator[Record]:
    """Avro inputs come as JSON, where the settings name a schema registry. If not, a warning counts them."""
    writers = writers_of(settings) if topic in INPUTS else None
    unread = 0
    with explained(settings.bootstrap):
        logs = await logs_of(settings, topic)
        async with LogReader(settings, _DEADLINE_SECONDS) as reader:
            for log in logs[:partitions]:
                async for page in reader.scan(log):
                    for it in page.records:
                        if topic not in INPUTS:
                            yield plain_record(topic, it)
                            continue
                        record = Record(topic, it.key or b"", it.value or b"", tuple(it.headers))
                        if writers:
                            record = await _as_json(record, writers)
                        else:
                            unread += needs_a_schema(record.value, record.headers)
                        yield record
    if unread:
        _log.warning(
            "%s: passed over %d of its records, which need a schema, as Avro does. Set %s_URL to read them",
            settings.topic(topic),
            unread,
            GROUP,
        )


async def _as_json(record: Record, writers: Writers) -> Record:
    """What cannot be read stays as it is, and is passed over like any other that the gate refused."""
    if translation := await writers.translation_now(record.value, record.headers):
        with suppress(ValueError):
            return record._replace(value=translation(), headers=as_for_json(record.headers))
    return record
