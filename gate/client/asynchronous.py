"""The client for asyncio. The blocking one runs this on a thread of its own."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from os import PathLike, fspath
from typing import Any, Literal, Self, TypeVar, Unpack, get_args

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.client import messages
from gate.client.endings import DECIDE_SECONDS, Unclaimed, Wait, resumed
from gate.client.exchange import Exchange
from gate.client.guard import Guard, GuardOptions
from gate.client.messages import Decision
from gate.client.resuming import Resumer, SameCall
from gate.client.workers import Route, Status, Worker, result_for
from gate.embedded import Gate
from gate.keys import read_key
from gate.scorers.facts import Functions
from gate.transport.base import Consumer, Start, Subscription, Transport
from gate.transport.destination import OnKafka, OverHttp
from gate.transport.embedded import EmbeddedTransport
from gate.transport.errors import ClientError

Path = str | PathLike[str]
Key = Path | Ed25519PrivateKey | None
Verdict = Literal["approve", "reject", "edit"]
Source = Literal["audit", "review", "complaint", "judge"]
Work = TypeVar("Work", bound=Callable[[Decision], Any])
Tool = TypeVar("Tool", bound=Callable[..., Awaitable[Any]])

REVIEW_SECONDS = 60.0

_log = logging.getLogger(__name__)


class AsyncClient:
    """Sends under one name, and signs where it has a key. Use it on one event loop."""

    def __init__(self, transport: Transport, name: str, key: Ed25519PrivateKey | None) -> None:
        """Use `kafka`, `http` or `embedded`."""
        self.name = name
        self._exchange = Exchange(transport, key)
        self._resumer = Resumer(self._exchange)
        self._workers: list[Worker] = []
        self._consumers: list[Consumer] = []
        self._serving: list[asyncio.Task[None]] = []

    @classmethod
    def kafka(cls, bootstrap: str | None = None, *, name: str, key: Key = None, **settings: Any) -> Self:
        """It connects at its first call. What is not given comes from the GATE_* variables."""
        return cls(OnKafka.load(bootstrap=bootstrap, **settings).open(), name, _private(key))

    @classmethod
    def http(
        cls, url: str | None = None, token: str | None = None, *, name: str | None = None, key: Key = None
    ) -> Self:
        """For `gate serve`. It connects at its first call, and learns its name from the token then."""
        return cls(OverHttp(url, token).open(), name or "", _private(key))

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
        private, owns_gate = _private(key), not isinstance(gate, Gate)
        if not isinstance(gate, Gate):
            gate = Gate.open(gate, state, receipts=receipts, facts=facts, outbox=outbox)
        elif state is not None or receipts is not None or facts or outbox:
            raise TypeError(
                "state, receipts, facts and outbox go with a policy file; give an open gate's to Gate.open"
            )
        client = cls(EmbeddedTransport(gate, owns_gate=owns_gate), name, private)
        client._exchange.process.claim()  # the other transports hold nothing until their first call
        return client

    async def propose(
        self, *, traceparent: str | None = None, **proposal: Unpack[messages.Proposal]
    ) -> str | int:
        """Send a proposal, and return its id."""
        message = self._exchange.prepare("proposals", await self._own(proposal), traceparent)
        await self._exchange.send(message)
        return message.id

    async def decide(
        self,
        *,
        timeout: float | None = DECIDE_SECONDS,  # noqa: ASYNC109 - the gate must know it too
        traceparent: str | None = None,
        **proposal: Unpack[messages.Proposal],
    ) -> Decision:
        """Propose, and wait for the ending. The time-out is the deadline, unless the proposal has one."""
        return await self._decide(proposal, timeout, traceparent)

    async def cancel(self, proposal_id: str | int, *, agent: str | None = None) -> None:
        """Ask the gate to decline a proposal that has not ended. Only its ending tells which came first."""
        await self._exchange.cancel(agent or await self._named(), proposal_id)

    async def resume(
        self,
        proposal_id: str | int,
        *,
        timeout: float | None = DECIDE_SECONDS,  # noqa: ASYNC109
        agent: str | None = None,
    ) -> Decision:
        """The ending of an earlier proposal, waited for if need be. A time-out leaves the proposal open."""
        return await resumed(self._exchange, agent or await self._named(), proposal_id, timeout)

    async def result(
        self, decision: Decision, status: Status = "done", **result: Unpack[messages.ResultDict]
    ) -> None:
        """Report on a repair, or on whether a released action took effect."""
        await self._exchange.send(result_for(self._exchange, await self._named(), decision, status, result))

    async def review(
        self,
        decision: Decision,
        verdict: Verdict,
        *,
        timeout: float = REVIEW_SECONDS,  # noqa: ASYNC109
        **review: Unpack[messages.ReviewDict],
    ) -> None:
        """Give a verdict on exactly this version, and wait until the gate has taken it."""
        fields = {
            **review,
            **decision.model_dump(include={"agent", "decision_id", "digest"}),
            "verdict": verdict,
            "reviewer": review.get("reviewer") or await self._named(),
        }
        await self._exchange.confirm(self._exchange.prepare("reviews", fields, decision.traceparent), timeout)

    async def outcome(
        self,
        about: Decision | str | int | None,
        source: Source = "audit",
        **outcome: Unpack[messages.OutcomeDict],
    ) -> str | int:
        """Label a proposal, given by a decision or its id. Returns the id that a correction supersedes."""
        fields = await self._own(outcome) | {
            "source": source,
            "reporter": outcome.get("reporter") or self.name,
        }
        if isinstance(about, Decision):
            fields |= {"agent": about.agent, "proposal_id": about.proposal_id}
        else:
            fields["proposal_id"] = about
        message = self._exchange.prepare("outcomes", fields)
        await self._exchange.send(message)
        return message.id

    def guard(self, **options: Unpack[GuardOptions]) -> Callable[[Tool], Tool]:
        """Decorate an async function, so that it runs only if released, with the released arguments."""

        def decorate(function: Tool) -> Tool:
            if not inspect.iscoroutinefunction(function):
                raise TypeError("an AsyncClient guards async functions; Client guards both kinds")
            return Guard(self, function, options).asynchronous(lambda step: step)  # type: ignore[return-value]

        return decorate

    def worker(
        self, route: Route, *, concurrency: int = 4, group: str | None = None, start_from: Start | None = None
    ) -> Callable[[Work], Work]:
        """Decorate a function, sync or async, that takes each `Decision` of the route."""
        if route not in get_args(Route):
            raise ValueError(f"route must be one of {', '.join(get_args(Route))}, not {route!r}")
        if concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, not {concurrency!r}")
        is_instant = isinstance(start_from, datetime) and start_from.tzinfo and start_from.timestamp() >= 0
        if not is_instant and start_from not in (None, "earliest", "latest"):
            raise ValueError(
                f'start_from must be "earliest", "latest" or a datetime with a time zone, not {start_from!r}'
            )
        subscription = Subscription(self.name, route, concurrency, group, start_from)

        def register(function: Work) -> Work:
            if any((it.subscription.route, it.subscription.group) == (route, group) for it in self._workers):
                raise ValueError(f"this client has a worker on {route} already")
            self._workers.append(Worker(self._exchange, subscription, function))
            return function

        return register

    async def start(self) -> None:
        """Start the workers that are not running yet. They go on in the background until `close`."""
        self._exchange.require_open()
        await self._exchange.transport.may_follow("dead-letter")  # to log a result that the gate refuses
        for worker in self._workers[len(self._consumers) :]:
            transport = self._exchange.transport
            worker.subscription = replace(worker.subscription, name=await self._named())
            consumer = await transport.consumer(worker.subscription, worker.handle)
            self._consumers.append(consumer)
            self._serving.append(asyncio.create_task(consumer.run()))
            self._serving[-1].add_done_callback(_log_failure)

    async def run(self) -> None:
        """Start the workers, and serve until cancelled or closed. Raises if one cannot go on."""
        self._exchange.process.claim()
        if not self._workers:
            raise ClientError("there is no worker to run; decorate a function with @client.worker(route)")
        try:
            await self.start()
            ended, _ = await asyncio.wait(self._serving, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
        finally:
            await self.close()

    async def close(self) -> None:
        """Finish and report the work under way, and let go of the gate."""
        if self._exchange.process.is_inherited:
            return
        for consumer in self._consumers:
            consumer.stop()
        if self._serving:
            await asyncio.wait(self._serving)
        for worker in self._workers:
            worker.close()
        await self._exchange.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _decide(
        self,
        proposal: messages.Proposal,
        seconds: float | None,
        traceparent: str | None = None,
        unclaimed: Unclaimed | None = None,
        call: SameCall | None = None,
    ) -> Decision:
        if seconds is not None and not 0 < seconds < 1e9:
            raise ValueError(f"timeout must be a positive number of seconds or None, not {seconds!r}")
        fields = await self._own(proposal)
        if seconds is not None and fields.get("deadline") is None:
            fields["deadline"] = round(time.time() + seconds, 3)

        async def propose(fields: dict[str, Any], patience: float | None = None) -> Decision:
            message = self._exchange.prepare("proposals", fields, traceparent)
            return await Wait(self._exchange, message, unclaimed).ending(seconds, patience)

        if call is None or fields.get("id") is not None or not await self._resumer.is_possible():
            return await propose(fields)
        return await self._resumer.decide(
            call, fields, self.name, seconds, partial(propose, patience=call.patience)
        )

    async def _own(self, fields: messages.Proposal | messages.OutcomeDict) -> dict[str, Any]:
        name = await self._named()
        return {**fields, "agent": fields.get("agent") or name}

    async def _named(self) -> str:
        if not self.name:
            self._exchange.require_open()
            self.name = await self._exchange.transport.sender() or ""
        return self.name


def _private(key: Key) -> Ed25519PrivateKey | None:
    return key if key is None or isinstance(key, Ed25519PrivateKey) else read_key(fspath(key))


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        _log.error("a worker has stopped: %s", error)
