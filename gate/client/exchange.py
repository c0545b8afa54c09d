"""Checks, signs and sends messages, and pairs each with the record that answers it."""

import asyncio
import base64
import logging
import math
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from gate.authority.signatures import sign
from gate.client.conversation import fitted
from gate.client.forks import Process
from gate.messages.decode import decode
from gate.messages.jsontext import digest_of, fields_of, read_trusted
from gate.messages.record import Record
from gate.messages.turns import turns_of
from gate.transport.base import Transport
from gate.transport.errors import ClientError, Forbidden, Refused, Undecided

_REMEMBERED = 10_000
_CLOSING_SECONDS = 5.0

Watcher = Callable[[Record], bool]
"""True takes the record, so that two calls never act on one ending."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Outgoing:
    record: Record
    id: str | int
    agent: str
    digest: str
    is_new_work: bool
    deadline: float
    """After it the gate releases nothing; infinite where the message has none."""

    def refusal_in(self, record: Record) -> Refused | None:
        letter = fields_of(record.value) if record.topic == "dead-letter" else {}
        if letter.get("topic") != self.record.topic or not self._is_named_in(letter, "id"):
            return None
        # Another message may have used the same id.
        if (
            "value_base64" in letter
            and letter["value_base64"] != base64.b64encode(self.record.value).decode()
        ):
            return None
        return Refused(self.record.topic, str(letter.get("error")))

    def is_answered_by(self, record: Record) -> bool:
        fields = fields_of(record.value)
        if self.record.topic == "reviews":
            return fields.get("kind") == "review" and self._is_named_in(fields, "id")
        # A decision's id holds the end of its draft's digest: an earlier proposal of this id is not ours.
        return (
            record.topic in ("answer", "declined")
            and self._is_named_in(fields, "proposal_id")
            and f"-{self.digest[-8:]}-" in str(fields.get("decision_id"))
        )

    def _is_named_in(self, fields: dict[str, Any], name: str) -> bool:
        return fields.get("agent") == self.agent and str(fields.get(name)) == str(self.id)


class Exchange:
    def __init__(self, transport: Transport, key: Ed25519PrivateKey | None) -> None:
        self.transport, self._key = transport, key
        self.process = Process(self)
        self._is_closed = False
        self._closed: asyncio.Task[None] | None = None
        self._delays: set[asyncio.Future[None]] = set()
        self._background: set[asyncio.Task[None]] = set()
        self._heard: set[str] = set()
        self._forbidden: set[str] = set()
        self._subscribing = asyncio.Lock()
        self._watchers: dict[bytes, list[Watcher]] = {}
        self._sent: OrderedDict[bytes, Callable[[Record], None] | None] = OrderedDict()

    @cached_property
    def closing(self) -> asyncio.Future[None]:
        """Done once `close` is called."""
        return asyncio.get_running_loop().create_future()

    def prepare(self, topic: str, fields: Mapping[str, Any], traceparent: str | None = None) -> Outgoing:
        """Raises Refused for all that the gate would refuse without looking at its policy or state."""
        fields = {"id": uuid.uuid4().hex} | {name: it for name, it in fields.items() if it is not None}
        if self._key:
            fields["sent_at"] = round(time.time(), 3)
        try:
            if topic == "proposals" and "conversation" in fields:
                turns = read_trusted(as_json(turns_of(fields.pop("conversation"))))
                rest = as_json(fields)
                fields["conversation"] = fitted(turns, read_trusted(rest), len(rest))
            value = as_json(fields)
        except ValueError as error:
            raise Refused(topic, str(error)) from None
        headers = [("traceparent", traceparent.encode())] if traceparent else []
        inbound = decode(topic, value)
        if inbound.error:
            raise Refused(topic, inbound.error)
        if self._key:
            headers.append(sign(self._key, topic, value))
        agent = fields["agent"]
        record = Record(topic, agent.encode(), value, headers)
        is_new_work = topic == "proposals" and "cancels" not in fields
        deadline = getattr(inbound.message, "deadline", None) or math.inf
        return Outgoing(record, fields["id"], agent, digest_of(inbound.canonical), is_new_work, deadline)

    async def send(self, message: Outgoing, on_dead_letter: Callable[[Record], None] | None = None) -> None:
        """`on_dead_letter` hears of a refusal that comes after the call has returned."""
        self.process.claim()
        if self._is_closed:
            raise ClientError("the client is closed")
        key = str(message.id).encode()
        if "dead-letter" in self._heard:
            self._sent[key] = on_dead_letter if self.transport.answers_later else None
            if len(self._sent) > _REMEMBERED:
                self._sent.popitem(last=False)
        try:
            records = await self.transport.send(message.record, is_new_work=message.is_new_work)
        except Undecided as error:
            error.id = message.id
            raise
        for record in records:
            if refusal := message.refusal_in(record):
                raise refusal
            if self.transport.is_polled:
                self.hear(record)

    async def cancel(self, agent: str, proposal_id: str | int) -> None:
        await self.send(self.prepare("proposals", {"agent": agent, "cancels": proposal_id}))

    async def ask(self, message: Outgoing, topics: tuple[str, ...], about: str | int) -> Record:
        """Send, and wait for the answer among the records of the proposal `about`."""
        await self.listen(*topics)
        await self.may_listen("dead-letter")
        answer: asyncio.Future[Record] = asyncio.get_running_loop().create_future()

        def hear(record: Record) -> bool:
            if answer.done() or not (message.refusal_in(record) or message.is_answered_by(record)):
                return False
            answer.set_result(record)
            return True

        with self.watching(message.id, hear), self.watching(about, hear):
            await self.send(message)
            await first_of(answer, self.closing)
        if not answer.done():
            raise Undecided.about(
                message.id, "the client was closed; it is unknown whether the message counts"
            )
        if refusal := message.refusal_in(answer.result()):
            raise refusal
        return answer.result()

    @contextmanager
    def watching(self, id: str | int, watcher: Watcher) -> Iterator[None]:
        key = str(id).encode()
        watchers = self._watchers.setdefault(key, [])
        watchers.append(watcher)
        try:
            yield
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[key]

    @contextmanager
    def delaying_close(self) -> Iterator[None]:
        """`close` gives the block a few seconds to send its last messages."""
        delay = asyncio.get_running_loop().create_future()
        self._delays.add(delay)
        try:
            yield
        finally:
            self._delays.remove(delay)
            delay.set_result(None)

    def in_background(self, step: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Until it ends or the client is closed."""
        task = asyncio.create_task(step)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def listen(self, *topics: str) -> None:
        self.require_open()
        async with self._subscribing:
            if new := tuple(topic for topic in topics if topic not in self._heard):
                await self.transport.listen(new, self.hear)
                self._heard.update(new)

    async def may_listen(self, topic: str) -> bool:
        """For a topic that tells more, but that the ACLs may keep from this role."""
        if topic not in self._forbidden:
            try:
                await self.listen(topic)
            except Forbidden:
                self._forbidden.add(topic)
                _log.warning("may not read %s, so a message that the gate refuses can go unnoticed", topic)
        return topic not in self._forbidden

    async def close(self) -> None:
        if self._closed is None:
            self.closing.set_result(None)
            self._closed = asyncio.create_task(self._close())
        await asyncio.shield(self._closed)

    def require_open(self) -> None:
        self.process.claim()
        if self._closed:
            raise ClientError("the client is closed")

    async def _close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                while self._delays:
                    await asyncio.wait(self._delays)
        self._is_closed = True
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self.transport.close()

    def hear(self, record: Record) -> None:
        if any(watcher(record) for watcher in self._watchers.get(record.key, ())):
            return
        if record.topic == "dead-letter" and record.key in self._sent:
            letter = fields_of(record.value)
            _log.warning("a message on %r is a dead letter: %r", letter.get("topic"), letter.get("error"))
            if on_dead_letter := self._sent[record.key]:
                on_dead_letter(record)


def as_json(value: Any) -> bytes:
    """Raises ValueError where JSON cannot hold the value."""
    try:
        # The encoder would write NaN as null, which the gate reads as absent.
        _require_finite(value, "")
        return _encode(value)
    except Exception as error:  # the value's own methods may raise anything
        raise ValueError(f"cannot be written as JSON: {error}") from None


def _require_finite(value: Any, path: str) -> None:
    if isinstance(value, str | bytes | None):
        return
    if isinstance(value, Mapping):
        for name, item in value.items():
            _require_finite(item, f"{path}.{name}")
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            _require_finite(item, path)
    elif isinstance(value, BaseModel) or hasattr(value, "tolist"):
        _require_finite(_plain(value), path)
    elif isinstance(value, float) and value - value != 0:
        raise ValueError(f"{path[1:]}: is NaN or infinite; send a finite number, or leave it out")


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's and torch's numbers and arrays
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=_plain).encode


async def first_of(*futures: asyncio.Future[Any], seconds: float | None = None) -> None:
    await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
