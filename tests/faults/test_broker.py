"""What the gate needs of Kafka itself, and some releases lack. KAFKA_VERSION picks the release to try."""

import asyncio
import os
from contextlib import suppress

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError

from gate.kafka.internals import drop_producer
from gate.kafka.reader import LogReader
from gate.kafka.releases import release_warnings
from gate.kafka.settings import Settings
from tests.faults.brokers import Brokers
from tests.support.kafka import Cluster, wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def test_a_commit_reaches_a_partition_that_had_no_leader_at_the_time(tmp_path):
    with Brokers(tmp_path / "brokers", 3) as brokers, Cluster(brokers.bootstrap, tmp_path) as kafka:
        log = TopicPartition(kafka.prefix + "lonely", 0)

        async def start():
            producer = AIOKafkaProducer(bootstrap_servers=brokers.bootstrap, transactional_id="writer")
            await producer.start()
            return producer, await producer.client.coordinator_lookup(1, "writer")

        async def page():
            async with LogReader(kafka.settings) as reader:
                return (await reader.read({log: 0}))[log]

        def leader():
            with suppress(KafkaError):  # The admin client may ask the killed broker.
                [topic] = kafka.run(kafka.admin.describe_topics([log.topic]))
                return next((partition["leader"] for partition in topic["partitions"]), None)

        producer, coordinator = kafka.run(start())
        try:
            node = next(node for node in brokers.nodes if node != coordinator)
            kafka.run(kafka.admin.create_topics([NewTopic(log.topic, -1, -1, {0: [node]})]))
            wait_until(lambda: leader() == node, "the topic")
            kafka.run(producer.begin_transaction())
            kafka.run(producer.send_and_wait(log.topic, b"decided", partition=0))
            brokers.kill(node)
            wait_until(lambda: leader() == -1, "the partition to lose its leader")
            kafka.run(producer.commit_transaction())
            brokers.start(node)
            records = wait_until(lambda: kafka.run(page()).records, "the committed record to be readable", 45)
            assert [record.value for record in records] == [b"decided"]
        finally:
            kafka.run(drop_producer(producer))


def test_only_the_releases_that_lose_it_are_named(tmp_path):
    release = os.environ.get("KAFKA_VERSION", "")[:3]
    with Brokers(tmp_path / "broker", 1) as brokers:
        warnings = asyncio.run(release_warnings(Settings(bootstrap=brokers.bootstrap)))
    assert [f"Kafka {release}," in it for it in warnings] == [True] * (release in ("4.3", "4.4"))
