"""For LangGraph: a `ToolNode` whose calls pass the gate, and a model whose final answers do."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from gate.client import AsyncClient, Client, Failed, Pending
from gate.client.answers import WITHHELD, AnswerGate
from gate.client.endings import DECIDE_SECONDS
from gate.client.tools import Arguments, GatedCall, More, NotRun, ToolError, ToolGate, ToolRaised

__all__ = ["gated_answers", "gated_tools"]

CHANGED = " was not run: its arguments changed after the gate released them"
INTERRUPT_SECONDS = 5.0
_BAD_ARGUMENTS = "Error invoking tool "

Timeout = float | EllipsisType | None
"""Left out, it is the client's usual one, or none for a call that can wait in a checkpoint."""


def gated_tools(
    client: Client | AsyncClient,
    tools: Sequence[Any],
    *,
    proposal: More = None,
    timeout: Timeout = ...,
    interrupt_after: float | None = INTERRUPT_SECONDS,
    **options: Any,
) -> ToolNode:
    """`options` are the node's own. A function in `proposal` gets the `ToolCallRequest`."""
    calls = NodeCalls(client, proposal, timeout, interrupt_after, options.get("messages_key", "messages"))
    return ToolNode(tools, wrap_tool_call=calls.wrap, awrap_tool_call=calls.wrap_async, **options)


def gated_answers(
    client: Client | AsyncClient,
    model: Runnable[Any, Any],
    *,
    proposal: More = None,
    timeout: float | None = DECIDE_SECONDS,
    withheld: str = WITHHELD,
) -> Runnable[Any, Any]:
    """Its replies without tool calls pass the gate. A function in `proposal` gets the config."""
    answers = AnswerGate(ToolGate(client, proposal, timeout), withheld)
    unheard = model.with_config(tags=[TAG_NOSTREAM])

    def seen(given: Any, config: RunnableConfig) -> dict[str, Any]:
        messages = given.to_messages() if isinstance(given, PromptValue) else given
        messages = convert_to_messages([messages] if isinstance(messages, str) else messages)
        return {"conversation": messages, "thread": thread_of(config)}

    def invoke(given: Any, config: RunnableConfig) -> Any:
        reply = _chat_message(unheard.invoke(given, config))
        if reply.tool_calls:
            return reply
        return saying(reply, answers.text(reply.text, config, **seen(given, config)))

    async def ainvoke(given: Any, config: RunnableConfig) -> Any:
        reply = _chat_message(await unheard.ainvoke(given, config))
        if reply.tool_calls:
            return reply
        return saying(reply, await answers.text_async(reply.text, config, **seen(given, config)))

    return RunnableLambda(invoke, ainvoke, name="gated_answers")


def thread_of(config: RunnableConfig) -> str | None:
    thread = config.get("configurable", {}).get("thread_id")
    return None if thread in (None, "") else str(thread)


def saying(reply: AIMessage, text: str) -> AIMessage:
    """A changed answer is a new message, as the old one's other parts may quote the draft."""
    return reply if text == reply.text else AIMessage(text, id=reply.id, usage_metadata=reply.usage_metadata)


def _chat_message(reply: Any) -> AIMessage:
    if not isinstance(reply, AIMessage):
        raise TypeError(f"gated_answers needs a chat model, and this one gave a {type(reply).__name__}")
    return reply


class _Paused(Failed):
    """The tool has interrupted the graph, which will call it again."""


class NodeCalls:
    def __init__(
        self,
        client: Client | AsyncClient,
        proposal: More,
        timeout: Timeout,
        interrupt_after: float | None,
        messages_key: str = "messages",
        *,
        has_task_per_call: bool = False,
    ) -> None:
        self.gate = ToolGate(client, proposal, DECIDE_SECONDS if timeout is ... else timeout)
        self._paused_timeout, self._patience = None if timeout is ... else timeout, interrupt_after
        self._key, self._has_task_per_call = messages_key, has_task_per_call

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        def run(arguments: Arguments) -> Any:
            try:
                return _checked(request, handler(_with(request, arguments)))
            except GraphBubbleUp as pause:
                raise _Paused from pause

        call = self._call(request)
        try:
            return _with_notice(call.run(run), call, request)
        except (NotRun, Pending, _Paused) as error:
            return _message(request, error)

    async def wrap_async(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        async def run(arguments: Arguments) -> Any:
            try:
                return _checked(request, await handler(_with(request, arguments)))
            except GraphBubbleUp as pause:
                raise _Paused from pause

        call = self._call(request)
        try:
            return _with_notice(await call.run_async(run), call, request)
        except (NotRun, Pending, _Paused) as error:
            return _message(request, error)

    def _call(self, request: ToolCallRequest) -> GatedCall[Any]:
        state, call, config = request.state, request.tool_call, request.runtime.config
        held = state.get(self._key) if isinstance(state, dict) else getattr(state, self._key, state)
        messages = convert_to_messages(held) if isinstance(held, list) and not _are_calls(held) else []
        # The message that makes this call is the proposal, not what came before it.
        ours = max(
            (at for at, it in enumerate(messages) if call["id"] in _call_ids(it)), default=len(messages)
        )
        seen = {"conversation": messages[:ours] or None, "thread": thread_of(config)}
        gated = self.gate.call(call["name"], call["args"], request, **seen)
        running = config.get("configurable", {})
        if not running.get("__pregel_checkpointer"):
            return gated
        # The namespace ends with the task's id, which a resumed run has again.
        gated.known_as([running.get("checkpoint_ns"), call["id"]], may_repeat=_is_answered(running))
        # A node starts afresh after an interrupt, and the results of its other calls would be lost.
        is_alone = self._has_task_per_call or [len(_call_ids(it)) for it in messages[ours : ours + 1]] == [1]
        if is_alone and self._patience is not None:
            gated.options |= {"patience": self._patience, "timeout": self._paused_timeout}
        return gated


def _is_answered(running: dict[str, Any]) -> bool:
    """The run was resumed with a value, as it is after a tool's own interrupt."""
    pad = running.get("__pregel_scratchpad")
    return bool(pad and (pad.resume or pad.get_null_resume(False) is not None))


def _with_notice(result: Any, call: GatedCall[Any], request: ToolCallRequest) -> Any:
    if not call.notice:
        return result
    if isinstance(result, ToolMessage) and result.tool_call_id == request.tool_call["id"]:
        content = result.content
        told = f"{call.notice}\n{content}" if isinstance(content, str) else [_text(call.notice), *content]
        return result.model_copy(update={"content": told})
    if isinstance(result, Command):
        return replace(result, update=_with_notice(result.update, call, request))
    if isinstance(result, dict) and "tool_call_id" in result:
        return _with_notice(convert_to_messages([result])[0], call, request)
    if isinstance(result, dict):
        return {name: _with_notice(it, call, request) for name, it in result.items()}
    if isinstance(result, list) and any(isinstance(it, BaseMessage | Command | dict) for it in result):
        return [_with_notice(it, call, request) for it in result]
    return result


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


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
    while isinstance(error, Pending):  # only the gate decides, so no resume value lets the call go on
        interrupt({"gate": "pending", "proposal_id": error.id, "tool": call["name"], "args": call["args"]})
    return ToolMessage(str(error), name=call["name"], tool_call_id=call["id"], status="error")
