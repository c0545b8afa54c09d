"""The HTTP client for a server that may restart. A client on stdio cannot know, so the proxy mends it."""

import asyncio
import json
import logging
from typing import Any

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID

NOT_SENT = -31_001
"""Our error code for a request that never reached the server."""

_UNKNOWN_SESSION = (400, 404)  # the protocol says 404, and many servers say 400
_RENEWAL_SECONDS = 30.0

_log = logging.getLogger(__name__)


class SessionKeeper(httpx2.AsyncClient):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._hello: httpx2.Request | None = None
        self._renewed: str | None = None
        self._renewing = asyncio.Lock()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        message = json.loads(request.content) if request.method == "POST" else {}
        if message.get("method") == "initialize":
            self._hello, self._renewed = request, None
        try:
            response = await super().send(self._in_session(request), **options)
            is_refused = response.status_code in _UNKNOWN_SESSION and MCP_SESSION_ID in request.headers
            # A server without the session has not looked at the request, so that cannot run twice.
            if is_refused and {"id", "method"} <= message.keys() and await self._renew(request):
                await response.aclose()
                response = await super().send(self._in_session(request), **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout) as error:
            if not message:
                raise
            problem = {"code": NOT_SENT, "message": f"cannot reach the MCP server: {type(error).__name__}"}
            return httpx2.Response(
                502, json={"jsonrpc": "2.0", "id": None, "error": problem}, request=request
            )
        return response

    def _in_session(self, request: httpx2.Request) -> httpx2.Request:
        if self._renewed and MCP_SESSION_ID in request.headers:
            request.headers[MCP_SESSION_ID] = self._renewed
        return request

    async def _renew(self, refused: httpx2.Request) -> bool:
        """Whether its session was lost, and there is a new one."""

        async def post(like: httpx2.Request, message: Any, session: str | None) -> httpx2.Response:
            headers = httpx2.Headers(like.headers)
            for name in ("Content-Length", MCP_SESSION_ID):
                headers.pop(name, None)
            headers.update({MCP_SESSION_ID: session} if session else {})
            request = self.build_request("POST", refused.url, json=message, headers=headers)
            return await super(SessionKeeper, self).send(request)

        lost, ping = refused.headers[MCP_SESSION_ID], {"jsonrpc": "2.0", "id": "gate-ping", "method": "ping"}
        try:
            async with asyncio.timeout(_RENEWAL_SECONDS), self._renewing:
                if self._renewed not in (None, lost):
                    return True
                if not self._hello or (await post(refused, ping, lost)).status_code not in _UNKNOWN_SESSION:
                    return False
                welcome = await post(self._hello, json.loads(self._hello.content), None)
                if not (welcome.is_success and (session := welcome.headers.get(MCP_SESSION_ID))):
                    return False
                await post(refused, {"jsonrpc": "2.0", "method": "notifications/initialized"}, session)
                self._renewed = session
        except (TimeoutError, httpx2.RequestError) as error:
            _log.warning("cannot start a new session with the MCP server: %s", type(error).__name__)
            return False
        _log.warning("the MCP server had forgotten its session, so a new one was started")
        return True
