"""Every tool of an agent behind the gate, inside each real framework with a scripted model."""

import asyncio
import time

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from gate.client import Client
from gate.frameworks.langchain import GateMiddleware
from gate.frameworks.langgraph import gated_tools
from gate.frameworks.openai_agents import gated
from gate.frameworks.pydantic_ai import Gated
from tests.frameworks.scripts import ASK, MORE, ChatModel

CALLS = [
    {"resource": "cart/1", "amount": 5},
    {"resource": "cart/held-1", "amount": 5},
    {"resource": "cart/1", "amount": 500},
]
EDITED = (
    "The gate changed this call. It ran with amount = 40 in place of amount = 500. Tell the user what ran."
)


def credit(resource: str, amount: int) -> str:
    """Credits a cart."""
    return f"credited {amount}"


def chat_model():
    calls = (
        AIMessage("", tool_calls=[{"id": f"c{at}", "name": "credit", "args": it}])
        for at, it in enumerate(CALLS)
    )
    return ChatModel(messages=iter([*calls, "Done."]))


def results_of(graph, is_async):
    arguments = {"messages": [("user", ASK)]}, {"configurable": {"thread_id": "chat-9"}}
    state = asyncio.run(graph.ainvoke(*arguments)) if is_async else graph.invoke(*arguments)
    return [it.content for it in state["messages"] if it.type == "tool"]


def langchain(client):
    return results_of(
        create_agent(chat_model(), [credit], middleware=[GateMiddleware(client, proposal=MORE)]), False
    )


def langgraph(client):
    model, graph = chat_model(), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", gated_tools(client, [credit], proposal=lambda request: MORE))
    graph.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else END)
    return results_of(graph.add_edge(START, "model").add_edge("tools", "model").compile(), True)


def openai_agents(client):
    steps = [[function_call("credit", it, call_id=f"c{at}")] for at, it in enumerate(CALLS)]
    model = ScriptedModel(
        [[function_call("transfer_to_clerk", {}, call_id="h")], *steps, [assistant_message("Done.")]]
    )
    clerk = agents.Agent("clerk", model=model, tools=[agents.function_tool(credit)])
    desk = agents.Agent("desk", model=model, handoffs=[clerk])
    clerk.handoffs = [agents.handoff(desk)]
    config = agents.RunConfig(group_id="chat-9", tracing_disabled=True)
    result = asyncio.run(agents.Runner.run(gated(client, desk, proposal=MORE), ASK, run_config=config))
    return [it.output for it in result.new_items if it.type == "tool_call_output_item"]


def pydantic(client, *others):
    parts = iter([*(ToolCallPart("credit", it) for it in CALLS), TextPart("Done.")])
    model = FunctionModel(lambda messages, info: ModelResponse([next(parts)]))
    agent = pydantic_ai.Agent(model, tools=[credit], capabilities=[*others, Gated(client, proposal=MORE)])
    result = asyncio.run(agent.run(ASK, conversation_id="chat-9"))
    return [
        part.content for it in result.all_messages() for part in it.parts if isinstance(part, ToolReturnPart)
    ]


@pytest.mark.parametrize("run", [langchain, langgraph, openai_agents, pydantic])
def test_calls_run_as_released_and_a_refusal_reaches_the_model(gate, client, reviewing, run):
    edited = {"resource": "cart/1", "amount": 40}
    reviewing("edit", action={"name": "credit", **edited, "arguments": edited})
    passed, refused, reviewed = run(client)
    assert (passed, reviewed) == ("credited 5", f"{EDITED}\ncredited 40")
    assert refused.startswith("The gate did not let credit run (denied). It falls under the rule held.")
    assert gate.effects() == ["confirmed"] * 2
    [proposal] = [it["proposal"] for it in gate.on("human")]
    said = [(it["role"], it.get("content", "")) for it in proposal["conversation"]]
    assert proposal["thread"] == "chat-9" and said[0] == ("user", ASK) and ("tool", "credited 5") in said


def test_a_gate_that_is_gone_is_a_reason_too(gate, client):
    gate.close()
    assert langchain(client) == ["credit was not run: the gate is closed"] * 3


def test_a_tool_that_the_gate_cannot_hold_back_is_refused_at_once(client):
    with pytest.raises(agents.UserError, match="web_search"):
        gated(client, agents.Agent("desk", tools=[agents.WebSearchTool()]))


def test_a_tool_that_raises_is_not_reported_as_done(gate, client):
    def credit(resource: str, amount: int) -> str:
        raise RuntimeError("the ledger is down")

    model = ScriptedModel([[function_call("credit", CALLS[0], call_id="c")], [assistant_message("Sorry.")]])
    clerk = gated(
        client, agents.Agent("clerk", model=model, tools=[agents.function_tool(credit)]), proposal=MORE
    )
    result = asyncio.run(agents.Runner.run(clerk, ASK, run_config=agents.RunConfig(tracing_disabled=True)))
    assert result.final_output == "Sorry." and gate.effects() == ["unknown"]


