"""What the pages have of a gate: a transport to it, an index of what it has said, and its status."""

import asyncio
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from gate.messages.jsontext import encode, fields_of
from gate.messages.record import Record
from gate.server.callers import Person
from gate.transport.base import Transport, record_of
from gate.transport.errors import ClientError, Undecided
from gate.view.index import Index
from gate.view.intake import ID_PREFIX, Json, caller_key

ANSWER_SECONDS = 15.0

T = TypeVar("T")
Status = tuple[Json, list[str]]
"""What `gate status --json` prints, and what is missing from it."""


@dataclass
class Backend:
    transport: Transport
    index: Index
    ask_status: Callable[[], Status]
    problem: str | None = None
    """Why the pages may be out of date."""
    listeners: list[Callable[[list[Record]], None]] = field(default_factory=list)
    """Each hears records once the index has them, on any thread."""
    shares_leases: bool = False
    """Whether they go through Kafka, to every console and server."""
    callers_since: float = 0.0
    """Where all callers live in this process: when it opened the gate."""

    async def claim(self, key: str, holder: str, seconds: float, *, overrides: bool = False) -> float:
        """Asks for a lease or renews one, and returns the time of asking. The index tells who has won."""
        now = time.time()
        claim = {"key": key, "holder": holder, "at": now, "until": now + seconds, "overrides": overrides}
        record = Record("leases", key.encode(), encode(claim))
        if self.shares_leases:
            await self.transport.send(record)
        else:
            await asyncio.to_thread(self.index.add, [record])
        return now

    def has_lost_its_caller(self, receipt: Json) -> bool:
        """For a guarded call, which nobody but its caller can run."""
        lease = self.index.lease(caller_key(receipt["agent"], receipt["proposal_id"]))
        return lease[1] < time.time() if lease else bool(receipt["time"] < self.callers_since)

    async def status(self) -> Status:
        return await asyncio.to_thread(self.ask_status)


async def soon(find: Callable[[], T], seconds: float) -> T:
    """What `find` gives as soon as that is true, or else after `seconds`."""
    ends = time.monotonic() + seconds
    while not (found := find()) and time.monotonic() < ends:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return found


async def send(backend: Backend, person: Person, topic: str, fields: Json) -> Json:
    """The gate's answer. It has an `error` if it refused, and the kind `unanswered` if there is none yet."""
    message_id = f"{ID_PREFIX}{uuid.uuid4().hex}"
    try:
        records = await backend.transport.send(record_of(topic, {**fields, "id": message_id}, person.key))
    except Undecided:
        records = []
    except ClientError as error:
        return {"kind": "unsent", "error": str(error)}
    values = (fields_of(it.value) for it in records if it.topic in ("receipts", "dead-letter"))
    answer = next((value for value in values if value.get("id") == message_id), None)
    if backend.transport.answers_later:  # from the index, so that the next page shows what came of it
        answer = await soon(lambda: backend.index.answer(message_id), ANSWER_SECONDS)
    return answer or {"kind": "unanswered", "id": message_id}
