"""One agent in each real framework, whose model makes the given calls and then gives the given answer."""

import asyncio

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from gate.frameworks.langchain import GateMiddleware
from gate.frameworks.langgraph import gated_answers, gated_tools
from gate.frameworks.openai_agents import gated
from gate.frameworks.pydantic_ai import Gated

ASK, MORE = "Credit my cart.", {"family": "chat", "confidence": 0.99}
THREAD = {"configurable": {"thread_id": "chat-9"}}
QUESTION = {"messages": [("user", ASK)]}


class ChatModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(*calls):
    return AIMessage(
        "", tool_calls=[{"id": f"c{at}", "name": "credit", "args": it} for at, it in enumerate(calls)]
    )


def graph_of(model, tools, checkpointer=None):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", tools)
    graph.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else END)
    return graph.add_edge(START, "model").add_edge("tools", "model").compile(checkpointer)


# Each returns the answer, and all that the framework keeps of the run.


def langchain(client, tool, call, answer):
    model = ChatModel(messages=iter([calling(call), answer]))
    agent = create_agent(model, [tool], middleware=[GateMiddleware(client, answers=True, proposal=MORE)])
    state = asyncio.run(agent.ainvoke(QUESTION, THREAD))
    return state["messages"][-1].text, repr(state)


def langgraph(client, tool, call, answer):
    model = gated_answers(client, ChatModel(messages=iter([calling(call), answer])), proposal=MORE)
    state = graph_of(model, gated_tools(client, [tool], proposal=MORE)).invoke(QUESTION, THREAD)
    return state["messages"][-1].text, repr(state)


def openai_agents(client, tool, call, answer):
    model = ScriptedModel([[function_call("credit", call, call_id="c0")], [assistant_message(answer)]])
    clerk = agents.Agent("clerk", model=model, tools=[agents.function_tool(tool)])
    config, session = agents.RunConfig(group_id="chat-9", tracing_disabled=True), agents.SQLiteSession("s")

    async def run():
        agent = gated(client, clerk, answers=True, proposal=MORE)
        result = await agents.Runner.run(agent, ASK, run_config=config, session=session)
        return result.final_output, repr([result.to_input_list(), await session.get_items()])

    try:
        return asyncio.run(run())
    finally:
        session.close()


def pydantic(client, tool, call, answer):
    parts = iter([ToolCallPart("credit", call, "c0"), TextPart(answer)])
    model = FunctionModel(lambda messages, info: ModelResponse([next(parts)]))
    agent = pydantic_ai.Agent(model, tools=[tool], capabilities=[Gated(client, answers=True, proposal=MORE)])
    result = asyncio.run(agent.run(ASK, conversation_id="chat-9"))
    return result.output, repr(result.all_messages())


FRAMEWORKS = [langchain, langgraph, openai_agents, pydantic]
