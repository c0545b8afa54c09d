"""For the OpenAI Agents SDK."""

import copy
import inspect
import json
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
    ToolTimeoutError,
    UserError,
    get_current_trace,
)
from agents.lifecycle import AgentHooksBase
from agents.tool import default_tool_timeout_error_message, invoke_function_tool
from agents.tool_context import ToolContext

from gate.client import AsyncClient, Client
from gate.client.endings import DECIDE_SECONDS
from gate.client.responses import tool_name
from gate.client.tools import More, NotRun, ToolError, ToolGate, ToolRaised
from gate.messages.content import read_arguments

__all__ = ["gated"]


def gated(
    client: Client | AsyncClient,
    agent: Agent[Any],
    *,
    proposal: More = None,
    timeout: float | None = DECIDE_SECONDS,
) -> Agent[Any]:
    """A copy whose function and MCP tools pass the gate, as do those of the agents that it hands over to."""
    return _gated_agent(ToolGate(client, proposal, timeout), agent, {})


class _Listening(AgentHooks[Any]):
    """Notes what the model was last given, since a tool's context has only the run's first input."""

    def __init__(self, others: AgentHooks[Any] | None) -> None:
        self._others = others
        self._inputs: dict[int, list[Any]] = {}
        for name in vars(AgentHooksBase) if others else ():
            if name.startswith("on_") and name != "on_llm_start":
                setattr(self, name, getattr(others, name))

    def conversation(self, context: ToolContext[Any]) -> list[Any] | None:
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


def _gated_agent(gate: ToolGate, agent: Agent[Any], made: dict[int, tuple[Any, Agent[Any]]]) -> Agent[Any]:
    if id(agent) in made:  # hand-offs may form a cycle
        return made[id(agent)][1]
    for tool in agent.tools:
        _checked(tool)
    listening = _Listening(agent.hooks)

    class Gated(type(agent)):  # type: ignore[misc]
        async def get_all_tools(self, run_context: Any) -> list[Tool]:
            return [
                _gated_tool(gate, _checked(it), listening) for it in await super().get_all_tools(run_context)
            ]

    def onwards(target: Any) -> Any:
        if not isinstance(target, Handoff):
            return _gated_agent(gate, target, made)

        async def hand_over(context: Any, arguments: str) -> Agent[Any]:
            return _gated_agent(gate, await target.on_invoke_handoff(context, arguments), made)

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
        trace = get_current_trace()
        thread = (context.run_config and context.run_config.group_id) or (trace and trace.trace_id)
        seen = {
            "conversation": listening.conversation(context),
            "thread": None if thread == "no-op" else thread,
        }
        try:
            call = gate.call(name, arguments, context, **seen)
            return await call.run_async(lambda released: _run_in_time(tool, context, json.dumps(released)))
        except NotRun as refusal:
            return str(refusal)

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    twin.timeout_seconds = None  # it limits the tool, and not the wait for its review
    return twin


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
