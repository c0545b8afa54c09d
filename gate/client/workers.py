"""Runs a function on one decision, and reports what came of it."""

import asyncio
import inspect
import logging
import time
import uuid
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal

from gate.client.exchange import Exchange
from gate.client.messages import Decision, Failed
from gate.messages import limits
from gate.messages.inputs import GUARDED
from gate.messages.record import Record
from gate.transport.base import GROUP, Subscription
from gate.transport.errors import ClientError, Refused
from gate.transport.outgoing import Outgoing

Route = Literal["answer", "retrieve", "verify", "human"]
Status = Literal["done", "failed", "unknown"]
Report = tuple[Status, Mapping[str, Any]]


_log = logging.getLogger(__name__)


def result_for(
    exchange: Exchange,
    worker: str,
    decision: Decision,
    status: Status | Literal["started"],
    fields: Mapping[str, Any],
) -> Outgoing:
    link = {"agent": decision.agent, "decision_id": decision.decision_id, "status": status, "worker": worker}
    return exchange.prepare("results", {**fields, **link}, decision.traceparent)


def describe(error: BaseException) -> str:
    try:
        text = f"{type(error).__name__}: {error}"
    except Exception:
        text = type(error).__name__
    return text.encode(errors="replace").decode()[: limits.RESOURCE_CHARACTERS]


class Worker:
    def __init__(
        self, exchange: Exchange, subscription: Subscription, function: Callable[[Decision], Any]
    ) -> None:
        self.subscription, self.route = subscription, subscription.route
        self._exchange, self._function = exchange, function
        self._threads = ThreadPoolExecutor(subscription.concurrency, f"gate-{self.route}")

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

    async def _attempt(self, decision: Decision) -> Report:
        # In a task of its own, so that a function that cancels its task does not end the worker's.
        try:
            report = await asyncio.create_task(self._call(decision))
        except asyncio.CancelledError as error:
            report = self._failure(decision, error)
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        return report

    async def _call(self, decision: Decision) -> Report:
        try:
            if inspect.iscoroutinefunction(self._function):
                returned = self._function(decision)
            else:
                loop = asyncio.get_running_loop()
                returned, raised = await loop.run_in_executor(
                    self._threads, _caught, self._function, decision
                )
                if raised is not None:
                    raise raised
            if inspect.isawaitable(returned):
                # An action is never interrupted. A thread cannot be, and keeps its place until it ends.
                expiry = None if self.route == "answer" else decision.expires_at
                async with asyncio.timeout(expiry.timestamp() - time.time() if expiry else None):
                    returned = await returned
            return self._report_of(decision, returned)
        except Failed as error:
            return "failed", {"error": describe(error)}
        except BaseException as error:
            return self._failure(decision, error)

    def _failure(self, decision: Decision, error: BaseException) -> Report:
        _log.error("the worker on %s failed on %s", self.route, decision.decision_id, exc_info=error)
        return "unknown" if self.route == "answer" else "failed", {"error": describe(error)}

    def _report_of(self, decision: Decision, returned: Any) -> Report:
        if self.route in ("answer", "human"):
            return "done", {}
        if decision.operation == "readback":
            # `done` confirms the effect, which a worker that knows nothing of readbacks must not do.
            return (
                ("done", {}) if returned is True else ("failed", {"error": "the readback did not confirm it"})
            )
        if isinstance(returned, bool) and self.route == "verify":
            return "done", {"correct": returned}
        if not isinstance(returned, Mapping):
            problem = f"the worker returned {type(returned).__name__}, not the result's fields as a dict"
            _log.error("%s", problem)
            return "failed", {"error": problem}
        return "done" if returned.get("status", "done") == "done" else "failed", dict(returned)

    async def _report(self, decision: Decision, status: Status, fields: Mapping[str, Any]) -> None:
        """Whatever is wrong with the fields, the gate hears how the attempt ended."""

        async def report_failure(refusal: Refused) -> None:
            _log.error("%s", refusal)
            with suppress(Refused):
                await self._send(decision, "failed", {"error": describe(refusal)})

        try:
            # An executor's result holds nothing of the function's, and `failed` would be untrue of it.
            await self._send(decision, status, fields, None if self.route == "answer" else report_failure)
        except Refused as refusal:
            if self.route == "answer":
                _log.error("%s", refusal)
            else:
                await report_failure(refusal)

    async def _send(
        self,
        decision: Decision,
        status: Status,
        fields: Mapping[str, Any],
        if_refused_later: Callable[[Refused], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        # Signed afresh at each try, under one id.
        fields = {"id": uuid.uuid4().hex, **fields}
        if self.route == "answer":
            fields["metadata"] = {GROUP: self.subscription.group or ""}

        async def send() -> None:
            result = result_for(self._exchange, self.subscription.name, decision, status, fields)

            def on_dead_letter(record: Record) -> None:
                if if_refused_later and (refusal := result.refusal_in(record)):
                    self._exchange.in_background(if_refused_later(refusal))

            await self._exchange.send(result, on_dead_letter)

        for pause in (1, 2, 4, 8):
            try:
                await send()
                return
            except Refused:
                raise
            except ClientError as error:
                _log.warning("cannot send a result, and will try again: %s", error)
                await asyncio.sleep(pause)
        await send()


def _caught(function: Callable[[Decision], Any], decision: Decision) -> tuple[Any, BaseException | None]:
    """A future cannot carry every exception: with StopIteration it never ends."""
    try:
        return function(decision), None
    except BaseException as error:
        return None, error
