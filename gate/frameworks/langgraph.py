"""For LangGraph: a `ToolNode` whose calls pass the gate."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from gate.client import AsyncClient, Client, Failed
from gate.client.endings import DECIDE_SECONDS
from gate.client.tools import Arguments, GatedCall, More, NotRun, ToolError, ToolGate, ToolRaised

__all__ = ["gated_tools"]

CHANGED = " was not run: its arguments changed after the gate released them"
_BAD_ARGUMENTS = "Error invoking tool "


def gated_tools(
    client: Client | AsyncClient,
    tools: Sequence[Any],
    *,
    proposal: More = None,
    timeout: float | None = DECIDE_SECONDS,
    **options: Any,
) -> ToolNode:
    """`options` are the node's own. A function in `proposal` gets the `ToolCallRequest`."""
    calls = NodeCalls(ToolGate(client, proposal, timeout), options.get("messages_key", "messages"))
    return ToolNode(tools, wrap_tool_call=calls.wrap, awrap_tool_call=calls.wrap_async, **options)


class _Paused(Failed):
    """The tool has interrupted the graph, which will call it again."""


class NodeCalls:
    def __init__(self, gate: ToolGate, messages_key: str = "messages") -> None:
        self._gate, self._key = gate, messages_key

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        def run(arguments: Arguments) -> Any:
            try:
                return _checked(request, handler(_with(request, arguments)))
            except GraphBubbleUp as pause:
                raise _Paused from pause

        try:
            return self._call(request).run(run)
        except (NotRun, _Paused) as error:
            return _message(request, error)

    async def wrap_async(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        async def run(arguments: Arguments) -> Any:
            try:
                return _checked(request, await handler(_with(request, arguments)))
            except GraphBubbleUp as pause:
                raise _Paused from pause

        try:
            return await self._call(request).run_async(run)
        except (NotRun, _Paused) as error:
            return _message(request, error)

    def _call(self, request: ToolCallRequest) -> GatedCall[Any]:
        state, call = request.state, request.tool_call
        held = state.get(self._key) if isinstance(state, dict) else getattr(state, self._key, state)
        messages = convert_to_messages(held) if isinstance(held, list) and not _are_calls(held) else []
        # The message that makes this call is the proposal, not what came before it.
        ours = (at for at, it in enumerate(messages) if call["id"] in _call_ids(it))
        before = messages[: max(ours, default=len(messages))]
        thread = request.runtime.config.get("configurable", {}).get("thread_id")
        seen = {"conversation": before or None, "thread": str(thread) if thread else None}
        return self._gate.call(call["name"], call["args"], request, **seen)


def _are_calls(items: list[Any]) -> bool:
    return any(isinstance(it, dict) and it.get("type") == "tool_call" for it in items)


def _call_ids(message: Any) -> list[str]:
    return [it["id"] for it in getattr(message, "tool_calls", ())]


def _with(request: ToolCallRequest, arguments: Arguments) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": arguments})


def _checked(request: ToolCallRequest, result: Any) -> Any:
    if isinstance(result, ToolMessage) and result.status == "error":
        never_ran = request.tool is None or result.text.startswith(
            (_BAD_ARGUMENTS, request.tool.name + CHANGED)
        )
        raise ToolError(result) if never_ran else ToolRaised(result)
    return result


def _message(request: ToolCallRequest, error: Exception) -> ToolMessage:
    if isinstance(error.__cause__, GraphBubbleUp):
        raise error.__cause__ from None
    call = request.tool_call
    return ToolMessage(str(error), name=call["name"], tool_call_id=call["id"], status="error")
