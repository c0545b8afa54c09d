"""Where a new owner starts: the local store, which caches the changelog, and the inputs."""

import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from aiokafka import TopicPartition

from gate.kafka.changelog import CHECKPOINT, Checkpoint, Rewind, decode_change
from gate.kafka.internals import Fetched
from gate.kafka.manifest import FORWARDED
from gate.kafka.reader import LOG_APPEND_TIME, LogReader
from gate.state import PLAIN_IN_FORMAT_1, Change, key_of, present_key
from gate.store.sqlite import SqliteStore, StoreError

IDLE_STORE_SECONDS = 900.0

_RENAMED_AT_ONCE = 2_000
_BOOKMARK = key_of("worker", "bookmark")

DAMAGE = (sqlite3.Error, StoreError, msgspec.DecodeError)
"""What reading or writing a damaged local store raises."""

_log = logging.getLogger(__name__)


class _Bookmark(msgspec.Struct):
    """Kept only locally: where the store stands in the changelog."""

    lineage: str
    sequence: int
    offset: int
    written_at: float
    writer: str = ""

    def leads_to(self, checkpoint: Checkpoint) -> bool:
        return self.lineage == checkpoint.lineage and self.sequence <= checkpoint.writers.get(self.writer, -1)


def store_path(folder: Path, partition: int) -> Path:
    return folder / f"partition-{partition}.sqlite"


def discard_idle_stores(folder: Path, idle: Iterable[int]) -> None:
    """They hear of no erasure, so they are kept only for as long as a restart of their owner may take."""
    for partition in idle:
        path = store_path(folder, partition)
        with suppress(OSError, StoreError):
            if time.time() - path.stat().st_mtime > IDLE_STORE_SECONDS:
                LocalStore(path, TopicPartition("", partition)).discard()


class LocalStore:
    """One partition's SQLite file. Whenever it is in doubt, it is deleted and read again from Kafka."""

    def __init__(self, path: Path, log: TopicPartition) -> None:
        self._path, self._log = path, log
        self._store: SqliteStore | None = None

    @property
    def store(self) -> SqliteStore:
        if self._store is None:
            self._store = SqliteStore(self._path, durable=False)
        return self._store

    async def restore(self, reader: LogReader, tombstone_seconds: float) -> Checkpoint | None:
        """Catch up with the changelog, whose last writer must be fenced. None where it is empty."""
        try:
            stored = self.store.read(_BOOKMARK)
            bookmark = None if stored is None else msgspec.msgpack.decode(stored, type=_Bookmark)
            if bookmark is None:
                doubt = "is missing or incomplete"
            elif (
                time.time() - bookmark.written_at > tombstone_seconds / 2
            ):  # half, for clocks and restore time
                doubt = "is so old that compaction may have dropped deletions that it has not seen"
            else:
                found, offset = await self._replay(reader, bookmark.offset)
                if found and bookmark.leads_to(found):
                    self.write([], found, offset)
                    return found
                doubt = "is not known to share the changelog's history"
        except DAMAGE as error:
            doubt = f"cannot be used ({error})"
        _log.info("Partition %d: the local store %s; reading the whole changelog", self._log.partition, doubt)
        self.discard()
        with self.store.loading():
            return (await self._replay(reader, 0))[0]

    def write(self, changes: list[Change], checkpoint: Checkpoint, offset: int) -> None:
        """Cache a committed transaction. `offset` is at or before its checkpoint in the changelog."""
        writer = next(reversed(checkpoint.writers), "")
        bookmark = _Bookmark(checkpoint.lineage, checkpoint.sequence, offset, time.time(), writer)
        self.store.write([*changes, Change(_BOOKMARK, msgspec.msgpack.encode(bookmark), None)])

    def renamings(self) -> Iterator[list[Change]]:
        """Batches that put format 1's plain keys under their digests. Commit each before taking the next."""
        store = self.store
        keys = (key for kind in PLAIN_IN_FORMAT_1 for key in store.keys(key_of(kind, "")))
        plain = [key for key in keys if present_key(key) != key]
        for at in range(0, len(plain), _RENAMED_AT_ONCE):
            batch = plain[at : at + _RENAMED_AT_ONCE]
            moved = [store.entry(key)._replace(key=present_key(key)) for key in batch]
            yield [it for it in moved if store.read(it.key) is None] + [
                Change(it, None, None) for it in batch
            ]

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
            self._store = None

    def discard(self) -> None:
        self.close()
        try:
            for suffix in ("-wal", "-shm", "-journal", ""):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"{self._path}: cannot delete the state: {error.strerror}") from error

    async def _replay(self, reader: LogReader, offset: int) -> tuple[Checkpoint | None, int]:
        """The last checkpoint, and an offset before it. Until that is checked, the store has no bookmark."""
        checkpoint = None
        async for page in reader.scan(self._log, offset):
            changes = {record.key: decode_change(record.key, record.value) for record in page.records}
            self.store.write([*changes.values(), Change(_BOOKMARK, None, None)])
            if (change := changes.get(CHECKPOINT.encode())) and change.value:
                checkpoint = msgspec.msgpack.decode(change.value, type=Checkpoint)
                offset = page.records[0].offset
        return checkpoint, offset


async def rewind_changed_logs(
    reader: LogReader, logs: Mapping[str, TopicPartition], checkpoint: Checkpoint
) -> list[str]:
    """Take the checkpoint back to the start of each log that is not what it was, and name those topics.

    The feed then passes over what was handled. The core cannot: its memory of ids ends with the retention.
    """
    offsets = {logs[topic]: offset for topic, offset in checkpoint.offsets.items() if offset}
    firsts = await reader.read(dict.fromkeys(offsets, 0), 1)
    lasts = await reader.read({log: offset - 1 for log, offset in offsets.items()}, 1)
    nexts = await reader.read(offsets, 1)
    changed = []
    for topic, log in logs.items():
        if log not in offsets:
            continue
        handled = Rewind(offsets[log], checkpoint.appended.get(topic, checkpoint.time))
        samples = [*firsts[log].records[:1], *lasts[log].records[:1]]
        if nexts[log].start < handled.offset or any(_took_a_handled_place(it, handled) for it in samples):
            _rewind(checkpoint, topic, handled)
            changed.append(topic)
    return changed


def _took_a_handled_place(record: Fetched, handled: Rewind) -> bool:
    return bool(
        record.offset < handled.offset
        and record.timestamp_type == LOG_APPEND_TIME
        and not handled.covers(record)
    )


def _rewind(checkpoint: Checkpoint, topic: str, handled: Rewind) -> None:
    if topic == FORWARDED:
        handled.ahead, checkpoint.handled_ahead = checkpoint.handled_ahead, []
    if topic == "control":
        checkpoint.forwarded_early = []
    if earlier := checkpoint.rewinds.get(topic):  # the log may not have been read to its end since
        handled.offset = max(handled.offset, earlier.offset)
        handled.ahead = sorted({*handled.ahead, *earlier.ahead})
    checkpoint.rewinds[topic] = handled
    checkpoint.applied_early = [it for it in checkpoint.applied_early if it.source != topic]
    del checkpoint.offsets[topic]
