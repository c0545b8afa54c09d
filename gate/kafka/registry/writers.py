"""Finds the schema that an input was written with, and keeps the last thousand."""

import asyncio
import codecs
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple
from uuid import UUID

import msgspec

from gate.authority.signatures import HEADER as SIGNATURE
from gate.extras import install_command
from gate.kafka.errors import StreamError
from gate.kafka.registry.api import Reference, Registry, Schema, Unavailable
from gate.kafka.registry.settings import GROUP, RegistrySettings
from gate.messages import framing, limits
from gate.messages.decode import Inbound, decode
from gate.messages.record import Headers

_ID_HEADER = "__value_schema_id"
_ID_BYTES = {b"\0": 5, b"\1": 17}

_CACHE_BYTES = 32 * 2**20
_MOST_CACHED = 1_000
_BYTES_PER_TYPE = 500
_SCHEMA_CHARACTERS = 2**20
_MOST_REFERENCES = 100
MOST_LOOKUPS = 16
_RETRY_SECONDS = 0.5
_REPLICATION_SECONDS = 1.0  # a registry's follower may not yet have the schema that its leader just gave out

_PATIENCE_SECONDS = 10.0  # with a schema that the registry fails at while it serves others
_TRIES, _TRY_SECONDS = 5, 0.1  # in a row, since a balancer may hide one broken server among sound ones
_OUTAGES = (0, 401, 408, 429, 502, 503, 504)  # statuses that are never about one schema
_UNUSED_ID = str(2**31 - 1)

Translation = Callable[[], bytes]
"""Gives a record's value as JSON. Raises ValueError, with words for its dead letter."""


class Waiting(Exception):
    """A record's schema has been asked for, and is not here yet."""

    def __init__(self, problem: str = "") -> None:
        self.problem = problem
        """Why the last try failed, if it did."""


class _Entry(NamedTuple):
    """What the registry said about one id. Without `read` or `refusal`, it said nothing."""

    read: Callable[[bytes], bytes] | None = None
    refusal: str = ""
    problem: str = ""
    asked_at: float = inf
    """Where the answer may change: when it was asked for, by the monotonic clock."""
    size: int = 0
    alone_since: float | None = None
    """Since when the `problem` has been this schema's alone."""

    def is_hopeless(self, sent_at: float) -> bool:
        since = self.alone_since
        return since is not None and self.asked_at >= min(sent_at, since) + _PATIENCE_SECONDS


class _Missing(ValueError):
    pass


class Writers:
    def __init__(self, settings: RegistrySettings) -> None:
        try:
            from gate.kafka.registry.avro import AvroReader
        except ModuleNotFoundError as error:
            raise StreamError(f"{GROUP}_URL needs {error.name}; run: {install_command('registry')}") from None
        self._avro, self._registry, self._refused = AvroReader, Registry(settings), settings.refused_schemas
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._bytes = 0
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self.readable_id: str | None = None
        """Of a schema that this login could read. While it still can, a 403 for another is no outage."""

    def translation(
        self, value: bytes | None, headers: Headers, age: float, *, may_give_up: bool = True
    ) -> Translation | None:
        """None for what needs no schema, such as JSON. Raises `Waiting`. `age` is in seconds."""
        try:
            if not value or (found := _schema_named_by(value, headers)) is None:
                return None
        except ValueError as error:
            return partial(_refuse, str(error))
        name, payload = found
        if name in self._refused:
            return partial(_refuse, f"its schema, {name}, is in {GROUP}_REFUSED_IDS")
        entry, now = self._entries.get(name, _Entry(asked_at=-inf)), time.monotonic()
        problem = "" if may_give_up and entry.is_hopeless(now - age) else entry.problem
        if problem or entry.asked_at < now - age + _REPLICATION_SECONDS:
            has_room = name not in self._lookups and len(self._lookups) < MOST_LOOKUPS
            if has_room and now - entry.asked_at >= _RETRY_SECONDS:
                self._lookups[name] = asyncio.create_task(self._look_up(name))
            raise Waiting(problem)
        self._entries.move_to_end(name)
        return partial(_translate, name, entry, payload)

    async def pause(self, seconds: float) -> None:
        """Until the registry says anything, or for so long."""
        if self._lookups:
            await asyncio.wait(self._lookups.values(), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds)

    async def translation_now(self, value: bytes, headers: Headers) -> Translation | None:
        """For a command, which reads old records and ends if the registry is down."""
        while True:
            try:
                return self.translation(value, headers, time.time())
            except Waiting as waiting:
                if waiting.problem:
                    raise Unavailable(waiting.problem) from None
                await self.pause(_RETRY_SECONDS)

    async def _look_up(self, name: str) -> None:
        asked_at = time.monotonic()
        try:
            entry = await self._fetch_or_blame(name)
        except Unavailable as error:
            entry = _Entry(problem=str(error), asked_at=time.monotonic())
        except _Missing as error:
            entry = _Entry(refusal=str(error), asked_at=asked_at)
        except ValueError as error:
            entry = _Entry(refusal=f"its schema, {name}, cannot be used: {error}")
        finally:
            del self._lookups[name]
        self._bytes += entry.size - self._entries.pop(name, _Entry()).size
        self._entries[name] = entry
        while len(self._entries) > _MOST_CACHED or self._bytes > _CACHE_BYTES:
            self._bytes -= self._entries.popitem(last=False)[1].size

    async def _fetch_or_blame(self, name: str) -> _Entry:
        """Any sender can name a schema that the registry will never serve, and must not stop the others."""
        try:
            return await self._insist(name)
        except Unavailable as error:
            status = error.status
            if status in _OUTAGES or not await self._serves_others(status):
                raise
        try:
            return await self._insist(name)  # an outage may just have ended
        except Unavailable as error:
            if error.status != status:
                raise
            now, since = time.monotonic(), self._entries.get(name, _Entry()).alone_since
            refusal = f"its schema, {name}, cannot be had, though the registry answers otherwise: {error}"
            return _Entry(refusal=refusal, problem=str(error), asked_at=now, alone_since=since or now)

    async def _insist(self, name: str) -> _Entry:
        for _ in range(_TRIES - 1):
            try:
                return await self._fetch(name)
            except Unavailable as error:
                if error.status in _OUTAGES:
                    raise
            await asyncio.sleep(_TRY_SECONDS)
        return await self._fetch(name)

    async def _serves_others(self, status: int) -> bool:
        """An unused id shows that its store works, past any cache. It says nothing of a login's rights."""
        others = [it for it in (self.readable_id, None if status == 403 else _UNUSED_ID) if it]
        try:
            for name in others * _TRIES:
                await self._registry.schema(name)
        except Unavailable:
            return False
        return bool(others)

    async def _fetch(self, name: str) -> _Entry:
        if (schema := await self._registry.schema(name)) is None:
            raise _Missing(f"the schema registry does not know its schema, {name}")
        self.readable_id = name
        if schema.schema_type == "JSON":
            return _Entry(bytes)
        if schema.schema_type not in (None, "AVRO"):
            kind = schema.schema_type[:20].title()
            return _Entry(refusal=f"its schema, {name}, is {kind}; the gate reads JSON and Avro")
        texts: list[str] = []
        await self._gather(schema, set(), texts)
        reader = self._avro(texts)
        return _Entry(reader, size=sum(map(len, texts)) + _BYTES_PER_TYPE * reader.types)

    async def _gather(self, schema: Schema, seen: set[Reference], texts: list[str]) -> None:
        """Adds its text after those that it refers to."""
        for reference in schema.references or ():
            if reference in seen:
                continue
            seen.add(reference)
            if len(seen) > _MOST_REFERENCES:
                raise ValueError(f"it refers to more than {_MOST_REFERENCES} others")
            if (other := await self._registry.referenced(reference)) is None:
                raise _Missing(
                    f"its schema refers to version {reference.version} of {reference.subject[:200]!r}, "
                    "which the schema registry does not know"
                )
            await self._gather(other, seen, texts)
        texts.append(schema.schema)
        if sum(map(len, texts)) > _SCHEMA_CHARACTERS:
            raise ValueError(f"it has more than {_SCHEMA_CHARACTERS:,} characters")


