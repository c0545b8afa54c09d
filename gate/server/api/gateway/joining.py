"""Keeps each request until its response comes, which has no conversation and may reach another server."""

import asyncio
import time
import uuid
import zlib
from collections import OrderedDict
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gate.client.conversation import fitted
from gate.kafka.manifest import CONVERSATIONS
from gate.messages.jsontext import digest_of, encode, read_trusted, subject_digest
from gate.messages.record import Record
from gate.server.api.gateway.posts import Blocked, Post
from gate.store.outbox import erased_subject
from gate.transport.base import Transport

KEPT_SECONDS = 30 * 60
MOST_BYTES = 128 * 2**20
_RECORD_BYTES = 900_000
_BYTES_PER_ENTRY = 400  # so that many tiny requests fill it too
_LAG_SECONDS = 5.0
_SUBJECT_BYTES = 16
_MARK_BYTES = 16 + _SUBJECT_BYTES


class Request(msgspec.Struct):
    turns: list[dict[str, Any]] = []
    thread: str | None = None
    asked: str = ""
    """A digest of what the user has said."""
    awaited_until: float | None = None
    """By the client, if it has said."""
    is_ungated: bool = False

    def packed(self, subject: str | None = None) -> bytes:
        """It starts with a mark, which tells it from another with the same id, and says whose it is."""
        packed = zlib.compress(encode(msgspec.structs.asdict(self)), 1)
        if len(packed) > _RECORD_BYTES:
            cut = msgspec.structs.asdict(self) | {"turns": fitted(self.turns, {}, 0)}
            packed = zlib.compress(encode(cut), 1)
        whose = _tag(subject_digest(subject)) if subject else bytes(_SUBJECT_BYTES)
        return uuid.uuid4().bytes + whose + packed

    @staticmethod
    def unpacked(value: bytes) -> "Request":
        return Request(**read_trusted(zlib.decompress(value[_MARK_BYTES:])))


def _tag(digest: str) -> bytes:
    return digest.encode()[-_SUBJECT_BYTES:]


class _Entry(NamedTuple):
    value: bytes
    until: float
    is_ambiguous: bool


def key_of(agent: str, post: Post) -> bytes:
    """A client may choose the call's id, so it counts only with that client's key."""
    if not post.litellm_call_id:
        raise Blocked("The gate cannot join the request with its response, as LiteLLM sent no call id.")
    return digest_of(encode([agent, post.sender.user_api_key_hash, post.litellm_call_id])).encode()


class Requests:
    """In memory. On Kafka every server hears every request, and its mark alone once it is answered.

    An answered one stays until there is no room, since LiteLLM may post a stream piece by piece.
    """

    def __init__(self, shared_by: Transport | None, most_bytes: int = MOST_BYTES) -> None:
        self._transport, self._most_bytes, self._bytes = shared_by, most_bytes, 0
        self._open: OrderedDict[bytes, _Entry] = OrderedDict()
        self._answered: OrderedDict[bytes, _Entry] = OrderedDict()
        self._awaited: dict[bytes, asyncio.Event] = {}
        self._headers = [("gate-server", uuid.uuid4().hex.encode())]

    async def keep(self, key: bytes, value: bytes) -> None:
        """Returns once any server can find it."""
        await self._tell(Record(CONVERSATIONS, key, value))

    async def find(self, key: bytes) -> bytes:
        self.prune()
        if self._transport and not self._entry(key):
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LAG_SECONDS):
                        await self._awaited.setdefault(key, asyncio.Event()).wait()
            finally:
                self._awaited.pop(key, None)
        if (entry := self._entry(key)) is None:
            raise Blocked(
                "The gate does not have the request that this response answers: LiteLLM did not post it, "
                f"it is over {KEPT_SECONDS // 60} minutes old, its subject was erased, or the server has "
                "restarted or run out of room. Send it again."
            )
        if entry.is_ambiguous:
            raise Blocked("Two requests under way had the same x-litellm-call-id. Give each its own.")
        return entry.value

    async def mark_answered(self, key: bytes, value: bytes) -> None:
        await self._tell(Record(CONVERSATIONS, key, value[:_MARK_BYTES]))

    def hear(self, record: Record) -> None:
        if subject := erased_subject(record):
            self._erase(_tag(subject))
        elif record.topic == CONVERSATIONS and list(record.headers) != self._headers:
            self._take(record)  # it took its own when it sent them

    def prune(self) -> None:
        now = time.monotonic()
        for entries in (self._answered, self._open):
            while entries:
                key, entry = next(iter(entries.items()))
                if entry.until > now and self._bytes <= self._most_bytes:
                    break
                self._drop(key)

    def _erase(self, tag: bytes) -> None:
        for key, entry in (*self._open.items(), *self._answered.items()):
            if entry.value.endswith(tag, 0, _MARK_BYTES):
                self._drop(key)

    def _take(self, record: Record) -> None:
        key, mark, known = record.key, record.value[:_MARK_BYTES], self._entry(record.key)
        is_same = known is not None and known.value.startswith(mark)
        if record.value == mark:
            if is_same and key in self._open:
                self._answered[key] = self._open.pop(key)
        elif not is_same:
            entry = _Entry(record.value, time.monotonic() + KEPT_SECONDS, key in self._open)
            self._drop(key)
            self._open[key] = entry
            self._bytes += len(entry.value) + _BYTES_PER_ENTRY
            self.prune()
            if key in self._awaited:
                self._awaited[key].set()

    async def _tell(self, record: Record) -> None:
        self._take(record)
        if self._transport:
            await self._transport.send(record._replace(headers=self._headers))

    def _entry(self, key: bytes) -> _Entry | None:
        return self._open.get(key) or self._answered.get(key)

    def _drop(self, key: bytes) -> None:
        if entry := self._open.pop(key, None) or self._answered.pop(key, None):
            self._bytes -= len(entry.value) + _BYTES_PER_ENTRY
