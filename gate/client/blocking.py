"""The client for ordinary code: `AsyncClient` on an event loop in a thread of its own."""

import asyncio
import atexit
import inspect
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from gate.client.asynchronous import AsyncClient, Key, Path, Work
from gate.client.call import InterruptibleCall
from gate.client.guard import Guard, GuardOptions
from gate.client.workers import Route
from gate.embedded import Gate
from gate.scorers.facts import Functions
from gate.transport.base import Start
from gate.transport.errors import ClientError

P = ParamSpec("P")
T = TypeVar("T")
Tool = TypeVar("Tool", bound=Callable[..., Any])


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def wait(client: "Client", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return client._wait(method(client._inner, *arguments, **keywords))

    return wait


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

    propose = _blocking(AsyncClient.propose)
    decide = _blocking(AsyncClient.decide)
    cancel = _blocking(AsyncClient.cancel)
    resume = _blocking(AsyncClient.resume)
    result = _blocking(AsyncClient.result)
    review = _blocking(AsyncClient.review)
    outcome = _blocking(AsyncClient.outcome)
    start = _blocking(AsyncClient.start)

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
