"""`gate monitors` on real Kafka, with requests written by the test."""

import json

import pytest
from aiokafka import AIOKafkaProducer

from gate.kafka.manifest import partition_of
from gate.scorers.kafka import MOST_PENDING
from tests.scorers.service import Service, request, start_monitors
from tests.support.kafka import wait_until


@pytest.fixture
def service():
    running = Service()
    yield running
    running.close()


def ask(kafka, service, request_id, **options):
    settings = {"scorer": "http", "url": service.url, "timeout": 600}
    kafka.send("monitor-requests", request(settings, request_id=request_id, **options), partition=0)


def asked(service):
    return [call["request_id"] for call in service.calls]


def send_aborted(kafka, value):
    async def send():
        async with AIOKafkaProducer(
            transactional_id=kafka.prefix, **kafka.settings.client_arguments()
        ) as producer:
            await producer.begin_transaction()
            await producer.send_and_wait(kafka.prefix + "monitor-requests", value, partition=0)
            await producer.abort_transaction()

    kafka.run(send())


def test_junk_aborted_and_expired_requests_and_a_hung_service_hold_up_nothing(kafka, service):
    kafka.create_topics()
    hung = Service()
    hung.open.clear()
    settings = {"scorer": "http", "url": service.url, "timeout": 600}
    junk = [None, b"", b"\xff", b"[]", b'{"__faust": {"ns": "x"}}']
    expired = [request(settings, request_id="expired", expires_in=-1)] * (3 * MOST_PENDING)
    kafka.send_all([("monitor-requests", value, {"key": b"k", "partition": 0}) for value in junk + expired])
    send_aborted(kafka, request(settings, request_id="aborted"))
    kafka.send("monitor-requests", request({"scorer": "oracle"}, request_id="unknown"), partition=0)
    for number in range(5):
        ask(kafka, hung, f"hung-{number}")
    ask(kafka, service, "good")

    monitors = start_monitors(kafka, "--concurrency", 2)
    replies = {reply["request_id"]: reply for reply in kafka.wait_for("monitor-replies", 3)}
    assert replies["good"]["signals"] == {"1": {"judge.score": 0.9}}
    assert "settings.scorer" in replies["unknown"]["error"]
    assert sorted(asked(service)) == ["aborted", "good"]
    wait_until(lambda: len(hung.calls) >= 2, "the calls that hang")
    assert sorted(asked(hung)) == ["hung-0", "hung-1"]
    assert {record.partition for record in kafka.records("monitor-replies")} == {partition_of("bot", 2)}

    assert monitors.stop() == 0
    hung.close()
    assert "Traceback" not in monitors.log


def test_a_request_that_outlasts_its_process_goes_to_the_next(kafka, service):
    """The later, quicker request is the case in which Faust alone would commit past the slow one."""
    kafka.create_topics()
    slow = Service()
    slow.open.clear()
    ask(kafka, service, "before")
    first = start_monitors(kafka)
    kafka.wait_for("monitor-replies", request_id="before")
    ask(kafka, slow, "slow")
    ask(kafka, service, "quick")
    kafka.wait_for("monitor-replies", request_id="quick")
    assert first.stop() == 0

    slow.open.set()
    start_monitors(kafka)
    assert kafka.wait_for("monitor-replies", request_id="slow")[0]["status"] == "done"
    slow.close()
    assert asked(service).count("before") == 1


def test_a_process_serves_only_its_monitors_and_allowed_urls(kafka, service):
    kafka.create_topics()
    other = json.loads(request({"scorer": "http", "url": service.url}, request_id="other")) | {
        "monitor": "nli"
    }
    kafka.send("monitor-requests", other, partition=0)
    ask(kafka, service, "mine")
    monitors = start_monitors(kafka, "--only", "judge", "--allow", service.url + "/v2")
    kafka.wait_for("monitor-replies")
    assert monitors.stop() == 0
    (reply,) = kafka.read("monitor-replies")
    assert (reply["request_id"], service.calls) == ("mine", [])
    assert "is not among" in reply["error"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "run `gate topics create`"),
        (["--key", "absent.pem"], "absent.pem"),
        (["--concurrency", 0], "CONCURRENCY"),
    ],
)
def test_a_bad_start_is_explained_in_a_line(kafka, flags, cause):
    result = kafka.gate("monitors", *flags)
    assert result.returncode != 0
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
