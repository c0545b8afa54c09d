"""The files in exports/ are one conversation, as real libraries recorded it. make.py there wrote them."""

import csv
import gzip
import json

import pytest

from tests.transcripts.logs import EXPORTS, POLICY, chat, gate, saved, trial, tried

REAL = sorted(it.name for it in EXPORTS.glob("*.json*"))
READING = POLICY | {
    "facts": {"order": {"from": "get_order", "same": ["order_id"], "actions": ["refund"]}},
    "grants": [
        POLICY["grants"][0],
        {
            "id": "pay",
            "agent": "desk",
            "action": "refund",
            "when": {"argument": "amount", "equals": {"fact": "order.total"}},
        },
    ],
}
CALLS = [("get_order", "answer"), ("refund", "answer"), ("send_email", "human")]


def played(folder, *logs):
    """The refund passes only if its arguments and the lookup's result were both read."""
    found = trial(*logs, "--policy", saved(folder, "policy.json", READING))
    assert (found["unreadable_records"], found["conversations"], len(found["answers"])) == ([], 1, 2)
    return [(it["action"], it["route"]) for it in found["calls"]]


@pytest.mark.parametrize("name", REAL)
def test_each_library_gives_the_same_conversation(name, tmp_path):
    assert played(tmp_path, EXPORTS / name) == CALLS


def test_requests_count_once_in_any_order_and_in_exports_that_overlap(tmp_path):
    lines = (EXPORTS / "litellm_standard.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "late.gz").write_bytes(gzip.compress(b"".join(reversed(lines[1:]))))
    (tmp_path / "early").write_bytes(b"".join(lines[:2]))
    assert played(tmp_path, tmp_path / "late.gz", tmp_path / "early") == CALLS


def test_a_reply_under_a_new_call_type_is_not_passed_over(tmp_path):
    text = (EXPORTS / "litellm_spend.jsonl").read_text().replace('"acompletion"', '"passthrough"')
    (tmp_path / "spend").write_text(text)
    assert played(tmp_path, tmp_path / "spend") == CALLS


def test_langfuse_rows_as_csv_and_as_one_array(tmp_path):
    rows = json.loads((EXPORTS / "langfuse_chat.json").read_bytes())["data"]
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, sorted({name for it in rows for name in it}))
        table.writeheader()
        table.writerows(rows)
    assert (
        played(tmp_path, tmp_path / "rows.csv") == played(tmp_path, saved(tmp_path, "a.json", rows)) == CALLS
    )


def test_each_unreadable_record_is_counted_and_named_and_the_rest_is_played(tmp_path):
    strange = {"messages": [{"role": "assistant", "content": [{"toolUse": {"name": "refund"}}]}]}
    log = saved(
        tmp_path,
        "logs",
        chat("a", ("get_order", {})),
        {"level": "info"},
        strange,
        7,
        {"messages": [{"role": "x"}]},
    )
    log.write_bytes(log.read_bytes() + b'{"messages": "\xff"}\n' + json.dumps(chat("b")).encode()[:30])
    result = gate("trial", log, "--json")
    found = json.loads(result.stdout)
    assert [it["place"] for it in found["unreadable_records"]] == [f"{log}: line {n}" for n in range(2, 8)]
    assert (found["unreadable"], len(found["calls"])) == (6, 1)
    assert "6 of the records could not be read" in result.stderr and "unknown form (toolUse)" in result.stderr


def test_a_trace_without_content_says_what_to_turn_on(tmp_path):
    text = (EXPORTS / "otel_openai.jsonl").read_text().replace("gen_ai.input.messages", "other")
    (tmp_path / "trace").write_text(text)
    result = gate("trial", tmp_path / "trace", "--draft", tmp_path / "policy.yaml")
    assert (result.exit_code, "turn on the capture of content" in result.stderr) == (2, True)
    assert not (tmp_path / "policy.yaml").exists()


def test_conversations_that_are_alike_or_share_an_id_all_count(tmp_path):
    look, pay = ("get_order", {"id": 1}), ("refund", {"id": 1})
    found = tried(tmp_path, chat("a", look), chat("a", look), chat("a", pay))
    assert [(it["thread"], it["route"]) for it in found["calls"]] == [("a", "answer")] * 2 + [("a", "human")]


CALL = {"name": "refund", "args": {"id": 1}}
RESULT = {"role": "tool", "content": "{}"}


@pytest.mark.parametrize(
    "said",
    [
        [{"role": "assistant", "parts": [{"type": "tool-refund", "input": {}}]}],
        [{"lc": 1, "type": "constructor", "kwargs": {"tool_calls": [CALL]}}],
        [{"type": "toolCall", **CALL}],
        [{"role": "assistant", "content": [{"type": "function", "function": CALL}]}],
        [{"role": "assistant", "content": "Wait.", "actions": [CALL]}, RESULT],
        [{"role": "assistant", "content": f"<tool_call>{json.dumps(CALL)}</tool_call>"}, RESULT],
    ],
)
def test_a_call_in_an_unknown_form_does_not_vanish(tmp_path, said):
    log = saved(tmp_path, "logs", chat("a"), {"messages": [{"role": "user", "content": "Go."}, *said]})
    result = gate("trial", log)
    assert (result.exit_code, f"{log}: line 2: " in result.stderr) == (4, True)


def test_the_applications_own_fields_hide_no_conversation(tmp_path):
    own = {"call_type": "inbound", "results": [{"score": 1}], "request": "A refund.", "response": None}
    chats = [chat(name, ("refund", {}), **{name: it}) for name, it in own.items()]
    chats += [
        {"id": "traced", "trace_id": "t", "type": "support", "conversation": chats[0]["messages"]},
        {"id": "langchain", "messages": [{"type": "ai", "data": {"content": "", "tool_calls": [CALL]}}]},
    ]
    assert [it["thread"] for it in tried(tmp_path, *chats)["calls"]] == [*own, "traced", "langchain"]


def test_calls_that_the_agent_did_not_run_are_counted_and_not_played(tmp_path):
    hosted = {"type": "mcp_call", "server_label": "shop", "name": "refund", "output": "Done."}
    said = [{"role": "user", "tool_calls": [CALL]}, RESULT, hosted, *chat("a", ("get_order", {}))["messages"]]
    found = tried(tmp_path, {"messages": said})
    assert [it["action"] for it in found["calls"]] == ["get_order"]
    assert found["passed_over"] == {"calls that the provider or the user ran": 2}
