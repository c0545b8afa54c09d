"""Looks a fact up: at its URL, or through a function that an embedded gate was given."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from gate.messages import limits
from gate.messages.jsontext import encode, read_json
from gate.policy.slow import FACT
from gate.scorers.http import JsonPoster
from gate.scorers.request import Lookup, ScorerError

Functions = Mapping[str, Callable[[dict[str, Any]], Any]]
"""By the fact's name. Each takes what would be posted, and returns a dict."""

_MOST_THREADS = 32  # for each fact; more than its queue lets through, so only calls that hang fill them

_log = logging.getLogger(__name__)


class Finder(JsonPoster):
    def __init__(self, functions: Functions) -> None:
        super().__init__()
        self._functions = functions
        self._threads = {name: threading.Semaphore(_MOST_THREADS) for name in functions}

    async def find(self, request: Lookup) -> dict[str, Any]:
        name = request.monitor.removeprefix(FACT)
        if name in self._functions:
            fact = await self._call(name, request.lookup)
        elif request.settings.url:
            fact = await self.post(request.settings, encode(request.lookup))
        else:
            raise ScorerError("the fact has no url, and this gate was given no function for it")
        if type(fact) is not dict:
            raise ScorerError("a fact must be a JSON object")
        if len(encode(fact)) > limits.FACT_BYTES:
            raise ScorerError(f"the fact has more than {limits.FACT_BYTES:,} bytes")
        return fact

    async def _call(self, name: str, lookup: dict[str, Any]) -> Any:
        """In a daemon thread, as a function that hangs cannot be stopped and must not keep the process."""
        if not self._threads[name].acquire(blocking=False):
            raise ScorerError(f"{_MOST_THREADS} calls of its function have not returned")
        result: Future[Any] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                value = self._functions[name](lookup)
                value = asyncio.run(value) if asyncio.iscoroutine(value) else value
                result.set_result(read_json(encode(value))[0])
            except ScorerError as error:
                result.set_exception(error)
            except BaseException as error:
                _log.exception("the function for the fact %r failed", name)
                result.set_exception(ScorerError(f"its function failed with {type(error).__name__}"))
            finally:
                self._threads[name].release()

        threading.Thread(target=run, name="gate-fact", daemon=True).start()
        return await asyncio.wrap_future(result)
