"""The way to the server behind the proxy."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY

from gate.proxy.sessions import SessionKeeper

_CONNECT_SECONDS = 30.0
_EVENT_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Upstream:
    command: list[str]
    url: str | None
    headers: dict[str, str]

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        if self.url:
            timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)  # a tool takes as long as it takes
            async with (
                SessionKeeper(headers=self.headers, timeout=timeout) as http,
                streamable_http_client(
                    self.url,
                    http_client=http,
                    max_sse_event_size=_EVENT_BYTES,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams
            return
        # With the token, a server could propose under the agent's name.
        environment = {name: it for name, it in os.environ.items() if not name.startswith("GATE_")}
        server = StdioServerParameters(command=self.command[0], args=self.command[1:], env=environment)
        async with stdio_client(server) as streams:
            yield streams


def problem_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"the MCP server failed: {str(error) or type(error).__name__}"


class Routing:
    """The HTTP headers that a client's session would add. A client on stdio sends none."""

    def __init__(self) -> None:
        self._version: str | None = None
        self._parameters: dict[str, Any] = {}

    def learn(self, method: str, result: dict[str, Any]) -> None:
        if method == "initialize":
            self._version = result.get("protocolVersion")
        elif method == "tools/list":
            for tool in result.get("tools", ()):
                self._parameters[tool.get("name")] = inbound.x_mcp_header_map(tool.get("inputSchema"))

    def headers(self, method: str, params: dict[str, Any]) -> dict[str, str]:
        meta = params.get("_meta")
        version = meta.get(PROTOCOL_VERSION_META_KEY) if isinstance(meta, dict) else None
        if not isinstance(version, str):
            is_agreed = self._version and method != "initialize"
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: str(self._version)} if is_agreed else {}
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        if method == "tools/call":
            headers |= inbound.mcp_param_headers(
                self._parameters.get(params["name"], {}), params["arguments"]
            )
        return headers
