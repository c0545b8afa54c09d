"""Each response is built by the SDK's own type, so a change of its shape fails here."""

from decimal import Decimal

import pytest

from gate.client import Refused, from_anthropic, from_mcp, from_openai
from tests.support.needs import require_module

CARTS = {"resources": {"credit": "cart/{cart}"}}
ARGUMENTS = '{"cart": 7, "amount": 12.50}'
ACTION = {"name": "credit", "resource": "cart/7", "amount": 12.5, "arguments": {"cart": 7, "amount": 12.5}}
TOKENS = [{"token": "x", "bytes": [120], "logprob": it, "top_logprobs": []} for it in (-0.01, -0.3)]


def chat(*messages, finish="stop", logprobs=None):
    require_module("openai")
    from openai.types.chat import ChatCompletion

    choices = [
        {"index": at, "finish_reason": finish, "message": {"role": "assistant", **it}, "logprobs": logprobs}
        for at, it in enumerate(messages)
    ]
    return ChatCompletion(id="c1", object="chat.completion", created=1, model="gpt", choices=choices)


def call(arguments=ARGUMENTS, id="call_0"):
    return {"id": id, "type": "function", "function": {"name": "credit", "arguments": arguments}}


def response(*output, status="completed"):
    require_module("openai")
    from openai.types.responses import Response

    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": status}
    return Response(id="r1", object="response", created_at=1, model="gpt", output=list(output), **settings)


def message(*content, stop="end_turn"):
    require_module("anthropic")
    from anthropic.types import Message

    fields = {"role": "assistant", "stop_reason": stop, "usage": {"input_tokens": 1, "output_tokens": 1}}
    return Message(id="m1", type="message", model="claude", content=list(content), **fields)


def test_a_chat_answer_brings_its_log_probabilities_and_samples(gate, client):
    completion = chat(
        {"content": "Nine."}, {"content": "Nine."}, {"content": "Ten."}, logprobs={"content": TOKENS}
    )
    [proposal] = from_openai(completion)
    assert proposal == {
        "id": "c1",
        "model": "gpt",
        "text": "Nine.",
        "logprobs": [-0.01, -0.3],
        "samples": ["Nine.", "Ten."],
    }
    assert from_openai(completion.model_dump(mode="json")) == [proposal]
    client.propose(**proposal)
    assert gate.on("receipts")[0]["claims"][0]["signals"]["weakest_token"] == pytest.approx(0.7408, abs=1e-4)


def test_each_tool_call_is_ruled_on_and_released_once(client):
    calls = [call(), call('{"cart": "held-1", "amount": "3"}', "call_1")]
    granted, held = from_openai(chat({"tool_calls": calls}, finish="tool_calls"), **CARTS)
    assert (granted["action"], held["action"]["amount"]) == (ACTION, Decimal(3))
    decision = client.decide(**granted, family="chat", confidence=0.99)
    assert (decision.action, decision.proposal["metadata"]) == (ACTION, {"tool_call_id": "call_0"})
    assert client.decide(**held).reason == "denied"
    with pytest.raises(Refused, match="used before"):
        client.decide(**granted, family="chat", confidence=0.99, timeout=60)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"cart": 7', "not JSON"),
        ("[]", "not a JSON object"),
        ('{"cart": 1, "cart": 2}', "twice"),
        ("{}", "'cart' is missing"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        from_openai(chat({"tool_calls": [call(arguments)]}), **CARTS)


def test_what_was_cut_short_or_is_empty_is_not_proposed():
    for adapt, cut in (
        (from_openai, chat({"content": "Do not"}, finish="length")),
        (from_openai, response(status="incomplete")),
        (from_anthropic, message({"type": "text", "text": "Do not"}, stop="max_tokens")),
    ):
        with pytest.raises(ValueError, match="not fit to propose"):
            adapt(cut)
    with pytest.raises(ValueError, match="neither text nor"):
        from_openai(chat({"content": " "}))
    with pytest.raises(ValueError, match="whole chat completion"):
        from_openai({"object": "chat.completion.chunk"})


def test_the_responses_api(client):
    cited = {
        "type": "url_citation",
        "url": "https://shop.example/terms",
        "title": "",
        "start_index": 0,
        "end_index": 1,
    }
    text = {"type": "output_text", "text": "Crediting.", "annotations": [cited], "logprobs": TOKENS}
    shell = {"type": "exec", "command": ["ls"], "env": {}}
    credit, command = from_openai(
        response(
            {"type": "reasoning", "id": "t", "summary": []},
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]},
            {"type": "function_call", "call_id": "f", "name": "credit", "arguments": ARGUMENTS},
            {"type": "local_shell_call", "id": "s", "call_id": "s", "status": "completed", "action": shell},
        ),
        **CARTS,
    )
    assert (credit["text"], credit["logprobs"], credit["action"]) == ("Crediting.", [-0.01, -0.3], ACTION)
    assert credit["evidence"] == [{"source": cited["url"]}]
    assert command["action"] == {"name": "local_shell", "arguments": {"action": shell}}
    assert [client.propose(**it) for it in (credit, command)] == ["r1:f", "r1:s"]


def test_an_anthropic_message(client):
    cited = {"type": "char_location", "cited_text": "Late carts get credit.", "document_title": "Terms"}
    cited |= {"document_index": 0, "start_char_index": 0, "end_char_index": 22}
    [proposal] = from_anthropic(
        message(
            {"type": "thinking", "thinking": "Private.", "signature": "s"},
            {"type": "text", "text": "Late carts "},
            {"type": "text", "text": "get credit.", "citations": [cited]},
            {"type": "tool_use", "id": "t1", "name": "credit", "input": ACTION["arguments"]},
            stop="tool_use",
        ),
        **CARTS,
    )
    assert (proposal["text"], proposal["action"]) == ("Late carts get credit.", ACTION)
    assert proposal["evidence"] == [{"source": "Terms", "text": "Late carts get credit."}]
    assert client.propose(**proposal) == "m1:t1"


def test_an_mcp_call_in_each_of_its_forms():
    require_module("mcp")
    from mcp.types import CallToolRequest, CallToolRequestParams, JSONRPCRequest, ListToolsRequest

    params = CallToolRequestParams(name="credit", arguments=ACTION["arguments"])
    wire = JSONRPCRequest(jsonrpc="2.0", id=1, method="tools/call", params=params.model_dump(by_alias=True))
    for form in (params, CallToolRequest(params=params), wire, wire.model_dump()):
        assert from_mcp(form, **CARTS) == {"action": ACTION}
    with pytest.raises(ValueError, match="tools/list"):
        from_mcp(ListToolsRequest())
