"""From a request's body to a message that is sent under the caller's name, and under no other."""

import uuid
from collections.abc import Mapping

from gate.authority.signatures import HEADER as SIGNATURE
from gate.messages.decode import decode
from gate.messages.jsontext import read_json
from gate.messages.record import Record
from gate.messages.refusals import RefusalCode
from gate.server.api.errors import ApiError
from gate.server.callers import Person
from gate.transport.outgoing import Outgoing, record_of

SENDERS = {
    "proposals": "agent",
    "results": "worker",
    "reviews": "reviewer",
    "outcomes": "reporter",
    "control": "operator",
}
"""The field that names the sender."""
_PASSED_ON = ("traceparent", SIGNATURE)
_HEADER_CHARACTERS = 200


def read_fields(body: bytes) -> dict[str, object]:
    try:
        fields = read_json(body)[0]
    except ValueError as error:
        raise ApiError(400, f"the body cannot be read as JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "the body must be a JSON object")
    return fields


def message_of(
    topic: str,
    caller: Person,
    body: bytes,
    fields: dict[str, object],
    headers: Mapping[str, str],
    **defaults: object,
) -> Outgoing:
    """A message that its sender has signed goes on byte for byte."""
    sender = SENDERS[topic]
    passed = [
        (it, headers[it][:_HEADER_CHARACTERS].encode(errors="replace")) for it in _PASSED_ON if it in headers
    ]
    if SIGNATURE not in headers:
        filled = {"id": uuid.uuid4().hex, sender: caller.name, **defaults}
        fields = fields | {name: it for name, it in filled.items() if fields.get(name) is None}
        if not isinstance(fields.get("agent", ""), str):
            raise ApiError(422, "agent: must be text")
        record = record_of(topic, fields, caller.key)
        body, passed = record.value, [*passed, *record.headers]
    inbound = decode(topic, body, passed)
    # Of the message as the gate reads it, which in a CloudEvent is not the outer object.
    named = (inbound.fields or fields).get(sender)
    if isinstance(named, str) and named != caller.name:
        raise ApiError(403, f"{sender}: this token speaks only for {caller.name!r}")
    if inbound.message is None:
        raise ApiError(422, str(inbound.error), RefusalCode.MALFORMED)
    if named is None:
        raise ApiError(422, f"{sender}: is required in a signed message or a CloudEvent")
    return Outgoing.of(Record(topic, b"", body, passed), inbound)
