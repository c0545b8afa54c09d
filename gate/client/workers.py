"""Runs a function on one decision, and reports what came of it."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from gate.client.errors import ClientError, Failed, Refused
from gate.client.exchange import Exchange, Outgoing
from gate.client.messages import Decision, Result
from gate.messages import limits
from gate.messages.record import Record

Route = Literal["answer", "retrieve", "verify", "human"]
Status = Literal["done", "failed", "unknown"]

GUARDED = "gate.guarded"
"""In a proposal's metadata: whoever proposed the action runs it too, so no executor may."""

_log = logging.getLogger(__name__)


def result_for(
    exchange: Exchange, worker: str, decision: Decision, status: Status, fields: Mapping[str, Any]
) -> Outgoing:
    link = {"agent": decision.agent, "decision_id": decision.decision_id, "status": status, "worker": worker}
    return exchange.prepare("results", {**fields, **link}, decision.traceparent)


def describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}"
    return text.encode(errors="replace").decode()[: limits.RESOURCE_CHARACTERS]


class Worker:
    def __init__(
        self,
        exchange: Exchange,
        name: str,
        route: Route,
        function: Callable[[Decision], Any],
        concurrency: int,
        group: str | None,
    ) -> None:
        self.route, self.concurrency, self.group = route, concurrency, group
        self._exchange, self._name, self._function = exchange, name, function
        self._threads = ThreadPoolExecutor(concurrency, f"gate-{route}")

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def handle(self, record: Record) -> None:
        """Raises only if the result cannot be delivered: then the work is not finished."""
        try:
            decision = Decision.of(record)
        except (ValueError, RecursionError) as error:
            _log.error("skipped a record on %s that is not a decision: %r", self.route, describe(error))
            return
        if self.route == "answer" and GUARDED in decision.proposal.get("metadata", ()):
            return
        if decision.has_expired:
            _log.warning("skipped %s on %s: it has expired", decision.decision_id, self.route)
            if self.route == "answer" and decision.action:
                # An earlier delivery may have acted, and died before it could say so.
                await self._report(decision, "unknown", {"error": "expired before this executor got to it"})
            return
        started = time.monotonic()
        status, fields = await self._attempt(decision)
        if self.route == "answer" or (self.route != "human" and not decision.has_expired):
            await self._report(decision, status, {"seconds": time.monotonic() - started, **fields})

    async def _attempt(self, decision: Decision) -> tuple[Status, Mapping[str, Any]]:
        try:
            returned = await self._call(decision)
        except Failed as error:
            return "failed", {"error": describe(error)}
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # Unless the worker itself is being cancelled, the function only awaited something that was.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            _log.exception("the worker on %s failed on %s", self.route, decision.decision_id)
            return "unknown" if self.route == "answer" else "failed", {"error": describe(error)}
        if self.route in ("answer", "human"):
            return "done", {}
        if decision.operation == "readback":
            # `done` confirms the effect, which a worker that knows nothing of readbacks must not do.
            return (
                ("done", {}) if returned is True else ("failed", {"error": "the readback did not confirm it"})
            )
        if not isinstance(returned, Mapping):
            problem = f"the worker returned {type(returned).__name__}, not the result's fields as a dict"
            _log.error("%s", problem)
            return "failed", {"error": problem}
        return "done" if returned.get("status", "done") == "done" else "failed", returned

    async def _call(self, decision: Decision) -> Any:
        if inspect.iscoroutinefunction(self._function):
            returned = self._function(decision)
        else:
            loop = asyncio.get_running_loop()
            returned = await loop.run_in_executor(self._threads, self._function, decision)
        if not inspect.isawaitable(returned):
            return returned
        # An action is never interrupted. A thread cannot be, and keeps its place until it ends.
        expiry = None if self.route == "answer" else decision.expires_at
        async with asyncio.timeout(expiry.timestamp() - time.time() if expiry else None):
            return await returned

    async def _report(self, decision: Decision, status: Status, fields: Mapping[str, Any]) -> None:
        try:
            await self._send(decision, status, fields)
        except Refused as refusal:
            _log.error("%s", refusal)
            if status == "done" and self.route != "answer":
                failure: Result = {"error": describe(refusal)}
                await self._report(decision, "failed", failure)

    async def _send(self, decision: Decision, status: Status, fields: Mapping[str, Any]) -> None:
        result = result_for(self._exchange, self._name, decision, status, fields)
        for pause in (1, 2, 4, 8):
            try:
                await self._exchange.send(result)
                return
            except Refused:
                raise
            except ClientError as error:
                _log.warning("cannot send a result, and will try again: %s", error)
                await asyncio.sleep(pause)
        await self._exchange.send(result)