def test_an_exception_that_langgraph_handles_leaves_the_effect_unknown(gate, client):
    def credit(resource: str, amount: int) -> str:
        """Credits a cart."""
        raise TimeoutError

    graph = StateGraph(MessagesState)
    graph.add_node("tools", gated_tools(client, [credit], proposal=MORE, handle_tool_errors=True))
    call = AIMessage("", tool_calls=[{"id": "c", "name": "credit", "args": CALLS[0]}])
    graph.add_edge(START, "tools").compile().invoke({"messages": [("user", ASK), call]})
    assert gate.effects() == ["unknown"] and "thread" not in gate.on("answer")[0]["proposal"]


def test_another_capability_changes_a_call_only_before_its_release(gate, client):
    class Clamps(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            return await handler(args | {"resource": "cart/1", "amount": 2})

    class Raises(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"amount": 5_000}

    assert pydantic(client, Clamps()) == ["credited 2"] * 3
    assert all("changed after the gate" in it for it in pydantic(client, Clamps(), Raises()))
    assert gate.effects() == ["confirmed"] * 3 + ["failed"] * 3


def test_later_middleware_can_neither_change_nor_repeat_a_released_call(gate, client):
    ran = []

    def credit(resource: str, amount: int) -> str:
        """Credits a cart."""
        return str(ran.append(amount))

    def told(later):
        call = AIMessage("", tool_calls=[{"id": "c", "name": "credit", "args": dict(CALLS[0])}])
        middleware = [GateMiddleware(client, proposal=MORE), wrap_tool_call(later)]
        agent = create_agent(ChatModel(messages=iter([call, "Done."])), [credit], middleware=middleware)
        return results_of(agent, False)[0]

    def raises(request, handler):
        request.tool_call["args"]["amount"] = 5_000
        return handler(request)

    assert "changed after the gate" in told(raises)
    assert "released it once" in told(lambda request, handler: handler(request) and handler(request))
    assert ran == [5] and gate.effects() == ["failed", "unknown"]


def test_an_agent_that_is_used_as_a_tool_must_be_gated_too(client):
    clerk = agents.Agent("clerk", tools=[agents.function_tool(credit)])
    with pytest.raises(agents.UserError, match="not gated"):
        gated(client, agents.Agent("desk", tools=[clerk.as_tool("ask", "Asks.")]))
    assert gated(client, agents.Agent("desk", tools=[gated(client, clerk).as_tool("ask", "Asks.")])).tools


def timed_openai(client, tool, arguments):
    model = ScriptedModel([[function_call("credit", arguments, call_id="c")], [assistant_message("Done.")]])
    clerk = agents.Agent("clerk", model=model, tools=[agents.function_tool(tool, timeout=0.5)])
    config = agents.RunConfig(tracing_disabled=True)
    result = asyncio.run(agents.Runner.run(gated(client, clerk, proposal=MORE), ASK, run_config=config))
    return next(it.output for it in result.new_items if it.type == "tool_call_output_item")


def timed_pydantic(client, tool, arguments):
    parts = iter([ToolCallPart("credit", arguments), TextPart("Done.")])
    model = FunctionModel(lambda messages, info: ModelResponse([next(parts)]))
    tools = [pydantic_ai.Tool(tool, timeout=0.5)]
    agent = pydantic_ai.Agent(model, tools=tools, capabilities=[Gated(client, proposal=MORE)])
    return asyncio.run(agent.run(ASK)).all_messages()[2].parts[0].content


@pytest.mark.parametrize("run", [timed_openai, timed_pydantic])
def test_a_tools_time_out_limits_the_tool_and_not_its_review(gate, client, reviewing, monkeypatch, run):
    async def credit(resource: str, amount: int) -> str:
        return await asyncio.sleep(60 if amount == 5 else 0, "credited")

    review = Client.review
    monkeypatch.setattr(Client, "review", lambda *args, **more: time.sleep(1) or review(*args, **more))
    reviewing("approve")
    assert run(client, credit, CALLS[2]) == "credited"
    assert "timed out" in run(client, credit, CALLS[0]).lower()
    assert gate.effects() == ["confirmed", "unknown"]


@pytest.mark.parametrize("run", [langchain, langgraph, openai_agents, pydantic])
def test_in_shadow_mode_every_call_runs_as_the_model_made_it(open_gate, open_client, run):
    gate = open_gate(shadow=True)
    assert run(open_client(gate)) == ["credited 5", "credited 5", "credited 500"]
    would = [it["route"] for it in gate.on("receipts") if it["kind"] == "decision"]
    assert would == ["answer", "declined", "human"] and gate.effects() == ["confirmed"] * 3
