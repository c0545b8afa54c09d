"""aiokafka's record parser, made to accept two things that brokers store and Java's client reads."""

from typing import Any

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.errors import CorruptRecordException, KafkaError
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy


def committed_records(
    log: TopicPartition, data: bytes, aborted: Any, start: int
) -> tuple[list[ConsumerRecord], int]:
    """The records in a fetch's data from offset `start` on, and the offset after all that it held."""
    try:
        parser = _Parser(log, MemoryRecords(data), aborted, start, None, None, True, READ_COMMITTED)
        return list(parser), parser.next_fetch_offset
    except (UnicodeDecodeError, CorruptRecordException):
        # One header name that is not UTF-8 would stall the partition for good. Real damage raises again.
        parser = _Parser(log, _LenientBatches(data), aborted, start, None, None, True, READ_COMMITTED)
        return list(parser), parser.next_fetch_offset


class _Parser(PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, next_batch: Any) -> bool:
        try:
            return bool(super()._contains_abort_marker(next_batch))
        except KafkaError:  # compaction has emptied the control batch
            return False


class _LenientBytes(bytearray):
    def __getitem__(self, at: Any) -> Any:
        item = super().__getitem__(at)
        return _LenientBytes(item) if isinstance(at, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return super().decode(encoding, "replace")


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _buffer: bytearray

    def __iter__(self) -> Any:
        super().__iter__()
        self._buffer = _LenientBytes(self._buffer)
        return self


class _LenientBatches(_MemoryRecordsPy):  # type: ignore[misc]
    def next_batch(self) -> _LenientBatch:
        data = self._next_slice
        self._cache_next()
        return _LenientBatch(data)
