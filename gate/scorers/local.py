"""Runs the slow monitors for the embedded gate."""

import asyncio
import atexit
import logging
import threading
from collections.abc import Coroutine, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, TypeVar

from gate.policy.slow import Service, SlowMonitor
from gate.scorers.facts import Functions
from gate.scorers.request import ScorerError, read_envelope
from gate.scorers.responder import Responder

log = logging.getLogger(__name__)
T = TypeVar("T")


class LocalMonitors:
    """The scorers, on an event loop in a thread of their own, so the caller may be inside another loop."""

    def __init__(self, facts: Functions | None = None, known: Sequence[Service] = ()) -> None:
        self._new_responder = partial(Responder, facts=facts, known=known)
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._responder = self._new_responder()
        self._lock = threading.Lock()

    def load(self, monitors: Iterable[SlowMonitor]) -> None:
        """Load their models, however long that takes. Raises ScorerError for one that cannot be loaded."""
        with_models = [settings for settings in monitors if settings.scorer == "entailment"]
        if with_models:
            self._run(self._responder.load(with_models))

    def answer(self, requests: Sequence[bytes]) -> list[bytes]:
        """Score the requests side by side. Each waits its turn and then its time-out. Never raises."""
        try:
            return self._run(self._answer_all(requests)) if requests else []
        except CancelledError:
            return []

    def close(self) -> None:
        """Another thread that waits in `answer` gets no replies."""
        with self._lock:
            atexit.unregister(self.close)
            if self._running is None or not self._running[1].is_alive():  # a fork leaves the thread behind
                return
            (loop, thread), self._running = self._running, None
            asyncio.run_coroutine_threadsafe(self._stop(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
            self._responder = self._new_responder()

    async def _stop(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._responder.close()

    async def _answer_all(self, requests: Sequence[bytes]) -> list[bytes]:
        replies = []
        for value in requests:
            try:
                # The gate's time may be a replay's, so the time-out counts from now, not to `expires_at`.
                replies.append(self._responder.reply(*read_envelope(value)))
            except ScorerError as error:
                log.warning("skipped a monitor request: %r", str(error))
        return await asyncio.gather(*replies)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if self._running is None:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="gate-monitors", daemon=True)
                thread.start()
                self._running = loop, thread
                atexit.register(self.close)
            future = asyncio.run_coroutine_threadsafe(work, self._running[0])
        try:
            return future.result()
        finally:
            future.cancel()  # after an interrupt
