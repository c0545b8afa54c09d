"""The core in a Faust agent with a table, as cheaply as Faust allows: at least once, in memory, on uvloop."""

import asyncio
import logging
import os
import time
from typing import Any

import faust
import uvloop

from benchmarks.speed.hosts.cores import core_opener
from benchmarks.speed.hosts.table import TableStore
from gate.kafka.settings import Settings
from gate.messages.decode import decode_for_core


async def main() -> None:
    settings = Settings()
    app = faust.App(
        settings.group_id,
        broker=f"kafka://{settings.bootstrap}",
        store="memory://",
        datadir=os.environ["GATE_STATE"],
        web_enabled=False,
        topic_partitions=1,
        topic_disable_leader=True,
        key_serializer="raw",
        value_serializer="raw",
        stream_recovery_delay=0,
        stream_buffer_maxsize=16_384,
        broker_check_crcs=False,
        producer_linger=float(os.environ.get("BENCH_LINGER_MS", 100)) / 1000,
        producer_max_batch_size=512 * 1024,
    )
    table = app.Table("state", partitions=1, value_type=bytes)
    # `take` leaves no current event to tell the partition, and Faust's partitioner would cost more than this.
    table.partition_for_key = lambda key: 0
    store = TableStore(table.get, table.__setitem__, lambda key: table.pop(key, None))
    most = int(os.environ.get("BENCH_COMMIT_EVERY", 1_000))
    within = float(os.environ.get("BENCH_COMMIT_SECONDS", 1))

    @app.agent(app.topic(settings.topic("proposals")))
    async def decide(stream: Any) -> None:
        core = core_opener()(store)
        async for values in stream.take(most, within=within):
            for value in values:
                now = time.time()
                for topic, key, output, _ in core.handle(decode_for_core("proposals", value), now, now):
                    # Straight to the producer: a channel's `send` costs more.
                    await app.producer.send(settings.topic(topic), key, output, 0, None, None)
            store.write(core.drain().changes)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    uvloop.run(main())
