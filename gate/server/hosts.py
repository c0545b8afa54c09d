"""Runs the server: on a gate of its own, or in front of Kafka."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gate.embedded import Gate, Tap
from gate.server.api.admission import Admission, Bounds
from gate.server.api.handlers import Api
from gate.server.api.routes import routes
from gate.server.app import listening, until_stopped
from gate.server.backend import Backend, Status
from gate.server.callers import People
from gate.server.errors import ConsoleError
from gate.server.in_process import OUTBOX, linked
from gate.server.pages.access import Site
from gate.store.sqlite import StoreError
from gate.transport.embedded import EmbeddedTransport
from gate.view.index import INDEX_FILE, Index
from gate.view.retention import Keeping
from gate.worker.metrics import Metrics

if TYPE_CHECKING:
    from gate.kafka.settings import Settings

RECEIPTS_FILE = "receipts.jsonl"
_SETTLE_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Front(NamedTuple):
    people: People
    site: Site
    bounds: Bounds
    on_ready: Callable[[str], None]

    async def serve(self, backend: Backend, api: Api, metrics: Callable[[], bytes]) -> None:
        """Until SIGINT or SIGTERM."""
        stopped = asyncio.create_task(until_stopped())
        try:
            bounds = self.bounds.fitted()
            handlers = routes(backend, api, Admission(self.people, bounds), metrics)
            async with listening(backend, self.people, self.site, handlers, bounds.connections) as url:
                self.on_ready(url)
                await stopped
        finally:
            stopped.cancel()


async def serve_embedded(policy: Path, state: Path, front: Front) -> None:
    await asyncio.to_thread(state.mkdir, 0o700, parents=True, exist_ok=True)
    with (
        Gate.open(policy, state, receipts=state / RECEIPTS_FILE, outbox=True) as gate,
        closing(Index(state / INDEX_FILE)) as index,
        linked(gate, index, transport := EmbeddedTransport(gate), Keeping(most_cases=None)) as backend,
    ):
        tap = Tap(gate)
        await transport.listen((), lambda record: None)  # which starts the timers
        tasks = [
            asyncio.create_task(front.serve(backend, Api(backend, front.people), _metrics_of(gate))),
            asyncio.create_task(_settle(tap, backend)),
        ]
        try:
            (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await transport.close()
        _drop_what_is_indexed(tap, index)


async def serve_on_kafka(
    settings: "Settings", state: Path | None, keeping: Keeping, ask_status: Callable[[], Status], front: Front
) -> None:
    from gate.server import kafka  # slow to import

    with closing(Index(state and state / INDEX_FILE)) as index:
        async with kafka.linked(settings, index, ask_status, keeping._replace(most_cases=None)) as backend:
            await front.serve(backend, Api(backend, front.people), lambda: b"")


async def _settle(tap: Tap, backend: Backend) -> None:
    """Ends only by raising: a restart fills the index again from the outbox."""
    dropped = 0
    while not backend.problem:
        await asyncio.sleep(_SETTLE_SECONDS)
        try:
            if dropped != tap.last_number:
                dropped = await asyncio.to_thread(_drop_what_is_indexed, tap, backend.index)
        except StoreError as error:
            _log.error("%s", error)
    raise ConsoleError("stopped, as the index cannot be written; the state is whole, so start again")


def _drop_what_is_indexed(tap: Tap, index: Index) -> int:
    position = index.positions().get(OUTBOX, 0)
    index.sync()
    tap.drop_through(position)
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

    Tap(gate).count_with(count)
    return render
