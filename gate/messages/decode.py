"""From untrusted bytes to a checked message, or to the reason why there is none. Needs no policy or state."""

import codecs
import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from gate.messages import cloudevents, framing, limits
from gate.messages.content import read_arguments
from gate.messages.inputs import MODELS, Cancellation, Control, Message, Proposal
from gate.messages.jsontext import canonical, encode, read_json, without_nulls
from gate.messages.known_turns import KNOWN_TURNS
from gate.messages.problems import problems_of, suggest
from gate.messages.record import Headers
from gate.messages.refusals import RefusalCode

_TRACEPARENT = re.compile(rb"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


class Refusal(Exception):
    """The sender's mistake, not ours: the message becomes a dead letter with this text."""

    def __init__(
        self, error: str | None, code: RefusalCode = RefusalCode.NOT_APPLICABLE, **details: int
    ) -> None:
        super().__init__(error)
        self.code, self.details = code, details


@dataclass(slots=True)
class Inbound:
    """One input record. It holds either a `message` or an `error`."""

    topic: str
    value: bytes | None
    headers: Headers
    message: Message | None = None
    error: str | None = None
    fields: dict[str, Any] | None = None
    """The message as sent, less its nulls and its `sent_at`."""
    canonical: bytes = b""
    conversation: bytes = b""
    """Apart from `fields` and `canonical`, and so from every digest: endings do not hold it."""
    origin: tuple[int, int] | None = None
    """Partition and offset, where the host has them."""
    event: cloudevents.CloudEvent | None = None

    @property
    def agent(self) -> str | None:
        """Whose partition must handle this record; None where any will do, or where all must."""
        return self.message.agent if self.message else None

    @property
    def is_broadcast(self) -> bool:
        return type(self.message) is Control and self.message.agent is None

    @property
    def traceparent(self) -> bytes | None:
        for name, value in self.headers:
            if name == "traceparent" and value and _TRACEPARENT.fullmatch(value):
                return value
        carried = self.event and self.event.traceparent
        return carried if carried and _TRACEPARENT.fullmatch(carried) else None


def decode(topic: str, value: bytes | None, headers: Headers = ()) -> Inbound:
    inbound = Inbound(topic, value, headers)
    model = MODELS.get(topic)
    if model is None:
        inbound.error = f"{topic[:60]!r} is not an input topic{suggest(topic, MODELS)}"
        return inbound
    try:
        inbound.fields, inbound.canonical = _read_object(inbound)
        if topic == "proposals" and "cancels" in inbound.fields:
            model = Cancellation
        inbound.message = model.model_validate(inbound.fields)
    except ValidationError as error:
        inbound.error = "; ".join(map(str, problems_of(error, model)[:5]))
    except Refusal as error:
        inbound.error = str(error)
    else:
        action = inbound.fields.get("action")
        if action and isinstance(action.get("arguments"), str):
            action["arguments"] = read_arguments(action["arguments"])
            inbound.canonical = canonical(inbound.fields)
        if topic == "proposals" and "conversation" in inbound.fields:
            inbound.conversation = canonical(inbound.fields.pop("conversation"))
            inbound.canonical = canonical(inbound.fields)
        if inbound.fields.pop("sent_at", None) is not None:  # a retry is sent later, and is still a repeat
            inbound.canonical = canonical(inbound.fields)
    return inbound


def decode_for_core(topic: str, value: bytes | None, headers: Headers = ()) -> Inbound:
    """`decode`, remembering turns. Only for a process that runs the core, as no other hears of erasures."""
    if topic == "proposals" and value and (parts := KNOWN_TURNS.split(value)):
        rest, turns, form = parts
        inbound = decode(topic, rest, headers)
        if isinstance(inbound.message, Proposal) and inbound.message.conversation == [] and not inbound.event:
            inbound.value, inbound.message.conversation, inbound.conversation = value, turns, form
            return inbound
    return decode(topic, value, headers)


def _read_object(inbound: Inbound) -> tuple[dict[str, Any], bytes]:
    try:
        if inbound.headers:
            inbound.event = cloudevents.read_binary(inbound.headers)
        fields, form = _read_value(inbound.value)
        if type(fields) is dict and "specversion" in fields:
            inbound.event, fields = cloudevents.read_structured(fields)
    except ValueError as error:
        raise Refusal(f"CloudEvent: {error}") from None
    if type(fields) is not dict:
        raise Refusal(
            f"{'the data of the CloudEvent' if inbound.event else 'the message'} must be a JSON object"
        )
    if inbound.event and fields.get("id") is None:
        if inbound.event.id is None:
            raise Refusal(
                "id: is required in the data of a signed CloudEvent, as a signature covers no header"
            )
        fields["id"] = inbound.event.id
    if inbound.event or b":null" in form:
        fields = without_nulls(fields)
        form = canonical(fields)
    return fields, form


def _read_value(value: bytes | None) -> tuple[Any, bytes]:
    if not value:
        raise Refusal("the record has no value; send a JSON object")
    if len(value) > limits.MESSAGE_BYTES:
        raise Refusal(f"the message has {len(value):,} bytes; the limit is {limits.MESSAGE_BYTES:,}")
    try:
        return read_json(framing.unframed(value).removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        hint = (
            "; after a schema registry's prefix, send JSON, not Avro, unless a worker has that registry's URL"
        )
        raise Refusal(f"cannot be read as JSON: {error}{hint if framing.is_framed(value) else ''}") from None


def problem_of(topic: str, fields: dict[str, Any]) -> str | None:
    """Why the gate would refuse this message unread, for a sender to learn before it sends."""
    try:
        return decode(topic, encode(fields)).error
    except UnicodeError:
        return "it holds bytes that are not UTF-8"
