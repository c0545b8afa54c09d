"""A client's hold on its transport: it checks, signs and sends messages, until it is closed."""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from gate.authority.signatures import sign
from gate.client.conversation import fitted
from gate.client.forks import Process
from gate.messages.jsontext import fields_of, read_trusted
from gate.messages.record import Record
from gate.messages.refusals import RefusalCode
from gate.messages.turns import turns_of
from gate.transport.base import Transport
from gate.transport.errors import ClientError, Refused, Undecided
from gate.transport.outgoing import Outgoing

_REMEMBERED = 10_000
_CLOSING_SECONDS = 5.0

_log = logging.getLogger(__name__)


class Exchange:
    def __init__(self, transport: Transport, key: Ed25519PrivateKey | None) -> None:
        self.transport, self._key = transport, key
        self.process = Process(self)
        self._is_closed = False
        self._closed: asyncio.Task[None] | None = None
        self._delays: set[asyncio.Future[None]] = set()
        self._background: set[asyncio.Task[None]] = set()
        self._sent: OrderedDict[bytes, Callable[[Record], None] | None] = OrderedDict()
        self._watch = ExitStack()
        self._watch.enter_context(transport.watching(self._hear_dead_letter, "dead-letter"))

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
            raise Refused(topic, str(error), RefusalCode.MALFORMED) from None
        headers = [("traceparent", traceparent.encode())] if traceparent else []
        if self._key:
            headers.append(sign(self._key, topic, value))
        return Outgoing.of(Record(topic, b"", value, headers))

    async def send(self, message: Outgoing, on_dead_letter: Callable[[Record], None] | None = None) -> None:
        """`on_dead_letter` hears of a refusal that comes after the call has returned."""
        self._sent[str(message.id).encode()] = on_dead_letter
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)
        await self._ask(message, 0)

    async def cancel(self, agent: str, proposal_id: str | int) -> None:
        await self.send(self.prepare("proposals", {"agent": agent, "cancels": proposal_id}))

    async def confirm(self, message: Outgoing, seconds: float) -> None:
        """Send, and wait for the receipt if this role may read it."""

        async def is_taken() -> bool:
            may_wait = await self.transport.may_follow("receipts")
            return bool(await self._ask(message, seconds * may_wait)) or not may_wait

        self.require_open()
        asking = asyncio.create_task(is_taken())
        try:
            await first_of(asking, self.closing, seconds=seconds)
        finally:
            is_abandoned = asking.cancel()
        if is_abandoned or not asking.result():
            cause = (
                "the client was closed" if self.closing.done() else f"it had no receipt within {seconds:g} s"
            )
            raise Undecided.about(message.id, f"{cause}; it is unknown whether the message counts")

    async def _ask(self, message: Outgoing, seconds: float) -> Record | None:
        self.process.claim()
        if self._is_closed:
            raise ClientError("the client is closed")
        try:
            return await self.transport.ask(message, seconds)
        except Undecided as error:
            error.id = message.id
            raise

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
        self._watch.close()
        await self.transport.close()

    def _hear_dead_letter(self, record: Record) -> None:
        if record.key in self._sent:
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
