"""While the registry is down, records wait."""

import json
import time
from datetime import datetime

from gate import Gate
from tests.registry.mock import error
from tests.registry.wire import framed, in_avro, unframed
from tests.support.commands import gate
from tests.support.kafka import wait_until
from tests.support.play import AGENTS, BOT, harmless, payment, policy, review

PEER_WAIT_SECONDS = 0.5


def decided(kafka, topic, name):
    return wait_until(
        lambda: next((it for it in unframed(kafka.records(topic)) if it["proposal_id"] == name), None),
        f"{name} on {topic}",
    )


def causes(worker):
    return worker.get("/readyz")[1]


def test_work_waits_in_order_and_an_unread_approval_keeps_its_case_open(kafka, registry, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(rules := policy("2s")))
    with Gate.open(tmp_path / "policy.json") as twin:
        [foreseen] = [
            it for it in twin.handle("proposals", json.dumps(payment("pay"))) if it.topic == "human"
        ]
    registry.fault = error(401, "gate:s3cret-word")
    kafka.environment["GATE_SCHEMA_REGISTRY_URL"] = registry.url.replace("//", "//gate:s3cret-word@")
    flags = "--peer-wait-seconds", PEER_WAIT_SECONDS, "--log-level", "debug"
    worker = kafka.create_topics(2).worker(rules, *flags, wait=False)
    wait_until(lambda: "out of the group, as the schema registry" in causes(worker), "the cause")
    assert "answers 401" in worker.status()["not_ready"][0]
    assert worker.metric("gate_registry_wait_seconds") > 0
    registry.fault = None
    worker.wait_ready()

    # Partition 1 stops, and then gets an approval that it would have to forward. It is sent before its
    # proposal, so that it is in time however slow the machine is.
    registry.fault = error(503)
    kafka.send("proposals", in_avro(registry, "proposals", harmless("first", AGENTS[1])), partition=1)
    wait_until(lambda: "partition 1: waiting for a schema" in causes(worker), "the cause")
    assert "answers 503 for /schemas/ids/" in causes(worker)
    kafka.send("proposals", harmless("second", AGENTS[1]), partition=1)
    kafka.send("reviews", in_avro(registry, "reviews", review(json.loads(foreseen.value))), partition=1)
    kafka.send("proposals", payment("pay"), partition=0)
    due = datetime.fromisoformat(decided(kafka, "human", "pay")["expires_at"]).timestamp()
    wait_until(lambda: time.time() > due + 4 * PEER_WAIT_SECONDS, "any other backlog to be given up on")
    assert kafka.records("answer") == kafka.records("declined") == []
    assert kafka.records("dead-letter") == []
    assert worker.metric("gate_registry_wait_seconds") > 0

    registry.fault = None
    assert decided(kafka, "answer", "pay")["reason"] == "approved"
    decided(kafka, "receipts", "second")
    receipts = [it for it in unframed(kafka.records("receipts")) if it["agent"] == AGENTS[1]]
    assert [it["proposal_id"] for it in receipts] == ["first", "second"]
    assert kafka.records("dead-letter") == []
    wait_until(lambda: worker.metric("gate_registry_wait_seconds") == 0, "the wait to end")
    worker.wait_ready()
    assert worker.stop() == 0 and "s3cret" not in worker.log
    assert "has 3 partitions" in gate(kafka, "topics", "grow", "--partitions", 3).stdout


def test_a_schema_that_the_login_may_not_read_holds_its_partition_only_for_a_command(kafka, registry):
    kafka.environment["GATE_SCHEMA_REGISTRY_URL"] = registry.url
    registry.fault = lambda call: error(40301) if call.parts[-1] == "900" else None
    kafka.create_topics(1).send_all([("proposals", framed(900, b"\2p")), ("proposals", harmless("next"))])
    worker = kafka.worker(policy(), wait=False)
    decided(kafka, "answer", "next")
    [letter] = wait_until(lambda: unframed(kafka.records("dead-letter")), "the letter")
    assert "its schema, 900, cannot be had" in letter["error"] and "lacks the right" in letter["error"]

    registry.calls.clear()
    kafka.send("control", framed(900, b"\2c"))
    wait_until(lambda: sum(it.parts[-1] == "900" for it in registry.calls) > 20, "two more verdicts")
    assert "answers 403" in causes(worker) and len(kafka.records("dead-letter")) == 1


def test_an_unread_withdrawal_holds_the_backlog_that_it_would_overtake(kafka, registry):
    kafka.environment |= {"GATE_SCHEMA_REGISTRY_URL": registry.url, "GATE_SCHEMA_REGISTRY_FRAME": "none"}
    kafka.create_topics(1).send_all([("proposals", harmless(f"p-{n}")) for n in range(2_001)])
    withdrawal = {"id": "stop", "operator": "o", "command": "withdraw", "agent": BOT}
    kafka.send("control", in_avro(registry, "control", withdrawal))
    registry.fault = 404, b"no such upstream"
    worker = kafka.worker(policy(), wait=False)
    wait_until(lambda: "waiting for a schema" in causes(worker), "the cause")
    assert kafka.records("receipts") == []
    registry.fault = None
    kafka.wait_for("human", proposal_id="p-0")
    assert kafka.records("answer") == []
