"""One healthy worker on the real broker."""

import json
import socket
import time
import zlib
from datetime import datetime

import pytest
from aiokafka import AIOKafkaProducer

from gate.kafka.manifest import partition_of
from tests.support.kafka import Cluster, wait_until
from tests.support.play import AGENTS, BOT, ROUTES, harmless, ids, payment, policy, released, review, settle

TRACEPARENT = ("traceparent", b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")


@pytest.fixture(scope="module")
def shared(broker, tmp_path_factory):
    """For the tests that leave the worker as they found it."""
    with Cluster(broker, tmp_path_factory.mktemp("worker")) as kafka:
        agents = {name: {} for name in [*AGENTS, *(f"team-{n}" for n in range(8))]}
        kafka.create_topics(2).worker(policy(agents=agents))
        yield kafka


def test_forwarding_keeps_the_time_and_the_headers(shared):
    settle(shared, "before-forwarding")
    sent = shared.send("proposals", payment("far"), partition=1, headers=[TRACEPARENT])
    [decision] = shared.wait_for("human", proposal_id="far")
    [receipt] = shared.wait_for("receipts", proposal_id="far")
    assert receipt["time"] == pytest.approx(sent.timestamp / 1000, abs=0.002)
    [record] = [it for it in shared.records("human") if json.loads(it.value) == decision]
    assert TRACEPARENT in record.headers
    assert any(b'"far"' in it.value and it.partition == 0 for it in shared.records("forwarded"))


def test_a_sender_cannot_supply_the_forwarding_envelope(shared):
    envelope = {"format": 1, "topic": "control", "partition": 0, "offset": 0, "time": time.time() + 1e6}
    command = {"id": "smuggled", "operator": "me", "command": "withdraw", "agent": BOT}
    headers = [("gate-origin", json.dumps(envelope).encode())]
    shared.send("proposals", command, partition=1, headers=headers)
    shared.send("proposals", harmless("enveloped"), partition=1, headers=headers)
    shared.wait_for("answer", proposal_id="enveloped")
    assert shared.wait_for("dead-letter", id="smuggled")[0]["topic"] == "proposals"


def test_a_java_proposal_and_a_librdkafka_outcome_meet(shared):
    def librdkafka(key):
        return zlib.crc32(key.encode()) % 2

    agent = next(
        name for name in (f"team-{n}" for n in range(8)) if librdkafka(name) != partition_of(name, 2)
    )
    first = shared.send("proposals", harmless("meets", agent), key=agent.encode())  # aiokafka's is Java's
    shared.wait_for("answer", proposal_id="meets")
    outcome = {"id": "o", "agent": agent, "proposal_id": "meets", "source": "audit", "correct": True}
    second = shared.send("outcomes", outcome, key=agent.encode(), partition=librdkafka(agent))
    assert first.partition == partition_of(agent, 2) != second.partition
    [receipt] = shared.wait_for("receipts", kind="outcome", proposal_id="meets")
    assert receipt["agent"] == agent


def test_bad_records_become_dead_letters_and_the_next_is_decided(shared):
    bad = [None, b"", b"[" * 100_000, b"\xff\xfe", b"x" * 900_000, b'{"id": ' + b"9" * 5000 + b"}"]
    before = len(shared.read("dead-letter"))
    sent = shared.send_all([("proposals", value, {"partition": 0, "key": b"k"}) for value in bad])
    sent.append(shared.send("proposals", harmless("heavy"), partition=1, headers=[("pad", bytes(900_000))]))
    settle(shared, "after-bad-records")
    letters = shared.read("dead-letter")[before:]
    assert sorted((it["partition"], it["offset"]) for it in letters) == sorted(
        (it.partition, it.offset) for it in sent
    )
    assert sum("headers" in letter["error"] for letter in letters) == 1
    assert "heavy" not in released(shared)
    assert shared.workers[0].metric("gate_transactions_aborted_total") == 0


def test_aborted_input_is_never_decided_and_a_drained_topic_shows_no_lag(shared):
    async def send_in_transactions():
        arguments = shared.settings.client_arguments()
        async with AIOKafkaProducer(transactional_id=shared.prefix + "agent", **arguments) as producer:
            for name, end in (("aborted", producer.abort_transaction), ("kept", producer.commit_transaction)):
                await producer.begin_transaction()
                value = json.dumps(harmless(name)).encode()
                await producer.send_and_wait(shared.prefix + "proposals", value, partition=1)
                await end()

    shared.run(send_in_transactions())
    shared.wait_for("answer", proposal_id="kept")
    assert "aborted" not in released(shared)
    worker = shared.workers[0]
    assert 'gate_consumer_lag_records{partition="1",topic="proposals"}' in worker.get("/metrics")[1]
    wait_until(lambda: worker.metric("gate_consumer_lag_records") == 0, "no lag behind the commit markers")


def test_the_endpoints_are_on_loopback_and_faust_shows_no_tables(shared):
    worker = shared.workers[0]
    shared.send("proposals", payment("counted", AGENTS[1]))
    wait_until(
        lambda: worker.status()["partitions"]["1"]["agents"][AGENTS[1]]["open_cases"] == 1, "the status"
    )
    assert worker.metric("gate_decisions_total", agent=AGENTS[1], route="human") == 1
    assert BOT not in worker.status()["partitions"]["1"]["agents"]
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/table/", "/router/")] == [
        200,
        200,
        404,
        404,
    ]
    with socket.socket() as other_address:  # binding would fail if the worker held every address
        other_address.bind(("127.0.0.2", worker.port))


