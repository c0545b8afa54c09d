"""CloudEvents 1.0 on Kafka. In binary mode the value is the message; in structured mode its `data` is."""

import base64
from typing import Any, NamedTuple

from gate.messages.jsontext import read_json
from gate.messages.record import Headers

_REQUIRED = ("specversion", "id", "source", "type")
_PREFIX = "ce_"


class CloudEvent(NamedTuple):
    id: str | None
    """It stands in for the message's, where that has none."""
    traceparent: bytes | None


def read_binary(headers: Headers) -> CloudEvent | None:
    """None if the headers are not an event's. Raises ValueError for an event that the gate cannot take."""
    named = {name.lower(): value for name, value in headers if value is not None}
    content_type = named.get("content-type", b"").decode(errors="replace").lower()
    if content_type.startswith("application/cloudevents"):
        if _media_type(content_type) != "application/cloudevents+json":
            raise ValueError(f"{content_type[:60]!r} is not read; send one event a record, in JSON")
        return None
    if _PREFIX + "specversion" not in named:
        return None
    try:
        attributes = {name: named[_PREFIX + name].decode() for name in _REQUIRED if _PREFIX + name in named}
    except UnicodeError:
        raise ValueError("a ce_ header is not UTF-8") from None
    _check(attributes, content_type or None)
    # A signature covers no header: with the id in one, anybody could replay a signed message as a new one.
    is_signed = "gate-signature" in named
    return CloudEvent(None if is_signed else attributes["id"], named.get(_PREFIX + "traceparent"))


def read_structured(envelope: dict[str, Any]) -> tuple[CloudEvent, Any]:
    """The event and its data. Raises ValueError for one that the gate cannot take."""
    _check(envelope, envelope.get("datacontenttype"))
    data, encoded = envelope.get("data"), envelope.get("data_base64")
    if (data is None) == (encoded is None):
        raise ValueError("needs exactly one of data and data_base64")
    if encoded is not None:
        try:
            data = read_json(base64.b64decode(encoded, validate=True))[0]
        except (ValueError, TypeError) as error:
            raise ValueError(f"data_base64 is not JSON in base64: {error}") from None
    trace = envelope.get("traceparent")
    return CloudEvent(envelope["id"], trace.encode() if type(trace) is str else None), data


def _check(attributes: dict[str, Any], content_type: Any) -> None:
    for name in _REQUIRED:
        if type(attributes.get(name)) is not str or not attributes[name]:
            raise ValueError(f"the attribute {name} is required, as a string")
    if attributes["specversion"] != "1.0":
        raise ValueError(f"specversion is {attributes['specversion'][:20]!r}; the gate reads 1.0")
    if content_type is not None and not _media_type(str(content_type)).endswith(("/json", "+json")):
        raise ValueError(f"the data is {str(content_type)[:60]!r}; the gate reads application/json")


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
