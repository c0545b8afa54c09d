"""For the OpenAI Agents SDK."""

import copy
import inspect
import json
import traceback
import weakref
from dataclasses import fields, replace
from functools import partial
from typing import Any

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    Handoff,
    ModelBehaviorError,
    Tool,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    ToolTimeoutError,
    UserError,
    get_current_trace,
)
from agents.lifecycle import AgentHooksBase
from agents.tool import default_tool_timeout_error_message, invoke_function_tool
from agents.tool_context import ToolContext

from gate.client import AsyncClient, Client
from gate.client.answers import AnswerGate, as_data
from gate.client.endings import DECIDE_SECONDS
from gate.client.responses import tool_name
from gate.client.tools import More, NotRun, ToolError, ToolGate, ToolRaised, place_in
from gate.messages.content import read_arguments

__all__ = ["gated"]


def gated(
    client: Client | AsyncClient,
    agent: Agent[Any],
    *,
    answers: bool | str = False,
    proposal: More = None,
    timeout: float | None = DECIDE_SECONDS,
) -> Agent[Any]:
    """A copy whose function and MCP tools pass the gate, as do those of the agents that it hands over to."""
    gate = ToolGate(client, proposal, timeout)
    return _gated_agent(gate, AnswerGate.of(gate, answers), agent, {})


class _Listening(AgentHooks[Any]):
    """Notes what the model was last given, since a tool's context has only the run's first input."""

    def __init__(self, others: AgentHooks[Any] | None, answers: AnswerGate | None) -> None:
        self._others, self._answers = others, answers
        self._inputs: dict[int, list[Any]] = {}
        for name in vars(AgentHooksBase) if others else ():
            if name.startswith("on_") and name not in ("on_llm_start", "on_llm_end"):
                setattr(self, name, getattr(others, name))

    def conversation(self, context: Any) -> list[Any] | None:
        return self._inputs.get(id(context.usage))

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: Any
    ) -> None:
        run = id(context.usage)  # the one thing that all contexts of a run share
        if run not in self._inputs:
            weakref.finalize(context.usage, self._inputs.pop, run, None)
        self._inputs[run] = [{"role": "system", "content": system_prompt}] * bool(system_prompt) + input_items
        if self._others:
            await self._others.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        if self._answers and not any(it.type.endswith("_call") for it in response.output):
            await self._gate_answer(self._answers, context, agent, response.output)
        if self._others:
            await self._others.on_llm_end(context, agent, response)

    async def _gate_answer(self, answers: AnswerGate, context: Any, agent: Any, output: list[Any]) -> None:
        """In place, so that the result, the history and the session all have what was released."""
        said = [it for it in output if it.type == "message"]
        parts = [part for it in said for part in it.content if part.type == "output_text"]
        text, trace = "".join(it.text for it in parts), get_current_trace()
        seen = {
            "conversation": self.conversation(context),
            "thread": _thread(getattr(trace, "group_id", None)),
        }
        if agent.output_type not in (None, str):
            await answers.require_async(as_data(text), context, **seen)
        elif (shown := await answers.text_async(text, context, **seen)) != text:
            for part in parts:
                part.text, part.annotations, part.logprobs = shown if part is parts[-1] else "", [], []


def _thread(group_id: str | None) -> str | None:
    trace = get_current_trace()
    thread = group_id or (trace.trace_id if trace else None)
    return None if thread == "no-op" else thread


