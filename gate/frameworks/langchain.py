"""For LangChain's `create_agent`."""

import copy
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage

from gate.client import AsyncClient, Client
from gate.client.endings import DECIDE_SECONDS
from gate.client.tools import More, ToolGate
from gate.frameworks.langgraph import CHANGED, NodeCalls

__all__ = ["GateMiddleware"]


class GateMiddleware(AgentMiddleware):
    """A call that later middleware changes or repeats after its release is not run."""

    def __init__(
        self, client: Client | AsyncClient, *, proposal: More = None, timeout: float | None = DECIDE_SECONDS
    ) -> None:
        super().__init__()
        self._calls = NodeCalls(ToolGate(client, proposal, timeout))

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        return self._calls.wrap(request, lambda released: handler(_sealed(released)))

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        return await self._calls.wrap_async(request, lambda released: handler(_sealed(released)))


def _sealed(request: Any) -> Any:
    """With a tool that runs once, and only with the released arguments. It comes after all middleware."""
    tool, released, runs = request.tool, copy.deepcopy(request.tool_call["args"]), iter([True])
    if tool is None:
        return request

    def refusal(call: Any) -> ToolMessage | None:
        # Beside the tool's own arguments, a call now holds those that the framework injects.
        names = tool.args or released
        is_same = all(call["args"].get(it) == released.get(it) for it in names)
        if is_same and next(runs, False):
            return None
        has_run = not next(runs, False)
        text = f"{tool.name} was not run again: the gate released it once" if has_run else tool.name + CHANGED
        return ToolMessage(text, name=tool.name, tool_call_id=call["id"], status="error")

    def invoke(call: Any, *rest: Any, **options: Any) -> Any:
        return refusal(call) or tool.invoke(call, *rest, **options)

    async def ainvoke(call: Any, *rest: Any, **options: Any) -> Any:
        return refusal(call) or await tool.ainvoke(call, *rest, **options)

    return request.override(tool=tool.model_copy(update={"invoke": invoke, "ainvoke": ainvoke}))
