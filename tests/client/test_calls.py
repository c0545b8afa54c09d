import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import public_key_of
from gate.client import AsyncClient, Client, ClientError, Refused, Undecided, endings
from gate.keys import create_key
from tests.support.desk import POLICY
from tests.support.kafka import wait_until

SURE = {"family": "chat", "text": "We open at nine.", "confidence": 0.99}
TOO_MUCH = {"family": "chat", "action": {"name": "credit", "resource": "cart/1", "amount": 500}}
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_decide_returns_the_ending(client):
    decision = client.decide(**SURE, traceparent=TRACE)
    assert (decision.is_released, decision.text, decision.traceparent) == (True, SURE["text"], TRACE)
    denied = client.decide(action={"name": "credit", "resource": "cart/held-1", "amount": 1})
    assert (denied.is_released, denied.reason) == (False, "denied")
    with pytest.raises(TypeError, match="is_released"):
        bool(denied)


def test_each_thread_gets_its_own_ending(client):
    texts = [f"Aisle {number} is open." for number in range(30)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: client.decide(**SURE | {"text": text}).text, texts)) == texts


def test_numbers_keep_their_digits_and_arrays_are_lists(client):
    amount = Decimal("12.000000000000000000001")
    action = {"name": "credit", "resource": "cart/1", "amount": amount}
    decision = client.decide(**SURE, action=action, logprobs=np.array([-0.001, -0.002]))
    assert (decision.action["amount"], decision.proposal["logprobs"]) == (amount, [-0.001, -0.002])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"confidense": 0.9}, "did you mean 'confidence'"),
        ({"confidence": float("nan")}, "confidence: is NaN"),
        ({"claims": [{"text": "x", "confidence": np.float32("nan")}]}, "claims.confidence: is NaN"),
        ({"metadata": {"at": object()}}, "holds a object"),
        ({"confidence": 82}, "confidence"),  # only the gate knows the agent's scale
    ],
)
@pytest.mark.parametrize("call", ["propose", "decide"])
def test_a_dead_letter_is_an_error_that_names_its_cause(gate, client, call, fields, cause):
    with pytest.raises(Refused, match=cause):
        getattr(client, call)(**SURE | fields)
    assert not gate.on("answer")


def test_after_a_time_out_no_approval_releases_the_work(open_gate, open_client):
    gate = open_gate(routes={"human": {"cost": 2, "duration": 0.001}})
    client, cases = open_client(gate), []
    client.worker("human")(cases.append)
    client.start()
    assert client.decide(**TOO_MUCH, timeout=2).reason == "expired"
    with pytest.raises(Refused, match="is closed"):
        client.review(cases[0], "approve", reviewer="ana")
    assert not gate.on("answer")


def test_silence_is_an_error(open_gate, open_client, monkeypatch):
    monkeypatch.setattr(endings, "GRACE_SECONDS", 0.5)
    client = open_client(open_gate())
    monkeypatch.setattr(client._inner._exchange.transport, "_hear", lambda record: None)
    with pytest.raises(Undecided, match="will not release it"):
        client.decide(**SURE, timeout=0.2)


def test_the_ending_of_other_content_under_the_same_id_is_not_taken_for_ours(client):
    exchange, sent = client._inner._exchange, []
    mine, other = (exchange.prepare("proposals", {"id": 1, "agent": "bot", **it}) for it in (TOO_MUCH, SURE))
    sent += client._wait(exchange.transport.send(other.record))
    assert other.is_answered_by(sent[0])
    assert not mine.is_answered_by(sent[0])


def test_reviews_and_outcomes_reach_the_gate(gate, client, reviewing):
    reviewing("reject", note="Too generous.")
    decision = client.decide(**TOO_MUCH)
    assert (decision.reason, decision.detail) == ("rejected", "Too generous.")
    first = client.outcome(decision, "review", correct=True)
    client.outcome(decision.proposal_id, "review", correct=False, supersedes=first)
    assert [it["correct"] for it in gate.on("receipts") if it["kind"] == "outcome"] == [True, False]


def test_a_key_signs_every_kind_of_message(open_gate, open_client, tmp_path):
    keys = {"keys": [public_key_of(create_key(tmp_path / "key"))]}
    rosters = {roster: {"ana": keys} for roster in ("reviewers", "workers", "outcome_sources")}
    gate = open_gate(agents={**POLICY["agents"], "bot": keys}, **rosters)
    for key in (None, Ed25519PrivateKey.generate()):
        with pytest.raises(Refused, match="signature"):
            open_client(gate, key=key).decide(**SURE)
    ana = open_client(gate, "ana", key=tmp_path / "key")
    ana.worker("human")(lambda decision: ana.review(decision, "approve"))
    ana.start()
    decision = open_client(gate, key=tmp_path / "key").decide(**TOO_MUCH)
    ana.result(decision)
    ana.outcome(decision, correct=True)
    assert (decision.reason, gate.effects(), len(gate.on("dead-letter"))) == ("approved", ["confirmed"], 2)


def test_closing_ends_a_wait_with_an_error(gate, client):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.decide, **TOO_MUCH)
        wait_until(lambda: gate.on("human"), "the review")
        client.close()
        with pytest.raises(ClientError, match="closed"):
            waiting.result()
    with pytest.raises(ClientError, match="closed"):
        client.propose(**SURE)


async def test_the_async_client_has_the_same_calls(gate):
    public = [{name for name in vars(it) if name[0] != "_"} for it in (Client, AsyncClient)]
    assert public[0] == public[1] | {"name"}
    async with AsyncClient.embedded(gate, name="bot") as client:
        assert client.name == "bot"

        @client.worker("human")
        async def approve(decision):
            await client.review(decision, "approve", reviewer="ana")

        await client.start()
        decisions = await asyncio.gather(client.decide(**SURE), client.decide(**TOO_MUCH, timeout=None))
    assert [it.reason for it in decisions] == ["low_risk", "approved"]
    assert decisions[0].expires_at.timestamp() == pytest.approx(time.time() + 600, abs=120)
    assert decisions[1].expires_at is None
