"""The changelog is the truth, and a local store that is missing, damaged or stale changes nothing."""

import os
import shutil
import uuid
from contextlib import asynccontextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from gate.kafka.changelog import Checkpoint, encode_change
from gate.kafka.errors import StreamError, explained
from gate.kafka.manifest import CHANGELOG, CONSUMED
from gate.kafka.reader import LogReader
from gate.kafka.settings import WorkerSettings
from gate.state import Change
from gate.store.sqlite import SqliteStore
from gate.worker.restore import LocalStore, discard_idle_stores, store_path
from gate.worker.transaction import Transactions
from tests.support.kafka import wait_until
from tests.support.play import harmless, payment, policy, released, review, settle

WEEK = 7 * 86_400


class Partition:
    """The real commit and restore paths, without a core. Each `store` name is a machine's disk."""

    def __init__(self, kafka):
        self.kafka = kafka.create_topics(1)
        self.settings = WorkerSettings(bootstrap=kafka.bootstrap, prefix=kafka.prefix)
        self.log = TopicPartition(kafka.prefix + CHANGELOG, 0)

    @asynccontextmanager
    async def _owned(self, store, tombstone_seconds=WEEK):
        local = LocalStore(self.kafka.folder / store, self.log)
        try:
            async with (
                Transactions(self.settings, 0, local, {}) as transactions,
                LogReader(self.settings) as reader,
            ):
                checkpoint = await local.restore(reader, tombstone_seconds)
                yield transactions, local, checkpoint or Checkpoint(uuid.uuid4().hex, 1)
        finally:
            local.close()

    def commit(self, store, *steps, leave_open=False):
        """One transaction for each dict of entries."""

        async def run():
            async with self._owned(store) as (transactions, _, checkpoint):
                for entries in steps:
                    changes = [Change(f"entry/{key}", value, None) for key, value in entries.items()]
                    checkpoint.sequence += 1
                    if leave_open:
                        await transactions._begin()
                        await transactions._await_deliveries(await transactions._send([], changes))
                    else:
                        await transactions.commit([], changes, checkpoint)

        self.kafka.run(run())

    def restored(self, store, **options):
        async def run():
            async with self._owned(store, **options) as (_, local, _):
                return {
                    key.removeprefix("entry/"): local.store.read(key) for key in local.store.keys("entry/")
                }

        return self.kafka.run(run())

    def raw_keys(self):
        async def run():
            async with LogReader(self.settings) as reader:
                return [record.key async for page in reader.scan(self.log) for record in page.records]

        return self.kafka.run(run())


@pytest.fixture
def partition(kafka):
    return Partition(kafka)


def test_a_changelog_that_is_empty_or_ends_in_a_commit_or_an_abort_is_restored(partition):
    assert partition.restored("a") == {}
    partition.commit("a", {"x": b"1", "y": b"2"}, {"x": None, "z": b"3"})
    assert partition.restored("b") == {"y": b"2", "z": b"3"}
    partition.commit("b", {"y": b"never committed"}, leave_open=True)
    assert partition.restored("a") == partition.restored("c") == {"y": b"2", "z": b"3"}


def test_a_store_that_is_behind_catches_up_without_being_rebuilt(partition, caplog):
    partition.commit("a", {"x": b"1"})
    partition.commit("b", {"x": None, "y": b"2"})
    caplog.set_level("INFO", "gate")
    assert partition.restored("a") == {"y": b"2"}
    assert "whole changelog" not in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 500,
        lambda data: data[:4096] + bytes(8192),
        lambda data: data.replace(b"amount=100", b"amount=900"),
    ],
)
def test_a_damaged_store_is_rebuilt(partition, damage):
    partition.commit("a", {"x": b"amount=100"})
    path = partition.kafka.folder / "a"
    damaged = damage(path.read_bytes())
    assert damaged != path.read_bytes()
    path.write_bytes(damaged)
    assert partition.restored("a") == {"x": b"amount=100"}


def test_a_store_of_a_recreated_changelog_is_rebuilt_even_where_the_new_one_is_longer(partition):
    partition.commit("a", {"old": b"1"})
    partition.kafka.recreate(CHANGELOG)
    partition.commit("b", {"new": b"1"}, {"newer": b"2"}, {"newest": b"3"})
    assert partition.restored("a") == {"new": b"1", "newer": b"2", "newest": b"3"}


@pytest.mark.parametrize("later", [0, 1, 5])
def test_a_store_from_another_branch_of_the_history_is_rebuilt(partition, later):
    kafka = partition.kafka
    partition.commit("a", {"shared": b"1"})
    snapshot = [(CHANGELOG, it.value, {"key": it.key}) for it in kafka.records(CHANGELOG)]
    partition.commit("a", {"lost": b"1"})
    kafka.recreate(CHANGELOG)
    kafka.send_all(snapshot)
    partition.commit("b", {"withdrawn": b"1"}, *[{"shared": b"1"}] * later)
    assert partition.restored("a") == {"shared": b"1", "withdrawn": b"1"}


