"""Runs the server: on a gate of its own, or in front of Kafka."""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import NamedTuple

from gate.embedded import Gate, Internals
from gate.kafka.manifest import CONVERSATIONS
from gate.messages.receipts import RECEIPTS_FILE, ROUTES
from gate.messages.record import Record
from gate.server.api.admission import Admission, Quotas
from gate.server.api.gateway.guardrail import Guardrail
from gate.server.api.handlers import Api
from gate.server.api.routes import routes
from gate.server.app import listening, until_stopped
from gate.server.backend import Backend
from gate.server.callers import People
from gate.server.errors import ConsoleError
from gate.server.in_process import linked, serve
from gate.server.pages.access import Site
from gate.store.sqlite import StoreError
from gate.transport.destination import InFolder, OnKafka
from gate.transport.embedded import EmbeddedTransport
from gate.view.index import INDEX_FILE, TOPICS, Index
from gate.view.retention import Keeping
from gate.view.schema import OUTBOX
from gate.worker.metrics import Metrics

_SETTLE_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Front(NamedTuple):
    people: People
    site: Site
    bounds: Quotas | None
    """Of the API. Without them there are only the pages."""
    on_ready: Callable[[str], None]

    async def serve(self, backend: Backend, metrics: Callable[[], bytes] | None = None) -> None:
        """Until SIGINT or SIGTERM."""
        stopped = asyncio.create_task(until_stopped())
        async with AsyncExitStack() as stack:
            stack.callback(stopped.cancel)
            server = listening(backend, self.people, self.site)
            if bounds := self.bounds and self.bounds.fitted():
                api, guardrail = Api(backend, self.people), Guardrail(backend)
                await stack.enter_async_context(guardrail.running())
                handlers = routes(backend, api, guardrail, Admission(self.people, bounds), metrics)
                server = listening(backend, self.people, self.site, handlers, bounds.connections)
            async with server as url:
                self.on_ready(url)
                await stopped


async def serve_embedded(policy: Path, state: Path, front: Front) -> None:
    await asyncio.to_thread(state.mkdir, 0o700, parents=True, exist_ok=True)
    with (
        Gate.open(policy, state, receipts=state / RECEIPTS_FILE, outbox=True) as gate,
        closing(Index(state / INDEX_FILE)) as index,
        linked(gate, index, transport := EmbeddedTransport(gate), Keeping(most_cases=None)) as backend,
    ):
        internals = Internals(gate)
        await transport.follow()  # which starts the timers
        tasks = [
            asyncio.create_task(front.serve(backend, _metrics_of(gate))),
            asyncio.create_task(_settle(internals, backend)),
        ]
        try:
            (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await transport.close()
        _drop_what_is_indexed(internals, index)


async def serve_on_kafka(to: OnKafka, index_file: Path | None, keeping: Keeping, front: Front) -> None:
    with closing(Index(index_file)) as index:
        backend = Backend(transport := to.open(), index, keeping)
        try:
            backend.follower = await transport.follow_into(index, TOPICS)
            await transport.follow(
                "receipts", "dead-letter", *((*ROUTES, CONVERSATIONS) if front.bounds else ())
            )
            await front.serve(backend)
        finally:
            await transport.close()


def serve_pages(
    to: InFolder,
    people: Path,
    site: Site,
    index: Path | None,
    on_ready: Callable[[str], None],
    put_out: Callable[[list[Record]], None],
) -> bool:
    """Until SIGINT or SIGTERM. False if it stopped because `put_out` failed."""
    stopped, output_lost = threading.Event(), threading.Event()

    def deliver(records: list[Record]) -> None:
        try:
            put_out(records)
        except OSError:  # more verdicts would release work to nobody
            output_lost.set()
            stopped.set()
            raise

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    with to.open_gate() as gate, serve(gate, people, deliver, site=site, index=index) as url:
        on_ready(url)
        while not stopped.wait(1):
            deliver(gate.tick())
    return not output_lost.is_set()


async def _settle(internals: Internals, backend: Backend) -> None:
    """Ends only by raising: a restart fills the index again from the outbox."""
    dropped = 0
    while not backend.problem:
        await asyncio.sleep(_SETTLE_SECONDS)
        try:
            if dropped != internals.last_number:
                dropped = await asyncio.to_thread(_drop_what_is_indexed, internals, backend.index)
        except StoreError as error:
            _log.error("%s", error)
    raise ConsoleError("stopped, as the index cannot be written; the state is whole, so start again")


def _drop_what_is_indexed(internals: Internals, index: Index) -> int:
    position = index.positions().get(OUTBOX, 0)
    index.sync()
    internals.drop_through(position)
    return position


def _metrics_of(gate: Gate) -> Callable[[], bytes]:
    """As those of a worker with one partition, so that the same rules and dashboard apply."""
    metrics, lock, status = Metrics(), threading.Lock(), gate.status()
    metrics.expect(1)
    metrics.attach(0, lambda: status)

    def count(counts: dict[tuple[str, ...], int], seconds: float) -> None:
        with lock:
            metrics.committed(0, counts, (), seconds)

    def render() -> bytes:
        latest = gate.status()  # before the lock, which a commit takes while it holds the gate's
        with lock:
            status.update(latest)
            return metrics.render()

    Internals(gate).count_with(count)
    return render
