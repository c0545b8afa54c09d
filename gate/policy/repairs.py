"""Which repair fits which kind of doubt."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from gate.policy.fields import listed

Doubt = Literal[
    "uncertain",
    "missing_fact",
    "stale_fact",
    "calculation",
    "code",
    "unproven",
    "effect",
    "reasoning",
    "conflict",
    "ambiguous",
    "capability",
]
Repair = Literal["search", "solve", "calculate", "test", "readback", "review", "resolve", "clarify"]

ROUTE_OF: dict[Repair, str] = {
    "search": "retrieve",
    "solve": "verify",
    "calculate": "verify",
    "test": "verify",
    "readback": "verify",
    "review": "human",
    "resolve": "human",
    "clarify": "declined",
}

DEFAULT_REPAIRS: dict[Doubt, list[Repair]] = {
    "uncertain": ["search", "solve"],  # no known cause: the learned fix rates choose
    "missing_fact": ["search"],
    "stale_fact": ["search"],
    "calculation": ["calculate"],
    "code": ["test"],
    "unproven": ["test"],
    "effect": ["readback"],
    "reasoning": ["solve"],
    "conflict": ["resolve"],
    "ambiguous": ["clarify"],
    "capability": ["review"],
}


RepairTable = dict[
    Doubt, Annotated[list[Repair], BeforeValidator(listed, json_schema_input_type=list[Repair] | Repair)]
]