def test_a_store_and_a_changelog_that_name_no_writers_open(partition, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "sign", lambda self, writer: None)
        partition.commit("a", {"x": b"1"})
    partition.commit("a", {"y": b"2"})
    assert partition.restored("a") == partition.restored("b") == {"x": b"1", "y": b"2"}


def test_a_stale_store_does_not_revive_what_compaction_has_forgotten(partition, monkeypatch):
    monkeypatch.setattr("gate.kafka.changelog._MOST_WRITERS", 10_000)  # each commit here is a new one
    kafka = partition.kafka
    eager = {"delete.retention.ms": "1", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.001"}
    kafka.configure(CHANGELOG, eager)
    partition.commit("stale", {"closed": b"open", "kept": b"1"})
    shutil.copy(kafka.folder / "stale", kafka.folder / "trusted")
    partition.commit("b", {"closed": None})

    def has_forgotten():
        partition.commit("b", {"kept": b"1"})  # rolls the segment
        return b"entry/closed" not in partition.raw_keys()

    wait_until(has_forgotten, "compaction")
    assert "closed" in partition.restored("trusted")  # the danger is real
    assert partition.restored("stale", tombstone_seconds=0.001) == {"kept": b"1"}


def test_the_store_of_a_lost_partition_is_deleted_after_a_while(tmp_path):
    stale, fresh, owned = (store_path(tmp_path, number) for number in range(3))
    for path in (stale, fresh, owned):
        SqliteStore(path).close()
    for path in (stale, owned):
        os.utime(path, (0, 0))
    discard_idle_stores(tmp_path, [0, 1, 5])
    assert [it.exists() for it in (stale, fresh, owned)] == [False, True, True]


def test_a_changelog_of_a_later_format_is_refused(partition):
    key, value = encode_change(Change("entry/x", b"1", None))
    partition.kafka.send(CHANGELOG, b"\x00\x63" + value[2:], key=key)
    with pytest.raises(StreamError, match=r"format 99.*upgrade metagate"):
        partition.restored("a")


def test_a_worker_with_no_store_and_no_group_offsets_goes_on_where_the_last_one_stopped(kafka):
    worker = kafka.create_topics(2).worker(policy())
    kafka.send_all([("proposals", payment("open")), ("proposals", harmless("done")), ("proposals", b"bad")])
    settle(kafka, "first")
    assert worker.stop() == 0

    # While no worker runs, retention takes an unread proposal.
    lost = kafka.send("proposals", harmless("lost"), partition=0)
    kafka.run(kafka.admin.delete_records({lost.topic_partition: RecordsToDelete(lost.offset + 1)}))
    worker = kafka.worker(policy(), "--group", kafka.prefix + "new", state="empty")
    kafka.send("reviews", review(kafka.read("human")[0]), partition=0)
    kafka.wait_for("answer", proposal_id="open")
    assert released(kafka) == ["done", "open"]
    assert len(kafka.read("dead-letter")) == 1
    assert (
        worker.metric("gate_retention_gaps_total")
        == worker.metric("gate_retention_gaps_total", topic="proposals")
        == 1
    )
    assert worker.stop() == 0

    kafka.recreate("reviews")
    kafka.send_all(
        [("reviews", b"first of the new topic", {"partition": 0}), ("reviews", b"second", {"partition": 0})]
    )
    worker = kafka.worker(policy())
    assert [it["offset"] for it in kafka.wait_for("dead-letter", 2, topic="reviews")] == [0, 1]
    assert worker.metric("gate_retention_gaps_total", topic="reviews") == 1


def test_a_lost_changelog_or_more_partitions_stop_the_worker(kafka):
    worker = kafka.create_topics(1).worker(policy())
    kafka.send("proposals", harmless("once"))
    kafka.wait_for("answer")
    kafka.recreate(CHANGELOG)  # under the running worker
    kafka.send("proposals", harmless("waits"))
    assert worker.wait() == 1 and "--accept-state-loss" in worker.log
    assert released(kafka) == ["once"]
    worker = kafka.worker(policy(), "--accept-state-loss")
    settle(kafka)
    assert released(kafka) == ["once", "waits"]
    assert worker.stop() == 0

    kafka.run(
        kafka.admin.create_partitions(
            {kafka.prefix + name: NewPartitions(2) for name in (*CONSUMED, CHANGELOG)}
        )
    )
    worker = kafka.worker(policy(), wait=False)
    assert worker.wait() == 1
    assert (
        "written for 1 partitions and the topics now have 2" in worker.log and "Traceback" not in worker.log
    )


def test_a_transaction_that_stays_open_is_named_and_not_read_past(partition):
    partition.commit("a", {"case": b"released"}, leave_open=True)

    async def scan():
        async with LogReader(partition.settings, 3) as reader:
            with explained("the broker"):
                return [page async for page in reader.scan(partition.log)]

    with pytest.raises(StreamError, match=r"offset 0 of .*changelog, partition 0, is still open after 3 s"):
        partition.kafka.run(scan())
