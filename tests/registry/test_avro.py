"""Avro is read by its writer's schema as the message that JSON would have been, or refused by name."""

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import sign
from gate.kafka.registry import writers as writers_module
from gate.kafka.registry.api import Unavailable
from gate.kafka.registry.avro import AvroReader
from gate.kafka.registry.writers import Waiting, Writers, decode_translated
from gate.kafka.settings import Settings
from gate.messages import limits
from gate.messages.decode import decode
from tests.registry.mock import error
from tests.registry.wire import framed, in_avro, record, written

PLAIN = record(id="string", agent="string", text="string")
HELLO = {"id": "p", "agent": "bot", "text": "Hello."}
PAYLOAD = written(PLAIN, HELLO)
HUGE = written("long", 2**60)


@pytest.fixture
def writers(registry):
    return Writers(Settings(schema_registry_url=registry.url, schema_registry_refused_ids="4040"))


@pytest.fixture
def read(writers):
    async def inbound(value, headers=(), topic="proposals"):
        return decode_translated(topic, value, headers, await writers.translation_now(value, headers))

    return inbound


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def array(items):
    return {"type": "array", "items": items}


MESSAGES = [
    (
        "proposals",
        HELLO
        | {
            "id": 7,
            "kind": "fact",
            "confidence": "82%",
            "claims": [{"text": "A.", "evidence": [{"stance": "refutes", "date": "2027-01-15"}]}],
            "signals": {"mine": 0.5},
            "action": {"name": "pay", "amount": 19.99, "arguments": {"to": None, "items": [1, {"a": "b"}]}},
            "conversation": [{"role": "assistant", "tool_calls": [{"name": "look", "arguments": "{}"}]}],
            "metadata": {"ticket": 4, "none": None},
        },
    ),
    ("proposals", {"id": "c", "agent": "bot", "cancels": 7}),
    ("results", {"id": "r", "agent": "bot", "decision_id": "d", "status": "done", "correct": False}),
    (
        "reviews",
        {"id": 1, "agent": "bot", "decision_id": "d", "digest": "x", "reviewer": "ana", "verdict": "approve"},
    ),
    ("outcomes", {"id": 1, "agent": "bot", "proposal_id": 7, "source": "audit", "claims": {"1": True}}),
    ("control", {"id": 1, "operator": "o", "command": "set_policy", "policy": {"version": 1}}),
    (
        "monitor-replies",
        {"id": 1, "agent": "b", "request_id": "r", "monitor": "m", "status": "done", "fact": {"total": 3}},
    ),
]


def with_objects_as_text(node):
    if not isinstance(node, dict):
        return node
    free = ("arguments", "metadata", "policy", "fact")
    return {name: json.dumps(it) if name in free else with_objects_as_text(it) for name, it in node.items()}


@pytest.mark.parametrize(("topic", "message"), MESSAGES)
async def test_the_shipped_schemas_carry_each_message_with_its_digest(registry, read, topic, message):
    value = in_avro(registry, topic, with_objects_as_text(message))
    inbound, plain = await read(value, topic=topic), decode(topic, json.dumps(message).encode())
    assert inbound.error is plain.error is None
    assert (inbound.canonical, inbound.conversation) == (plain.canonical, plain.conversation)
    assert inbound.value == value


async def test_a_teams_own_schema_with_logical_types_and_typed_arguments(registry, read):
    money = logical("bytes", "decimal", precision=30, scale=2)
    arguments = record("Arguments", order=logical("string", "uuid"), day=logical("int", "date"), note="null")
    schema = record(
        id="long",
        agent={"type": "enum", "name": "Agent", "symbols": ["other", "bot"]},
        confidence="float",
        family=["string", "null"],
        deadline=logical("long", "timestamp-millis"),
        action=record("Action", name="string", amount=money, arguments=arguments),
        metadata={"type": "map", "values": ["null", "string", "Agent", array("int")]},
    )
    amount, when = Decimal("12345678901234567890.05"), datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
    given = {"order": UUID(int=1), "day": date(2030, 1, 2), "note": None}
    sent = {"id": 1, "agent": "bot", "confidence": 0.9, "family": None, "deadline": when}
    sent |= {"action": {"name": "pay", "amount": amount, "arguments": given}, "metadata": {"a": [1]}}
    payload = written(schema, sent)
    schema["fields"][3]["default"] = 7  # registries take a default that does not fit
    money["precision"] = 4  # and nobody's amount is rounded
    proposal = (await read(framed(registry.add(schema), payload))).message
    assert (proposal.confidence, proposal.family, proposal.deadline) == (0.9, None, when.timestamp())
    assert (proposal.action.amount, proposal.metadata) == (amount, {"a": [1]})
    assert proposal.action.arguments == {"order": str(UUID(int=1)), "day": "2030-01-02", "note": None}


async def test_a_uuid_stays_as_it_was_spelt(registry, read):
    schema = record(id=logical("string", "uuid"), agent="string", text="string")
    sent = HELLO | {"id": "ABCDEF00" * 4}
    assert (await read(framed(registry.add(schema), written(PLAIN, sent)))).fields == sent


