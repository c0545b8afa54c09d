"""Proposes the parts of one response. They reach the client together, or not at all."""

import asyncio
import logging
import time
import uuid
from contextlib import suppress

from gate.messages.jsontext import fields_of
from gate.messages.receipts import ENDINGS, ROUTES
from gate.server.api.errors import ApiError
from gate.server.api.gateway.drafts import Fields, objection_to
from gate.server.api.gateway.posts import Blocked
from gate.server.api.messages import message_of
from gate.server.backend import ANSWER_SECONDS, Backend
from gate.server.callers import Person
from gate.transport.errors import ClientError, Refused
from gate.transport.outgoing import Outgoing
from gate.view import cases
from gate.view.intake import caller_key

_NOT_DELIVERED = "the gateway did not pass the call to its client, so nothing ran"

_log = logging.getLogger(__name__)


async def report(
    backend: Backend, agent: Person, decision_id: str, status: str, error: str | None = None
) -> None:
    """The effect of a released call."""
    fields = {"id": decision_id, "agent": agent.name, "decision_id": decision_id, "status": status}
    try:
        await backend.transport.ask(message_of("results", agent, b"", {**fields, "error": error}, {}), 0)
    except Refused as refusal:
        _log.warning("the gate did not take the effect of %s: %s", decision_id, refusal)


class Response:
    def __init__(self, backend: Backend, agent: Person, drafts: list[Fields], ends: float) -> None:
        """`ends`: when the wait does, in Unix seconds."""
        self._backend, self._agent, self._ends = backend, agent, ends
        self._drafts = {it["id"]: it for it in drafts}
        self._open: list[str] = []
        self._endings: dict[str, Fields] = {}
        self.is_live = False
        """The gate has decided on a part, and not in shadow mode."""

    async def await_release(self) -> None:
        """Raises `Blocked`, `ApiError` or `ClientError`, after which `withdraw` is due."""
        messages = await asyncio.to_thread(
            lambda: [message_of("proposals", self._agent, b"", it, {}) for it in self._drafts.values()]
        )
        for message in messages:  # in order, as a later call may rest on an earlier one
            await self._propose(message)
            self._raise_objection()
        for id in self._open:  # so that a reviewer can tell when the caller has gone
            await self._backend.claim(caller_key(self._agent.name, id), self._agent.name, self._left())
        while self._open:
            if not await self._await_an_ending(self._left()):
                raise Blocked("The gate held the model's response, and no decision came in time (expired).")
            self._raise_objection()

    async def withdraw(self) -> None:
        """Cancels what is open, and reports that what was released did not run."""
        try:
            for id in self._open:
                fields = {"id": uuid.uuid4().hex, "cancels": id}
                with suppress(Refused):
                    await self._backend.transport.ask(
                        message_of("proposals", self._agent, b"", {**fields}, {}), 0
                    )
            while self._open and await self._await_an_ending(ANSWER_SECONDS):
                pass
            for ending in self._endings.values():
                if ending["route"] == "answer" and ending["proposal"].get("action"):
                    await report(self._backend, self._agent, ending["decision_id"], "failed", _NOT_DELIVERED)
        except (ClientError, ApiError) as error:
            _log.error("cannot take back the proposals of a response that was not delivered: %s", error)

    async def _propose(self, message: Outgoing) -> None:
        self._open.append(id := str(message.id))
        try:
            reply = await self._backend.transport.ask(message, self._left())
        except Refused:
            self._open.remove(id)
            raise
        self.is_live |= bool(reply and reply.topic in ROUTES)
        if reply and reply.topic in ENDINGS:
            self._endings[id] = fields_of(reply.value)
        if reply and reply.topic in (*ENDINGS, "receipts"):  # in shadow mode a decision has only its receipt
            self._open.remove(id)

    async def _await_an_ending(self, seconds: float) -> bool:
        return await self._backend.until(self._take_endings, seconds, *(it.encode() for it in self._open))

    def _take_endings(self) -> bool:
        before = len(self._open)
        for id in list(self._open):
            if (progress := cases.progress(self._backend.index, self._agent.name, id)) is None:
                continue
            self.is_live |= not progress.is_shadow
            if progress.has_ended and progress.decision:
                self._endings[id] = fields_of(progress.decision)
            elif progress.has_ended and progress.is_forgotten:
                self._endings[id] = {"route": "declined", "reason": "erased", "proposal": {}}
            elif not progress.is_shadow:
                continue
            self._open.remove(id)
        return len(self._open) < before

    def _raise_objection(self) -> None:
        for id, ending in self._endings.items():
            if objection := objection_to(self._drafts[id], ending):
                raise Blocked(objection)

    def _left(self) -> float:
        return max(self._ends - time.time(), 0)
