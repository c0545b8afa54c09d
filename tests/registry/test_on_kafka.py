"""confluent-kafka's own serializers and deserializers, and the gate's own readers, through a real broker."""

import base64
import json
import re
import time
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from gate.authority.signatures import public_key_of, sign
from gate.client import Client, Refused
from gate.evaluation.sources import read_kafka
from gate.kafka.settings import Settings
from gate.keys import create_key
from tests.registry.apicurio import running_apicurio
from tests.registry.mock import MockRegistry
from tests.registry.wire import framed, record, unframed
from tests.scorers.service import Service
from tests.server.served import Served
from tests.support.commands import gate
from tests.support.kafka import ROOT, Cluster, wait_until
from tests.support.play import AGENTS, BOT, harmless, payment, policy, review

SIGNER = AGENTS[1]
GUIDE = "docs/guides/schema-registry.md"
URL = "GATE_SCHEMA_REGISTRY_URL"


@pytest.fixture(scope="module", params=["mock", pytest.param("apicurio", marks=pytest.mark.apicurio)])
def url(request, tmp_path_factory):
    if request.param == "mock":
        with MockRegistry() as registry:
            yield registry.url
    else:
        with running_apicurio(tmp_path_factory.mktemp("apicurio")) as address:
            yield address


@pytest.fixture(scope="module")
def kafka(url, broker, tmp_path_factory):
    """Its outputs hold a mix, as a worker without the registry ran first."""
    with Cluster(broker, tmp_path_factory.mktemp("registry")) as cluster, ExitStack() as stack:
        stack.callback((judge := Service()).close)
        cluster.key = create_key(cluster.folder / "agent.key")
        slow = {"scorer": "http", "url": judge.url, "required": True, "timeout": "5m", "families": ["judged"]}
        cluster.policy = policy(
            agents={BOT: {}, SIGNER: {"keys": [public_key_of(cluster.key)]}, "judged": {}, "shop": {}},
            families={name: {"consequence": "low"} for name in ("chat", "judged")},
            monitors={"slow": {"judge": slow}},
        )
        worker = cluster.create_topics(2).worker(cluster.policy)
        cluster.send_all([("proposals", harmless("plain")), ("proposals", b"plain nonsense")])
        cluster.wait_for(["answer", "dead-letter"], 2)
        assert worker.stop() == 0

        cluster.environment[URL] = url
        cluster.worker(cluster.policy, slow_monitors=True)
        cluster.registry = stack.enter_context(SchemaRegistryClient({"url": url}))
        cluster.producer = Producer({"bootstrap.servers": broker})
        yield cluster


def context(kafka, topic):
    return SerializationContext(kafka.prefix + topic, MessageField.VALUE)


def shipped(name):
    return (ROOT / "topics/registry" / name).read_text("utf-8")


def avro(kafka, topic, message):
    return AvroSerializer(kafka.registry, shipped(f"{topic}.avsc"))(message, context(kafka, topic))


def produce(kafka, topic, value, **options):
    kafka.producer.produce(kafka.prefix + topic, value, **options)
    assert kafka.producer.flush(60) == 0


def consumed(kafka, topic, **fields):
    """The first framed value with these fields, by a stock deserializer, which validates."""
    consumer = Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": kafka.prefix})
    consumer.assign([TopicPartition(kafka.prefix + topic, number, 0) for number in range(2)])
    deserialize = JSONDeserializer(None, schema_registry_client=kafka.registry, conf={"validate": True})

    def next_match():
        for message in consumer.consume(100, 0.05):
            if not message.value().startswith(b"{"):
                value = deserialize(message.value(), context(kafka, topic))
                if fields.items() <= value.items():
                    return value
        return None

    try:
        return wait_until(next_match, f"{fields} on {topic}")
    finally:
        consumer.close()


