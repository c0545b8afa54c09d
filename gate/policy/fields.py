"""Field types that only the policy uses."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, WithJsonSchema

from gate.messages.fields import Name

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?(ms|[smhdw]) ?"
_LONGEST_SECONDS = 3_650 * 86_400

MINUTE, HOUR, DAY = 60.0, 3_600.0, 86_400.0


def duration(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(f"(?:{_PART})+", value):
        value = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_PART, value))
    if type(value) not in (int, float) or not 0 < value <= _LONGEST_SECONDS:
        raise ValueError("must be a duration above 0 and up to ten years, such as 30s, 2m, 24h or 30d")
    return float(value)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def bare_names_as_entries(entries: Any) -> Any:
    """In YAML, a name with nothing after it is null."""
    if not isinstance(entries, dict):
        return entries
    return {name: {} if entry is None else entry for name, entry in entries.items()}


Seconds = Annotated[
    float, PlainValidator(duration), WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "7d"]})
]
Names = Annotated[list[Name], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
"""One name, or a list of them."""
