"""An HTTP port that idle and half-sent connections cannot block.

aiohttp accepts without bound and waits for a request without end, so a process would run out of files.
"""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler

FIRST_REQUEST_SECONDS = 15.0
NEXT_REQUEST_SECONDS = 75.0
"""Longer than load balancers keep an idle connection, so that they close it first."""
_LOOK_SECONDS = 1.0
_STOP_SECONDS = 5.0
_BACKLOG = 1_024
_OTHER_FILES = 256

_log = logging.getLogger(__name__)


def room_for(connections: int) -> int:
    """How many of them fit beside the process's other files, once it has asked the system for more."""
    try:
        import resource
    except ImportError:  # on Windows
        return connections
    (allowed, ceiling), wanted = resource.getrlimit(resource.RLIMIT_NOFILE), connections + _OTHER_FILES
    if allowed == resource.RLIM_INFINITY or allowed >= wanted:
        return connections
    with suppress(ValueError, OSError):
        raised = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, ceiling))
        allowed = raised
    return max(allowed - _OTHER_FILES, allowed // 2)


class _Connections:
    """One is busy from its request's last byte until its handler returns. Only idle ones are ever closed."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._busy: set[asyncio.BaseTransport] = set()
        self._idle_until: dict[asyncio.Transport, float] = {}

    @web.middleware
    async def track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        transport, is_handled = request.transport, False
        if transport is None:
            return await handler(request)

        def on_last_byte() -> None:
            if not is_handled:
                self._busy.add(transport)
                self._idle_until.pop(transport, None)

        request.content.on_eof(on_last_byte)
        try:
            return await handler(request)
        finally:
            is_handled = True
            self._busy.discard(transport)
            self._idle_until[transport] = time.monotonic() + NEXT_REQUEST_SECONDS

    async def accept(self, port: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, _ = await loop.sock_accept(port)
                await self._make_room()
                transport, _ = await loop.connect_accepted_socket(server, connection)
            except ConnectionError:
                continue
            except OSError as error:
                _log.warning("cannot accept a connection: %s", error)
                await asyncio.sleep(_LOOK_SECONDS)
                continue
            if transport not in self._busy:
                self._idle_until.setdefault(transport, time.monotonic() + FIRST_REQUEST_SECONDS)

    async def time_out(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            self._close_due(time.monotonic())

    async def _make_room(self) -> None:
        if self._is_full:
            self._close_due(time.monotonic())
        while self._is_full:
            if self._idle_until:
                self._close(min(self._idle_until, key=self._idle_until.__getitem__))
            else:
                await asyncio.sleep(0.05)

    @property
    def _is_full(self) -> bool:
        return len(self._busy) + len(self._idle_until) >= self._most

    def _close_due(self, now: float) -> None:
        for transport, until in list(self._idle_until.items()):
            if until <= now or (transport.is_closing() and not transport.get_write_buffer_size()):
                self._close(transport)

    def _close(self, transport: asyncio.Transport) -> None:
        del self._idle_until[transport]
        transport.abort()


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int, connections: int) -> AsyncIterator[int]:
    """Serve until the block ends, and give the port. Raises OSError if it cannot be had."""
    known = _Connections(connections)
    app.middlewares.append(known.track)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=_STOP_SECONDS)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        tasks = [asyncio.create_task(known.time_out())]
        sockets = stack.enter_context(ExitStack())
        stack.push_async_callback(_cancel, tasks)
        found = await asyncio.get_running_loop().getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        for family, address in dict.fromkeys((it[0], it[4][0]) for it in found):
            bound = socket.create_server((address, port), family=family, backlog=_BACKLOG)
            sockets.enter_context(bound).setblocking(False)
            port = bound.getsockname()[1]
            tasks.append(asyncio.create_task(known.accept(bound, runner.server)))
        yield port


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