def test_avro_is_forwarded_and_decided_and_a_json_schema_review_releases_it(kafka, caplog):
    action = {"name": "pay", "amount": 5.5, "arguments": '{"to": "ana"}'}
    produce(kafka, "proposals", avro(kafka, "proposals", payment("avro") | {"action": action}), partition=1)
    verdict = review(consumed(kafka, "human", proposal_id="avro"))
    serialize = JSONSerializer(shipped("reviews.json"), kafka.registry)
    produce(kafka, "reviews", serialize(verdict, context(kafka, "reviews")))
    released = consumed(kafka, "answer", proposal_id="avro")
    assert released["proposal"]["action"] == action | {"arguments": {"to": "ana"}}
    assert consumed(kafka, "receipts", kind="review", proposal_id="avro")["verdict"] == "approve"

    found = []
    settings = Settings(**kafka.settings.model_dump() | {"schema_registry_url": kafka.environment[URL]})
    kafka.run(read_kafka(settings, ("proposals",), found.append, found.append))
    assert any(b'"id":"avro"' in it.value for it in found) and URL not in caplog.text
    without = settings.model_copy(update={"schema_registry_url": None})
    kafka.run(read_kafka(without, ("proposals",), found.append, found.append))
    assert re.search(rf"proposals: passed over \d+ of its records.* Set {URL}", caplog.text)


def test_the_guides_program(kafka, url, monkeypatch, capsys):
    [program] = re.findall(r"```python\n(.*?)```", (ROOT / GUIDE).read_text("utf-8"), re.DOTALL)
    addresses = {"http://127.0.0.1:8081": url, "127.0.0.1:9092": kafka.bootstrap}
    for shown, real in (addresses | {'"gate.': f'"{kafka.prefix}', "desk": f"{kafka.prefix}desk"}).items():
        program = program.replace(shown, real)
    monkeypatch.chdir(ROOT)
    exec(program, {})
    assert capsys.readouterr().out == "no_grant {'order': 17}\n"


def test_a_schema_with_a_reference(kafka):
    subject, part = f"{kafka.prefix}action", record("shop.Action", name="string")
    kafka.registry.register_schema(subject, Schema(json.dumps(part), "AVRO"))
    whole = json.dumps(record("shop.Proposal", id="string", agent="string", action="shop.Action"))
    schema = Schema(whole, "AVRO", [SchemaReference("shop.Action", subject, 1)])
    value = AvroSerializer(kafka.registry, schema)(payment("referring"), context(kafka, "elsewhere"))
    produce(kafka, "proposals", value)
    assert consumed(kafka, "human", proposal_id="referring")["proposal"]["action"] == {"name": "pay"}


def test_an_avro_command_reaches_every_partition(kafka):
    command = {"id": "w", "operator": "o", "command": "withdraw", "model": "retired"}
    produce(kafka, "control", avro(kafka, "control", command), partition=0)
    for agent in AGENTS:
        assert consumed(kafka, "alerts", agent=agent, model="retired")["event"] == "withdrawn"


def test_a_signature_covers_the_avro_and_a_letter_keeps_it_for_resubmission(kafka):
    signed, unsigned = (
        avro(kafka, "proposals", harmless(name, SIGNER, sent_at=time.time())) for name in ("signed", "bare")
    )
    produce(kafka, "proposals", signed, headers=[sign(kafka.key, "proposals", signed)], partition=0)
    produce(kafka, "proposals", unsigned, partition=0)
    consumed(kafka, "answer", proposal_id="signed")
    assert base64.b64decode(consumed(kafka, "dead-letter", id="bare")["value_base64"]) == unsigned

    letters = [*map(json.loads, gate(kafka, "dead-letters", "list", "--json").stdout.splitlines())]
    assert "cannot be read as JSON" in letters[0]["error"]
    [place] = [it["letter"] for it in letters if it.get("id") == "bare"]
    assert gate(kafka, "dead-letters", "show", place).stdout_bytes == unsigned
    assert json.loads(gate(kafka, "dead-letters", "show", place, "--json").stdout)["agent"] == SIGNER
    assert gate(kafka, "dead-letters", "resubmit", place, "--key", kafka.folder / "agent.key").exit_code == 0
    consumed(kafka, "answer", proposal_id="bare")


