"""The worker tells of a broker that can lose a commit, and of a transaction that never ends."""

import asyncio
import logging
from pathlib import Path

from aiokafka import AIOKafkaProducer

from gate.kafka import releases
from gate.kafka.internals import drop_producer
from gate.kafka.settings import Settings, WorkerSettings
from gate.plugins import load_plugins
from gate.policy.load import policy_from
from gate.worker.group import WorkerMember
from tests.support.kafka import free_port, wait_until
from tests.support.play import harmless, policy


def test_a_worker_names_an_unsafe_release_at_its_start(kafka, monkeypatch, caplog):
    def warnings():
        caplog.clear()
        settings = WorkerSettings(bootstrap=kafka.bootstrap, prefix=kafka.prefix)
        kafka.run(WorkerMember(settings, policy_from(policy()), load_plugins(), Path()).check_topics())
        return [it.message for it in caplog.records if it.levelno == logging.WARNING]

    kafka.create_topics(1)
    assert warnings() == []
    level = min(kafka.run(releases.metadata_levels(kafka.settings)).values())
    monkeypatch.setitem(releases.UNSAFE_RELEASES, level, "9.9")
    assert "Apache Kafka 9.9, which can lose a commit" in warnings()[0]


def test_a_broker_that_cannot_be_asked_stops_nothing():
    assert asyncio.run(releases.release_warnings(Settings(bootstrap=f"127.0.0.1:{free_port()}"))) == []


def test_a_transaction_that_blocks_the_readers_of_an_output_has_a_metric_until_it_ends(kafka):
    async def leave_open():
        producer = AIOKafkaProducer(
            bootstrap_servers=kafka.bootstrap, transactional_id=kafka.prefix, transaction_timeout_ms=600_000
        )
        await producer.start()
        await producer.begin_transaction()
        await producer.send_and_wait(kafka.prefix + "answer", b"{}", partition=1)
        return producer

    def seconds(**labels):
        return worker.metric("gate_open_transaction_seconds", **labels)

    program = (
        "from gate.worker import open_transactions; open_transactions.LOOK_SECONDS = 0.2\n"
        "from gate.cli.main import main; main()"
    )
    (kafka.folder / "hasty.py").write_text(program)
    kafka.environment["PYTHONPATH"] = str(kafka.folder)
    worker = kafka.create_topics(2).worker(policy(), launcher=("hasty",))
    producer = kafka.run(leave_open())
    try:
        kafka.send("proposals", harmless("decided"))
        kafka.wait_for("receipts", proposal_id="decided")
        wait_until(lambda: seconds() == seconds(partition="1", topic="answer") > 0.5, "the metric")
        kafka.run(producer.abort_transaction())
        wait_until(lambda: not seconds(), "the metric to go")
    finally:
        kafka.run(drop_producer(producer))
