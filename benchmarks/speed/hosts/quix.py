"""The core in Quix Streams: exactly once, with its state in RocksDB and a changelog."""

import os
import time
from typing import Any

from quixstreams import Application, State
from quixstreams.models.serializers import Serializer

from benchmarks.speed.hosts.cores import core_opener
from benchmarks.speed.hosts.table import TableStore
from gate.controller.core import Core
from gate.kafka.manifest import TOPICS
from gate.kafka.settings import Settings
from gate.messages.decode import decode_for_core
from gate.messages.record import Record


class RecordValue(Serializer):
    def __call__(self, value: Record, ctx: Any) -> bytes:
        return value.value


def main() -> None:
    settings, open_core = Settings(), core_opener()
    app = Application(
        settings.bootstrap,
        consumer_group=settings.group_id,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=os.environ["GATE_STATE"],
        commit_interval=float(os.environ.get("BENCH_COMMIT_SECONDS", 5)),
        commit_every=int(os.environ.get("BENCH_COMMIT_EVERY", 0)),
        consumer_poll_timeout=float(os.environ.get("BENCH_POLL_SECONDS", 1)),
        producer_extra_config={"linger.ms": os.environ.get("BENCH_LINGER_MS", 100), "batch.size": 1_000_000},
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    outputs = {
        topic.name: app.topic(settings.topic(topic.name), value_serializer=RecordValue())
        for topic in TOPICS
        if topic.role == "output"
    }
    cores: dict[bytes, tuple[Core, TableStore]] = {}

    def decide(value: bytes, key: bytes, timestamp: int, headers: Any, state: State) -> list[Record]:
        """Quix scopes state to the message's key, which is the agent, and has no call before a commit.

        So each agent has a core, whose changes go to the state after every message.
        """
        if key not in cores:
            store = TableStore(state.get_bytes, state.set_bytes, state.delete)
            cores[key] = open_core(store), store
        core, store = cores[key]
        store.get, store.put, store.drop = state.get_bytes, state.set_bytes, state.delete
        records = core.handle(
            decode_for_core("proposals", value, headers or ()), timestamp / 1000, time.time()
        )
        store.write(core.drain().changes)
        return records

    frame = app.dataframe(app.topic(settings.topic("proposals"), value_deserializer="bytes"))
    frame = frame.apply(decide, stateful=True, metadata=True, expand=True)
    frame.to_topic(lambda record, *_: outputs[record.topic], key=lambda record: record.key)
    app.run()


if __name__ == "__main__":
    main()
