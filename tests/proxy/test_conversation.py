import pytest

from gate.proxy.conversation import Conversation

SUMMARY = {"type": "text", "text": "One order."}


@pytest.mark.parametrize(
    "reply",
    [
        {"result": {"content": [SUMMARY], "structuredContent": {"orders": [{"type": "Zü48213"}]}}},
        {"result": {"content": [SUMMARY], "structuredContent": {"Zü48213": "order"}}},
        {"result": {"content": [SUMMARY, {"type": "resource_link", "uri": "shop://Zü48213", "name": "a"}]}},
        {
            "result": {
                "content": [{"type": "resource", "resource": {"uri": "shop://Zü48213", "blob": "QUJD"}}]
            }
        },
        {"result": {"content": [{"type": "image", "data": "QUJD"}, {"type": "text", "text": "Zü48213"}]}},
        {"result": {"task": {"taskId": "Zü48213"}}},
        {"error": {"code": -32602, "message": "Did you mean this?", "data": {"order": "Zü48213"}}},
    ],
)
def test_every_part_of_a_reply_is_a_source_but_its_bytes(reply):
    conversation = Conversation()
    conversation.add_call("look", {}, reply)
    text = conversation.turns()[1]["content"]
    assert "Zü48213" in text and "QUJD" not in text


def test_a_users_answer_is_a_source_and_lost_turns_are_owned_up_to():
    conversation = Conversation()
    conversation.add_answer({"action": "accept", "content": {"order": "ZK48213"}})
    assert conversation.turns() == [{"role": "user", "content": '{"order": "ZK48213"}', "cut": False}]
    for _ in range(100):
        conversation.add_call("look", {}, {"result": {}})
    assert conversation.turns()[0]["cut"]


def test_a_structured_result_stays_json_beside_its_words():
    conversation = Conversation()
    result = {"content": [{"type": "text", "text": "Found it."}], "structuredContent": {"total": 80}}
    conversation.add_call("get_order", {"order_id": "A1"}, {"result": result})
    assert [it.get("content") for it in conversation.turns()] == [None, '{"total": 80}', "Found it."]