def test_what_a_type_holds_is_not_gone_through_at_each_use(monkeypatch):
    parsed, parse = [], fastavro.parse_schema
    monkeypatch.setattr(fastavro, "parse_schema", lambda it, *more: parsed.append(it) or parse(it, *more))
    part = record("Part", a=["int", VERDICT], b=logical("int", "x" * 999, custom=1))
    read = AvroReader([json.dumps(record(first=part, second="Part"))])
    assert json.loads(read(b"\0\2\4" + b"\2\2\4")) == {
        "first": {"a": 1, "b": 2},
        "second": {"a": "approve", "b": 2},
    }
    assert not any(it in json.dumps(parsed[-1]) for it in ('"symbols"', "custom", "xxx"))


async def test_a_union_of_referenced_records(registry, read):
    def reference(subject):
        return {"name": subject, "subject": subject, "version": 1}

    registry.add(record("shop.Action", name="string"), "a/ction")
    proposal = record("shop.Proposal", id="string", agent="string", action="Action")
    registry.add(proposal, "proposal", references=[reference("a/ction")])
    registry.add(record("shop.Cancel", id="string", agent="string", cancels="string"), "cancel")
    references = [*map(reference, ("proposal", "cancel", "a/ction"))]
    number = registry.add(["shop.Proposal", "shop.Cancel"], references=references)
    assert (await read(framed(number, b"\0" + PAYLOAD))).message.action.name == "Hello."
    assert (await read(framed(number, b"\2" + PAYLOAD))).message.cancels == "Hello."
    lost = registry.add('"shop.Gone"', references=[reference("gone")])
    assert "version 1 of 'gone'" in (await read(framed(lost, PAYLOAD))).error


async def test_the_id_may_be_a_guid_or_in_a_header_unless_the_message_is_signed(registry, read):
    guid = b"\1" + UUID(int=registry.add(PLAIN)).bytes
    headers = [("__value_schema_id", guid)]
    assert (await read(guid + PAYLOAD)).fields == (await read(PAYLOAD, headers)).fields == HELLO
    signature = sign(Ed25519PrivateKey.generate(), "proposals", PAYLOAD)
    assert "a signature covers no header" in (await read(PAYLOAD, [*headers, signature])).error


async def test_a_cloudevent_may_have_avro_as_its_data(registry, read):
    schema = record(agent="string", text="string")
    event = {"ce_specversion": "1.0", "ce_id": "p", "ce_source": "/", "ce_type": "t"}
    headers = [(name, it.encode()) for name, it in (event | {"content-type": "application/avro"}).items()]
    assert (await read(framed(registry.add(schema), written(schema, HELLO)), headers)).fields == HELLO


async def test_json_needs_no_registry_however_it_is_framed(registry, read):
    text = json.dumps(HELLO).encode()
    for header in (b"", framed(99, b""), b"\1" + bytes(16), b"\0" + (7).to_bytes(8), b"\3\0" + bytes(16)):
        assert (await read(header + text)).fields == HELLO
    assert (await read(text, [("__value_schema_id", framed(99, b""))])).fields == HELLO
    assert registry.calls == []


async def test_avro_that_begins_like_json_is_avro(registry, read):
    schema = record(id="long", agent="string", text="string")
    payload = written(schema, {"id": -62, "agent": "a" * 17, "text": "Hello."})
    assert payload.startswith(b'{"')
    assert (await read(framed(registry.add(schema), payload))).message.id == -62


def doubling(levels):
    schema = record("L0", a="null")
    for level in range(1, levels):
        schema = record(f"L{level}", a=schema, b=f"L{level - 1}")
    return schema


