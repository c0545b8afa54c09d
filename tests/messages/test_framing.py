"""JSON behind a schema registry's header is read, and anything else there is a dead letter that says so."""

import json
import zlib

import pytest

from gate.messages import limits

BODY = json.dumps(
    {"id": "p", "agent": "bot", "family": "chat", "text": "At nine.", "confidence": 0.99}
).encode()
UUID = b'{"' + bytes(range(14))  # an id may look like the start of JSON
PLAIN_HEADERS = {
    "confluent": b'\0\0\0{"',
    "confluent-guid": b"\1" + UUID,
    "apicurio": b"\0" + (7).to_bytes(8),
    "glue": b"\3\0" + UUID,
}
GLUE_WITH_ZLIB = b"\3\5" + UUID


@pytest.mark.parametrize(
    "value",
    [*(it + BODY for it in PLAIN_HEADERS.values()), GLUE_WITH_ZLIB + zlib.compress(BODY)],
    ids=[*PLAIN_HEADERS, "glue-zlib"],
)
def test_framed_json_is_read_as_the_same_message(desk, value):
    assert desk.raw("proposals", value).one("answer")
    assert not desk.raw("proposals", BODY).on("dead-letter")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *((it + b"\x06p-1\x06bot", "not Avro") for it in PLAIN_HEADERS.values()),
        (b"\3", "not Avro"),
        (GLUE_WITH_ZLIB + BODY, "decompressing"),
        (GLUE_WITH_ZLIB + zlib.compress(BODY)[:-3], "cut short"),
        (GLUE_WITH_ZLIB + zlib.compress(BODY) + b"x", "bytes after it"),
        (GLUE_WITH_ZLIB + zlib.compress(BODY + b" " * limits.MESSAGE_BYTES), "above the limit"),
    ],
)
def test_anything_else_behind_a_header_is_refused_by_name(desk, value, cause):
    error = desk.raw("proposals", value).error
    assert "registry" in error and cause in error
