"""While the registry is down, records wait."""

import time
from datetime import datetime

import pytest

from gate.worker.peers import SLACK_SECONDS
from tests.registry.mock import error
from tests.registry.wire import in_avro, unframed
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


def test_work_waits_in_order_and_an_unread_approval_keeps_its_case_open(kafka, registry):
    registry.fault = error(401, "gate:s3cret-word")
    kafka.environment["GATE_SCHEMA_REGISTRY_URL"] = registry.url.replace("//", "//gate:s3cret-word@")
    flags = "--peer-wait-seconds", PEER_WAIT_SECONDS, "--log-level", "debug"
    worker = kafka.create_topics(2).worker(policy("5s"), *flags, wait=False)
    wait_until(lambda: "out of the group, as the schema registry" in causes(worker), "the cause")
    assert "answers 401" in worker.status()["not_ready"][0]
    assert worker.metric("gate_registry_wait_seconds") > 0
    registry.fault = None
    worker.wait_ready()

    # Partition 1 stops, and then gets an approval that it would have to forward.
    registry.fault = error(503)
    kafka.send("proposals", in_avro(registry, "proposals", harmless("first", AGENTS[1])), partition=1)
    wait_until(lambda: "partition 1: waiting for a schema" in causes(worker), "the cause")
    assert "answers 503 for /schemas/ids/" in causes(worker)
    kafka.send("proposals", harmless("second", AGENTS[1]), partition=1)
    kafka.send("proposals", payment("pay"), partition=0)
    request = decided(kafka, "human", "pay")
    due = datetime.fromisoformat(request["expires_at"]).timestamp()
    sent = kafka.send("reviews", in_avro(registry, "reviews", review(request)), partition=1)
    if sent.timestamp / 1000 > due - SLACK_SECONDS:
        pytest.skip("the machine was too slow to approve in time")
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