def test_a_second_worker_is_refused_the_same_folder_or_port(shared):
    same_folder = shared.worker(policy(), wait=False)
    same_port = shared.worker(policy(), "--port", shared.workers[0].port, state="other", wait=False)
    assert same_folder.wait() == same_port.wait() == 1
    assert "another worker is using" in same_folder.log
    assert "cannot listen on 127.0.0.1" in same_port.log
    assert "Traceback" not in same_folder.log + same_port.log


def test_a_command_without_an_agent_reaches_every_partition_and_is_reported_once(kafka):
    worker = kafka.create_topics(2).worker(policy())
    command = {
        "id": "c",
        "operator": "on-call",
        "command": "set_policy",
        "policy": policy(revision=7, agents={}),
    }
    kafka.send("control", command, partition=1)

    def revisions():
        return [it["policy"]["revision"] for it in worker.status()["partitions"].values()]

    wait_until(lambda: revisions() == [7, 7], "the policy on both partitions")
    assert worker.stop() == 0
    kafka.worker(policy())  # an older file does not roll it back
    kafka.send_all([("proposals", harmless(agent, agent)) for agent in AGENTS])
    assert ids(kafka.wait_for("declined", 2)) == sorted(AGENTS)
    assert len([it for it in kafka.read("receipts") if it["kind"] == "control"]) == 1


def test_an_approval_after_the_time_out_on_an_idle_partition_releases_nothing(kafka):
    kafka.create_topics(2).worker(policy(review_timeout="1s"))
    kafka.send("proposals", payment("slow"))
    [asked] = kafka.wait_for("human")
    [ending] = kafka.wait_for("declined")  # no record arrives to drive the clock
    assert (ending["proposal_id"], ending["reason"]) == ("slow", "expired")
    assert (
        kafka.records("declined")[0].timestamp / 1000
        >= datetime.fromisoformat(asked["expires_at"]).timestamp()
    )
    kafka.send("reviews", review(asked), partition=0)
    settle(kafka)
    assert released(kafka) == []
    assert not [it for it in kafka.read("receipts") if it["kind"] == "outcome"]


def test_sigterm_under_load_stops_cleanly_and_nothing_is_lost_or_doubled(kafka):
    worker = kafka.create_topics(2).worker(policy(), "--batch-size", 20, slow_monitors=True)
    names = [f"p{n:04}" for n in range(1500)]
    kafka.send_all([("proposals", harmless(name, AGENTS[n % 2])) for n, name in enumerate(names)])
    kafka.wait_for("answer")
    assert worker.stop() == 0
    assert "Traceback" not in worker.log and "ERROR" not in worker.log
    kafka.worker(policy())
    settle(kafka)
    assert [name for name in ids(kafka.read(*ROUTES)) if name[0] == "p"] == names
