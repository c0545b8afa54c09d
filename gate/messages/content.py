"""What an agent asserts and wants done, and the material that monitors judge it by.

The gate emits an action as it read it, so nobody can read it another way.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from gate.messages import limits
from gate.messages.fields import Amount, Id, Input, Instant, Name, Stated
from gate.messages.jsontext import read_json

Kind = Literal["fact", "calculation", "code", "completion", "effect", "advice"]
EvidenceKind = Literal["document", "test", "command", "readback", "acknowledgement", "statement"]
Source = Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)]
Sources = Annotated[list[Source], Field(max_length=limits.EVIDENCE)]

_OPPOSING = ("refutes", "opposes", "conflicts")

_PLAIN_NUMBER = re.compile(r"[0-9]{1,40}(\.[0-9]{1,40})?")


def _stance(value: Any) -> Any:
    return "contradicts" if value in _OPPOSING else value


def _sample(value: Any) -> Any:
    return str(value) if type(value) in (int, float, Decimal) else value


_Stances = Literal["supports", "contradicts", "neutral"]
Stance = Annotated[
    _Stances,
    BeforeValidator(_stance, json_schema_input_type=_Stances | Literal["refutes", "opposes", "conflicts"]),
]
Sample = Annotated[str, BeforeValidator(_sample, json_schema_input_type=str | float)]


class Evidence(Input):
    source: Source | None = None
    """The source's name, such as `terms/v7`."""
    text: str | None = None
    """The passage, or the tool's output."""
    stance: Stance | None = None
    """`refutes`, `opposes` and `conflicts` mean `contradicts`."""
    date: Instant | None = None
    """When the source was written or observed."""
    kind: EvidenceKind | None = None
    """An `acknowledgement` says that a request was taken and a `statement` is someone's word: neither proves
    that work is done."""
    exit_code: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    """Of the test run or the command."""
    expires: Instant | None = None
    """When the source stops being in force."""
    supersedes: Sources | None = None
    """The sources that this one replaces."""
    superseded_by: Source | None = None
    """The source that replaces this one."""
    amended_by: Sources | None = None
    """Sources that must be read with this one."""


class ClaimFields(Input):
    """The fields of a claim, which may also stand at the top level of a proposal, a result or an edit."""

    text: str | None = None
    """What is said."""
    kind: Kind | None = None
    """What sort of statement it is. The default is `fact`."""
    confidence: Stated | None = None
    """How sure the sender is, from 0 to 1, or on the agent's `confidence_scale`."""
    consequence: Name | None = None
    """Raises the level that the policy sets; never lowers it."""
    logprobs: Annotated[list[Annotated[float, Field(le=1e-3)]], Field(max_length=limits.LOGPROBS)] | None = (
        None
    )
    """Natural logarithms of the tokens' probabilities. Rounding may leave one a hair above 0."""
    samples: Annotated[list[Sample], Field(max_length=limits.SAMPLES)] | None = None
    """Other answers to the same question."""
    interpretations: Annotated[list[str], Field(max_length=limits.SAMPLES)] | None = None
    """What the request could mean. Two that differ ask for a clarification."""
    evidence: Annotated[list[Evidence], Field(max_length=limits.EVIDENCE)] | None = None
    """The sources for or against it."""
    signals: Annotated[dict[Name, float], Field(max_length=limits.SIGNALS)] | None = None
    """The sender's own scores. Those that the policy declares feed the calibrator."""


class Claim(ClaimFields):
    id: Id | None = None
    """Where absent, the claim's position, counted from 1."""


class SelfAssessment(Input):
    """The agent's view of its own fitness for the task. It can add caution, never remove it."""

    capability_match: Annotated[int, Field(ge=1, le=5)] | None = None
    """How well the task fits the agent, from 1 to 5. At 2 or less it goes to a person."""
    requires_credentials: bool | None = None
    """Whether the task needs a qualified person. If so, it goes to one."""
    requires_external_lookup: bool | None = None
    """Whether the task needs information that the agent lacks."""
    route: Name | None = None
    """The route that the agent itself would take."""
    area: Name | None = None
    """The area of the agent's self-model in which the task lies."""
    reason: Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)] | None = None
    """Why the agent thinks so."""


def read_arguments(arguments: Any) -> Any:
    """Model APIs hand over a tool call's arguments as a string of JSON."""
    if not isinstance(arguments, str):
        return arguments
    try:
        return read_json(arguments.encode())[0]
    except ValueError as error:
        raise ValueError(f"is a string that is not JSON ({error})") from None


class ToolCall(Input):
    name: str = ""
    """Any text, since a call with a broken name stays in the history of every later proposal."""
    arguments: dict[str, Any] | str | None = None
    """The call's arguments, as an object or a string."""
    id: str | None = None
    """Pairs it with its result. Without ids, a tool's results answer its calls in order."""


class _Notes(dict[Callable[[str], Any], Any]):
    __slots__ = ("_content",)

    def __init__(self, content: str) -> None:
        self._content = content

    def __missing__(self, read: Callable[[str], Any]) -> Any:
        return self.setdefault(read, read(self._content))


class Turn(Input):
    """One message of the conversation before a proposal. It is no more than the sender's word."""

    model_config = ConfigDict(frozen=True)  # proposals share their turns

    role: Literal["system", "user", "assistant", "tool"]
    """Who speaks."""
    content: str = ""
    """What was said, or the tool's result."""
    name: str | None = None
    """Of the tool whose result this is."""
    error: bool = False
    """The tool failed, so its result is the source of nothing."""
    tool_calls: list[ToolCall] = Field(default_factory=list, max_length=limits.TURNS)
    """The calls that the assistant made in this turn."""
    cut: bool = False
    """Some of the conversation was left out here, to fit the message."""
    call_id: str | None = None
    """Of the call whose result this is."""

    @cached_property
    def notes(self) -> _Notes:
        """`notes[read]` is `read(content)`, worked out once for all proposals that share this turn."""
        return _Notes(self.content)


class Action(Input):
    name: Name
    """The action's name in the policy, which is usually the tool's."""
    resource: Annotated[str, Field(min_length=1, max_length=limits.RESOURCE_CHARACTERS)] | None = None
    """What it acts on, such as `order/17`."""
    amount: Amount | None = None
    """The sum of money or the quantity, as a JSON number."""
    purpose: Name | None = None
    """Why it is done, for rules that have a `purpose`."""
    arguments: (
        Annotated[
            dict[str, Any], BeforeValidator(read_arguments, json_schema_input_type=dict[str, Any] | str)
        ]
        | None
    ) = None
    """The tool's arguments, as an object or a string of JSON."""
    idempotency_key: Id | None = None
    """The gate releases at most one of this agent's actions with this key."""

    @model_validator(mode="after")
    def _agrees_with_arguments(self) -> Self:
        if self.amount is None and self.resource is None:
            return self
        for name, value in (self.arguments or {}).items():
            # Some decoders, Go's among them, match keys without regard to case.
            field = name.casefold()
            if field == "amount" and self.amount is not None and not _is_amount(value, self.amount):
                raise ValueError(f"amount is {self.amount}, but arguments.{name} differs: they must agree")
            if field == "resource" and self.resource is not None and value != self.resource:
                raise ValueError(f"resource and arguments.{name} differ: they must agree")
        return self


def _is_amount(value: Any, amount: Decimal) -> bool:
    is_number = type(value) in (int, float, Decimal) or (
        type(value) is str and _PLAIN_NUMBER.fullmatch(value)
    )
    return bool(is_number) and Decimal(str(value)) == amount