WIDE = record("Wide", flag="boolean", **{f"f{n}": "null" for n in range(50)})
LONG_SYMBOL = {"type": "enum", "name": "Long", "symbols": ["s" * 100_000]}
VERDICT = {"type": "enum", "name": "Verdict", "symbols": ["reject", "approve"]}
REFUSED = {
    "cut": (PLAIN, PAYLOAD[:-1], "cut short"),
    "trailing": (PLAIN, PAYLOAD + b"\0", "bytes after its end"),
    "huge-string": (PLAIN, HUGE + b"x", "cannot be read as Avro"),
    "huge-array": (record(a=array("int")), HUGE + b"\2", "cut short"),
    "not-utf-8": (PLAIN, b"\2\xff" + PAYLOAD[2:], "utf-8"),
    "no-such-branch": (record(a=["null", "int"]), b"\x08", "cannot be read as Avro"),
    "nulls": (record(a=array("null")), HUGE, "next to no bytes"),
    "empty-records": (record(a=array(record("Empty"))), HUGE, "next to no bytes"),
    "empty-fixed": (record(a=array({"type": "fixed", "name": "F", "size": 0})), HUGE, "cannot be used"),
    "wide-branch": (record(a=array(["int", WIDE])), HUGE, "next to no bytes"),
    "doubling": (doubling(30), b"\0", "more than 10,000 types"),
    "recursive": (record(next=["null", "Proposal"]), b"\2" * 200_000, "contains itself"),
    "deep-schema": ('{"type":"array","items":' * 30_000 + '"int"' + "}" * 30_000, b"\0", "Recursion"),
    "long-symbols": (record(a=array(LONG_SYMBOL)), written(array("int"), [0] * 99_999), "above the limit"),
    "long-decimal": (
        record(a=logical("bytes", "decimal", precision=9)),
        written("bytes", b"\1" * 200_000),
        "more than 40 bytes",
    ),
    "far-time": (record(a=logical("long", "timestamp-millis")), HUGE, "cannot be read as Avro"),
    "too-large": (PLAIN, bytes(limits.MESSAGE_BYTES - 4), "the limit is 262,144"),
    "empty-decimal": (record(a=logical("bytes", "decimal", precision=9)), b"\0", "a decimal is empty"),
    "long-as-decimal": (record(a=logical("long", "decimal", precision=4, scale=2)), b"\2", "only bytes or"),
    "symbol-before-the-first": (record(a=VERDICT), written("int", -1), "has no symbol -1"),
    "symbol-after-the-last": (record(a=VERDICT), written("int", 2), "has no symbol 2"),
    "long-namespace": (PLAIN | {"namespace": "n" * 256}, PAYLOAD, "more than 255 characters"),
    "long-name": (PLAIN | {"name": "n" * 256 + ".Proposal"}, PAYLOAD, "more than 255 characters"),
    "bytes": (record(text="bytes"), b"\2a", "text: is bytes"),
    "nan": (record(confidence="double"), written("double", float("nan")), "confidence: is NaN"),
    "bad-metadata": (record(metadata="string"), b"\2{", "metadata: is a string that is not JSON"),
    "no-record": ('"string"', b"\2a", "must be a record"),
    "no-schema": ("nonsense", PAYLOAD, "cannot be used"),
    "unknown-field": (record(id="string", agent="string", txet="string"), PAYLOAD, "txet"),
}


@pytest.mark.parametrize(("schema", "payload", "cause"), REFUSED.values(), ids=REFUSED)
async def test_what_cannot_be_read_at_a_bounded_cost_is_refused(registry, read, schema, payload, cause):
    value = framed(registry.add(schema), payload)
    inbound = await read(value)
    assert (inbound.message, inbound.value) == (None, value)
    assert cause in inbound.error


async def test_damaged_records_are_read_or_refused(registry, read):
    chance, value = random.Random(0), in_avro(registry, "proposals", with_objects_as_text(MESSAGES[0][1]))
    for _ in range(500):
        damaged = bytearray(value)
        damaged[chance.randrange(5, len(value))] = chance.randrange(256)
        inbound = await read(bytes(damaged))
        assert (inbound.message is None) == bool(inbound.error)


async def test_protobuf_and_unknown_ids_are_named(registry, read):
    protobuf = registry.add('syntax = "proto3";', kind="PROTOBUF")
    assert "is Protobuf" in (await read(framed(protobuf, b"\0\n\1p"))).error
    assert "does not know its schema, 77" in (await read(framed(77, PAYLOAD))).error
    registry.fault = error(500)
    assert "has the id -1" in (await read(framed(-1, PAYLOAD))).error
    assert "cut short" in (await read(b"\0\0")).error
    assert "GATE_SCHEMA_REGISTRY_REFUSED_IDS" in (await read(framed(4040, PAYLOAD))).error


async def test_a_guid_is_unknown_to_a_registry_without_guids_but_not_behind_a_broken_proxy(registry, read):
    registry.fault = lambda call: error(404) if "guids" in call.parts else None
    assert "does not know its schema" in (await read(b"\1" + bytes(16) + PAYLOAD)).error
    registry.fault = error(404)
    with pytest.raises(Unavailable):
        await read(b"\1" + b"\7" * 16 + PAYLOAD)


async def test_an_id_that_was_unknown_is_asked_for_again_for_a_later_record(registry, writers, read):
    assert (await read(value := framed(1, PAYLOAD))).error
    registry.add(PLAIN)
    while True:
        try:
            assert json.loads(writers.translation(value, (), age=0)()) == HELLO
            break
        except Waiting:
            await writers.pause(0.05)


async def test_schemas_are_cached_up_to_a_bound(registry, read, monkeypatch):
    monkeypatch.setattr(writers_module, "_MOST_CACHED", 2)
    numbers = [registry.add(PLAIN | {"name": f"P{n}"}) for n in range(3)]
    for at in (0, 1, 0, 2, 0, 1):
        assert (await read(framed(numbers[at], PAYLOAD))).fields == HELLO
    assert [it.parts[-1] for it in registry.calls] == ["1", "2", "3", "2"]
    monkeypatch.setattr(writers_module, "_CACHE_BYTES", 10_000)
    large = registry.add(PLAIN | {"doc": "x" * 7_000})
    for number in (large, large, numbers[1]):
        assert (await read(framed(number, PAYLOAD))).fields == HELLO
    assert [it.parts[-1] for it in registry.calls[4:]] == ["4", "2"]
