"""The same call finds the same proposal on Kafka, also through a server, and only one taker runs it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from gate.client import Client, Decision, Declined, Pending, resuming
from tests.server.served import RULES, Served


@pytest.mark.kafka
@pytest.mark.parametrize("is_served", [False, True])
def test_of_two_who_come_back_for_a_release_one_runs_it(kafka, tmp_path, is_served):
    kafka.create_topics(2).worker(RULES)
    ran = []

    def credit(resource: str, amount: int):
        ran.append(amount)

    with ExitStack() as stack:
        server = stack.enter_context(Served(tmp_path / "server", kafka=kafka)) if is_served else None

        def direct(name):
            return stack.enter_context(Client.kafka(kafka.bootstrap, name=name, prefix=kafka.prefix))

        def call(patience):
            client = (
                stack.enter_context(Client.http(server.url, server.tokens["bot"]))
                if server
                else direct("bot")
            )
            more = {"family": "chat", "confidence": 0.99}
            client.guard(call_id="c", patience=patience, proposal=more, timeout=None)(credit)("cart/1", 500)

        with pytest.raises(Pending):
            call(0.5)
        [case] = kafka.wait_for("human")
        with ThreadPoolExecutor() as pool:
            takers = [pool.submit(call, 60) for _ in "12"]
            direct("ana").review(Decision.model_validate(case), "approve")
        [refusal] = filter(None, (it.exception() for it in takers))
    assert isinstance(refusal, Declined) and "released before" in str(refusal)
    assert ran == [500] and len(kafka.read("human")) == 1


async def test_a_first_decision_that_comes_late_serves_only_its_sender(monkeypatch):
    """The second process finds the proposal while a slow monitor still has it, and comes back later."""
    release = SimpleNamespace(decision_id=f"{'a' * 32}-1", is_released=True, reason="granted")
    found = AsyncMock(side_effect=[Pending.of("p"), release])
    monkeypatch.setattr(resuming, "resumed", found)
    second = resuming.Resumer(SimpleNamespace(transport=SimpleNamespace(knows=AsyncMock(return_value=True))))
    call = resuming.SameCall("c", 1, False), {"agent": "bot", "action": {"name": "credit"}}, "bot", None, None
    with pytest.raises(Pending):
        await second.decide(*call)
    with pytest.raises(Declined, match="released before"):
        await second.decide(*call)
