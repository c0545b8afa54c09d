"""However a wait stops, the proposal is cancelled, or the caller learns that this came too late."""

import asyncio
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gate.authority.signatures import public_key_of
from gate.client import AsyncClient, ClientError, Declined, Undecided, endings
from gate.keys import create_key
from gate.store.sqlite import StoreError
from gate.transport.errors import Unconfirmed
from tests.support.kafka import wait_until

SURE = {"family": "chat", "text": "We open at nine.", "confidence": 0.99}
TOO_MUCH = {"family": "chat", "action": {"name": "credit", "resource": "cart/1", "amount": 500}}
CART = {"name": "credit", "resource": "cart/1", "family": "chat"}


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(endings, "_RETRY_SECONDS", 0.01)


def assert_an_approval_is_too_late(gate):
    assert [it["reason"] for it in wait_until(lambda: gate.on("declined"), "the ending")] == ["cancelled"]
    review = {name: gate.on("human")[0][name] for name in ("agent", "decision_id", "digest")}
    gate.handle("reviews", json.dumps(review | {"id": "r", "reviewer": "ana", "verdict": "approve"}))
    assert not gate.on("answer")


def test_cancel_ends_an_open_case(gate, client):
    client.cancel(client.propose(**TOO_MUCH))
    assert_an_approval_is_too_late(gate)


def test_a_wait_that_ends_before_the_deadline_cancels(gate, client):
    assert client.decide(**TOO_MUCH, deadline=time.time() + 86400, timeout=0.01).reason == "cancelled"
    assert_an_approval_is_too_late(gate)


def test_closing_cancels(gate, client):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.decide, **TOO_MUCH, timeout=None)
        wait_until(lambda: gate.on("human"), "the review")
        client.close()
        with pytest.raises(ClientError, match=r"closed.*cancelled"):
            waiting.result()
    assert_an_approval_is_too_late(gate)


@pytest.mark.parametrize("is_guarded", [False, True])
def test_ctrl_c_cancels(gate, client, is_guarded):
    def interrupt():
        wait_until(lambda: gate.on("human"), "the review")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    credit = client.guard(**CART, timeout=None)(lambda amount: pytest.fail("it ran"))
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt) as raised:
            pool.submit(interrupt)
            credit(500) if is_guarded else client.decide(**TOO_MUCH, timeout=None)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "declined (cancelled)" in raised.value.__notes__[0]
    assert_an_approval_is_too_late(gate)


@pytest.mark.parametrize("way", ["decide", "async guard", "blocking client's guard"])
async def test_a_cancelled_task_cancels(gate, client, way):
    async def credit(amount):
        pytest.fail("it ran")

    async with AsyncClient.embedded(gate, name="bot") as other:
        guarded = (other if way == "async guard" else client).guard(**CART, timeout=None)(credit)
        task = asyncio.create_task(
            other.decide(**TOO_MUCH, timeout=None) if way == "decide" else guarded(500)
        )
        await asyncio.to_thread(wait_until, lambda: gate.on("human"), "the review")
        task.cancel()
        with pytest.raises(asyncio.CancelledError, match=r"declined \(cancelled\)"):
            await task
    assert_an_approval_is_too_late(gate)


async def test_a_release_that_beats_the_cancellation_is_reported_as_not_run(gate, monkeypatch):
    handle, entered, cancelled, released = gate.handle, *(threading.Event() for _ in range(3))

    def proposal_first(topic, value, *more):
        if b"cancels" in value:
            cancelled.set()
            assert released.wait(60)
        elif topic == "proposals":
            entered.set()
            assert cancelled.wait(60)
        records = handle(topic, value, *more)
        released.set()
        return records

    monkeypatch.setattr(gate, "handle", proposal_first)
    async with AsyncClient.embedded(gate, name="bot") as client:

        @client.guard(**CART, proposal={"confidence": 0.99})
        async def credit(amount):
            pytest.fail("it ran")

        task = asyncio.create_task(credit(5))
        await asyncio.to_thread(entered.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError, match="released before it could be cancelled"):
            await task
    assert gate.effects() == ["failed"]


@pytest.mark.parametrize("has_arrived", [False, True])
def test_an_unconfirmed_send_is_repeated_and_releases_once(gate, client, monkeypatch, has_arrived):
    link = client._inner._exchange.transport
    send = link.send

    async def unconfirmed(record, **options):
        monkeypatch.setattr(link, "send", send)
        if has_arrived:
            await send(record, **options)
        raise Unconfirmed("no acknowledgement")

    monkeypatch.setattr(link, "send", unconfirmed)
    assert client.decide(**SURE).is_released
    assert len(gate.on("answer")) == 1


def test_a_proposal_that_was_lost_on_its_way_is_not_awaited_past_its_cancellation(gate, client, monkeypatch):
    link = client._inner._exchange.transport
    send, lost = link.send, []

    async def lose_the_proposal(record):
        if b"cancels" in record.value:
            return await send(record)
        lost.append(record)
        return []

    monkeypatch.setattr(link, "send", lose_the_proposal)
    monkeypatch.setattr(link, "longest_lag", 3600)
    monkeypatch.setattr(endings, "GRACE_SECONDS", 0.2)
    with pytest.raises(Undecided, match="proposal 7 was cancelled before the gate could release it"):
        client.decide(**SURE, id=7, deadline=time.time() + 3600, timeout=0.2)
    gate.handle("proposals", lost[0].value)
    assert [it["reason"] for it in gate.on("declined")] == ["cancelled"] and not gate.on("answer")


def test_a_store_that_fails_halfway_cancels(gate, client, monkeypatch):
    handle = gate.handle

    def fail_afterwards(*arguments):
        monkeypatch.setattr(gate, "handle", handle)
        handle(*arguments)
        raise StoreError("the disk is full")

    monkeypatch.setattr(gate, "handle", fail_afterwards)
    with pytest.raises(Declined, match="cancelled"):
        client.guard(**CART, timeout=None)(lambda amount: pytest.fail("it ran"))(500)
    assert_an_approval_is_too_late(gate)


def test_what_cannot_be_known_is_called_unknown_and_the_cancellation_goes_on(gate, client, monkeypatch):
    handle, is_full = gate.handle, threading.Event()

    def take_only_the_proposal(topic, value, *more):
        if is_full.is_set():
            raise StoreError("the disk is full")
        if topic == "proposals" and b"cancels" not in value:
            is_full.set()
        return handle(topic, value, *more)

    monkeypatch.setattr(gate, "handle", take_only_the_proposal)
    monkeypatch.setattr(endings, "GRACE_SECONDS", 0.5)
    with pytest.raises(Undecided, match=r"unknown whether proposal 7 was released.*not reached") as raised:
        client.decide(**TOO_MUCH, id=7, deadline=time.time() + 86400, timeout=0.5)
    assert raised.value.id == 7
    wait_until(is_full.is_set, "the proposal")
    is_full.clear()
    assert_an_approval_is_too_late(gate)


def test_signed_messages_carry_their_time_and_a_repeat_stays_a_repeat(open_gate, open_client, tmp_path):
    keys = {"keys": [public_key_of(create_key(tmp_path / "key"))]}
    gate = open_gate(agents={"bot": keys}, outcome_sources={"bot": keys}, max_message_age="5m")
    client = open_client(gate, key=tmp_path / "key")
    for _ in range(2):
        client.propose(**SURE, id=1)
        time.sleep(0.002)
    client.outcome(client.decide(**SURE), correct=True)
    client.cancel(client.propose(**TOO_MUCH))
    assert (len(gate.on("answer")), len(gate.on("declined")), gate.on("dead-letter")) == (2, 1, [])
