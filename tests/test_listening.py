import asyncio
import resource
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
from aiohttp import web

from gate import listening
from tests.server.served import RULES, Served

HALVES = [
    b"",
    b"GET /healthz HTTP/1.1\r\nHo",
    b"POST /sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\na",
]
REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


def assert_healthy_beside_1030_connections(url):
    listening.room_for(2_000)
    with ExitStack() as stack:
        for at in range(1_030):
            stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port))).send(
                HALVES[at % 3]
            )
        with build_opener(ProxyHandler({})).open(f"{url}/healthz", timeout=10) as reply:
            assert reply.read() == b"ok\n"


def test_the_server_answers_beside_more_connections_than_it_may_have_files(tmp_path):
    with Served(tmp_path, files=1_024) as server:
        assert_healthy_beside_1030_connections(server.url)
        assert "raise `ulimit -n`" in server.log and "Too many open files" not in server.log


def test_so_does_the_worker(kafka):
    worker = kafka.create_topics(1).worker(RULES)
    resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (1_024, 1_024))
    assert_healthy_beside_1030_connections(worker.url)


@pytest.mark.parametrize("sent", [*HALVES, REQUEST, REQUEST + HALVES[1]])
async def test_a_connection_without_a_whole_request_times_out_and_a_slow_reply_does_not(monkeypatch, sent):
    for name in ("FIRST_REQUEST_SECONDS", "NEXT_REQUEST_SECONDS", "_LOOK_SECONDS"):
        monkeypatch.setattr(listening, name, 0.2)
    is_due = asyncio.Event()

    async def page(request):
        await request.read()
        if request.path == "/slow":
            await is_due.wait()
        return web.Response(text="at last")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", page)
    async with listening.listening(app, "127.0.0.1", 0, 10) as port, asyncio.timeout(20):
        waiter, asking = await asyncio.open_connection("127.0.0.1", port)
        asking.write(REQUEST.replace(b"/", b"/slow", 1))
        idler, idling = await asyncio.open_connection("127.0.0.1", port)
        idling.write(sent)
        await idler.read()
        is_due.set()
        assert (await waiter.read()).endswith(b"at last")
        asking.close()
        idling.close()
