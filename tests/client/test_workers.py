import asyncio
import threading
import time

import pytest

from gate.client import ClientError, Failed
from gate.transport import embedded
from tests.support.kafka import wait_until

DOUBTFUL = {"family": "orders", "text": "Delivery takes nine days.", "confidence": 0.6}
CREDIT = {
    "family": "chat",
    "confidence": 0.99,
    "action": {"name": "credit", "resource": "cart/1", "amount": 5},
}
ONLY_RETRIEVE = {"retrieve": {"cost": 0.01, "duration": 0.001}}


def found(decision):
    text = "Delivery takes two days."
    return {"text": text, "confidence": 0.99, "evidence": [{"source": "faq", "text": text}]}


async def found_later(decision):
    await asyncio.sleep(0)
    return found(decision)


async def awaits_what_was_cancelled(decision):
    request = asyncio.Future()
    request.cancel()
    await request


class Unspeakable(Exception):
    def __str__(self):
        raise ValueError


class Unwritable:
    def tolist(self):
        raise RuntimeError("the tensor is on another device")


ODD = [StopIteration, StopAsyncIteration, GeneratorExit, KeyboardInterrupt, SystemExit, BaseException]
ODD += [asyncio.CancelledError, Unspeakable]


@pytest.mark.parametrize("kind", ODD)
@pytest.mark.parametrize("is_async", [False, True])
def test_no_exception_costs_a_worker_its_slot(gate, client, kind, is_async):
    def plain(decision):
        raise kind

    async def coroutine(decision):
        raise kind

    client.worker("answer", concurrency=1)(coroutine if is_async else plain)
    client.start()
    client.propose(**CREDIT)
    client.propose(**CREDIT)
    client.close()
    assert gate.effects() == ["unknown"] * 2


async def cancels_its_task(decision):
    asyncio.current_task().cancel()


@pytest.mark.parametrize("search", [found, found_later])
def test_a_repair_is_what_gets_released(open_gate, open_client, search):
    client = open_client(open_gate(routes=ONLY_RETRIEVE))
    client.worker("retrieve")(search)
    client.start()
    decision = client.decide(**DOUBTFUL)
    assert (decision.is_released, decision.text) == (True, "Delivery takes two days.")


@pytest.mark.parametrize(
    "search",
    [
        lambda _: 1 / 0,
        lambda _: None,
        lambda _: "text",
        lambda _: {"txet": "x"},
        lambda _: {"confidence": 82},
        lambda decision: found(decision) | {"status": "failed"},
        awaits_what_was_cancelled,
        cancels_its_task,
        lambda _: next(iter(())),
        lambda _: {"status": "failed", "why": "no index"},
        lambda _: {"status": "failed", "error": OSError("no index")},
        lambda _: {"status": "failed", "seconds": -1, "id": []},
        lambda _: {"logprobs": Unwritable()},
        lambda _: {"text": "x" * 2_000_000},
        lambda _: {1: 2},
    ],
)
def test_a_broken_repair_is_a_failed_result_and_releases_nothing(open_gate, open_client, search):
    gate = open_gate(routes=ONLY_RETRIEVE)
    client = open_client(gate)
    client.worker("retrieve")(search)
    client.start()
    assert client.decide(**DOUBTFUL, timeout=60).reason == "repair_failed"


@pytest.mark.parametrize(
    ("error", "effect"), [(None, "confirmed"), (Failed("no cart"), "failed"), (OSError("cut off"), "unknown")]
)
def test_an_executor_that_may_have_acted_reports_unknown(gate, client, error, effect):
    @client.worker("answer")
    def execute(decision):
        if error:
            raise error

    client.start()
    client.propose(**CREDIT)
    assert wait_until(gate.effects, "the effect") == [effect]


