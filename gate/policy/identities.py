"""Who may write under which name."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from gate.messages.fields import Input, Name


class Identity(Input):
    keys: list[str] = []


def _named(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    if isinstance(value, dict):
        return {name: {} if entry is None else entry for name, entry in value.items()}
    return value


Roster = Annotated[
    dict[Name, Identity],
    BeforeValidator(_named, json_schema_input_type=dict[str, Identity | None] | list[str]),
]
"""Names with their keys, or a plain list of names."""
