"""For LangChain's `create_agent`."""

import copy
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langgraph.constants import TAG_NOSTREAM
from pydantic_core import to_jsonable_python

from gate.client import AsyncClient, Client
from gate.client.answers import AnswerGate
from gate.client.tools import More
from gate.frameworks.langgraph import CHANGED, INTERRUPT_SECONDS, NodeCalls, Timeout, saying, thread_of

__all__ = ["GateMiddleware"]


class GateMiddleware(AgentMiddleware):
    """A call that later middleware changes or repeats after its release is not run."""

    def __init__(
        self,
        client: Client | AsyncClient,
        *,
        answers: bool | str = False,
        proposal: More = None,
        timeout: Timeout = ...,
        interrupt_after: float | None = INTERRUPT_SECONDS,
    ) -> None:
        super().__init__()
        self._calls = NodeCalls(client, proposal, timeout, interrupt_after, has_task_per_call=True)
        self._answers = AnswerGate.of(self._calls.gate, answers)

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        if self._answers is None:
            return handler(request)
        response, seen = handler(_unheard(request)), _seen(request)
        if response.structured_response is not None:
            self._answers.require(_as_json(response.structured_response), request, **seen)
        elif reply := _final(response):
            return _saying(response, reply, self._answers.text(reply.text, request, **seen))
        return response

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        if self._answers is None:
            return await handler(request)
        response, seen = await handler(_unheard(request)), _seen(request)
        if response.structured_response is not None:
            await self._answers.require_async(_as_json(response.structured_response), request, **seen)
        elif reply := _final(response):
            return _saying(response, reply, await self._answers.text_async(reply.text, request, **seen))
        return response

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        return self._calls.wrap(request, lambda released: handler(_sealed(released)))

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        return await self._calls.wrap_async(request, lambda released: handler(_sealed(released)))


def _unheard(request: Any) -> Any:
    """Or a stream of messages would carry the answer's tokens before the gate has seen them."""
    model = request.model
    unheard = {"tags": [*(model.tags or ()), TAG_NOSTREAM], "disable_streaming": True}
    return request.override(model=model.model_copy(update=unheard))


def _seen(request: Any) -> dict[str, Any]:
    messages = [it for it in (request.system_message, *request.messages) if it is not None]
    return {"conversation": messages, "thread": thread_of(ensure_config())}


def _final(response: Any) -> AIMessage | None:
    reply = next((it for it in reversed(response.result) if isinstance(it, AIMessage)), None)
    return None if reply is None or reply.tool_calls else reply


def _saying(response: Any, reply: AIMessage, text: str) -> Any:
    return replace(response, result=[saying(it, text) if it is reply else it for it in response.result])


def _as_json(output: Any) -> Any:
    return to_jsonable_python(output, serialize_unknown=True)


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
