"""Waits for a proposal's ending. What stops the wait cancels the proposal, and tells what is known."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from gate.client.exchange import Exchange, first_of
from gate.client.messages import Decision, Pending
from gate.messages.jsontext import fields_of
from gate.messages.receipts import ENDINGS
from gate.messages.record import Record
from gate.transport.errors import ClientError, NoEnding, Refused, Unconfirmed, Undecided
from gate.transport.outgoing import Outgoing, is_last_word

DECIDE_SECONDS = 600.0
GRACE_SECONDS = 3.0
"""For the gate's own `expired` to arrive, and again for its answer to a cancellation."""
_CANCELLING_SECONDS = 600.0
_RETRY_SECONDS = 1.0

Unclaimed = Callable[[Decision], Awaitable[None]]
"""Takes a release that its caller has stopped waiting for."""

_log = logging.getLogger(__name__)


class Wait:
    def __init__(self, exchange: Exchange, message: Outgoing, unclaimed: Unclaimed | None) -> None:
        self._exchange, self._message, self._unclaimed = exchange, message, unclaimed
        self._may_have_arrived = self._was_unconfirmed = self._is_cancel_sent = False
        self._ending: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._refusal: asyncio.Future[Refused] = asyncio.get_running_loop().create_future()
        self._cancelled_in_time: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._agent, self._deadline = (
            str(message.message.agent),
            getattr(message.message, "deadline", None) or math.inf,
        )
        self._caller_left = asyncio.Event()
        self._is_over = self._is_claimed = self._is_sent = False
        self._settling: asyncio.Task[None] | None = None

    async def ending(self, seconds: float | None, patience: float | None = None) -> Decision:
        """When its `patience` runs out it raises `Pending`, and alone then leaves the proposal open."""
        self._exchange.require_open()
        with self._exchange.delaying_close(), self._watching():
            try:
                return await self._decide(seconds, patience)
            except asyncio.CancelledError as interruption:
                if self._may_have_arrived:
                    await self._cancel()
                    interruption.add_note(self._what_is_known())
                raise
            finally:
                self._caller_left.set()

    async def _decide(self, seconds: float | None, patience: float | None) -> Decision:
        exchange, proposing = self._exchange, asyncio.create_task(self._propose())
        causes: list[asyncio.Future[Any]] = [proposing, self._ending, exchange.closing]
        longest = seconds and seconds + GRACE_SECONDS
        try:
            if patience is not None and patience < (seconds or math.inf):
                await first_of(*causes, seconds=patience)
                if self._is_sent and not any(it.done() for it in causes):
                    raise Pending.of(self._message.id)
                longest = longest and longest - patience
            await first_of(*causes, seconds=longest)
        finally:
            self._is_over = True  # a library may swallow the cancellation
            proposing.cancel()
            failure = proposing.exception() if proposing.done() else None
        if self._ending.done():
            return self._claim()
        if failure and not self._may_have_arrived:
            raise failure
        is_closing = exchange.closing.done()
        cause = str(failure or ("the client was closed" if is_closing else f"{seconds:g} s have passed"))
        kind = ClientError if is_closing else Undecided
        if not self._may_have_arrived:
            raise kind(f"{cause}, and proposal {self._message.id!r} was not sent: the gate is out of reach")
        await self._cancel()
        # The proposal may lie unread ahead of its cancellation, and can be released until its deadline.
        left = min(self._deadline - time.time(), exchange.transport.longest_lag)
        await first_of(self._ending, self._cancelled_in_time, exchange.closing, seconds=max(left, 0))
        if self._cancelled_in_time.done():  # a proposal that was lost on its way has no ending
            await first_of(self._ending, exchange.closing, seconds=GRACE_SECONDS)
            if not self._ending.done():
                raise kind(f"{cause}, and {self._what_is_known()}")
        if not self._ending.done():
            if self._deadline <= time.time():
                cause += ", so the gate will not release it from now on"
            raise Undecided.about(
                self._message.id,
                f"{self._what_is_known()} ({cause}). Check that the broker answers, that a gate is running "
                "and, in shadow mode, that this role may read receipts, that the id is new, "
                "and the topic dead-letter",
            ) from failure
        if is_closing and self._ending.result().reason == "cancelled":
            raise ClientError(f"{cause}, so {self._what_is_known()}")
        return self._claim()

    def _claim(self) -> Decision:
        self._is_claimed = True
        return self._ending.result()

    async def _propose(self) -> None:
        """Ends only by raising."""
        await self._exchange.transport.follow(*ENDINGS)
        await self._exchange.transport.may_follow("receipts")
        await self._exchange.transport.may_follow("dead-letter")
        try:
            while not (self._is_over or await self._send()):  # noqa: ASYNC110 - a pause between tries
                await asyncio.sleep(_RETRY_SECONDS)
            self._is_sent = True
            await self._await_ending()
            raise await asyncio.shield(self._refusal)
        except ClientError as error:
            # A refusal says nothing of an earlier copy.
            self._may_have_arrived = self._was_unconfirmed or isinstance(error, Undecided)
            raise

    async def _await_ending(self) -> None:
        """Or a refusal."""
        if self._ending.done():
            return
        waiting = asyncio.create_task(
            self._exchange.transport.await_ending(self._message, is_guarded=self._unclaimed is not None)
        )
        try:
            await first_of(waiting, self._refusal)
        finally:
            is_abandoned = waiting.cancel()
        if not is_abandoned and (error := waiting.exception()):
            self._was_unconfirmed = True  # it has arrived, so this error does not say that it has not
            raise error

    async def _send(self) -> bool:
        """The gate takes a second copy as a repeat."""
        self._may_have_arrived = True
        try:
            await self._exchange.send(self._message.awaited() if self._unclaimed else self._message)
        except ClientError as error:
            self._was_unconfirmed |= isinstance(error, Unconfirmed)
            if isinstance(error, Refused) or not self._was_unconfirmed:
                raise
            _log.warning("will send proposal %r again: %s", self._message.id, error)
            return False
        return True

    def _watching(self) -> AbstractContextManager[None]:
        return self._exchange.transport.watching(self._hear, str(self._message.id).encode())

    def _hear(self, record: Record) -> bool:
        if not self._refusal.done() and (refusal := self._message.refusal_in(record)):
            self._refusal.set_result(refusal)
        elif not self._ending.done() and is_last_word(record) and self._message.is_answered_by(record):
            is_live = record.topic in ENDINGS
            self._ending.set_result(
                Decision.of(record) if is_live else Decision.in_shadow(record, self._message)
            )
        else:
            if not self._cancelled_in_time.done() and self._message.is_cancelled_by(record):
                self._cancelled_in_time.set_result(None)
            return False
        return True

    async def _cancel(self) -> None:
        """Waits a moment for the ending. The cancellation goes on after that, and after an interruption."""
        if self._settling is None:
            self._settling = self._exchange.in_background(self._settle())
            await first_of(self._ending, seconds=GRACE_SECONDS)

    async def _settle(self) -> None:
        # Once the broker has the cancellation, only `unclaimed` has a use for the ending.
        sending = asyncio.create_task(self._send_cancel())
        try:
            with self._watching():
                awaited: list[asyncio.Future[Any]] = (
                    [self._ending] if self._unclaimed else [self._ending, sending]
                )
                await asyncio.wait(awaited, timeout=_CANCELLING_SECONDS)
        finally:
            sending.cancel()
        if not self._ending.done() or not self._ending.result().is_released:
            return
        with self._exchange.delaying_close(), suppress(ClientError):
            await self._caller_left.wait()
            if not self._is_claimed:
                _log.warning("%s", self._what_is_known())
                if self._unclaimed:
                    await self._unclaimed(self._ending.result())

    async def _send_cancel(self) -> None:
        while not self._ending.done():
            try:
                with self._exchange.delaying_close():
                    await self._exchange.cancel(self._agent, self._message.id)
            except ClientError as error:
                _log.warning("cannot cancel proposal %r: %s", self._message.id, error)
                if isinstance(error, Refused):
                    return
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._is_cancel_sent = True
                return

    def _what_is_known(self) -> str:
        name = f"proposal {self._message.id!r}"
        if not self._ending.done() and self._cancelled_in_time.done():
            return f"{name} was cancelled before the gate could release it"
        if not self._ending.done():
            sent = "has been sent" if self._is_cancel_sent else "has not reached the gate yet"
            return f"it is unknown whether {name} was released; its cancellation {sent}"
        if self._ending.result().is_released:
            return f"{name} was released before it could be cancelled"
        return f"{name} was declined ({self._ending.result().reason})"


async def resumed(exchange: Exchange, agent: str, proposal_id: str | int, seconds: float | None) -> Decision:
    """Unlike a `Wait`, it leaves the proposal open when it stops."""
    heard: asyncio.Future[Record] = asyncio.get_running_loop().create_future()

    def hear(record: Record) -> bool:
        if is_last_word(record) and fields_of(record.value).get("agent") == agent and not heard.done():
            heard.set_result(record)
        return False

    async def look() -> Record:
        exchange.require_open()
        await exchange.transport.follow(*ENDINGS)
        return await exchange.transport.ending(agent, proposal_id) or await asyncio.shield(heard)

    with exchange.transport.watching(hear, str(proposal_id).encode()):
        looking = asyncio.create_task(look())
        try:
            await first_of(looking, heard, exchange.closing, seconds=seconds)
        finally:
            is_abandoned = looking.cancel()
    if is_abandoned and not heard.done():
        raise Undecided.about(
            proposal_id, f"no ending of proposal {proposal_id!r} came in time; it may be open"
        )
    record = (heard if heard.done() else looking).result()
    if record.topic not in ENDINGS:
        raise NoEnding(f"proposal {proposal_id!r} was decided in shadow mode, which gives no ending", False)
    return Decision.of(record)
