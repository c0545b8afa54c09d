"""The policy's JSON Schema, for editors. The gate's own checks go further."""

from typing import Any

from gate.policy.model import Policy


def policy_schema() -> dict[str, Any]:
    schema = Policy.model_json_schema()
    for section in ("agents", "families", "actions"):  # a name may stand without an entry
        entries = schema["properties"][section]
        if patterns := entries.pop("patternProperties", None):
            (entries["additionalProperties"],) = patterns.values()
        entries["additionalProperties"] = {"anyOf": [entries["additionalProperties"], {"type": "null"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "metagate policy"}
