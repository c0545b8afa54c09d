"""All that a caller needs of a gate, wherever that runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import sign
from gate.messages.jsontext import canonical, fields_of
from gate.messages.record import Record

Listener = Callable[[Record], None]
Handler = Callable[[Record], Awaitable[None]]
Start = Literal["earliest", "latest"] | datetime

GROUP = "gate.group"
"""In an executor's result: its group, which tells a group that Kafka has forgotten from a new one."""


@dataclass(frozen=True, slots=True)
class Subscription:
    name: str
    route: str
    concurrency: int
    group: str | None
    start_from: Start | None


class Consumer(Protocol):
    async def run(self) -> None:
        """Handle records until `stop`, then finish those under way. Raises what the handler raises."""

    def stop(self) -> None: ...


class Transport(Protocol):
    answers_later: bool
    """Whether a refusal comes only after `send` has returned."""
    is_polled: bool
    """Whether listeners hear nothing, so that all news comes from `send` and `ending`."""

    async def send(self, record: Record, *, is_new_work: bool = False) -> list[Record]:
        """Return once the message is safe, with its records if they are known by then.

        Raises `Undecided` if it may have arrived, and any other `ClientError` only if it has not.
        """

    async def listen(self, topics: tuple[str, ...], listener: Listener) -> None:
        """From its return on, the listener hears each committed record. One call for each topic."""

    async def catch_up(self) -> None:
        """Return once the listeners have heard all that was committed before the call."""

    async def ending(self, agent: str, proposal_id: str | int) -> Record | None:
        """The proposal's ending, however old. None if listeners are yet to hear it. Raises `ClientError`."""

    async def consumer(self, worker: Subscription, handler: Handler) -> Consumer: ...

    async def close(self) -> None: ...


def record_of(
    topic: str, fields: dict[str, Any], key: Ed25519PrivateKey | None, now: float | None = None
) -> Record:
    """Keyed by its agent, so that it needs no forwarding. With a key, dated and signed."""
    value = canonical(fields | ({"sent_at": round(now or time.time(), 3)} if key else {}))
    return Record(topic, fields.get("agent", "").encode(), value, [sign(key, topic, value)] if key else [])


async def command(transport: Transport, commands: list[Record], seconds: float) -> list[Record] | None:
    """The records that answer commands for one agent; None if the last has none in time.

    The last must have a new id, since a repeat gets no answer.
    """
    ids = [fields_of(it.value)["id"] for it in commands]
    answers: list[Record] = []
    last_is_answered = asyncio.Event()

    def hear(record: Record) -> None:
        fields = fields_of(record.value) if b'"control"' in record.value else {}
        if "control" in (fields.get("kind"), fields.get("topic")) and fields.get("id") in ids:
            answers.append(record)
            if fields["id"] == ids[-1]:
                last_is_answered.set()

    if transport.answers_later:  # before sending: this also shows that we may read the answer
        await transport.listen(("receipts", "dead-letter"), hear)
    for record in commands:
        answers += await transport.send(record)
    if not transport.answers_later:
        return answers
    with suppress(TimeoutError):
        await asyncio.wait_for(last_is_answered.wait(), seconds)
        if len(answers) < len(ids):  # a commit reaches its topics one by one
            await transport.catch_up()
        return answers
    return None
