import asyncio
import json

import httpx2
import pytest

from gate.proxy.sessions import SessionKeeper


@pytest.mark.parametrize("status", [404, 400])
async def test_a_lost_session_is_renewed_once_and_no_other_refusal_is_sent_again(status):
    sessions, seen = [], []

    async def serve(request):
        await asyncio.sleep(0)
        method = json.loads(request.content)["method"]
        if method == "initialize":
            sessions.append(f"s{len(seen)}")
        elif request.headers["mcp-session-id"] not in sessions:
            return httpx2.Response(status)
        seen.append(method)
        return httpx2.Response(status if method == "bad" else 200, headers={"mcp-session-id": sessions[-1]})

    async def ask(method, headers):
        return (
            await http.post("http://127.0.0.1/", json={"id": 1, "method": method}, headers=headers)
        ).status_code

    async with SessionKeeper(transport=httpx2.MockTransport(serve)) as http:
        await ask("initialize", {})
        first = {"mcp-session-id": sessions.pop()}
        assert await asyncio.gather(ask("a", first), ask("b", first)) == [200, 200]
        assert await ask("bad", first) == status
    assert seen == ["initialize", "initialize", "notifications/initialized", "a", "b", "bad", "ping"]
