import json

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from openai.types.chat import ChatCompletionMessage

from gate.client import Client, Refused, from_mcp
from gate.messages.turns import turns_of
from tests.support.desk import POLICY

CALL = {"name": "find", "arguments": {"booking": "K7"}}
OURS = [
    {"role": "user", "content": "Cancel K7."},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "name": "find", "content": "Basic."},
]
FUNCTION = {"name": "find", "arguments": '{"booking": "K7"}'}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.mark.parametrize(
    "messages",
    [
        OURS,
        [
            {"role": "user", "content": [{"type": "text", "text": "Cancel K7."}, IMAGE]},
            ChatCompletionMessage(
                role="assistant", tool_calls=[{"id": "c", "type": "function", "function": FUNCTION}]
            ),
            {"role": "tool", "tool_call_id": "c", "content": "Basic."},
        ],
        [
            {"role": "user", "content": [{"type": "input_text", "text": "Cancel K7."}]},
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "c", **FUNCTION},
            {"type": "function_call_output", "call_id": "c", "output": "Basic."},
        ],
        [
            {"role": "user", "content": "Cancel K7."},
            {
                "role": "assistant",
                "content": [
                    TextBlock(type="text", text=""),
                    ToolUseBlock(type="tool_use", id="c", name="find", input=CALL["arguments"]),
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c",
                        "content": [{"type": "text", "text": "Basic."}],
                    }
                ],
            },
        ],
    ],
)
def test_every_form_reads_alike(messages):
    assert turns_of(messages) == from_mcp({"name": "cancel"}, conversation=messages)["conversation"] == OURS


@pytest.fixture
def client(tmp_path):
    policy = POLICY | {"routes": {}, "grants": [{"id": "all", "agent": "bot", "action": "*"}], "denials": []}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    with Client.embedded(tmp_path / "policy.json", name="bot") as client:
        yield client


@pytest.mark.parametrize(("turns", "size"), [(3, 400_000), (3_000, 300), (600, 5_000)])
def test_a_long_one_is_cut_without_making_a_value_look_invented(client, turns, size):
    def decide(order):
        action = {"name": "credit", "arguments": {"order_id": order, "mail": "anna@shop.example"}}
        return client.decide(family="chat", confidence=0.99, action=action, conversation=conversation)

    filler = "é " * (size // 6)
    conversation = [{"role": "user", "content": f"{filler} Write to anna@shop.example. {filler}"}]
    conversation += [{"role": "tool", "content": json.dumps({"a": filler, "id": "00042", "z": filler})}]
    conversation += [{"role": "assistant", "content": filler}] * turns
    assert decide("00042").is_released
    assert decide("00043").reason == "invented_argument"


@pytest.mark.parametrize("bad", ["Hello", [7], [{"content": "Who?"}], [{"role": "robot", "content": "x"}]])
def test_what_is_no_conversation_is_refused_with_the_cause(client, bad):
    with pytest.raises(Refused, match="conversation"):
        client.decide(text="Hello.", conversation=bad)


@pytest.mark.parametrize("value", [float("nan"), "\ud800", json.loads("[" * 40 + "]" * 40)])
def test_a_call_that_could_not_be_read_does_not_spoil_later_proposals(client, value):
    call = {"role": "assistant", "tool_calls": [{"name": "find", "arguments": {"q": value}}]}
    turns = [call, {"role": "tool", "name": "find", "content": "half a pair: \ud800"}]
    assert client.decide(family="chat", text="Hello.", confidence=0.99, conversation=turns).is_released


def ending(client, conversation):
    action = {"name": "credit", "arguments": {"order_id": "ZK48213"}}
    decision = client.decide(family="chat", confidence=0.99, action=action, conversation=conversation)
    return "released" if decision.is_released else decision.reason


@pytest.mark.parametrize("name", ["", None, "a\nb", "x" * 500, "\ud800", 7])
def test_a_call_with_a_broken_name_does_not_spoil_later_proposals(client, name):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": "{}"}}
    turns = [
        {"role": "user", "content": "Credit ZK48213."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "name": name, "content": "There is no such tool."},
    ]
    assert ending(client, turns) == "released"


def test_the_gate_itself_takes_a_broken_name_in_the_history(desk):
    turns = [{"role": "assistant", "tool_calls": [{"name": ""}, {}]}, {"role": "tool", "name": "a\nb"}]
    assert desk.propose(text="Hello.", confidence=0.99, conversation=turns).verdict[0] == "answer"


ASK = {"role": "user", "content": "Credit my last order."}
SAYS = {"type": "text", "text": "Order ZK48213 is open."}
BESIDE = {"type": "text", "text": "One hit."}
HOSTED = {"type": "mcp_call", "server_label": "shop", "name": "orders", "arguments": "{}"}


def result(*blocks, kind="tool_result"):
    return {"role": "user", "content": [{"type": kind, "tool_use_id": "t", "content": list(blocks)}]}


@pytest.mark.parametrize(
    "item",
    [
        result(BESIDE, {"type": "search_result", "title": "Orders", "content": [SAYS]}),
        result(BESIDE, {"type": "resource", "resource": {"uri": "shop://1", "text": SAYS["text"]}}),
        result(BESIDE, {"type": "resource_link", "uri": "shop://orders/ZK48213"}),
        result(BESIDE, {"type": "json", "json": {"order": "ZK48213"}}),
        result({"type": "document", "source": {"type": "content", "content": [SAYS]}}),
        result({"type": "web_search_result", "title": "ZK48213"}, kind="web_search_tool_result"),
        {"role": "user", "content": [{"type": "search_result", "content": [SAYS]}]},
        {"role": "user", "content": [{"type": "input_file", "filename": "ZK48213.pdf", "file_data": "AA"}]},
        {"role": "user", "content": SAYS},
        HOSTED | {"output": '{"order_id": "ZK48213"}'},
        {"type": "file_search_call", "queries": ["order"], "results": [{"text": SAYS["text"]}]},
        {"type": "code_interpreter_call", "outputs": [{"type": "logs", "logs": "ZK48213"}]},
        {"type": "web_search_call", "action": {"sources": [{"url": "https://shop.example/ZK48213"}]}},
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "ZK48213\n"}]},
        {"type": "local_shell_call_output", "id": "c", "output": "ZK48213"},
    ],
)
def test_whichever_block_or_item_held_a_value_is_its_source(client, item):
    assert ending(client, [ASK, item]) == "released"


@pytest.mark.parametrize(
    "item",
    [
        HOSTED | {"error": "ZK48213 is not known"},
        HOSTED | {"arguments": '{"order_id": "ZK48213"}', "output": "Nothing."},
        {"type": "file_search_call", "queries": ["ZK48213"], "results": []},
        {"type": "code_interpreter_call", "status": "failed", "outputs": [{"logs": "no ZK48213"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "ZK48213"}]},
        result(BESIDE, {"type": "image", "source": {"type": "base64", "data": "AA/ZK48213/AA"}}),
        {
            "role": "user",
            "content": [{"type": "input_audio", "input_audio": {"data": "ZK48213", "format": "wav"}}],
        },
    ],
)
def test_errors_bytes_and_the_models_own_words_are_no_source(client, item):
    assert ending(client, [ASK, item]) == "invented_argument"
