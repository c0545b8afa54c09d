"""The web server: its port, the pages, any further routes, and the notifications."""

import asyncio
import logging
import signal
import sqlite3
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from yarl import URL

from gate import listening as ports
from gate.server.backend import Backend
from gate.server.callers import People
from gate.server.notifications import notify, targets_from_environment
from gate.server.pages.access import Access, Site
from gate.server.pages.routes import application
from gate.store.sqlite import StoreError

_CONNECTIONS = 512
_CHORE_SECONDS = 1.0

_log = logging.getLogger(__name__)


@asynccontextmanager
async def listening(
    backend: Backend,
    people: People,
    site: Site,
    routes: Iterable[web.RouteDef] = (),
    connections: int = _CONNECTIONS,
) -> AsyncIterator[str]:
    """Serve and notify until the block ends, and give the address to open. `routes` come before the pages."""
    targets = targets_from_environment(people)
    app = application(backend, Access(site, people, backend), routes)
    async with ports.listening(app, site.host, site.port, ports.room_for(connections)) as port:
        url = site.url or str(URL.build(scheme="http", host=site.host, port=port))
        chores = [asyncio.create_task(notify(backend, people, it, url.rstrip("/"))) for it in targets]
        chores += [asyncio.create_task(it(backend)) for it in (_prune, _announce_again)]
        try:
            yield url
        finally:
            for task in chores:
                task.cancel()
            await asyncio.gather(*chores, return_exceptions=True)


async def _prune(backend: Backend) -> None:
    while True:
        try:
            await asyncio.to_thread(lambda: backend.index.prune(backend.keeping))
        except (sqlite3.Error, StoreError) as error:
            _log.error("cannot drop what is past its time from the index: %s", error)
        await asyncio.sleep(_CHORE_SECONDS)


async def _announce_again(backend: Backend) -> None:
    while True:
        await asyncio.sleep(_CHORE_SECONDS)
        await backend.announce_again()


async def until_stopped() -> None:
    """By SIGINT or SIGTERM."""
    stopped = asyncio.Event()
    with suppress(NotImplementedError):  # on Windows
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    await stopped.wait()
