"""Runs a step on the blocking client's loop, for a caller on another thread."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, TypeVar

from gate.client.messages import Decision
from gate.transport.errors import ClientError, Undecided

T = TypeVar("T")

_INTERRUPTION_SECONDS = 5.0


class InterruptibleCall(Generic[T]):
    """A caller who is interrupted stays until the step has tidied up."""

    def __init__(
        self,
        step: Coroutine[Any, Any, T],
        loop: asyncio.AbstractEventLoop,
        admission: AbstractContextManager[None],
    ) -> None:
        self._step, self._loop, self._admission = step, loop, admission
        self._ended: Future[asyncio.Task[T]] = Future()
        self._ended.set_running_or_notify_cancel()
        self._task: asyncio.Task[T] | None = None

    def start(self) -> None:
        try:
            with self._admission:
                self._loop.call_soon_threadsafe(self._begin)
        except ClientError:
            self._step.close()
            raise

    def join(self) -> None:
        """An interruption leaves the step running."""
        self.start()
        if not self._ended.result().cancelled():
            self._result()

    def wait(self) -> T:
        try:
            self.start()
            self._ended.result()
        except ClientError:
            raise
        except BaseException as interruption:
            with suppress(RuntimeError, TimeoutError):  # the loop is closed, or busy
                self._loop.call_soon_threadsafe(self._cancel)
                self._ended.result(_INTERRUPTION_SECONDS)
                self._explain(interruption)
            raise
        return self._result()

    async def wait_async(self) -> T:
        self.start()
        ended = asyncio.wrap_future(self._ended)
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError as interruption:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._cancel)
                if (await asyncio.wait([ended], timeout=_INTERRUPTION_SECONDS))[0]:
                    self._explain(interruption)
            raise
        return self._result()

    def _begin(self) -> None:
        self._task = self._loop.create_task(self._step)
        self._task.add_done_callback(self._ended.set_result)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _result(self) -> T:
        if self._ended.result().cancelled():
            raise Undecided("the client was closed before the call ended; what came of it is unknown")
        return self._ended.result().result()

    def _explain(self, interruption: BaseException) -> None:
        try:
            ending = self._ended.result().result()
        except (Exception, asyncio.CancelledError) as error:
            for note in getattr(error, "__notes__", ()):
                interruption.add_note(note)
        else:
            if isinstance(ending, Decision):
                interruption.add_note(f"proposal {ending.proposal_id!r} had ended on {ending.route}")