@pytest.mark.parametrize(("returned", "confirms"), [(True, True), (False, False), ({"confidence": 1}, False)])
def test_only_true_confirms_a_readback_which_has_the_release_s_key(gate, client, returned, confirms):
    keys = []
    client.worker("answer")(lambda decision: keys.append(decision.idempotency_key) or 1 / 0)
    client.worker("verify")(lambda decision: keys.append(decision.idempotency_key) or returned)
    client.start()
    client.propose(**CREDIT)
    wait_until(lambda: "confirmed" in gate.effects() or gate.on("human"), "the readback")
    assert ("confirmed" in gate.effects()) == confirms
    assert keys[0] == keys[1]


def test_concurrency_is_bounded_and_closing_finishes_the_work(gate, client):
    keys, go = [], threading.Event()

    @client.worker("answer", concurrency=3)
    def execute(decision):
        keys.append(decision.idempotency_key)
        go.wait(60)

    client.start()
    for number in range(7):
        client.propose(**CREDIT | {"action": CREDIT["action"] | {"idempotency_key": number}})
    wait_until(lambda: len(keys) >= 3, "three calls")
    assert len(keys) == 3
    go.set()
    client.close()
    assert (sorted(keys), gate.effects()) == (list("0123456"), ["confirmed"] * 7)


def test_expired_work_is_not_executed(gate, client):
    decision, executed = client.decide(**CREDIT, timeout=1.5), []
    time.sleep(max(0, decision.expires_at.timestamp() - time.time()))
    client.worker("answer")(executed.append)
    client.start()
    wait_until(lambda: len(gate.effects()) == 2, "the gate's receipt of the lapse, and the executor's report")
    assert (gate.effects(), executed) == (["unknown"] * 2, [])


@pytest.mark.parametrize("is_running", [True, False])
def test_an_erased_subjects_content_leaves_the_queues_and_the_endings(gate, client, is_running):
    executed, go = [], threading.Event()
    client.worker("answer", concurrency=1)(lambda it: (go.wait(60), executed.append(it.proposal_id)))
    if is_running:
        client.start()
    for name in ("bo", "ann", "cy"):
        client.decide(**CREDIT, id=name, subject=name)
    gate.handle("control", '{"id": "e", "operator": "ops", "command": "erase", "subject": "ann"}')
    ending = client.resume("ann")
    go.set()
    client.start()
    client.close()
    assert (executed, ending.proposal) == (["bo", "cy"], {"agent": "bot", "id": "ann", "erased": True})


def test_an_erasure_between_two_clients_empties_the_ending_too(gate, client, open_client):
    client.decide(**CREDIT, id="p", subject="ann")
    client.close()
    gate.handle("control", '{"id": "e", "operator": "ops", "command": "erase", "subject": "ann"}')
    assert open_client(gate).resume("p").proposal["erased"] is True


def test_two_executors_on_one_embedded_gate_are_refused(gate, open_client):
    first, second = open_client(gate), open_client(gate)
    for client in (first, second):
        client.worker("answer")(print)
    first.start()
    with pytest.raises(ClientError, match="already"):
        second.start()


def test_a_later_worker_does_not_repeat_what_another_client_s_did(gate, client, open_client):
    executor, executed = open_client(gate, "executor"), []
    executor.worker("answer")(executed.append)
    executor.start()
    client.decide(**CREDIT)
    executor.close()
    client.worker("answer")(executed.append)
    client.start()
    client.close()
    assert len(executed) == 1


@pytest.mark.parametrize("is_own_worker", [True, False])
def test_a_full_queue_refuses_proposals_and_loses_none(gate, client, open_client, monkeypatch, is_own_worker):
    monkeypatch.setattr(embedded, "BACKLOG", 2)
    go = threading.Event()
    executor = client if is_own_worker else open_client(gate, "executor")
    executor.worker("answer", concurrency=1)(lambda _: go.wait(60))
    executor.start()
    try:
        with pytest.raises(ClientError, match="wait for the worker"):
            for _ in range(10):
                client.propose(**CREDIT)
    finally:
        go.set()
    executor.close()
    assert len(gate.effects()) == len(gate.on("answer")) >= 2
