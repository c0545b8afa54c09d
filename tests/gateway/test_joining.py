import pytest

from gate.server.api.gateway import joining
from gate.server.api.gateway.joining import Request, Requests
from gate.server.api.gateway.posts import Blocked


async def test_when_it_is_full_the_answered_go_first_and_then_the_oldest():
    values = {it: Request(thread=it.decode()).packed() for it in (b"a", b"b", b"c", b"d")}
    requests = Requests(None, most_bytes=1_200)  # room for two
    for key in (b"a", b"b"):
        await requests.keep(key, values[key])
    await requests.mark_answered(b"b", values[b"b"])
    await requests.keep(b"c", values[b"c"])
    assert await requests.find(b"a") == values[b"a"]
    await requests.keep(b"d", values[b"d"])
    for key in (b"a", b"b"):
        with pytest.raises(Blocked):
            await requests.find(key)
    assert Request.unpacked(await requests.find(b"c")).thread == "c"


async def test_a_request_is_dropped_after_its_time(monkeypatch):
    monkeypatch.setattr(joining, "KEPT_SECONDS", 0)
    await (requests := Requests(None)).keep(b"a", Request().packed())
    with pytest.raises(Blocked, match="does not have the request"):
        await requests.find(b"a")
