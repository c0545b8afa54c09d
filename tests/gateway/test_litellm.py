"""The unchanged OpenAI SDK, through the real LiteLLM with the files that we ship, to a scripted model."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import openai
import pytest

from tests.gateway.litellm import LiteLLM
from tests.gateway.model import Model, call
from tests.gateway.shop import ASKING, POLICY, after, denied, granted, held
from tests.server.served import Served
from tests.support.kafka import wait_until

pytestmark = pytest.mark.gateway
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

NAMES = ("get_order", "refund", "ship", "close_account")
TOOLS = [{"type": "function", "function": {"name": it, "parameters": {"type": "object"}}} for it in NAMES]
PLAIN = {
    "guardrail": "generic_guardrail_api",
    "mode": ["pre_call", "post_call"],
    "api_base": "os.environ/GATE_URL",
    "api_key": "os.environ/GATE_TOKEN",
}


class Got(NamedTuple):
    text: str
    arguments: str
    error: str | None


@pytest.fixture(scope="module")
def model():
    with Model() as model:
        yield model


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("gate"), POLICY) as served:
        yield served


@pytest.fixture(scope="module")
def live(gate, model):
    """A request can also ask for the guardrail `plain`, which has LiteLLM's defaults."""
    plain = [{"guardrail_name": "plain", "litellm_params": PLAIN}]
    with LiteLLM(
        gate.folder / "live", "gate.yaml", model, gate.url, gate.tokens["bot"], guardrails=plain
    ) as it:
        yield it


@pytest.fixture(scope="module")
def watching(gate, model):
    with LiteLLM(gate.folder / "watching", "shadow.yaml", model, gate.url, gate.tokens["other-bot"]) as it:
        yield it


def ask(proxy, stream, messages=ASKING, seen=None, **more):
    """All that reached the client, and its error."""
    seen, error = [] if seen is None else seen, None
    try:
        reply = proxy.client.chat.completions.create(
            **{"model": "scripted", "messages": messages, "tools": TOOLS, "stream": stream} | more
        )
        for it in reply if stream else [reply]:
            seen.extend(choice.delta if stream else choice.message for choice in it.choices)
    except openai.APIError as raised:
        error = str(raised)
    arguments = (made.function.arguments or "" for it in seen for made in it.tool_calls or ())
    assert error is None or not any(it.content or it.tool_calls for it in seen), seen
    return Got("".join(it.content or "" for it in seen), "".join(arguments), error)


def passed(made, text=""):
    return Got(text, made["function"]["arguments"], None)


def last_decision(gate):
    return gate.receipts(kind="decision")[-1]


@both_ways
def test_a_granted_call_and_an_answer_pass(live, gate, model, stream):
    model.says("Let me look.", made := granted())
    assert ask(live, stream) == passed(made, "Let me look.")
    assert {"action": "get_order", "route": "answer"}.items() <= last_decision(gate).items()

    before = len(gate.receipts(kind="decision"))
    model.says(text := "Your order is on its way, and should be with you soon.")
    assert ask(live, stream) == Got(text, "", None)
    assert len(gate.receipts(kind="decision")) == before + 1


@both_ways
def test_a_denied_call_never_reaches_the_client_nor_does_what_came_with_it(live, gate, model, stream):
    model.says("I am closing the account now.", granted(), denied())
    got = ask(live, stream)
    assert "did not let close_account run (denied)" in got.error and "hidden-4711" not in got.error
    released = gate.receipts(kind="decision")[-2]
    wait_until(
        lambda: gate.receipts(decision_id=released["decision_id"], status="failed"), lambda: "its effect"
    )


def test_a_stream_that_breaks_off_is_gated_too(live, model):
    model.says(None, denied(), has_end=False)
    assert ask(live, True).error


@both_ways
@pytest.mark.parametrize("verdict", ["approve", "reject", "edit"])
def test_a_held_call_waits_for_its_review(live, gate, model, stream, verdict):
    model.says("I will refund that.", made := held())
    edit = {"action": {"name": "refund", "amount": 9, "arguments": {"order_id": "K7", "amount": 9}}}
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, live, stream, seen=(seen := []))
        [review] = gate.work("first", "human")
        assert review["proposal"]["conversation"] == ASKING
        assert not asking.done() and not seen
        assert gate.review(review, verdict, **(edit if verdict == "edit" else {})).status == 200
        if verdict == "edit":  # no grant covers the edit either
            gate.review(*gate.work("second", "human"), who="second")
        got = asking.result()
    if verdict == "approve":
        assert got == passed(made, "I will refund that.")
    else:
        assert {"reject": "(rejected)", "edit": '"amount":9'}[verdict] in got.error


def test_a_review_does_not_outlast_its_client(live, gate, model):
    model.says(None, held())
    assert "(expired)" in ask(live, False, timeout=4).error

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, live, True, timeout=3, extra_headers={"x-stainless-read-timeout": "600"})
        [review] = gate.work("first", "human")
        assert "timed out" in asking.result().error
    assert gate.fetch(review["proposal_id"], wait=10).body["reason"] == "cancelled"


