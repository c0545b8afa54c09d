import json
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiokafka import AIOKafkaProducer

from gate.client import Client, ClientError, Refused, Undecided, endings, workers
from tests.support.kafka import ROOT, free_port, wait_until

SURE = {"family": "delivery", "text": "Parcels leave daily.", "confidence": 0.99}


def connect(cluster, name="shop-assistant"):
    return Client.kafka(cluster.bootstrap, prefix=cluster.prefix, name=name)


@pytest.mark.parametrize("page", ["docs/reference/client.md"])
def test_the_snippets_in_the_docs_run(running, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    producer, worker = (
        [sys.executable, "-c", block.replace("127.0.0.1:9092", running.bootstrap)] for block in blocks[:2]
    )
    with subprocess.Popen(worker, env=running.environment, stderr=subprocess.PIPE, text=True) as serving:
        try:
            agent = subprocess.run(
                producer, env=running.environment, capture_output=True, text=True, timeout=200
            )
        finally:
            serving.send_signal(signal.SIGTERM)
        assert (serving.communicate(timeout=100)[1], serving.returncode) == ("", 0)
    assert (agent.stdout, agent.stderr) == ("The warranty lasts two years.\n", "")


def test_a_guarded_call_is_edited_and_a_dead_letter_is_raised(running):
    with connect(running) as agent, connect(running, "ana") as ana:
        refusals = []

        @ana.worker("human")
        def halve(decision):
            with pytest.raises(Refused) as raised:
                ana.review(decision, "approve", reviewer="shop-assistant")
            refusals.append(raised.value.error)
            arguments = {"customer": 41, "amount": 20}
            ana.review(decision, "edit", action=decision.action | {"amount": 20, "arguments": arguments})

        @agent.guard(resource="customer/{customer}", family="delivery")
        def issue_voucher(customer: int, amount: int):
            return amount

        ana.start()
        assert issue_voucher(41, 40) == 20
        assert refusals == ["reviewer: must name a person other than the agent"]
        with pytest.raises(Refused, match="confidence"):
            agent.decide(**SURE | {"confidence": 82})
        denied = {"name": "issue_voucher", "resource": "customer/staff-1", "amount": 1}
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(lambda id: agent.decide(action=denied, id=id).proposal_id, range(20)))
        assert ids == list(range(20))
    running.wait_for("receipts", kind="effect", status="confirmed")


def release(number):
    decision = {"format": 1, "proposal_id": number, "agent": "bot", "decision_id": f"d{number}-1", "round": 0}
    decision |= {
        "route": "answer",
        "operation": "release",
        "reason": "low_risk",
        "p_correct": 1,
        "digest": "",
    }
    return json.dumps(decision | {"expires_at": None, "proposal": {"text": "x"}}).encode()


def test_a_worker_skips_aborted_records_and_commits_only_finished_work(kafka):
    async def write():
        async with AIOKafkaProducer(
            transactional_id=kafka.prefix, **kafka.settings.client_arguments()
        ) as producer:
            for values, end in (
                ([release(99)], producer.abort_transaction),
                ([release(0), b"not a decision", *map(release, range(1, 6))], producer.commit_transaction),
            ):
                await producer.begin_transaction()
                for value in values:
                    await producer.send_and_wait(kafka.prefix + "answer", value)
                await end()

    def committed():
        offsets = kafka.run(kafka.admin.list_consumer_group_offsets(f"{kafka.prefix}clients.executor.answer"))
        return sum(it.offset for it in offsets.values())

    kafka.create_topics(1).run(write())
    offsets = [record.offset for record in kafka.records("answer")]
    seen, go = [], threading.Event()
    with connect(kafka, "executor") as client:

        @client.worker("answer", concurrency=2)
        def execute(decision):
            seen.append(decision.proposal_id)
            assert decision.proposal_id != 2 or go.wait(200)

        client.start()
        try:
            kafka.wait_for("results", 5)
            wait_until(lambda: committed() >= offsets[3], "a commit")
            assert committed() == offsets[3]
        finally:
            go.set()
    assert (sorted(seen), committed()) == ([0, 1, 2, 3, 4, 5], offsets[-1] + 1)
    assert [it["status"] for it in kafka.read("results")] == ["done"] * 6


def test_a_worker_that_cannot_report_leaves_its_work_to_another(kafka, monkeypatch):
    async def unreachable(*_):
        raise ClientError("cannot reach Kafka")

    kafka.create_topics(1).send("answer", json.loads(release(0)))
    seen = []
    with connect(kafka, "first") as first, connect(kafka, "second") as second:
        for client in (first, second):
            client.worker("answer")(lambda _, name=client.name: seen.append(name))
        with monkeypatch.context() as patch:
            patch.setattr(workers.Worker, "_send", unreachable)
            first.start()
            wait_until(lambda: seen and not members(kafka), "the first worker to leave its group")
        second.start()
        assert [it["worker"] for it in kafka.wait_for("results")] == ["second"]
    assert seen == ["first", "second"]


def members(kafka):
    [answer] = kafka.run(kafka.admin.describe_consumer_groups([f"{kafka.prefix}clients.executor.answer"]))
    return answer.to_object()["groups"][0]["members"]


def test_without_a_gate_the_wait_fails_closed(kafka, monkeypatch):
    monkeypatch.setattr(endings, "GRACE_SECONDS", 0.1)
    with connect(kafka) as client:
        with pytest.raises(ClientError, match="gate topics create"):
            client.propose(**SURE)
        kafka.create_topics(1)
        client.propose(**SURE)
        client._wait(client._inner._exchange.transport.follow("answer", "declined", "dead-letter"))
        with pytest.raises(Undecided, match="unknown whether proposal 7 was released") as raised:
            client.decide(**SURE, id=7, timeout=1)
        kafka.wait_for("proposals", cancels=raised.value.id)
    assert kafka.wait_for("proposals", id=7)[0]["deadline"] <= time.time()


def test_an_unreachable_broker_is_a_clear_error():
    client = Client.kafka(f"127.0.0.1:{free_port()}", name="bot")
    with client, pytest.raises(ClientError, match="cannot reach Kafka"):
        client.decide(**SURE)


def test_a_result_that_only_the_gate_refuses_is_reported_as_failed(running):
    with connect(running) as client:
        for route in ("retrieve", "verify"):
            client.worker(route)(lambda _: {"confidence": 82})
        client.start()
        client.propose(family="warranty", text="The warranty lasts three years.", confidence=0.7)
        assert "confidence" in running.wait_for("results", status="failed")[0]["error"]
