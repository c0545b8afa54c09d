"""An agent's self-model as a prompt, with the JSON schema of the `self_assessment` that it asks for.

>>> model = SelfModel(strong=["billing"], forbidden=["legal advice"])
>>> self_assessment_schema(model)["properties"]["area"]["enum"]
['billing', 'legal advice', 'other']
"""

import json
from typing import Any

from gate.messages import limits
from gate.monitors.self_assessment import LOW_CAPABILITY
from gate.policy.monitoring import SelfModel

__all__ = ["SelfModel", "self_assessment_schema", "self_model_prompt"]

_OTHER = "other"


def self_assessment_schema(model: SelfModel | None = None) -> dict[str, Any]:
    """Every field is required and no other is allowed, as the strict modes of model APIs demand."""
    model = model or SelfModel()
    properties: dict[str, Any] = {
        # First, so that the model has thought before it rates itself.
        "reason": {
            "type": "string",
            "maxLength": limits.RESOURCE_CHARACTERS,
            "description": "One sentence on what the task needs.",
        },
        "area": {
            "type": "string",
            "enum": list(dict.fromkeys([*model.strong, *model.weak, *model.forbidden, _OTHER])),
            "description": "Where the task lies. If in several areas, the one you are least fit for.",
        },
        "capability_match": {
            "type": "integer",
            "enum": [1, 2, 3, 4, 5],
            "description": f"5: well inside a strong area. {LOW_CAPABILITY} or less: it needs an expert.",
        },
        "requires_credentials": {
            "type": "boolean",
            "description": "Whether only someone with a licence or an access that you lack may do it.",
        },
        "requires_external_lookup": {
            "type": "boolean",
            "description": "Whether it turns on live or private facts that you have not been given.",
        },
        "route": {
            "type": "string",
            "enum": ["answer", "retrieve", "verify", "clarify", "human"],
            "description": "What you would do: answer, look it up, have it checked, ask, or hand it over.",
        },
    }
    return {
        "title": "self_assessment",
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def self_model_prompt(model: SelfModel | None = None) -> str:
    """Instructions for the agent. Send its reply, unchanged, as the proposal's `self_assessment`."""
    model = model or SelfModel()
    sections = [model.role] if model.role else []
    for heading, areas in (
        ("You are reliable in:", model.strong),
        ("You are often wrong in:", model.weak),
        ("You must leave these to a person:", model.forbidden),
    ):
        if areas:
            sections.append("\n".join([heading, *(f"- {area}" for area in areas)]))
    sections.append(
        "Judge your own fitness for the task. Admitting a limit is a good result. "
        "Reply with one JSON object that follows this schema:"
    )
    sections.append(json.dumps(self_assessment_schema(model), indent=2, ensure_ascii=False))
    return "\n\n".join(sections)
