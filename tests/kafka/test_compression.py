import pytest
from aiokafka import TopicPartition
from aiokafka.protocol.fetch import FetchRequest

from tests.support.desk import POLICY

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
SURE = {
    "id": 1,
    "agent": "bot",
    "family": "chat",
    "text": "Delivery takes two days. " * 40,
    "confidence": 0.99,
}


def codec_on(kafka, topic):
    """From the attributes of the first batch, as the broker holds it."""
    client, log = kafka._producer.client, TopicPartition(kafka.prefix + topic, 0)
    kafka.records(topic)  # so that the client knows its leader
    request = FetchRequest(0, 1, 2**20, 0, [(log.topic, [(0, 0, 2**20)])])
    response = kafka.run(client.send(client.cluster.leader_for_partition(log), request))
    return CODECS[response.topics[0][1][0][-1][22] & 7]


@pytest.mark.parametrize(
    ("flags", "public", "internal"),
    [((), "gzip", "zstd"), (("--compression", "none", "--internal-compression", "lz4"), "none", "lz4")],
)
def test_public_topics_use_the_codec_that_every_client_knows(kafka, flags, public, internal):
    kafka.create_topics(1).worker(POLICY, *flags)
    kafka.send("proposals", SURE)
    assert kafka.wait_for("answer")[0]["proposal"]["text"] == SURE["text"]
    assert [codec_on(kafka, it) for it in ("answer", "receipts", "changelog")] == [public, public, internal]
