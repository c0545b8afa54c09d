"""The client for ordinary code: `AsyncClient` on an event loop in a thread of its own."""

import asyncio
import atexit
import inspect
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar, Unpack

from gate.client import messages
from gate.client.asynchronous import (
    REVIEW_SECONDS,
    AsyncClient,
    Key,
    Path,
    Source,
    Verdict,
    Work,
)
from gate.client.call import InterruptibleCall
from gate.client.endings import DECIDE_SECONDS
from gate.client.guard import Guard, GuardOptions
from gate.client.messages import Decision
from gate.client.workers import Route, Status
from gate.embedded import Gate
from gate.scorers.facts import Functions
from gate.transport.base import Start
from gate.transport.errors import ClientError

T = TypeVar("T")
Tool = TypeVar("Tool", bound=Callable[..., Any])


class Client:
    """Sends under one name, and signs where it has a key. Threads may share it."""

    def __init__(self, inner: AsyncClient) -> None:
        """Use `kafka`, `http` or `embedded`."""
        self._inner = inner
        self._process = inner._exchange.process
        self._process.claim()
        self._is_closed = self._has_workers = False
        self._lock, self._closing = threading.Lock(), threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gate-client", daemon=True)
        self._thread.start()
        atexit.register(self._close_at_exit)

    @property
    def name(self) -> str:
        return self._inner.name

    @classmethod
    def kafka(cls, bootstrap: str | None = None, *, name: str, key: Key = None, **settings: Any) -> Self:
        """It connects at its first call. What is not given comes from the GATE_* variables."""
        return cls(AsyncClient.kafka(bootstrap, name=name, key=key, **settings))

    @classmethod
    def http(
        cls, url: str | None = None, token: str | None = None, *, name: str | None = None, key: Key = None
    ) -> Self:
        """For `gate serve`. What is not given comes from GATE_URL, GATE_TOKEN and the token itself."""
        return cls(AsyncClient.http(url, token, name=name, key=key))

    @classmethod
    def embedded(
        cls,
        gate: Gate | Path,
        *,
        name: str,
        key: Key = None,
        state: Path | None = None,
        receipts: Path | None = None,
        facts: Functions | None = None,
        outbox: bool = False,
    ) -> Self:
        """On an open gate, or on one of its own from a policy file."""
        return cls(
            AsyncClient.embedded(
                gate, name=name, key=key, state=state, receipts=receipts, facts=facts, outbox=outbox
            )
        )

    def propose(self, *, traceparent: str | None = None, **proposal: Unpack[messages.Proposal]) -> str | int:
        """Send a proposal, and return its id."""
        return self._wait(self._inner.propose(traceparent=traceparent, **proposal))

    def decide(
        self,
        *,
        timeout: float | None = DECIDE_SECONDS,
        traceparent: str | None = None,
        **proposal: Unpack[messages.Proposal],
    ) -> Decision:
        """Propose, and wait for the ending. The time-out is the deadline, unless the proposal has one."""
        return self._wait(self._inner.decide(timeout=timeout, traceparent=traceparent, **proposal))

    def cancel(self, proposal_id: str | int, *, agent: str | None = None) -> None:
        """Ask the gate to decline a proposal that has not ended. Only its ending tells which came first."""
        self._wait(self._inner.cancel(proposal_id, agent=agent))

    def resume(
        self, proposal_id: str | int, *, timeout: float | None = DECIDE_SECONDS, agent: str | None = None
    ) -> Decision:
        """The ending of an earlier proposal, waited for if need be. A time-out leaves the proposal open."""
        return self._wait(self._inner.resume(proposal_id, timeout=timeout, agent=agent))

    def result(
        self, decision: Decision, status: Status = "done", **result: Unpack[messages.ResultDict]
    ) -> None:
        """Report on a repair, or on whether a released action took effect."""
        self._wait(self._inner.result(decision, status, **result))

    def review(
        self,
        decision: Decision,
        verdict: Verdict,
        *,
        timeout: float = REVIEW_SECONDS,
        **review: Unpack[messages.ReviewDict],
    ) -> None:
        """Give a verdict on exactly this version, and wait until the gate has taken it."""
        self._wait(self._inner.review(decision, verdict, timeout=timeout, **review))

    def outcome(
        self,
        about: Decision | str | int | None,
        source: Source = "audit",
        **outcome: Unpack[messages.OutcomeDict],
    ) -> str | int:
        """Label a proposal, given by a decision or its id. Returns the id that a correction supersedes."""
        return self._wait(self._inner.outcome(about, source, **outcome))

    def guard(self, **options: Unpack[GuardOptions]) -> Callable[[Tool], Tool]:
        """Decorate a function, sync or async: it runs only if released, with the released arguments."""

        def decorate(function: Tool) -> Any:
            guard = Guard(self._inner, function, options)
            if inspect.iscoroutinefunction(function):
                return guard.asynchronous(lambda step: self._call(step).wait_async())
            return guard.blocking(self._wait)

        return decorate

    def worker(
        self, route: Route, *, concurrency: int = 4, group: str | None = None, start_from: Start | None = None
    ) -> Callable[[Work], Work]:
        """Decorate a function, sync or async, that takes each `Decision` of the route."""
        self._has_workers = True
        return self._inner.worker(route, concurrency=concurrency, group=group, start_from=start_from)

    def start(self) -> None:
        """Start the workers that are not running yet. They go on in the background until `close`."""
        self._wait(self._inner.start())

    def run(self) -> None:
        """Serve until Ctrl-C, SIGTERM or `close`, and close. Raises if a worker cannot go on."""
        is_main = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
        try:
            with suppress(KeyboardInterrupt):
                self._call(self._inner.run()).join()
        finally:
            if previous is not None:
                signal.signal(signal.SIGTERM, previous)
            self.close()

    def close(self) -> None:
        """Finish and report the work under way, and let go of the gate."""
        if self._process.is_inherited:
            return
        with self._closing:
            if self._is_closed:
                return
            self._wait(self._inner.close())
            with self._lock:
                self._is_closed = True
            asyncio.run_coroutine_threadsafe(_finish_tasks(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            atexit.unregister(self._close_at_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _close_at_exit(self) -> None:
        # By now Python starts no threads, so workers could finish nothing: leave their work uncommitted.
        if not self._has_workers:
            with suppress(RuntimeError):
                self.close()

    def _call(self, step: Coroutine[Any, Any, T]) -> InterruptibleCall[T]:
        return InterruptibleCall(step, self._loop, self._while_open())

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        self._process.claim()
        with self._lock:
            if self._is_closed:
                raise ClientError("the client is closed")
            yield

    def _wait(self, step: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread and not self._process.is_inherited:
            step.close()
            raise ClientError(
                "an async worker cannot make blocking calls: use a plain function, or AsyncClient"
            )
        return self._call(step).wait()


async def _finish_tasks() -> None:
    """So that no caller is left waiting on a loop that has stopped."""
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        _, late = await asyncio.wait(tasks, timeout=1)
        for task in late:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)
