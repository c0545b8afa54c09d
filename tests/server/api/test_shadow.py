"""One agent's code, on real Kafka, from shadow mode to live."""

import json

from tests.controller.test_shadow import ACTIONS, CANCELS, LOOKS
from tests.server.served import RULES, Served
from tests.support.kafka import wait_until

LIVE = RULES | {"actions": ACTIONS, "grants": [LOOKS, CANCELS], "denials": [], "audit_rate": 1}


def test_switching_on_is_one_command_and_keeps_the_thread_and_the_labels(kafka, tmp_path):
    worker = kafka.create_topics(1).worker(LIVE | {"revision": 1, "shadow": True})
    with Served(tmp_path / "server", kafka=kafka) as server:

        def call(id, name, thread="t", confidence=0.99):
            fields = {"id": id, "thread": thread, "family": "chat", "confidence": confidence}
            return server.propose(fields | {"action": {"name": name}}, wait=30 * (thread == "t"))

        def model():
            return worker.status()["partitions"]["0"]["agents"]["bot"]["learning"]["models"].get(
                "default", {}
            )

        doubted = call("doubted", "look_up", confidence=0.5)
        assert (doubted.status, doubted.body["shadow"]) == (202, True)
        assert kafka.wait_for("receipts", proposal_id="doubted")[0]["route"] != "answer"
        [audit] = server.work("grader", "audit")
        assert (audit["proposal_id"], audit["ending"]) == ("doubted", "shadow")
        assert "look_up" in server.visitor().get(f"/audits/{audit['decision_id']}").text
        label = {"agent": "bot", "proposal_id": "doubted", "source": "audit", "correct": True}
        assert server.call("grader", "POST", "/v1/outcomes", label).status < 300
        wait_until(lambda: (model().get("shadow") or {}).get("labels") == 1, "the label")
        assert not kafka.read("answer", "retrieve", "verify", "human", "declined")

        (tmp_path / "live.yaml").write_text(json.dumps(LIVE | {"revision": 2}))
        applied = kafka.gate("policy", "apply", tmp_path / "live.yaml")
        assert applied.returncode == 0, applied.stdout + applied.stderr
        released = call("granted", "cancel")
        assert (released.status, released.body["route"]) == (200, "answer")
        assert call("ungranted", "cancel", thread="another").body["reason"] == "no_grant"
        wait_until(lambda: model()["figures"]["automatic"] == 1, "the live figures")
        assert (model()["shadow"]["proposals"], model()["families"]["chat"]["labels"]) == (1, 1)
