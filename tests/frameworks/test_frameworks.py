"""Guarded tools with a context parameter, inside the real frameworks."""

import threading
from dataclasses import dataclass
from typing import Annotated

import mcp
import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from mcp.server.mcpserver import Context, MCPServer
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel as ScriptedModel


def guard(client, thread, **options):
    def proposal(arguments):
        return {"confidence": 0.99, "thread": thread(arguments), "metadata": dict(arguments)}

    return client.guard(name="credit", resource="cart/1", family="chat", proposal=proposal, **options)


def assert_released(gate, thread, amount):
    [proposal] = [it["proposal"] for it in gate.on("answer")]
    assert (proposal["thread"], proposal["action"]["arguments"]) == (thread, {"amount": amount})
    assert proposal["metadata"] == {"amount": amount, "gate.guarded": True}
    assert gate.effects() == ["confirmed"]


@pytest.mark.parametrize("unseen", [[], ["ctx"]])
async def test_pydantic_ai(gate, client, unseen):
    agent = Agent(ScriptedModel(), deps_type=str)

    @agent.tool
    @guard(client, lambda it: it["ctx"].deps, unseen=unseen)
    def credit(ctx: RunContext[str], amount: int) -> str:
        return f"credited in {ctx.deps}"

    assert "credited in chat-9" in (await agent.run("Credit me.", deps="chat-9")).output
    assert_released(gate, "chat-9", 0)


async def test_mcp(gate, client):
    server = MCPServer("shop")

    @server.tool()
    @guard(client, lambda it: it["ctx"].mcp_server.name)
    async def credit(amount: int, ctx: Context | None = None) -> str:
        return f"credited by {ctx.mcp_server.name}"

    async with mcp.Client(server) as session:
        assert (await session.call_tool("credit", {"amount": 5})).content[0].text == "credited by shop"
    assert_released(gate, "shop", 5)


def test_langgraph(gate, client):
    @tool
    @guard(client, lambda it: it.get("config")["configurable"]["thread_id"], unseen=["call"])
    def credit(
        amount: int, runtime: ToolRuntime, config: RunnableConfig, call: Annotated[str, InjectedToolCallId]
    ) -> str:
        """Credits the cart."""
        return f"{runtime.tool_call_id} {call}"

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([credit])).add_edge(START, "tools").compile()
    asked = AIMessage("", tool_calls=[{"id": "c1", "name": "credit", "args": {"amount": 5}}])
    state = graph.invoke({"messages": [asked]}, {"configurable": {"thread_id": "chat-9"}})
    assert state["messages"][-1].content == "c1 c1"
    assert_released(gate, "chat-9", 5)


@dataclass
class Session:
    lock: type(threading.Lock())
    parent: "Undefined"  # noqa: F821


@pytest.mark.parametrize("annotation", [Session, "Undefined", object])
def test_an_unknown_context_names_the_remedy(gate, client, annotation):
    def credit(session: annotation, amount: int): ...

    with pytest.raises(TypeError, match=r"unseen=\['session'\]"):
        client.guard()(credit)(Session(threading.Lock(), None), 5)
    assert not gate.log
