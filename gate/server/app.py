"""The web server: its port, the pages, any further routes, and the notifications."""

import asyncio
import signal
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from yarl import URL

from gate import listening as ports
from gate.server.backend import Backend
from gate.server.callers import People
from gate.server.notifications import notify, targets_from_environment
from gate.server.pages.access import Access, Site
from gate.server.pages.request import Console
from gate.server.pages.routes import application

_CONNECTIONS = 512


@asynccontextmanager
async def listening(
    backend: Backend,
    people: People,
    site: Site,
    routes: Iterable[web.RouteDef] = (),
    connections: int = _CONNECTIONS,
) -> AsyncIterator[str]:
    """Serve and notify until the block ends, and give the address to open. `routes` come before the pages."""
    targets = targets_from_environment()
    app = application(Console(backend, Access(site, people)), routes)
    async with ports.listening(app, site.host, site.port, ports.room_for(connections)) as port:
        url = site.url or str(URL.build(scheme="http", host=site.host, port=port))
        notifying = [asyncio.create_task(notify(backend, it, url.rstrip("/"))) for it in targets]
        try:
            yield url
        finally:
            for task in notifying:
                task.cancel()
            await asyncio.gather(*notifying, return_exceptions=True)


async def until_stopped() -> None:
    """By SIGINT or SIGTERM."""
    stopped = asyncio.Event()
    with suppress(NotImplementedError):  # on Windows
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    await stopped.wait()
