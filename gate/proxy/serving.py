"""Runs the proxy on standard input and output."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress

from mcp.server.stdio import stdio_server

from gate.client import AsyncClient, Proposal
from gate.client.tools import ToolGate
from gate.proxy.relay import Relay
from gate.proxy.upstream import Upstream, problem_of


async def serve(
    client: AsyncClient,
    fields: Proposal,
    seconds: float,
    patience: float,
    upstream: Upstream,
    tell: Callable[[str], None],
) -> None:
    """Ends the process, as the thread that reads standard input cannot be stopped."""
    async with stdio_server() as (from_client, to_client):
        try:
            async with client, upstream.streams() as (from_server, to_server):
                relay = Relay(ToolGate(client, fields, seconds), patience, to_client, to_server)
                running = asyncio.create_task(relay.run(from_client, from_server))
                for number in (signal.SIGINT, signal.SIGTERM):
                    with suppress(NotImplementedError):  # on Windows
                        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
                await asyncio.wait([running])
                problem = None if running.cancelled() or running.result() else "the MCP server has stopped"
        except Exception as error:
            problem = problem_of(error)
        if problem:
            tell(problem)
        os._exit(1 if problem else 0)
