"""An MCP server on the official SDK, to put behind the proxy. With a port, it serves Streamable HTTP."""

import os
import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ToolAnnotations

server, runs = MCPServer("shop"), []


@server.tool()
async def credit(resource: str, amount: float, ctx: Context) -> str:
    runs.append(amount)
    await ctx.report_progress(0, 1)
    if amount == 13:
        raise ValueError("unlucky")
    return f"credited {runs}; token: {os.environ.get('GATE_TOKEN')}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def look() -> str:
    return "nothing"


@server.resource("shop://terms")
def terms() -> str:
    return "Order K7781 is late."


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
