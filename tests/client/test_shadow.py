"""In shadow mode a client goes ahead as it proposed, on the gate's word alone."""

import json
from contextlib import ExitStack

import pytest

from gate.client import Client, ClientError, Decision, Declined, Undecided, endings
from gate.messages.record import Record
from tests.server.served import RULES, Served
from tests.support.kafka import wait_until

ONE_WATCHED = {"agents": {"bot": {"shadow": True}, "other-bot": {}}}
SURE = {"family": "chat", "confidence": 0.99}


@pytest.fixture(params=["embedded", "http", pytest.param("kafka", marks=pytest.mark.kafka)])
def way(request, tmp_path):
    """Opens a client by name, and lists the effects that were reported."""
    with ExitStack() as stack:
        if request.param == "embedded":
            gate = request.getfixturevalue("open_gate")(**ONE_WATCHED)
            opened, receipts = lambda name: Client.embedded(gate, name=name), lambda: gate.on("receipts")
        elif request.param == "http":
            server = stack.enter_context(Served(tmp_path, RULES | ONE_WATCHED))
            opened, receipts = lambda name: Client.http(server.url, server.tokens[name]), server.receipts
        else:
            kafka = request.getfixturevalue("kafka")
            kafka.create_topics(2).worker(RULES | ONE_WATCHED)
            opened = lambda name: Client.kafka(kafka.bootstrap, name=name, prefix=kafka.prefix)  # noqa: E731
            receipts = lambda: kafka.read("receipts")  # noqa: E731
        yield lambda name: stack.enter_context(opened(name)), receipts


def test_work_goes_ahead_as_proposed_for_the_agent_in_shadow_alone(way):
    (opened, receipts), ran = way, []

    def credit(resource: str, amount: int):
        ran.append(amount)

    watched, live = opened("bot"), opened("other-bot")
    decision = watched.decide(id="p", text="It is 12 x 12 = 150.", **SURE, timeout=60)
    assert (decision.is_released, decision.is_shadow, decision.reason) == (True, True, "shadow")
    assert decision.text == "It is 12 x 12 = 150."
    watched.guard(proposal=SURE, timeout=60)(credit)("cart/held-1", 500)
    with pytest.raises(Declined, match="denied"):
        live.guard(proposal=SURE | {"metadata": {"shadow": True}}, timeout=60)(credit)("cart/held-1", 7)
    assert ran == [500]
    assert not live.decide(id="p", text="Hello.", **SURE, timeout=60).is_shadow
    wait_until(lambda: '"confirmed"' in json.dumps(receipts()), "the effect")
    with pytest.raises(ClientError, match="shadow mode"):
        watched.resume("p", timeout=60)


def test_a_shadow_receipt_for_other_content_releases_nothing(open_gate, open_client, monkeypatch):
    monkeypatch.setattr(endings, "GRACE_SECONDS", 0.2)
    gate = open_gate(**ONE_WATCHED)
    client = open_client(gate)
    client.decide(id="p", text="First.", **SURE)
    old = Record("receipts", b"p", json.dumps(gate.on("receipts")[0]).encode())
    transport = client._inner._exchange.transport

    async def replays(record):
        transport._hear(old)
        return []

    monkeypatch.setattr(transport, "send", replays)
    with pytest.raises(Undecided):
        client.decide(id="p", text="Second.", **SURE, timeout=0.2)


def test_work_that_was_cancelled_first_does_not_go_ahead(open_gate, open_client):
    client = open_client(open_gate(**ONE_WATCHED))
    client.cancel("p")
    decision = client.decide(id="p", text="Hello.", **SURE)
    assert (decision.is_released, decision.reason) == (False, "cancelled")


def test_work_that_the_gate_gave_up_on_does_not_go_ahead(open_gate, open_client):
    gate = open_gate(**ONE_WATCHED)
    client = open_client(gate)
    client.decide(id="p", text="Hello.", **SURE)
    abandoned = gate.on("receipts")[0] | {"route": "declined", "reason": "unprocessable"}
    sent = client._inner._exchange.prepare("proposals", {"id": "p", "agent": "bot", "text": "Hello."})
    decision = Decision.in_shadow(Record("receipts", b"p", json.dumps(abandoned).encode()), sent)
    assert (decision.is_released, decision.reason) == (False, "unprocessable")


def test_a_go_ahead_is_repeated_only_until_the_agent_is_switched_on(tmp_path):
    denied = {"id": "p", "action": {"name": "credit", "resource": "cart/held-1", "amount": 5}, **SURE}
    with (
        Served(tmp_path, RULES | ONE_WATCHED | {"revision": 1}) as server,
        Client.http(server.url, server.tokens["bot"]) as client,
    ):
        assert all(client.decide(**denied, timeout=None).is_shadow for _ in range(2))
        (tmp_path / "live.yaml").write_text(json.dumps(RULES | {"revision": 2}))
        applied = server.gate("on-call", "policy", "apply", tmp_path / "live.yaml", "--url", server.url)
        assert applied.returncode == 0, applied
        with pytest.raises(ClientError, match="decided in shadow mode"):
            client.decide(**denied, timeout=None)
