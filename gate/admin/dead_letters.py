"""Finds what the gate refused on Kafka, and sends it again."""

import codecs
import heapq
import time
from collections.abc import Callable
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import HEADER, sign
from gate.kafka.dead_letters import LetterPlace, Original, open_dead_letters
from gate.kafka.errors import StreamError
from gate.kafka.manifest import CHANGELOG, FORWARDED
from gate.kafka.registry.writers import Translation, Writers, as_for_json, decode_translated, writers_of
from gate.kafka.settings import Settings
from gate.messages.framing import unframed
from gate.messages.jsontext import canonical, read_json, read_trusted
from gate.messages.outputs import DeadLetter
from gate.messages.problems import ExplainedError
from gate.messages.record import Record
from gate.transport.destination import OnKafka


class Resubmission(NamedTuple):
    correction: bytes | None
    key: Ed25519PrivateKey | None
    keeps_headers: bool

    async def records(self, settings: Settings, places: list[LetterPlace]) -> list[tuple[Record, str]]:
        """What to send for each letter, and any note about it."""
        found, writers = [], writers_of(settings)
        async with open_dead_letters(settings) as letters:
            for place in places:
                letter = await letters.at(place)
                try:
                    original = await letters.original(place, letter)
                except StreamError:
                    if self.correction is None:
                        raise
                    original = Original(b"", None)
                translation = None if self.correction else await _translation_of(original, writers)
                found.append(self._record(place, letter.topic, original, translation))
        return found

    def _record(
        self, place: LetterPlace, topic: str, original: Original, translation: Translation | None
    ) -> tuple[Record, str]:
        value = original.value if self.correction is None else self.correction
        kept = list(original.headers or ()) if self.keeps_headers else []
        note = "; its headers are gone" if self.keeps_headers and original.headers is None else ""
        stays_signed = not self.key and any(name == HEADER for name, _ in kept)
        if stays_signed and value != original.value:
            raise ExplainedError(
                f"{place} was signed, and the signature does not cover a correction; give --key"
            )
        inbound = decode_translated(topic, value, (), translation)
        if inbound.message is None or inbound.fields is None:
            remedy = "; mend it, and give --corrected" * (self.correction is None)
            raise ExplainedError(f"{place} would be refused again: {inbound.error}{remedy}")
        is_dated = inbound.message.sent_at is not None
        if is_dated and stays_signed:
            note += "; it keeps its sent_at, so give --key if that is too old"
        elif is_dated or self.key:
            # The decoder sets a proposal's conversation apart from its other fields.
            conversation = (
                {"conversation": read_trusted(inbound.conversation)} if inbound.conversation else {}
            )
            value = canonical(inbound.fields | conversation | {"sent_at": time.time()})
        elif translation and not self.keeps_headers:  # one of them may have named its schema
            value = translation()
        if value != original.value:
            kept = [*as_for_json(kept)]
        if self.key:
            kept = [*(it for it in kept if it[0] != HEADER), sign(self.key, topic, value)]
        return Record(topic, (inbound.agent or "").encode(), value, kept), note


async def send_again(settings: Settings, records: list[Record]) -> None:
    transport = OnKafka(settings).open()
    try:
        for record in records:
            await transport.send(record)
    finally:
        await transport.close()


async def newest(
    settings: Settings, is_wanted: Callable[[DeadLetter], bool], limit: int
) -> tuple[list[tuple[LetterPlace, DeadLetter]], int]:
    """Oldest first, without their bytes; and how many there are in all."""
    kept: list[tuple[float, LetterPlace, DeadLetter]] = []
    count = 0
    async with open_dead_letters(settings) as letters:
        async for place, letter in letters.all():
            if is_wanted(letter):
                count += 1
                keep = heapq.heappush if len(kept) < limit else heapq.heappushpop
                keep(kept, (letter.time, place, letter.model_copy(update={"value_base64": None})))
    return [it[1:] for it in sorted(kept)], count


async def refused_bytes(settings: Settings, place: LetterPlace, *, as_json: bool = False) -> bytes:
    """A letter about a timer or an internal record has no input behind it, and stands for itself."""
    async with open_dead_letters(settings) as letters:
        letter = await letters.at(place)
        if letter.topic in (CHANGELOG, FORWARDED):
            return letter.model_dump_json(exclude_none=True).encode()
        original = await letters.original(place, letter)
    if not as_json:
        return original.value
    unsigned = [it for it in original.headers or () if it[0] != HEADER]  # it may be why it was refused
    translation = await _translation_of(Original(original.value, unsigned), writers_of(settings))
    try:
        text = translation() if translation else unframed(original.value)
        read_json(text.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        remedy = "" if settings.schema_registry_url else "; Avro needs GATE_SCHEMA_REGISTRY_URL"
        raise ExplainedError(f"{place} cannot be shown as JSON: {error}{remedy}") from None
    return text


async def _translation_of(original: Original, writers: Writers | None) -> Translation | None:
    return await writers.translation_now(original.value, original.headers or ()) if writers else None
