"""Where a client reads on Kafka, when offsets or topics have gone."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.protocol.admin import DeleteGroupsRequest

from gate.client import ClientError, Refused
from gate.messages.decode import decode
from gate.messages.jsontext import digest_of
from tests.client.test_kafka import SURE, connect, release
from tests.support.kafka import wait_until


def group(kafka):
    return f"{kafka.prefix}clients.executor.answer"


def execute(kafka, until, **options):
    seen = []
    with connect(kafka, "executor") as client:
        client.worker("answer", concurrency=1, **options)(lambda decision: seen.append(decision.proposal_id))
        client.start()
        kafka.send("answer", release(until))
        wait_until(lambda: until in seen, "the last release")
    return seen


def forget_the_group(kafka):
    def is_deleted():
        [(_, code)] = kafka.run(kafka.admin._send_request(DeleteGroupsRequest([group(kafka)]))).results
        assert code in (0, 68)  # 68: it still has a member
        return not code

    wait_until(is_deleted, "the group to go")


@pytest.mark.parametrize(
    ("start", "expected"), [("latest", [3]), ("earliest", [0, 1, 2, 3]), ("time", [2, 3])]
)
def test_a_forgotten_group_must_be_told_where_to_start(kafka, start, expected):
    kafka.create_topics(1).send("answer", release(0))
    assert execute(kafka, 1) == [0, 1]
    forget_the_group(kafka)
    written = datetime.fromtimestamp((kafka.send("answer", release(2)).timestamp - 1) / 1000, UTC)
    with pytest.raises(ClientError, match=r"already run.*start_from"):
        execute(kafka, 99)
    assert execute(kafka, 3, start_from=written if start == "time" else start) == expected
    kafka.send("answer", release(4))
    assert execute(kafka, 5, start_from="latest") == [4, 5]


def test_a_second_group_is_new_though_the_first_has_worked(kafka):
    kafka.create_topics(1)
    assert execute(kafka, 0) == [0]
    assert execute(kafka, 1, group="archive") == [0, 1]


def test_work_that_was_reported_without_a_group_counts(kafka):
    kafka.create_topics(1).send("answer", release(0))
    kafka.send("results", {"id": "r", "agent": "bot", "decision_id": "d0-1", "status": "done"})
    with pytest.raises(ClientError, match="already run"):
        execute(kafka, 1)


@pytest.mark.parametrize("offset", [0, 50])
def test_an_offset_out_of_range_stops_an_executor(kafka, offset):
    log = TopicPartition(kafka.prefix + "answer", 0)

    async def commit():
        arguments = kafka.settings.client_arguments()
        async with AIOKafkaConsumer(group_id=group(kafka), enable_auto_commit=False, **arguments) as consumer:
            consumer.assign([log])
            await consumer.commit({log: offset})

    kafka.create_topics(1).send_all([("answer", release(number)) for number in range(3)])
    kafka.run(kafka.admin.delete_records({log: RecordsToDelete(2)}))
    kafka.run(commit())
    with pytest.raises(ClientError, match=r"out of range.*start_from"):
        execute(kafka, 99)
    assert execute(kafka, 3, start_from="earliest") == [2, 3]


def decide(kafka, client, id, *, filler=0):
    """Plays the gate, and puts `filler` other releases behind this one."""
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.decide, **SURE, id=id, timeout=60)
        [proposal] = kafka.wait_for("proposals", id=id)
        digest = digest_of(decode("proposals", json.dumps(proposal).encode()).canonical)
        ending = json.loads(release(id)) | {"agent": client.name, "decision_id": f"d-{digest[-8:]}-1"}
        others = [("answer", release(100 + number)) for number in range(filler)]
        kafka.send_all([("answer", ending, {"key": b"%d" % id}), *others])
        return waiting.result().proposal_id


@pytest.mark.parametrize("filler", [0, 9])
def test_a_running_client_follows_a_topic_that_is_made_again(kafka, filler):
    seen = []
    with connect(kafka.create_topics(1)) as client:
        client.worker("answer", concurrency=1)(lambda decision: seen.append(decision.proposal_id))
        client.start()
        assert [decide(kafka, client, id) for id in range(3)] == [0, 1, 2]
        kafka.wait_for("results", 3)
        kafka.recreate("answer", "proposals")
        assert decide(kafka, client, 3, filler=filler) == 3
        wait_until(lambda: len(seen) >= 4 + filler, lambda: f"the executor, which has had {seen}")
    assert seen == [0, 1, 2, 3, *range(100, 100 + filler)]


def test_a_message_that_the_broker_refuses_does_not_stop_the_next(kafka):
    kafka.create_topics(1).configure("proposals", {"max.message.bytes": "2000"})
    with connect(kafka) as client:
        client.propose(**SURE, id=1)
        for call in (client.propose, client.decide):
            with pytest.raises(Refused, match="takes no message of"):
                call(**SURE | {"text": "x" * 5000})
        client.propose(**SURE, id=2)
    assert [it["id"] for it in kafka.read("proposals")] == [1, 2]


def test_a_client_hears_a_partition_that_was_added(kafka):
    heard = []
    with (
        connect(kafka.create_topics(1)) as client,
        (link := client._inner._exchange.transport).watching(heard.append, "answer"),
    ):
        client._wait(link.follow("answer"))
        kafka.run(kafka.admin.create_partitions({kafka.prefix + "answer": NewPartitions(2)}))
        wait_until(lambda: kafka.run(refreshed_partitions(kafka)) == {0, 1}, "the partition")
        kafka.send("answer", release(0), partition=1)
        assert wait_until(lambda: heard, "the release")[0].value == release(0)


async def refreshed_partitions(kafka):
    await kafka._producer.client.force_metadata_update()
    return await kafka._producer.partitions_for(kafka.prefix + "answer")