def writers_of(settings: RegistrySettings) -> Writers | None:
    return Writers(settings) if settings.schema_registry_url else None


def needs_a_schema(value: bytes, headers: Headers) -> bool:
    try:
        return _schema_named_by(value, headers) is not None
    except ValueError:  # no registry would help
        return False


def decode_translated(
    topic: str,
    value: bytes | None,
    headers: Headers,
    translation: Translation | None,
    decode: Callable[[str, bytes | None, Headers], Inbound] = decode,
) -> Inbound:
    """It keeps the bytes as they were sent, for the signature and the dead letter."""
    if translation is None:
        return decode(topic, value, headers)
    try:
        inbound = decode(topic, translation(), as_for_json(headers))
    except ValueError as error:
        return Inbound(topic, value, headers, error=str(error))
    inbound.value = value
    return inbound


def as_for_json(headers: Headers) -> Headers:
    """Without those that say how the value was written."""
    return [
        (name, value)
        for name, value in headers
        if name != _ID_HEADER and not (name.lower() == "content-type" and b"avro" in (value or b"").lower())
    ]


def _schema_named_by(value: bytes, headers: Headers) -> tuple[str, bytes] | None:
    """The schema's id or GUID, and the bytes that it wrote. A header comes first, as for Confluent."""
    named = next((it for name, it in headers if name == _ID_HEADER and it is not None), None)
    size = _ID_BYTES.get((value if named is None else named)[:1])
    if (named is None and size is None) or len(value) > limits.MESSAGE_BYTES:
        return None
    if _is_json_object(framing.unframed(value) if named is None else value):
        return None
    if named is None:
        named, value = value[:size], value[size:]
    elif any(name == SIGNATURE for name, _ in headers):
        # Anybody could send a copy that names another schema, under which the same bytes say something else.
        raise ValueError(
            "a signed message needs its schema's id in the value, as a signature covers no header"
        )
    if len(named) != size:
        raise ValueError("its schema registry's id is cut short, or of an unknown kind")
    if named[0]:
        return str(UUID(bytes=named[1:])), value
    if (number := int.from_bytes(named[1:], signed=True)) < 1:
        raise ValueError(f"it is not JSON, and no schema registry has the id {number} that it starts with")
    return str(number), value


def _is_json_object(text: bytes) -> bool:
    text = text.removeprefix(codecs.BOM_UTF8)
    try:
        return text.lstrip().startswith(b"{") and bool(msgspec.json.decode(text, type=msgspec.Raw))
    except (ValueError, RecursionError):
        return False


def _translate(name: str, entry: _Entry, payload: bytes) -> bytes:
    if entry.read is None:
        raise ValueError(entry.refusal)
    try:
        return entry.read(payload)
    except ValueError as error:
        raise ValueError(f"cannot be read as Avro of the schema {name}: {error}") from None


def _refuse(error: str) -> bytes:
    raise ValueError(error)
