"""The routes on offer, their prices and time-outs, and which repair fits which kind of doubt."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from gate.messages.fields import Input, Probability
from gate.policy.fields import DAY, MINUTE, Seconds, listed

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


def _cost(value: Any) -> float | dict[str, float]:
    def number(item: Any) -> float:
        if type(item) not in (int, float) or not 0 <= item <= 1e15:
            raise ValueError("must be a finite number of 0 or more, or one such number per consequence level")
        return float(item)

    return {level: number(item) for level, item in value.items()} if type(value) is dict else number(value)


_NUMBER = {"type": "number", "minimum": 0}
Cost = Annotated[
    float | dict[str, float],
    PlainValidator(_cost),
    WithJsonSchema({"anyOf": [_NUMBER, {"type": "object", "additionalProperties": _NUMBER}]}),
]
"""In the unit of the losses: one number, or one per consequence level."""


def at_level(cost: float | dict[str, float], level: str) -> float:
    return cost[level] if isinstance(cost, dict) else cost


class RepairRoute(Input):
    cost: Cost
    """What one repair costs, in the unit of the losses: a number, or one for each level."""
    timeout: Seconds = 5 * MINUTE
    """How long to wait for a result."""
    duration: Seconds | None = None
    """How long the work takes, until the gate has measured it. Where absent, the time-out is assumed."""
    on_timeout: Literal["decline", "human"] = "human"
    """Where a case goes whose result does not come in time. Without the route `human` it is declined."""


class HumanRoute(Input):
    cost: Cost
    """What one review costs, in the unit of the losses: a number, or one for each level."""
    error: Probability = 0.0
    """The chance that a reviewer decides wrongly."""
    timeout: Seconds = DAY
    """How long to wait for a verdict. After that, the proposal is declined."""
    duration: Seconds = 10.0
    """How long a review takes, until the gate has measured it."""
    capacity: Annotated[int, Field(ge=0)] = 10_000
    """The most open reviews for one agent."""
    approval_ttl: Seconds = DAY
    """How long one approval waits for the others that an action needs."""


class DeclinedRoute(Input):
    cost: Cost | None = None
    """What abstaining costs. Where absent, the whole stake."""


class AnswerRoute(Input):
    """Always on offer, and free."""


class Routes(Input):
    answer: AnswerRoute = AnswerRoute()
    """Releases the work. It always exists, is free, and has no settings."""
    retrieve: RepairRoute | None = None
    """Asks a worker of yours to look something up. Without this key, the route is not used."""
    verify: RepairRoute | None = None
    """Asks a worker of yours to check the work. Without this key, the route is not used."""
    human: HumanRoute | None = None
    """Asks a person. Without this key, work that needs a person is declined."""
    declined: DeclinedRoute = DeclinedRoute()
    """Releases nothing. It always exists."""

    def repair(self, route: str) -> RepairRoute | None:
        return self.retrieve if route == "retrieve" else self.verify
