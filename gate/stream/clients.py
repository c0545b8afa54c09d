"""What commands need of Kafka: sending to an input topic, and reading what an output topic has committed."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from aiokafka import AIOKafkaProducer

from gate.messages.record import Record
from gate.stream.errors import explained
from gate.stream.reader import LogReader
from gate.stream.settings import Settings
from gate.stream.topics import logs_of

_DEADLINE_SECONDS = 60


async def send(settings: Settings, records: Iterable[Record]) -> None:
    """Return once the broker has every record. Key a record by its agent, and it needs no forwarding."""
    with explained(settings.bootstrap):
        producer = AIOKafkaProducer(client_id="gate", enable_idempotence=True, **settings.client_arguments())
        known: set[str] = set()
        try:
            await producer.start()
            deliveries = []
            for topic, key, value, headers in records:
                if topic not in known:
                    await logs_of(settings, topic)
                    known.add(topic)
                deliveries.append(
                    await producer.send(settings.topic(topic), value, key, headers=list(headers))
                )
            await asyncio.wait_for(asyncio.gather(*deliveries), _DEADLINE_SECONDS)
        finally:
            await drop_producer(producer)


async def read_committed(settings: Settings, topic: str, *, follow: bool = False) -> AsyncIterator[Record]:
    """The topic's committed records from its start: up to its present end or, with `follow`, for ever."""
    with explained(settings.bootstrap):
        positions = dict.fromkeys(await logs_of(settings, topic), 0)
        async with LogReader(settings, _DEADLINE_SECONDS) as reader:
            while True:
                for log in positions:
                    async for page in reader.scan(log, positions[log]):
                        positions[log] = page.position
                        for record in page.records:
                            yield Record(topic, record.key or b"", record.value or b"", record.headers)
                if not follow:
                    return
                await reader.wait(positions, 1.0)


async def drop_producer(producer: AIOKafkaProducer) -> None:
    """Close a producer in bounded time: `stop` alone waits for ever for a broker that is gone."""
    try:
        await asyncio.wait_for(producer.stop(), 1.0)
    except Exception:
        sender = producer._sender.sender_task
        while sender is not None and not sender.done():  # it answers a cancellation by awaiting its requests
            sender.cancel()
            await asyncio.wait([sender], timeout=0.1)
        await producer.client.close()
