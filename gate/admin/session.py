"""One command's talk with a gate, in calls that block."""

import asyncio
import uuid
from pathlib import Path
from typing import Any

from gate.keys import read_key
from gate.messages.jsontext import fields_of
from gate.messages.record import Record
from gate.transport.base import Status
from gate.transport.destination import Destination, InFolder
from gate.transport.errors import Refused, Undecided
from gate.transport.outgoing import Outgoing, record_of

Fields = dict[str, Any]


class NoAnswer(Undecided):
    """The command was sent, and may still take effect."""


class GateSession:
    def __init__(self, to: Destination, key: Path | None = None, seconds: float = 30) -> None:
        self._key, self._seconds = read_key(key) if key else None, seconds
        self.records: list[Record] = []
        """All that the latest message caused, as far as the transport tells."""
        self._transport = (to._replace(deliver=self._keep) if isinstance(to, InFolder) else to).open()
        self._runner = asyncio.Runner()
        self._run = self._runner.run

    def close(self) -> None:
        with self._runner:
            self._run(self._transport.close())

    def status(self) -> Status:
        return self._run(self._transport.status())

    def sender(self) -> str | None:
        return self._run(self._transport.sender())

    def command(self, name: str, operator: str, **fields: Any) -> Fields:
        """Its receipt. Raises `Refused` or `NoAnswer`."""
        given = {field: it for field, it in fields.items() if it is not None}
        [reply] = self.commands(
            [{"id": f"{name}-{uuid.uuid4()}", "operator": operator, "command": name} | given]
        )
        if "error" in reply:
            raise Refused.of("control", reply)
        return reply

    def erase(self, operator: str, subject: str, note: str | None) -> tuple[Fields, list[str]]:
        """Its receipt, and each of the gate's files that is not yet wiped."""
        receipt = self.command("erase", operator, subject=subject, note=note)
        return receipt, [*receipt.get("unwiped", ()), *self._transport.unwiped()]

    def commands(self, commands: list[Fields]) -> list[Fields]:
        """For one agent. Each one's receipt or dead letter; empty for a repeat. The last must be new."""
        sender = {"operator": name} if (name := self.sender()) else {}
        messages = [self._outgoing("control", it | sender) for it in commands]
        replies = self._run(self._transport.ask_together(messages, self._seconds))
        if replies[-1] is None:
            raise NoAnswer(
                f"no answer in {self._seconds:g} s: is a worker running, and is it behind? What was sent "
                f"stays on the topic control, and takes effect when a worker reads it (id {messages[-1].id})"
            )
        if replies[-1] not in self.records:
            self._keep([replies[-1]])
        return [fields_of(it.value) if it else {} for it in replies]

    def report(self, outcomes: list[Fields]) -> list[Fields]:
        """Each one's receipt or `error`, where that is known without waiting; else empty."""

        async def ask(outcome: Fields) -> Fields:
            try:
                reply = await self._transport.ask(self._outgoing("outcomes", outcome), 0)
            except Refused as refusal:
                return {"error": refusal.error}
            return fields_of(reply.value) if reply else {}

        async def ask_some(some: list[Fields]) -> list[Fields]:
            return await asyncio.gather(*map(ask, some))

        step = self._transport.ordered_sends
        return [
            it for at in range(0, len(outcomes), step) for it in self._run(ask_some(outcomes[at : at + step]))
        ]

    def _outgoing(self, topic: str, fields: Fields) -> Outgoing:
        return Outgoing.of(record_of(topic, fields, self._key, self._transport.now))

    def _keep(self, records: list[Record]) -> None:
        self.records = records
