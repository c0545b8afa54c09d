"""The follower that fills a server's index, on the real broker."""

import json

import pytest

from gate.transport import following
from gate.transport.destination import OnKafka
from gate.transport.errors import ClientError
from tests.support.kafka import wait_until


class Numbers(list):
    """The least read model."""

    def positions(self):
        return {}

    def add(self, records, position):
        self.extend(json.loads(it.value)["n"] for it in records)


@pytest.mark.kafka
def test_a_read_model_starts_again_when_a_topic_is_replaced_by_a_longer_one(kafka):
    kafka.create_topics(1).send("alerts", {"n": 0})
    transport = OnKafka(kafka.settings).open()
    kafka.run(transport.follow_into(model := Numbers(), ["alerts"]))
    try:
        wait_until(lambda: model == [0], "the first record")
        kafka.recreate("alerts")
        kafka.send_all([("alerts", {"n": n}) for n in (1, 2, 3)])
        wait_until(lambda: model == [1, 2, 3], lambda: f"the new topic alone, but there is {model}")
    finally:
        kafka.run(transport.close())


@pytest.mark.kafka
def test_a_topic_that_a_starting_broker_does_not_know_yet_is_not_heard_from_its_start(kafka, monkeypatch):
    async def none_yet(admin, names):
        return {}

    kafka.create_topics(1).send("answer", {"n": "old"})
    transport, heard = OnKafka(kafka.settings).open(), []
    try:
        with transport.watching(lambda it: heard.append(json.loads(it.value)["n"]), "answer"):
            with monkeypatch.context() as patch, pytest.raises(ClientError, match="does not know"):
                patch.setattr(following, "partition_counts", none_yet)
                kafka.run(transport.follow("answer"))
            kafka.run(transport.follow("answer"))
            kafka.send("answer", {"n": "new"})
            assert wait_until(lambda: heard, "the new record") == ["new"]
    finally:
        kafka.run(transport.close())
