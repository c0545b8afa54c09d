import asyncio
import math

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.kafka.manifest import CHANGELOG, EVERY_TOPIC, TOPICS
from gate.kafka.settings import Settings
from gate.kafka.topics import Layout, admin_client, config_of, content_lifetimes, read_layout
from tests.support.play import harmless, policy


def create(kafka, flags):
    where = f"--bootstrap {kafka.bootstrap} --prefix {kafka.prefix}"
    return CliRunner().invoke(app, f"topics create --partitions 1 {where} {flags}")


def layout_with(topic, changes, replicas=1):
    configs = {it.name: config_of(it, (), replicas) for it in TOPICS}
    configs[topic] = {name: value for name, value in (configs[topic] | changes).items() if value is not None}
    return Layout(dict.fromkeys(configs, 1), configs, dict.fromkeys(configs, replicas))


def test_settings_are_changed_and_dropped_and_a_worker_runs_on_them(kafka):
    flags = (
        "--drop segment.bytes --drop changelog:delete.retention.ms --drop min.insync.replicas "
        "--set receipts:retention.ms=-1 --set answer:compression.type=gzip --set compression.type=lz4"
    )
    for word in ("created", "checked"):
        result = create(kafka, flags)
        assert result.output.count(word) == len(EVERY_TOPIC) and "warning" not in result.output
    configs = kafka.run(read_layout(kafka.admin, kafka.settings)).configs
    assert configs[CHANGELOG]["segment.bytes"] == str(2**30)  # the broker's defaults
    assert configs[CHANGELOG]["delete.retention.ms"] == "86400000"
    assert configs["receipts"]["retention.ms"] == "-1"
    assert [configs[it]["compression.type"] for it in ("answer", "human")] == ["gzip", "lz4"]

    unlike = create(kafka, "--set receipts:retention.ms=5")
    assert unlike.exit_code == 1 and "receipts exists with retention.ms=-1, not 5" in unlike.output
    kafka.worker(policy())
    kafka.send("proposals", harmless("p"))
    kafka.wait_for("answer", proposal_id="p")


def test_a_refused_setting_names_the_remedy_and_a_risky_one_its_price(kafka):
    refused = create(kafka, "--set changelog:no.such.setting=1 --drop proposals:retention.ms")
    assert refused.exit_code == 1 and "no.such.setting" in refused.output and "--drop" in refused.output
    result = create(kafka, "")
    assert result.exit_code == 0 and f"created {kafka.prefix}changelog" in result.output
    assert "proposals has retention.ms=604800000: records may be deleted before 30 days" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--drop cleanup.policy", "needs cleanup.policy=delete"),
        ("--set changelog:cleanup.policy=compact,delete", "changelog needs cleanup.policy=compact"),
        ("--set message.timestamp.type=CreateTime", "needs message.timestamp.type=LogAppendTime"),
        ("--set max.message.bytes=1000", "set it to 1001000 or more"),
        ("--set max.message.bytes=1MB", "takes a whole number"),
        ("--set segment.bytes", "takes [TOPIC:]NAME=VALUE"),
        ("--drop segment.bytes=1", "takes [TOPIC:]NAME,"),
        ("--drop segment.byte", "does not set segment.byte"),
        ("--set recipts:retention.ms=1", "no topic 'recipts'"),
        ("--set segment.bytes=9999999 --drop segment.bytes", "given twice"),
    ],
)
def test_a_bad_change_creates_nothing(kafka, flags, cause):
    result = create(kafka, flags)
    assert result.exit_code == 2 and cause in result.output
    assert not [name for name in kafka.run(kafka.admin.list_topics()) if name.startswith(kafka.prefix)]


@pytest.mark.parametrize("name", ["cleanup.policy", "message.timestamp.type", "max.message.bytes"])
def test_a_needed_setting_that_the_cluster_does_not_report_stops_a_worker(name):
    [problem] = layout_with(CHANGELOG, {name: None}).problems(Settings())
    assert f"does not report {name}" in problem


@pytest.mark.parametrize(("reported", "seconds"), [(None, 0), ("-1", math.inf), ("5000", 5)])
def test_a_local_store_is_trusted_only_while_tombstones_are_known_to_last(reported, seconds):
    assert layout_with(CHANGELOG, {"delete.retention.ms": reported}).tombstone_seconds == seconds


@pytest.mark.parametrize(
    ("topic", "name", "value"),
    [
        (CHANGELOG, "min.insync.replicas", "1"),
        (CHANGELOG, "unclean.leader.election.enable", "true"),
        (CHANGELOG, "delete.retention.ms", "1000"),
        (CHANGELOG, "delete.retention.ms", None),
        ("receipts", "retention.bytes", "1000"),
    ],
)
def test_a_weaker_setting_is_warned_of(topic, name, value):
    [warning] = layout_with(topic, {name: value}, replicas=3).warnings(Settings())
    assert topic in warning and name in warning


@pytest.mark.kafka
def test_content_days_bound_every_topic_that_holds_content(kafka):
    assert create(kafka, "--content-days 2").exit_code == 0

    async def read():
        settings = Settings.load(bootstrap=kafka.bootstrap, prefix=kafka.prefix)
        async with admin_client(settings) as admin:
            return content_lifetimes(await read_layout(admin, settings))

    lifetimes = asyncio.run(read())
    assert {"proposals", "answer", CHANGELOG} <= lifetimes.keys() and set(lifetimes.values()) == {3 * 86_400}
