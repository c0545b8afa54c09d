"""Records as a registry's serializer writes them."""

import io
import json

import fastavro

from gate.kafka.registry.schemas import avro_schema, published


def record(name="Proposal", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": it, "type": fields[it]} for it in fields]}


def framed(number, payload):
    return b"\0" + number.to_bytes(4, signed=True) + payload


def written(schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def in_avro(registry, topic, message):
    """By the schema that the gate ships."""
    schema = avro_schema(topic, published())
    return framed(registry.add(schema), written(schema, message))


def unframed(records):
    return [json.loads(it.value[5:] if it.value[0] == 0 else it.value) for it in records]
