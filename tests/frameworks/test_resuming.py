"""A review outlives the agent's process, and its release still runs once."""

import os
import signal
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from gate.client import Decision, Pending
from gate.frameworks.langchain import GateMiddleware
from gate.frameworks.langgraph import gated_tools
from tests.frameworks.scripts import (
    MORE,
    QUESTION,
    THREAD,
    ChatModel,
    calling,
    graph_of,
    openai_agents,
    pydantic,
)
from tests.server.served import Served
from tests.support.kafka import ROOT

SMALL, LARGE = ({"resource": "cart/1", "amount": it} for it in (5, 500))


@pytest.fixture
def ran():
    return []


@pytest.fixture
def credit(ran):
    def credit(resource: str, amount: int) -> str:
        """Credits a cart."""
        ran.append(amount)
        return "credited"

    return credit


def approve(gate, open_client):
    open_client(gate, "ana").review(Decision.model_validate(gate.on("human")[-1]), "approve")


@pytest.mark.parametrize("is_middleware", [True, False])
def test_a_review_interrupts_the_graph_and_only_the_gate_ends_it(
    gate, open_client, credit, ran, is_middleware
):
    saver, model = InMemorySaver(), ChatModel(messages=iter([calling(LARGE), "Done."]))

    def process():
        client, options = open_client(gate), {"proposal": MORE, "interrupt_after": 0.2}
        if is_middleware:
            return create_agent(
                model, [credit], middleware=[GateMiddleware(client, **options)], checkpointer=saver
            )
        return graph_of(model, gated_tools(client, [credit], **options), saver)

    first = process()
    [pause] = first.invoke(QUESTION, THREAD)["__interrupt__"]
    [case] = gate.on("human")
    assert pause.value["proposal_id"] == case["proposal_id"] and "deadline" not in case["proposal"]
    assert process().invoke(Command(resume="approve"), THREAD)["__interrupt__"] and not ran
    approve(gate, open_client)
    assert first.invoke(None, THREAD)["messages"][-1].text == "Done."
    assert (ran, len(gate.on("human")), gate.effects(), gate.on("dead-letter")) == (
        [500],
        1,
        ["confirmed"],
        [],
    )


def test_the_calls_beside_a_held_one_do_not_run_again(gate, open_client, credit, ran):
    model = ChatModel(messages=iter([calling(SMALL, LARGE), "Done."]))
    middleware = [GateMiddleware(open_client(gate), proposal=MORE, interrupt_after=1)]
    agent = create_agent(model, [credit], middleware=middleware, checkpointer=InMemorySaver())
    assert agent.invoke(QUESTION, THREAD)["__interrupt__"]
    approve(gate, open_client)
    agent.invoke(None, THREAD)
    assert ran == [5, 500]


def test_a_tools_own_interrupt_still_works_in_another_process(gate, open_client):
    def credit(resource: str, amount: int) -> str:
        """Credits a cart."""
        return interrupt("Sure?")

    saver, model = InMemorySaver(), ChatModel(messages=iter([calling(SMALL), "Done."]))
    first, second = (
        graph_of(model, gated_tools(open_client(gate), [credit], proposal=MORE), saver) for _ in "12"
    )
    assert first.invoke(QUESTION, THREAD)["__interrupt__"][0].value == "Sure?"
    assert second.invoke(Command(resume="yes"), THREAD)["messages"][2].text == "yes"


@pytest.mark.parametrize("run", [openai_agents, pydantic])
def test_a_run_that_is_replayed_finds_its_call_and_does_not_repeat_it(gate, open_client, credit, ran, run):
    run(open_client(gate), credit, SMALL, "Hello.")
    assert "may have taken effect" in run(open_client(gate), credit, SMALL, "Hello.")[1]
    assert ran == [5]


def test_a_call_that_was_cancelled_is_proposed_again(gate, open_client, credit):
    def call():
        with pytest.raises(Pending) as pending:
            open_client(gate).guard(call_id="c", patience=0.2, proposal=MORE)(credit)(**LARGE)
        return pending.value.id

    open_client(gate).cancel(first := call())
    assert call() != first and len(gate.on("human")) == 2


AGENT = """
import sys
from langgraph.checkpoint.memory import InMemorySaver, PersistentDict
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from gate.client import Client
from gate.frameworks.langgraph import gated_tools

parts = []

def stored(*args):
    parts.append(PersistentDict(*args, filename=f"{sys.argv[1]}/{len(parts)}"))
    return parts[-1]

saver = InMemorySaver(factory=stored)

def credit(resource: str, amount: int) -> str:
    "Credits a cart."
    return f"credited {amount}"

def more(request):
    for it in parts:
        it.sync()
    return {"family": "chat", "confidence": 0.99}

graph = StateGraph(MessagesState).add_node("tools", gated_tools(Client.http(), [credit], proposal=more, interrupt_after=None))
given = {"messages": [AIMessage("", tool_calls=[{"id": "c", "name": "credit", "args": {"resource": "cart/1", "amount": 500}}])]}
if sys.argv[2] == "resume":
    given = None
    for it in parts:
        it.load()
graph = graph.add_edge(START, "tools").compile(saver)
print(graph.invoke(given, {"configurable": {"thread_id": "t"}}, durability="sync")["messages"][-1].text)
"""  # noqa: E501


def test_kill_an_agent_during_a_review_approve_and_resume(tmp_path):
    with Served(tmp_path / "gate") as server:
        command, options = (
            [sys.executable, "-c", AGENT, tmp_path],
            {"env": server.variables("bot"), "cwd": ROOT},
        )
        with subprocess.Popen([*command, "start"], **options) as agent:
            try:
                [case] = server.work("first", "human", "wait=30")
            finally:
                os.kill(agent.pid, signal.SIGKILL)
        assert server.review(case).status == 200
        resumed = subprocess.run([*command, "resume"], **options, capture_output=True, text=True, timeout=120)
        assert resumed.stdout == "credited 500\n", resumed.stderr
        assert [it["route"] for it in server.receipts(kind="decision")] == ["human", "answer"]
