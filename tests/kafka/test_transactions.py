"""What the worker relies on, shown with nothing but aiokafka and the real broker."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, ProducerFenced


class Loop:
    def __init__(self, kafka):
        self.kafka, self.group = kafka, kafka.prefix + "group"
        self.source, self.sink = (TopicPartition(kafka.prefix + name, 0) for name in ("in", "out"))
        topics = [
            NewTopic(log.topic, 1, 1, topic_configs={"max.message.bytes": "2000"})
            for log in (self.source, self.sink)
        ]
        kafka.run(kafka.admin.create_topics(topics))
        kafka.send_all([("in", value) for value in (b"a", b"b", b"c")])

    def producer(self):
        return AIOKafkaProducer(bootstrap_servers=self.kafka.bootstrap, transactional_id=self.group)

    def consumer(self, log, isolation="read_committed"):
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self.kafka.bootstrap,
            group_id=self.group,
            isolation_level=isolation,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
        )
        consumer.assign([log])
        return consumer

    async def copy_next(self, producer, tag):
        """Read from the committed offset, and write one record in a transaction that is left open."""
        async with self.consumer(self.source) as consumer:
            record = await consumer.getone()
        await producer.begin_transaction()
        await producer.send_and_wait(self.sink.topic, tag + record.value)
        await producer.send_offsets_to_transaction({self.source: record.offset + 1}, self.group)

    async def written(self, count, isolation="read_committed"):
        async with self.consumer(self.sink, isolation) as consumer, asyncio.timeout(60):
            return [(await consumer.getone()).value for _ in range(count)]


async def test_a_commit_shows_output_and_offset_and_an_abort_hides_both(kafka):
    loop = Loop(kafka)
    async with loop.producer() as producer:
        await loop.copy_next(producer, b"aborted ")
        await producer.abort_transaction()
        await loop.copy_next(producer, b"committed ")
        await producer.commit_transaction()
        assert await loop.written(1) == [b"committed a"]
    async with loop.producer() as successor:
        await loop.copy_next(successor, b"committed ")
        await successor.commit_transaction()
    assert await loop.written(2) == [b"committed a", b"committed b"]
    assert await loop.written(2, "read_uncommitted") == [b"aborted a", b"committed a"]


async def test_a_new_producer_fences_the_old_one_and_aborts_its_transaction(kafka):
    loop = Loop(kafka)
    async with loop.producer() as zombie:
        await loop.copy_next(zombie, b"zombie ")
        async with loop.producer() as successor:
            with pytest.raises(ProducerFenced):
                await zombie.commit_transaction()
            await loop.copy_next(successor, b"successor ")
            await successor.commit_transaction()
    assert await loop.written(1) == [b"successor a"]
    assert await loop.written(2, "read_uncommitted") == [b"zombie a", b"successor a"]


async def test_aiokafka_commits_after_a_failed_send_so_every_send_must_be_awaited(kafka):
    loop = Loop(kafka)
    async with loop.producer() as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(loop.sink.topic, b"half of the work")
        rejected = await producer.send(loop.sink.topic, bytes(5000))
        await producer.commit_transaction()
        with pytest.raises(KafkaError) as failure:
            await rejected
    assert failure.type is MessageSizeTooLargeError
    assert await loop.written(1) == [b"half of the work"]
