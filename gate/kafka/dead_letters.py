"""Finds dead letters, and the input records that they refused."""

import base64
import binascii
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition

from gate.kafka.errors import StreamError, explained
from gate.kafka.internals import Fetched
from gate.kafka.manifest import INPUTS
from gate.kafka.reader import LogReader, plain_record
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.messages.outputs import FORMAT, DeadLetter
from gate.messages.record import Headers

_TOPIC = "dead-letter"


class LetterPlace(NamedTuple):
    """Where a letter is on the dead-letter topic."""

    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.partition}:{self.offset}"


class Original(NamedTuple):
    value: bytes
    headers: Headers | None
    """None where only the letter's copy of the bytes is left."""


class DeadLetters:
    def __init__(self, settings: Settings, reader: LogReader, partitions: int) -> None:
        self._settings, self._reader, self._partitions = settings, reader, partitions

    async def all(self) -> AsyncIterator[tuple[LetterPlace, DeadLetter]]:
        for partition in range(self._partitions):
            async for page in self._reader.scan(TopicPartition(self._settings.topic(_TOPIC), partition)):
                for record in page.records:
                    yield LetterPlace(partition, record.offset), _letter_of(record)

    async def at(self, place: LetterPlace) -> DeadLetter:
        record = await self._record(_TOPIC, *place) if place.partition < self._partitions else None
        if record is None:
            raise StreamError(f"there is no dead letter {place}; `gate dead-letters list` names them")
        return _letter_of(record)

    async def original(self, place: LetterPlace, letter: DeadLetter) -> Original:
        if letter.topic not in INPUTS:
            raise StreamError(f"{place} is not about an input record")
        try:
            copy = None if letter.value_base64 is None else base64.b64decode(letter.value_base64)
        except (binascii.Error, ValueError):
            copy = None
        if letter.partition is not None and letter.offset is not None:
            record = await self._record(letter.topic, letter.partition, letter.offset)
            # In a topic that was recreated, the offset belongs to a later record.
            if record and (
                record.timestamp <= round(letter.time * 1000) if copy is None else copy == record.value
            ):
                return Original(record.value or b"", record.headers)
        if copy is None:
            topic = self._settings.topic(letter.topic)
            raise StreamError(f"{place} has no copy of the record, and {topic} no longer holds it")
        return Original(copy, None)

    async def _record(self, topic: str, partition: int, offset: int) -> Fetched | None:
        log = TopicPartition(self._settings.topic(topic), partition)
        page = (await self._reader.read({log: offset}, 1))[log]
        return next((record for record in page.records if record.offset == offset), None)


@asynccontextmanager
async def open_dead_letters(settings: Settings) -> AsyncIterator[DeadLetters]:
    with explained(settings.bootstrap):
        logs = await logs_of(settings, _TOPIC)
        async with LogReader(settings) as reader:
            yield DeadLetters(settings, reader, len(logs))


def _letter_of(record: Fetched) -> DeadLetter:
    # A stored letter about a timer may lack these.
    known = {"format": FORMAT, "time": record.timestamp / 1000}
    try:
        fields = msgspec.json.decode(plain_record(_TOPIC, record).value, type=dict)
        return DeadLetter.model_validate(known | fields)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return DeadLetter.model_validate(
            known | {"error": "(this record is not a dead letter)", "topic": _TOPIC}
        )
