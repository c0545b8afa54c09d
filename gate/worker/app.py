"""The worker as a Faust application: the group's member, the slow monitors' agents and the web endpoints."""

import asyncio
import fcntl
import gc
import logging
import signal
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import faust
from aiohttp import web
from faust.app.base import BootStrategy
from mode import Service

from gate.kafka.errors import StreamError
from gate.kafka.internals import follow_moved_brokers
from gate.kafka.settings import WorkerSettings
from gate.listening import listening
from gate.messages.jsontext import encode
from gate.plugins import load_plugins
from gate.policy.load import Edition
from gate.policy.model import Policy
from gate.scorers.kafka import add_monitor_agents, monitor_group
from gate.worker import LOCK_FILE
from gate.worker.group import WorkerMember
from gate.worker.metrics import CONTENT_TYPE

_STOP_SECONDS = 10.0
_CONNECTIONS = 128  # for probes and Prometheus; the partitions need the other files
_ALLOCATIONS_PER_COLLECTION = 50_000  # a batch's objects live until its commit, so sooner finds nothing

_log = logging.getLogger(__name__)


class _MemberService(Service):  # type: ignore[misc]
    logger = logging.getLogger("faust")

    def __init__(self, member: WorkerMember) -> None:
        super().__init__()
        self._member = member
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[None] | None = None

    async def on_start(self) -> None:
        self._task = asyncio.create_task(self._member.run(), name="member")
        self._task.add_done_callback(self._on_done)

    async def on_stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.failure.set_result(error)


def _build_app(settings: WorkerSettings, policy: Policy, folder: Path, service: Service) -> faust.App:
    class Boot(BootStrategy):  # type: ignore[misc]
        def server(self) -> list[Service]:
            # Faust would start our services last, and decisions must not wait for the monitors' group.
            first = [service]
            rest = [it for it in super().server() if it not in first] if settings.slow_monitors else []
            return first + rest

    class App(faust.App):  # type: ignore[misc]
        BootStrategy = Boot
        logger = logging.getLogger("faust")

    app = App(
        monitor_group(settings),
        datadir=folder / "faust",
        web_enabled=False,
        **settings.faust_arguments(),
    )
    if settings.slow_monitors:
        add_monitor_agents(app, settings, policy.services)
    return app


def _pages(member: WorkerMember) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        reasons = member.not_ready()
        return web.Response(text="\n".join(reasons or ["ready"]) + "\n", status=503 if reasons else 200)

    async def metrics(request: web.Request) -> web.Response:
        await member.refresh_status()
        return web.Response(body=member.metrics.render(), headers={"Content-Type": CONTENT_TYPE})

    async def status(request: web.Request) -> web.Response:
        await member.refresh_status()
        return web.Response(body=encode(member.status()), content_type="application/json")

    pages, app = (
        {"/healthz": health, "/readyz": readiness, "/metrics": metrics, "/status": status},
        web.Application(),
    )
    app.add_routes(web.get(path, page) for path, page in pages.items())
    return app


async def serve(settings: WorkerSettings, edition: Edition, folder: Path) -> None:
    """Run until SIGTERM or SIGINT."""
    follow_moved_brokers()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with _locked(folder):
        member = WorkerMember(settings, edition, load_plugins(), folder)
        service = _MemberService(member)
        app = _build_app(settings, edition.policy, folder, service)
        gc.freeze()  # or each full collection stalls decisions for a tenth of a second to walk the imports
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        running = asyncio.create_task(_run(app, member, settings))
        stopping = asyncio.create_task(stop.wait())
        ends: list[asyncio.Future[Any]] = [running, stopping, service.failure]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        crash = running.exception() if running.done() else None
        await service.stop()  # first, as Faust may take long over its own consumer
        running.cancel()
        with suppress(Exception):
            await asyncio.wait_for(app.stop(), _STOP_SECONDS)
    if error := service.failure.result() if service.failure.done() else crash:
        raise error
    _log.info("Stopped")


async def _run(app: faust.App, member: WorkerMember, settings: WorkerSettings) -> None:
    """Ends only by raising."""
    await member.check_topics()  # first, or Faust's consumer may make a broker create what is missing
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(
                listening(_pages(member), settings.host, settings.port, _CONNECTIONS)
            )
        except OSError as error:
            raise StreamError(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}"
            ) from error
        try:
            await app.start()
        except Exception as error:
            raise StreamError(f"the slow monitors cannot start: {error}") from error
        while not app.should_stop:  # noqa: ASYNC110 (Faust has no event for a crash)
            await asyncio.sleep(1)
    raise StreamError(f"the Faust application stopped: {app.crash_reason!r}")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two workers in one folder would delete each other's stores."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK_FILE).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamError(f"another worker is using {folder}; give each its own --state") from None
        yield
