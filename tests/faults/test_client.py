"""The client, when its broker freezes, moves, refuses it or forgets its group."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gate.client import Client, ClientError, Undecided
from gate.kafka import acls
from gate.transport.kafka import DEADLINE_SECONDS
from tests.client.test_kafka import SURE, connect
from tests.faults.brokers import free_ports
from tests.support.kafka import ROOT, Cluster, running_broker, wait_until
from tests.transport.test_positions import decide, execute, group

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

SETTINGS = (
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found=true",
    "offsets.retention.minutes=1",
    "offsets.retention.check.interval.ms=1000",
)


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    port = free_ports(1)
    with running_broker(tmp_path_factory.mktemp("kafka"), port, *SETTINGS) as process:
        yield f"127.0.0.1:{port}", process


@pytest.fixture
def kafka(own_broker, tmp_path):
    with Cluster(own_broker[0], tmp_path) as cluster:
        yield cluster.create_topics(1)


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_frozen_broker_never_turns_a_failure_into_a_release(own_broker, kafka):
    kafka.worker(ROOT / "examples/policy.yaml")
    with connect(kafka) as client, ThreadPoolExecutor(2) as pool:
        assert client.decide(**SURE, id="before").is_released
        with frozen(own_broker[1]):
            patient = pool.submit(client.decide, **SURE, id="patient")
            dated = pool.submit(client.decide, **SURE, id="dated", timeout=2, deadline=time.time() + 3600)
            with pytest.raises(Undecided, match="unknown whether proposal 'hasty' was released"):
                client.decide(**SURE, id="hasty", timeout=2)
            time.sleep(DEADLINE_SECONDS)
            assert not patient.done() and not dated.done()
        assert patient.result().is_released
        told = {"before", "patient", "after"}
        if error := dated.exception():  # its send was still queued when its wait ended
            assert "cancelled before the gate could release it" in str(error)
        elif dated.result().is_released:
            told.add("dated")
        kafka.wait_for("proposals", cancels="hasty")
        assert client.decide(**SURE, id="after").is_released
    assert sorted(it["proposal_id"] for it in kafka.read("answer")) == sorted(told)


def allow(kafka, operation, topic):
    kafka.run(
        acls.apply(kafka.settings, [acls.Acl("User:ANONYMOUS", operation, "topic", kafka.prefix + topic)])
    )


def test_a_send_works_once_the_acl_allows_it(kafka):
    with connect(kafka) as client:
        client.propose(**SURE, id=1)
        allow(kafka, "Read", "proposals")
        with pytest.raises(ClientError, match="TopicAuthorizationFailed") as raised:
            client.decide(**SURE, id=2)
        assert not isinstance(raised.value, Undecided)
        allow(kafka, "Write", "proposals")
        client.propose(**SURE, id=3)
    assert [it["id"] for it in kafka.read("proposals")] == [1, 3]


def test_an_executor_that_may_not_read_results_starts_unasked_only_on_an_empty_topic(kafka):
    allow(kafka, "Write", "results")
    assert execute(kafka, 0) == [0]
    with pytest.raises(ClientError, match=r"may not read.*start_from"):
        execute(kafka, 1, group="other")


def test_an_executor_whose_offsets_expired_refuses_to_start(kafka):
    assert execute(kafka, 0) == [0]
    wait_until(
        lambda: not kafka.run(kafka.admin.list_consumer_group_offsets(group(kafka))), "the expiry", 200
    )
    with pytest.raises(ClientError, match="start_from"):
        execute(kafka, 1)
    assert execute(kafka, 2, start_from="latest") == [2]


def test_a_running_client_finds_a_broker_that_has_moved(tmp_path):
    port, seen = free_ports(2), []
    bootstrap = f"127.0.0.1:{port},127.0.0.1:{port + 1}"
    with Client.kafka(bootstrap, prefix="moving.", name="shop-assistant") as client:
        client.worker("answer")(lambda decision: seen.append(decision.proposal_id))
        for number in range(2):
            with running_broker(tmp_path / "kafka", port + number), Cluster(bootstrap, tmp_path) as kafka:
                kafka.prefix, kafka.settings = (
                    "moving.",
                    kafka.settings.model_copy(update={"prefix": "moving."}),
                )
                kafka.create_topics(1)
                client.start()
                assert decide(kafka, client, number) == number
                wait_until(lambda number=number: number in seen, "the executor")
                kafka.wait_for("results", number + 1)
                if number:
                    client.close()
                kafka.prefix = "none."  # leaving the block deletes the topics under it
