"""What the docs tell an operator to do after a disaster, done step by step on a real broker."""

import json
import shutil
import signal

import pytest

from gate.kafka.clients import read_committed
from tests.faults.brokers import Brokers
from tests.faults.kafka_tools import kafka_transactions
from tests.support.kafka import Cluster, wait_until
from tests.support.play import AGENTS, BOT, harmless, payment, policy, review

pytestmark = [pytest.mark.kafka, pytest.mark.slow, pytest.mark.timeout(900)]


def decisions(kafka, topic, name):
    """From the log's start each time, as a restore moves its end back."""

    async def read():
        return [json.loads(record.value) async for record in read_committed(kafka.settings, topic)]

    return [it for it in kafka.run(read()) if it["proposal_id"] == name]


def decided(kafka, topic, proposal):
    kafka.send("proposals", proposal, partition=0)
    return wait_until(lambda: decisions(kafka, topic, proposal["id"]), f"{proposal['id']} on {topic}")[0]


def test_a_snapshot_of_the_brokers_disks_restores_the_gate(tmp_path):
    disk, snapshot, withdrawn = tmp_path / "broker", tmp_path / "snapshot", AGENTS[1]
    order = {"operator": "on-call", "agent": withdrawn}
    with Brokers(disk, 1) as brokers, Cluster(brokers.bootstrap, tmp_path) as kafka:
        worker = kafka.create_topics(1).worker(policy())
        decided(kafka, "answer", harmless("before"))
        request = decided(kafka, "human", payment("open"))
        kafka.send("control", order | {"id": "w", "command": "withdraw"})
        kafka.wait_for("receipts", id="w")
        assert worker.stop() == 0
        brokers.stop(1)
        shutil.copytree(disk, snapshot)

        brokers.start(1)
        worker = kafka.worker(policy())
        forgotten = decided(kafka, "answer", harmless("after"))
        kafka.send("control", order | {"id": "r", "command": "reinstate"})
        kafka.wait_for("receipts", id="r")
        worker.kill()
        brokers.kill(1)
        shutil.rmtree(disk)

        shutil.copytree(snapshot, disk)
        brokers.start(1)
        kafka.worker(policy())  # on the state folder of the history that was lost
        assert not decisions(kafka, "answer", "after")
        kafka.send("proposals", harmless("before"))
        assert decided(kafka, "human", harmless("held", withdrawn))["reason"] == "withdrawn"
        assert len(decisions(kafka, "answer", "before")) == 1
        kafka.send("reviews", review(request))
        wait_until(lambda: decisions(kafka, "answer", "open"), "the open case to be released")
        # All that lets an executor see that it has done this work already.
        assert decided(kafka, "answer", harmless("after"))["decision_id"] == forgotten["decision_id"]


def test_a_hanging_transaction_is_found_and_aborted(tmp_path):
    unverified = "transaction.partition.verification.enable=false"
    with (
        Brokers(tmp_path / "broker", 1, unverified) as brokers,
        Cluster(brokers.bootstrap, tmp_path) as kafka,
    ):
        dying = kafka.create_topics(1).worker(policy(), launcher=("tests.faults.lost_marker",))
        request = decided(kafka, "human", payment("open"))
        first = decided(kafka, "answer", harmless("cut"))
        assert dying.wait() == -signal.SIGKILL
        worker = kafka.worker(policy(), "--transaction-timeout-seconds", 10, wait=False)
        wait_until(lambda: "is still open" in worker.get("/readyz")[1], lambda: f"the cause:\n{worker.log}")
        kafka.send("proposals", harmless("waiting", BOT))

        where = ("--topic", kafka.prefix + "changelog")
        assert not kafka_transactions(brokers.bootstrap, "find-hanging", *where)  # not for 15 minutes
        [it] = kafka_transactions(brokers.bootstrap, "find-hanging", *where, "--max-transaction-timeout", 0)
        assert not decisions(kafka, "answer", "waiting")
        place = ("--partition", it["Partition"], "--start-offset", it["StartOffset"])
        kafka_transactions(brokers.bootstrap, "abort", *where, *place)

        kafka.wait_for("answer", proposal_id="waiting")  # with no restart
        assert [it["decision_id"] for it in decisions(kafka, "answer", "cut")] == [first["decision_id"]] * 2
        kafka.send("reviews", review(request))
        kafka.wait_for("answer", proposal_id="open")
