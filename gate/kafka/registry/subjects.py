"""Registers the gate's schemas, each under its topic's name, and gives the ids that frame the outputs."""

import json
from typing import Literal

from gate.kafka.errors import StreamError
from gate.kafka.registry.api import Registry, Unavailable
from gate.kafka.registry.schemas import avro_schema, json_schema, published
from gate.kafka.registry.settings import GROUP, RegistrySettings
from gate.messages import framing

Kind = Literal["JSON", "AVRO"]

_COMMAND = "run `gate topics register` with a login that may"


def subject_of(prefix: str, topic: str) -> str:
    return f"{prefix}{topic}-value"


async def output_frames(settings: RegistrySettings, prefix: str) -> dict[str, bytes]:
    """What goes before the JSON, for each topic that is framed. Raises `Unavailable` or `StreamError`."""
    may_register = settings.schema_registry_auto_register
    return {
        topic: framing.header_for(await schema_id(Registry(settings), prefix, topic, "JSON", may_register))
        for topic in settings.framed_topics
    }


async def schema_id(registry: Registry, prefix: str, topic: str, kind: Kind, may_register: bool) -> int:
    """It is looked for first, which takes only the right to read."""
    subject = subject_of(prefix, topic)
    schema = json.dumps((json_schema if kind == "JSON" else avro_schema)(topic, published()))
    if (found := await registry.find(subject, kind, schema)) is not None:
        return found
    if not may_register:
        raise StreamError(
            f"{subject} lacks this release's schema, and {GROUP}_AUTO_REGISTER is off; {_COMMAND} register it"
        )
    try:
        return await registry.register(subject, kind, schema)
    except Unavailable as error:
        if error.status == 403:
            raise Unavailable(f"{error}; {_COMMAND} register schemas", error.status) from None
        raise
    except StreamError as error:
        raise StreamError(
            f"{error}; the subject must be writable, hold only the gate's schemas, "
            "and have the compatibility BACKWARD, BACKWARD_TRANSITIVE or NONE"
        ) from None