@both_ways
def test_a_later_result_reports_the_effect_and_is_a_fact(live, gate, model, stream):
    model.says(None, look := granted())
    assert ask(live, stream, user="customer-1") == passed(look)
    first = last_decision(gate)

    model.says(None, refund := call("refund", order_id="K7", amount=30))
    assert ask(live, stream, after(look, '{"total": 30}'), user="customer-1") == passed(refund)
    assert [it["status"] for it in gate.receipts(kind="effect", decision_id=first["decision_id"])] == [
        "confirmed"
    ]
    assert last_decision(gate)["thread"] == first["thread"] and first["subject"]


def test_a_session_is_a_thread(live, gate, model):
    model.says("Hello.")
    ask(live, False, extra_headers={"x-litellm-session-id": "chat-9"})
    assert last_decision(gate)["thread"] == "chat-9"


@both_ways
def test_litellms_defaults_cannot_hold_so_the_model_is_not_even_asked(live, model, stream):
    model.says(None, granted())
    got = ask(live, stream, extra_body={"guardrails": ["plain"]})
    assert "streaming_buffer_until_moderated: true" in got.error and not model.requests


def test_tools_whose_calls_the_gate_would_not_see_do_not_reach_the_model(live, model):
    model.says("Hello.")
    assert "type 'custom'" in ask(live, False, tools=[{"type": "custom", "custom": {"name": "run"}}]).error
    assert not model.requests
    assert not ask(live, False, tools=openai.omit, functions=[TOOLS[3]["function"]]).error
    assert "close_account" not in json.dumps(model.requests)


@both_ways
@pytest.mark.parametrize("path", ["/responses", "/messages"])
def test_the_apis_of_responses_and_of_anthropic_are_gated_too(live, gate, model, path, stream):
    schema = {"type": "object"}
    body = {
        "/responses": {
            "input": "Please help.",
            "tools": [{"type": "function", "name": it, "parameters": schema} for it in NAMES],
        },
        "/messages": {
            "messages": ASKING,
            "max_tokens": 100,
            "tools": [{"name": it, "input_schema": schema} for it in NAMES],
        },
    }[path] | {"model": "scripted", "stream": stream}

    def post(**more):
        try:
            return live.client.post(path, body=body | more, cast_to=str)
        except openai.APIStatusError as error:
            return error.response.text

    model.says("Closing.", denied())
    assert "(denied)" in (text := post()) and "Closin" not in text and "4711" not in text, text

    model.says(None, made := granted())
    assert made["id"] in post()
    released, arguments = last_decision(gate), made["function"]["arguments"]
    model.says("Sorry.")
    use = {"type": "tool_use", "id": made["id"], "name": "get_order", "input": json.loads(arguments)}
    result = {"type": "tool_result", "tool_use_id": made["id"], "content": "Error: no such order"}
    items = [
        {"type": "function_call", "call_id": made["id"], "name": "get_order", "arguments": arguments},
        {"type": "function_call_output", "call_id": made["id"], "output": "Error: no such order"},
    ]
    turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    assert "Sorry." in post(
        **{"input": ASKING + items} if path == "/responses" else {"messages": ASKING + turns}
    )
    assert [it["status"] for it in gate.receipts(kind="effect", decision_id=released["decision_id"])] == [
        "failed"
    ]


@both_ways
def test_shadow_mode_holds_nothing_back_and_writes_one_receipt(watching, gate, model, stream):
    before = len(gate.receipts(kind="decision"))
    model.says(text := "I am closing the account now, as you have asked me to.", made := denied())
    assert ask(watching, stream) == passed(made, text)
    [receipt] = gate.receipts(kind="decision")[before:]
    assert (receipt["shadow"], receipt["route"], receipt["reason"]) == (True, "declined", "denied")


def test_in_shadow_mode_a_stream_flows_as_it_comes(watching, model):
    model.says("This arrives before the model has finished.")
    model.may_finish.clear()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, watching, True, seen=(seen := []))
        wait_until(lambda: any(it.content for it in seen), lambda: "the first piece", 30)
        model.may_finish.set()
        assert asking.result().error is None


def test_with_the_gate_down_nothing_passes_unless_it_only_watched(live, watching, gate, model):
    model.says(None, made := held())
    with ThreadPoolExecutor() as pool:
        asking = [pool.submit(ask, live, it) for it in (False, True)]
        for _ in asking:
            assert gate.work("first", "human", "wait=30&limit=1")
        gate.kill()
        assert all(it.result().error for it in asking)
    try:
        model.says(None, made := granted())
        assert ask(live, False).error and ask(live, True).error and not model.requests
        assert ask(watching, False) == ask(watching, True) == passed(made)
    finally:
        gate.start()
