"""Checks, signs and sends messages, and pairs each with the record that answers it."""

import asyncio
import base64
import logging
import uuid
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from gate.authority.signatures import sign
from gate.client.errors import ClientError, Forbidden, Refused
from gate.client.link import Link
from gate.messages.decode import decode
from gate.messages.jsontext import digest_of, read_trusted
from gate.messages.record import Record

_REMEMBERED = 10_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Outgoing:
    record: Record
    id: str | int
    agent: str
    digest: str

    def refusal_in(self, record: Record) -> Refused | None:
        letter = _fields_of(record) if record.topic == "dead-letter" else {}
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
        fields = _fields_of(record)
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
    def __init__(self, link: Link, key: Ed25519PrivateKey | None) -> None:
        self.link, self._key = link, key
        self._closing: asyncio.Task[None] | None = None
        self._heard: set[str] = set()
        self._forbidden: set[str] = set()
        self._subscribing = asyncio.Lock()
        self._waiting: dict[bytes, list[tuple[Outgoing, asyncio.Future[Record]]]] = {}
        self._sent: OrderedDict[bytes, None] = OrderedDict()

    def prepare(self, topic: str, fields: Mapping[str, Any], traceparent: str | None = None) -> Outgoing:
        """Raises Refused for all that the gate would refuse without looking at its policy or state."""
        fields = {"id": uuid.uuid4().hex} | {name: it for name, it in fields.items() if it is not None}
        try:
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
        return Outgoing(record, fields["id"], agent, digest_of(inbound.canonical))

    async def send(self, message: Outgoing) -> None:
        self._require_open()
        if "dead-letter" in self._heard:
            self._sent[str(message.id).encode()] = None
            if len(self._sent) > _REMEMBERED:
                self._sent.popitem(last=False)
        for record in await self.link.send(message.record):
            if refusal := message.refusal_in(record):
                raise refusal

    async def ask(self, message: Outgoing, topics: tuple[str, ...], about: str | int) -> Record:
        """Send, and wait for the answer among the records of the proposal `about`."""
        await self.listen(*topics)
        await self.may_listen("dead-letter")
        waiter = (message, asyncio.get_running_loop().create_future())
        keys = {str(message.id).encode(), str(about).encode()}
        for key in keys:
            self._waiting.setdefault(key, []).append(waiter)
        try:
            await self.send(message)
            answer: Record = await waiter[1]
        finally:
            for key in keys:
                self._waiting[key].remove(waiter)
                if not self._waiting[key]:
                    del self._waiting[key]
        if refusal := message.refusal_in(answer):
            raise refusal
        return answer

    async def listen(self, *topics: str) -> None:
        self._require_open()
        async with self._subscribing:
            if new := tuple(topic for topic in topics if topic not in self._heard):
                await self.link.listen(new, self._hear)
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
        if self._closing is None:
            self._closing = asyncio.create_task(self.link.close())
            for waiters in self._waiting.values():
                for _, future in waiters:
                    if not future.done():
                        future.set_exception(ClientError("the client was closed before the gate answered"))
        await asyncio.shield(self._closing)

    def _require_open(self) -> None:
        if self._closing:
            raise ClientError("the client is closed")

    def _hear(self, record: Record) -> None:
        for message, future in self._waiting.get(record.key, ()):
            if not future.done() and (message.refusal_in(record) or message.is_answered_by(record)):
                future.set_result(record)
                return
        if record.topic == "dead-letter" and record.key in self._sent:
            letter = _fields_of(record)
            _log.warning("a message on %r is a dead letter: %r", letter.get("topic"), letter.get("error"))


def as_json(value: Any) -> bytes:
    """Raises ValueError where JSON cannot hold the value."""
    try:
        # The encoder would write NaN as null, which the gate reads as absent.
        _require_finite(value, "")
        return _encode(value)
    except (TypeError, UnicodeError, RecursionError, OverflowError) as error:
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


def _fields_of(record: Record) -> dict[str, Any]:
    try:
        fields = read_trusted(record.value)
    except (ValueError, RecursionError):
        return {}
    return fields if type(fields) is dict else {}
