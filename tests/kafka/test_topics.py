"""`gate topics`, the generated files, and the helpers that other commands use."""

import json
import subprocess
import sys

import jsonschema
import pytest
from aiokafka.admin import NewPartitions
from typer.testing import CliRunner

from gate.admin.dead_letters import send_again
from gate.cli.main import app
from gate.client import ClientError
from gate.kafka.clients import read_committed
from gate.kafka.manifest import EVERY_TOPIC, TOPICS
from gate.kafka.topics import create_topics, parse_overrides, read_layout
from gate.messages import inputs, outputs
from gate.messages.record import Record
from gate.schemas import exported_files
from tests.support.kafka import ROOT, free_port, wait_until
from tests.support.play import harmless, policy


def create(kafka, *flags):
    arguments = ["topics", "create", "--bootstrap", kafka.bootstrap, "--prefix", kafka.prefix, *flags]
    return CliRunner().invoke(app, arguments)


def test_the_files_in_topics_are_current(tmp_path):
    # In a new process: `typing` caches unions, so what other tests imported would reorder their members.
    subprocess.run([sys.executable, "-m", "gate", "topics", "export", tmp_path], cwd=ROOT, check=True)
    found, expected = (
        {it.relative_to(folder).as_posix(): it.read_text("utf-8") for it in folder.rglob("*.*")}
        for folder in (ROOT / "topics", tmp_path)
    )
    stale = [name for name in found.keys() | expected.keys() if found.get(name) != expected.get(name)]
    assert not stale, "run `gate topics export topics`"


def test_every_message_has_a_topic():
    assert {it.name for it in TOPICS if it.role == "input"} == set(inputs.MODELS)
    assert {it.name for it in TOPICS if it.role == "output"} == set(outputs.MODELS)


def test_the_schemas_accept_what_the_gate_reads_and_writes(desk):
    files = exported_files()

    def check(name, value):
        jsonschema.validate(value, json.loads(files[f"schemas/{name}.json"]))

    check("policy", desk.policy)
    check("proposals", harmless("p"))
    for name, typo in (("policy", policy(audit_rat=1)), ("proposals", harmless("p", confidense=1))):
        with pytest.raises(jsonschema.ValidationError):
            check(name, typo)
    desk.review(desk.credit(500).decision)
    desk.raw("proposals", b"{")
    assert {topic for topic, _ in desk.log} >= {"human", "answer", "receipts", "dead-letter"}
    for topic, value in desk.log:
        check(topic, value)


def test_create_makes_the_manifest_and_then_only_checks_it(kafka):
    assert create(kafka, "--partitions", "2").output.count("created") == len(EVERY_TOPIC)
    layout = kafka.run(read_layout(kafka.admin, kafka.settings))
    assert all(it.config.items() <= layout.configs[it.name].items() for it in TOPICS)
    assert (
        create(kafka).output.count("(partitions: 2)")
        == create(kafka).output.count("checked")
        == len(EVERY_TOPIC)
    )

    refused = create(kafka, "--partitions", "3")
    assert refused.exit_code == 1 and "has 2 partitions, not 3" in refused.output
    kafka.configure("reviews", {"message.timestamp.type": "CreateTime"})
    assert "reviews has message.timestamp.type=CreateTime; set it to LogAppendTime" in create(kafka).output


def test_a_worker_refuses_missing_topics_and_unequal_partition_counts(kafka):
    worker = kafka.worker(policy(), wait=False, slow_monitors=True)
    assert worker.wait() == 1
    assert worker.log.endswith("do not exist; run `gate topics create`\n") and "Traceback" not in worker.log
    kafka.create_topics(1).run(kafka.admin.create_partitions({kafka.prefix + "outcomes": NewPartitions(2)}))
    problems = wait_until(
        lambda: kafka.run(read_layout(kafka.admin, kafka.settings)).problems(kafka.settings), "a problem"
    )
    assert "outcomes has 2 partitions" in problems[0]


def test_a_broker_that_is_not_there_is_reported_in_one_line():
    result = CliRunner().invoke(app, ["topics", "create", "--bootstrap", f"127.0.0.1:{free_port()}"])
    assert result.exit_code == 1
    assert (
        result.output.startswith("gate: cannot reach Kafka at 127.0.0.1:") and result.output.count("\n") == 1
    )


def test_what_is_sent_is_read_back_and_a_missing_topic_is_not_created(kafka):
    records = [Record("control", b"key", b"%d" % n, (("note", b"kept"),)) for n in range(3)]
    with pytest.raises(ClientError, match="does not exist"):
        kafka.run(send_again(kafka.settings, records))

    async def read():
        return [record async for record in read_committed(kafka.settings, "control")]

    kafka.create_topics(2).run(send_again(kafka.settings, records))
    assert kafka.run(read()) == records


def test_create_limits_how_long_an_earlier_changelog_keeps_erased_content(kafka):
    async def create(*drops):
        overrides = parse_overrides(["changelog:segment.ms=86400000"], drops)
        return (await create_topics(kafka.settings, 1, None, overrides))[0].configs["changelog"]

    earlier = kafka.run(create("max.compaction.lag.ms"))
    assert kafka.run(create("max.compaction.lag.ms")) == earlier
    assert kafka.run(create()) == earlier | {"max.compaction.lag.ms": "604800000"} != earlier
