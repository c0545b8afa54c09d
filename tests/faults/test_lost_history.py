"""A broker that comes back with less than it had, or somewhere else."""

import shutil
import signal
import struct
import time

import pytest

from tests.faults.brokers import free_ports
from tests.support.kafka import Cluster, running_broker, wait_until
from tests.support.play import AGENTS, BOT, QUICK_TAKEOVER, harmless, ids, payment, policy, released, settle

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

GRANTS = [{"id": "pays", "agent": AGENTS, "action": "pay"}]


@pytest.fixture(autouse=True)
def quick_java(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


def keyed_payment(name):
    proposal = payment(name, AGENTS[1])
    proposal["action"]["idempotency_key"] = "order-7"
    return proposal


def cut_last_batch(folder):
    [segment] = folder.glob("*.log")
    data, end = segment.read_bytes(), 0
    while end < len(data):
        start, end = end, end + 12 + struct.unpack_from(">i", data, end + 8)[0]
    segment.write_bytes(data[:start])


def test_a_worker_does_not_trust_a_store_that_is_newer_than_a_restored_snapshot(tmp_path):
    port, folder, snapshot = free_ports(1), tmp_path / "broker", tmp_path / "snapshot"
    rules = policy(grants=GRANTS)
    with running_broker(folder, port) as broker, Cluster(f"127.0.0.1:{port}", tmp_path) as kafka:
        assert kafka.create_topics(1).worker(rules, state="a").stop() == 0
        broker.send_signal(signal.SIGSTOP)
        shutil.copytree(folder, snapshot)
        broker.send_signal(signal.SIGCONT)
        first = kafka.worker(rules, state="a")
        for number in range(8):
            kafka.send("proposals", harmless(f"forgotten-{number}"))
            wait_until(lambda n=number: first.metric("gate_decisions_total") > n, "the decision")
        assert first.stop() == 0
        broker.kill()
        broker.wait()
        with running_broker(snapshot, port):
            second = kafka.worker(rules, state="b")
            kafka.send("control", {"id": "out", "operator": "ann", "command": "withdraw", "agent": BOT})
            kafka.send("proposals", keyed_payment("paid"))
            for number in range(30):  # until this history is the longer one
                settle(kafka, number)
            assert second.stop() == 0
            kafka.worker(rules, state="a")
            kafka.send_all([("proposals", harmless("withdrawn")), ("proposals", keyed_payment("again"))])
            settle(kafka)
            assert released(kafka) == ["paid"]


@pytest.mark.parametrize("is_running", [True, False], ids=["under a worker", "and regrown"])
def test_inputs_that_lost_their_end_are_not_handled_again_after_the_retention(tmp_path, is_running):
    port, folder = free_ports(1), tmp_path / "broker"
    rules = policy(grants=GRANTS, retention="1s")
    standing = {"operator": "ann", "agent": AGENTS[1]}
    with running_broker(folder, port) as first, Cluster(f"127.0.0.1:{port}", tmp_path) as kafka:
        worker = kafka.create_topics(1).worker(rules, *QUICK_TAKEOVER)
        kafka.send_all([("proposals", payment(f"p{n:02}")) for n in range(50)])
        kafka.send("proposals", payment("p50"))
        for name in ("withdraw", "reinstate"):
            kafka.send("control", standing | {"id": name, "command": name})
        kafka.wait_for("receipts", id="reinstate")
        paid = ids(kafka.wait_for("answer", 51))
        time.sleep(2)
        if not is_running:
            assert worker.stop() == 0
        first.kill()
        first.wait()
        for topic in ("proposals", "control"):
            cut_last_batch(folder / "data" / f"{kafka.prefix}{topic}-0")
        with running_broker(folder, port):
            if not is_running:
                for name in ("q0", "q1"):
                    kafka.send("proposals", payment(name))
                    paid.append(name)
                worker = kafka.worker(rules)
            alerts = kafka.wait_for("alerts", 2, cause="input_rewound")
            assert sorted(it["evidence"]["topic"] for it in alerts) == ["control", "proposals"]
            wait_until(lambda: worker.metric("gate_input_rewinds_total") == 2, "the metric")
            assert worker.stop() == 0  # what to pass over must outlive the worker that found out
            kafka.worker(rules, state="empty")
            settle(kafka)
            assert released(kafka) == paid
            assert [it["id"] for it in kafka.read("receipts") if it["kind"] == "control"] == [
                "withdraw",
                "reinstate",
            ]


def test_workers_follow_a_broker_to_another_bootstrap_address(tmp_path):
    old, folder = free_ports(2), tmp_path / "broker"
    bootstrap = f"127.0.0.1:{old},127.0.0.1:{old + 1}"
    with running_broker(folder, old) as first, Cluster(bootstrap, tmp_path) as kafka:
        kafka.create_topics(1)
        workers = [kafka.worker(policy(), state=name, slow_monitors=name == "a") for name in ("a", "standby")]
        settle(kafka, "before")
        first.kill()
        for worker in workers:
            wait_until(lambda it=worker: "does not answer" in it.get("/readyz")[1], "the worker to say so")
            assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
        with running_broker(folder, old + 1):
            for worker in workers:
                worker.wait_ready()
            kafka.find_brokers()
            kafka.send("proposals", harmless("moved"))
            settle(kafka)
            assert released(kafka) == ["moved"]
            assert workers[0].stop() == 0  # the group works too
            settle(kafka, "standby")