def test_a_signed_record_with_its_id_in_a_header_is_refused_and_can_be_shown(kafka):
    whole = avro(kafka, "proposals", harmless("in-header", SIGNER, sent_at=time.time()))
    headers = [("__value_schema_id", whole[:5]), sign(kafka.key, "proposals", whole[5:])]
    produce(kafka, "proposals", whole[5:], headers=headers)
    consumed(kafka, "dead-letter", value_base64=base64.b64encode(whole[5:]).decode())
    letter = json.loads(gate(kafka, "dead-letters", "list", "--json", "--error", "covers no header").stdout)
    assert (
        json.loads(gate(kafka, "dead-letters", "show", letter["letter"], "--json").stdout)["id"]
        == "in-header"
    )


def test_a_letter_that_is_resubmitted_without_its_headers_does_not_lose_its_schema(kafka):
    whole = avro(kafka, "proposals", harmless("bare-again", SIGNER))
    produce(kafka, "proposals", whole[5:], headers=[("__value_schema_id", whole[:5])])
    consumed(kafka, "dead-letter", id="bare-again")
    letters = map(json.loads, gate(kafka, "dead-letters", "list", "--json").stdout.splitlines())
    [place] = [it["letter"] for it in letters if it.get("id") == "bare-again"]
    gate(kafka, "dead-letters", "resubmit", place, "--no-headers")
    [resent] = [it for it in kafka.records("proposals") if b"bare-again" in it.value and not it.headers]
    assert json.loads(resent.value)["id"] == "bare-again"


def test_protobuf_and_an_unknown_id_are_dead_letters_and_the_next_is_decided(kafka):
    text = 'syntax = "proto3";\nmessage Proposal { string id = 1; }\n'
    protobuf = kafka.registry.register_schema(f"{kafka.prefix}protobuf", Schema(text, "PROTOBUF"))
    for value in (framed(protobuf, b"\0\n\1p"), framed(9999, b"\2p"), b"\1" + b"\7" * 17):
        produce(kafka, "proposals", value, partition=0)
    kafka.send("proposals", harmless("next"), partition=0)
    consumed(kafka, "answer", proposal_id="next")
    for cause in ("is Protobuf", "know its schema, 9999", "schema, 07070707-"):
        wait_until(lambda: cause in str(unframed(kafka.records("dead-letter"))), cause)  # noqa: B023


def test_the_client_its_workers_and_the_slow_monitors_read_framed_outputs(kafka):
    def connect(name):
        return Client.kafka(kafka.bootstrap, prefix=kafka.prefix, name=name)

    with connect("judged") as agent, connect("ana") as ana:

        @ana.worker("human")
        def approve(decision):
            if decision.agent == "judged":
                ana.review(decision, "approve")

        ana.start()
        assert agent.decide(id="one", action={"name": "pay"}, family="chat").route == "answer"
        assert agent.decide(text="Shipping is free.", confidence=0.99, family="judged").route == "answer"
        with pytest.raises(Refused, match="used before"):
            agent.decide(id="one", text="Other content.")
    assert consumed(kafka, "monitor-requests", agent="judged")["monitor"] == "judge"


def test_a_server_and_the_commands_read_a_mix(kafka, tmp_path):
    with Served(tmp_path, kafka.policy, kafka=kafka) as server:
        assert server.propose({"id": "over-http", "text": "Hello."}, wait=60).status == 200
        assert server.fetch("over-http").body["proposal_id"] == "over-http"
        assert "skipped a record" not in server.log
    assert {it.value[:1] for it in kafka.records("receipts")} == {b"{", b"\0"}
    for name in ("plain", "over-http"):
        assert name in gate(kafka, "explain", name).stdout
