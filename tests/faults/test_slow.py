"""The faults that take too long for every change. `make chaos` runs these after the soak."""

import subprocess

import pytest
from aiokafka import TopicPartition

from gate.kafka.manifest import CHANGELOG
from gate.kafka.reader import LogReader
from tests.faults import faust_tables, harm
from tests.faults.brokers import Brokers, are_free, free_ports
from tests.faults.rig import IMPATIENT, Rig
from tests.support.faulty_worker import COMMIT_STEPS
from tests.support.kafka import ROOT, Cluster, require_java, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.kafka, pytest.mark.timeout(1200)]

# Longer than IMPATIENT's time-outs, the routes', and the 34 s and 40 s of aiokafka's requests.
OUTAGE_SECONDS = 45


def test_a_zombie_that_wakes_after_any_step_changes_nothing(kafka):
    with Rig(kafka, *IMPATIENT) as rig:
        rig.start("a", "b")
        for step in COMMIT_STEPS:
            rig.suffer(harm.freeze_after, "a", step)
        rig.finish()
        assert not rig.verdict().failures


def test_workers_come_and_go_while_one_restores(kafka):
    with Rig(kafka, *IMPATIENT) as rig:
        rig.start("a", "b")
        rig.suffer(harm.leave_and_join, "b")
        rig.suffer(harm.interrupt_restore, "a", "stop")
        rig.suffer(harm.join_during_restore, "b")
        rig.finish()
        assert not rig.verdict().failures


def test_a_broker_that_is_dead_or_silent_for_longer_than_every_time_out_loses_nothing(tmp_path):
    with (
        Brokers(tmp_path / "broker", 1) as brokers,
        Cluster(brokers.bootstrap, tmp_path) as kafka,
        Rig(kafka, *IMPATIENT, brokers=brokers) as rig,
    ):
        rig.start("a", "b")
        rig.suffer(harm.outage, "a", OUTAGE_SECONDS, is_silent=True)
        rig.suffer(harm.outage, "a", OUTAGE_SECONDS)
        rig.finish()
        assert not rig.verdict().failures


def test_a_changelog_compacted_down_to_empty_markers_is_restored(kafka):
    async def checkpoints():
        async with LogReader(kafka.settings) as reader:
            pages = reader.scan(TopicPartition(kafka.prefix + CHANGELOG, 0))
            return {it.offset async for page in pages for it in page.records if b"checkpoint" in it.key}

    with Rig(kafka, *IMPATIENT) as rig:
        rig.start("a", "b")
        rig.suffer(harm.kill_after, "a", "_send_offsets")
        before = kafka.run(checkpoints())
        eager = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0.001", "delete.retention.ms": "100"}
        kafka.configure(CHANGELOG, eager)
        for _ in range(2):  # one pass drops the records, and a later one their markers
            rig.wait(lambda before=before: not before & kafka.run(checkpoints()), "compaction")
            before = kafka.run(checkpoints())
        rig.suffer(harm.delete_store, "a")
        rig.finish()
        assert not rig.verdict().failures


def test_faust_repeats_its_output_after_a_kill_in_spite_of_exactly_once(kafka):
    outputs = faust_tables.reproduce(kafka)
    assert sorted(it["input"] for it in outputs) == sorted(2 * list(range(faust_tables.INPUTS)))


def test_the_cluster_script_runs_three_brokers_and_takes_them_down(tmp_path):
    require_java()
    port, log = free_ports(6), tmp_path / "log"
    with log.open("w") as output:
        command = [ROOT / "deploy/kafka/cluster", "--port", str(port), "--dir", tmp_path]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        wait_until(lambda: log.read_text().count("Kafka Server started") == 3, log.read_text, 280)
        with Cluster(f"127.0.0.1:{port}", tmp_path) as kafka:
            wait_until(
                lambda: len(kafka.run(kafka.admin.describe_cluster())["brokers"]) == 3, "three brokers"
            )
    finally:
        process.terminate()
        process.wait()
    wait_until(lambda: are_free(port, 6), "the nodes to be gone")
