"""From logs to shadow to live, on real Kafka."""

import json

from gate.client.actions import action_of
from gate.messages.turns import turns_of
from tests.transcripts.logs import EXAMPLE, trial

OWN_RULES = """\
    after: {action: get_order, same: order_id}
    when: {argument: amount, max: {fact: order.total}}
"""
FACTS = """
facts:
  order: {from: get_order, same: [order_id], actions: [refund]}
denials:
  - {id: accounts-stay-open, action: close_account}
"""


def test_the_trial_the_shadow_and_the_live_gate_agree_on_authority(kafka, tmp_path):
    chats = [json.loads(it) for it in (EXAMPLE / "logs.jsonl").read_text().splitlines()]
    policy = tmp_path / "policy.yaml"
    trial(EXAMPLE / "logs.jsonl", "--draft", policy)
    text = policy.read_text().replace("    max_amount: 400\n", OWN_RULES) + FACTS
    policy.write_text(text)
    tried = [
        (it["action"], it["authority"]) for it in trial(EXAMPLE / "logs.jsonl", "--policy", policy)["calls"]
    ]
    assert {verdict for _, verdict in tried} == {"allow", "approval", "deny"}

    def rulings(mode):
        """The agent's own code: it proposes each call with the conversation so far."""
        ids = []
        for chat in chats:
            for at, turn in enumerate(turns := turns_of(chat["messages"])):
                for call in turn.get("tool_calls", ()):
                    ids.append(f"{mode}-{len(ids)}")
                    fields = {"id": ids[-1], "agent": "agent", "thread": f"{mode}-{chat['id']}"}
                    action = action_of(call["name"], call["arguments"])
                    kafka.send("proposals", fields | {"action": action, "conversation": turns[:at]})
        receipts = [kafka.wait_for("receipts", kind="decision", proposal_id=it)[0] for it in ids]
        assert {it.get("shadow", False) for it in receipts} == {mode == "shadow"}
        return [(it["action"], it["authority"]["verdict"]) for it in receipts]

    (in_shadow := tmp_path / "shadow.yaml").write_text(text.replace("# shadow: true", "shadow: true"))
    kafka.create_topics(1).worker(in_shadow)
    assert rulings("shadow") == tried
    assert not kafka.read("answer", "human", "declined")
    policy.write_text(text.replace("revision: 1", "revision: 2"))
    applied = kafka.gate("policy", "apply", policy)
    assert applied.returncode == 0, applied.stdout + applied.stderr
    assert rulings("live") == tried
    assert {it["proposal"]["action"]["name"] for it in kafka.wait_for("answer", 5)} == {"get_order"}
