"""Final answers behind the gate, inside each real framework."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from pydantic import BaseModel
from pydantic_ai.models.test import TestModel as CannedModel

from gate.client import Declined
from gate.client.answers import WITHHELD
from gate.frameworks.langchain import GateMiddleware
from gate.frameworks.langgraph import gated_answers, gated_tools
from gate.frameworks.openai_agents import gated
from gate.frameworks.pydantic_ai import Gated
from tests.frameworks.scripts import ASK, FRAMEWORKS, MORE, QUESTION, ChatModel, graph_of

TOO_MUCH, CLAIM = {"resource": "cart/1", "amount": 999}, "I have credited 999 euros."
WRONG_SUM = "That makes 12 x 12 = 150."
QUIET = agents.RunConfig(tracing_disabled=True)


def credit(resource: str, amount: int) -> dict:
    """Credits a cart."""
    return {"ok": True}


@pytest.fixture
def gate(open_gate):
    return open_gate(routes={"human": {"cost": 0.5}})


@pytest.fixture
def judging(gate, open_client):
    """Starts a reviewer with one verdict for calls, and another for answers."""

    def start(on_call, on_answer):
        def review(decision):
            verdict, fields = on_call if decision.action else on_answer
            reviewer.review(decision, verdict, **fields)

        reviewer = open_client(gate, "ana")
        reviewer.worker("human")(review)
        reviewer.start()

    return start


def why_held(gate):
    held = [
        it for topic in ("verify", "human", "declined") for it in gate.on(topic) if "text" in it["proposal"]
    ]
    return {found["code"] for it in held for found in it["findings"]}


@pytest.mark.parametrize("run", FRAMEWORKS)
def test_a_claim_of_what_was_rejected_does_not_go_out(gate, client, judging, run):
    judging(("reject", {}), ("reject", {}))
    assert run(client, credit, TOO_MUCH, true := "I could not credit 999 euros.")[0] == true
    answer, kept = run(client, credit, TOO_MUCH, CLAIM)
    assert answer == WITHHELD and CLAIM not in kept and why_held(gate) == {"not_done"}


@pytest.mark.parametrize("run", FRAMEWORKS)
def test_after_an_edit_only_the_new_sum_may_be_claimed(gate, client, judging, run):
    less, mended = TOO_MUCH | {"amount": 50}, "We could give you 50 euros."
    judging(("edit", {"action": {"name": "credit", **less, "arguments": less}}), ("edit", {"text": mended}))
    answer, kept = run(client, credit, TOO_MUCH, CLAIM)
    assert answer == mended and CLAIM not in kept and "amount = 50 in place of amount = 999" in kept
    assert run(client, credit, TOO_MUCH, true := "I have credited 50 euros.")[0] == true


@pytest.mark.parametrize("run", FRAMEWORKS)
def test_no_answer_passes_a_gate_that_is_gone(gate, client, run):
    gate.close()
    assert run(client, credit, TOO_MUCH, "Hello.")[0] == WITHHELD


@pytest.mark.parametrize("run", FRAMEWORKS)
def test_in_shadow_mode_every_answer_goes_out(open_gate, open_client, run):
    assert run(open_client(open_gate(shadow=True)), credit, TOO_MUCH, WRONG_SUM)[0] == WRONG_SUM


@pytest.mark.parametrize("is_middleware", [True, False])
def test_a_graphs_stream_carries_only_what_was_released(client, judging, is_middleware):
    judging(None, ("reject", {}))
    model = ChatModel(messages=iter([WRONG_SUM]))
    if is_middleware:
        graph = create_agent(model, middleware=[GateMiddleware(client, answers="Sorry.", proposal=MORE)])
    else:
        graph = graph_of(
            gated_answers(client, model, proposal=MORE, withheld="Sorry."), gated_tools(client, [])
        )
    assert "".join(it.text for it, _ in graph.stream(QUESTION, stream_mode="messages")) == "Sorry."


async def test_a_run_whose_stream_cannot_be_held_back_is_refused(client):
    heard = []
    clerk = agents.Agent("clerk", model=ScriptedModel([[assistant_message(WRONG_SUM)]]))
    with pytest.raises(agents.UserError, match="streamed"):
        run = agents.Runner.run_streamed(gated(client, clerk, answers=True), ASK, run_config=QUIET)
        async for event in run.stream_events():
            heard.append(event)
    assert "150" not in repr(heard)
    agent = pydantic_ai.Agent(CannedModel(), capabilities=[Gated(client, answers=True)])
    with pytest.raises(pydantic_ai.UserError, match="streamed"):
        async with agent.run_stream(ASK):
            pass


class Reply(BaseModel):
    message: str


def structured_langchain(client, text):
    call = AIMessage("", tool_calls=[{"id": "c", "name": "Reply", "args": {"message": text}}])
    middleware = [GateMiddleware(client, answers=True, proposal=MORE)]
    agent = create_agent(ChatModel(messages=iter([call])), response_format=Reply, middleware=middleware)
    return agent.invoke(QUESTION)["structured_response"]


def structured_openai(client, text):
    model = ScriptedModel([[assistant_message(Reply(message=text).model_dump_json())]])
    agent = gated(client, agents.Agent("clerk", model=model, output_type=Reply), answers=True, proposal=MORE)
    return asyncio.run(agents.Runner.run(agent, ASK, run_config=QUIET)).final_output


def structured_pydantic(client, text):
    model, gate = (
        CannedModel(custom_output_args={"message": text}),
        Gated(client, answers=True, proposal=MORE),
    )
    return asyncio.run(pydantic_ai.Agent(model, output_type=Reply, capabilities=[gate]).run(ASK)).output


@pytest.mark.parametrize("run", [structured_langchain, structured_openai, structured_pydantic])
def test_a_structured_answer_passes_whole_or_raises(client, judging, run):
    judging(None, ("reject", {}))
    assert run(client, "Hello.") == Reply(message="Hello.")
    with pytest.raises(Declined):
        run(client, CLAIM)