def _is_streamed() -> bool:
    """The SDK tells an agent nothing of how it is run."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(it.f_code.co_name == "start_streaming" for it in frames)


def _gated_agent(
    gate: ToolGate, answers: AnswerGate | None, agent: Agent[Any], made: dict[int, tuple[Any, Agent[Any]]]
) -> Agent[Any]:
    if id(agent) in made:  # hand-offs may form a cycle
        return made[id(agent)][1]
    for tool in agent.tools:
        _checked(tool)
    listening = _Listening(agent.hooks, answers)

    class Gated(type(agent)):  # type: ignore[misc]
        async def get_all_tools(self, run_context: Any) -> list[Tool]:
            if answers and _is_streamed():
                raise UserError("a streamed answer would go out before the gate has seen it: use Runner.run")
            return [
                _gated_tool(gate, _checked(it), listening) for it in await super().get_all_tools(run_context)
            ]

    def onwards(target: Any) -> Any:
        if not isinstance(target, Handoff):
            return _gated_agent(gate, answers, target, made)

        async def hand_over(context: Any, arguments: str) -> Agent[Any]:
            return _gated_agent(gate, answers, await target.on_invoke_handoff(context, arguments), made)

        return replace(target, on_invoke_handoff=hand_over)

    twin: Agent[Any] = Gated(**{it.name: getattr(agent, it.name) for it in fields(agent) if it.init})
    made[id(agent)] = agent, twin
    twin.hooks = listening
    twin.handoffs = [onwards(it) for it in agent.handoffs]
    return twin


def _checked(tool: Tool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise UserError(f"the gate cannot hold back {tool.name}, which is no function tool")
    inner = getattr(tool, "_agent_instance", None)
    if inner and (inner.tools or inner.mcp_servers or inner.handoffs) and type(inner.hooks) is not _Listening:
        raise UserError(
            f"{tool.name} is an agent whose tools are not gated: use gated(client, agent).as_tool()"
        )
    return tool


def _gated_tool(gate: ToolGate, tool: FunctionTool, listening: _Listening) -> Tool:
    async def invoke(context: ToolContext[Any], text: str) -> Any:
        try:
            name, arguments = tool_name(tool.name, context.tool_namespace), read_arguments(text or "{}")
            if not isinstance(arguments, dict):
                raise ValueError("is not a JSON object")
        except ValueError as error:
            return f"{tool.name} was not run: the call {error}"
        turns = listening.conversation(context)
        thread = _thread(context.run_config.group_id if context.run_config else None)
        call = gate.call(name, arguments, context, conversation=turns, thread=thread)
        call.known_as([context.tool_call_id, place_in(turns)])
        try:
            result = await call.run_async(lambda released: _run_in_time(tool, context, json.dumps(released)))
        except NotRun as refusal:
            return str(refusal)
        return _with_notice(result, call.notice) if call.notice else result

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    twin.timeout_seconds = None  # it limits the tool, and not the wait for its review
    return twin


def _with_notice(result: Any, notice: str) -> Any:
    parts = list(result) if isinstance(result, list | tuple) else [result]
    if parts and all(map(_is_part, parts)):
        return [ToolOutputText(text=notice), *parts]
    return f"{notice}\n{result}"


def _is_part(value: Any) -> bool:
    kinds = ToolOutputText | ToolOutputImage | ToolOutputFileContent
    return isinstance(value, kinds) or (
        isinstance(value, dict) and value.get("type") in ("text", "image", "file")
    )


async def _run_in_time(tool: FunctionTool, context: ToolContext[Any], text: str) -> Any:
    """A tool that runs out of time may have acted, so its effect is unknown."""
    if tool.timeout_seconds is None:
        return await _run(tool, context, text)
    timed = copy.copy(tool)
    timed.on_invoke_tool, timed.timeout_behavior = partial(_run, tool), "raise_exception"
    try:
        return await invoke_function_tool(function_tool=timed, context=context, arguments=text)
    except ToolTimeoutError as error:
        if tool.timeout_behavior == "raise_exception":
            raise
        usual = default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=tool.timeout_seconds)
        told: Any = tool.timeout_error_function(context, error) if tool.timeout_error_function else usual
        raise ToolRaised(await told if inspect.isawaitable(told) else told) from error


async def _run(tool: FunctionTool, context: ToolContext[Any], text: str) -> Any:
    """The SDK turns an exception into a result, and has no public way to tell the two apart."""
    errors: list[Exception] = []
    invoke: Any = copy.copy(tool.on_invoke_tool)
    if handled := getattr(invoke, "_on_handled_error", None):

        def note(tool: FunctionTool, error: Exception, *more: Any) -> None:
            errors.append(error)
            handled(tool, error, *more)

        invoke._on_handled_error = note
    result = await (invoke if handled else tool.on_invoke_tool)(context, text)
    if errors:  # arguments that do not fit never reach the function
        raise ToolError(result) if isinstance(errors[0], ModelBehaviorError) else ToolRaised(result)
    return result
