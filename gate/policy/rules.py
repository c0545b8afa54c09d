"""The authority table as the policy states it: actions, grants and denials."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gate.messages.fields import Amount, Input, Name
from gate.policy.conditions import Condition, Path, Patterns
from gate.policy.fields import Seconds, listed
from gate.policy.identities import Validity

SomeNames = Annotated[
    list[Name], Field(min_length=1), BeforeValidator(listed, json_schema_input_type=list[str] | str)
]
Approvals = Annotated[int, Field(ge=1, le=10)]


def character_ranges(characters: str) -> list[tuple[str, str]]:
    """Reads `äöü` and `ぁ-ん` as the first and last character of each range."""
    ranges = []
    while characters:
        length = 3 if characters[1:2] == "-" and len(characters) > 2 else 1
        ranges.append((characters[0], characters[length - 1]))
        characters = characters[length:]
    return ranges


def _extra_characters(characters: str) -> str:
    for first, last in character_ranges(characters):
        if first > last:
            raise ValueError(f"the range {first}-{last} runs backwards")
        if first < " " or any(first <= never <= last for never in "%*\\"):
            raise ValueError("cannot admit %, *, a backslash or a control character")
    return characters


class ActionRule(Input):
    consequence: Name | None = None
    """The lowest level of a proposal with this action. Where absent, the highest."""
    irreversible: bool = False
    """Always goes to `human`, whatever the grants say."""
    atomic: bool = False
    """A call that failed has changed nothing, so facts from earlier results still hold."""
    approvals: Approvals = 1
    """How many different reviewers must approve, when the action goes to `human`."""
    verify: Literal["required"] | None = None
    """Never released, even by people, before a `verify` worker has passed this very action."""
    invents: Annotated[list[Name], BeforeValidator(listed, json_schema_input_type=list[str] | str)] = []
    """Arguments whose value may be new, such as the id of what the action creates."""
    confirm_within: Seconds | None = None
    """Ask for a readback if no result has confirmed the effect this long after the release."""
    amount_from: Path | None = None
    """The argument that holds the amount. With `[*]`, the amount is the sum."""
    resource_from: Path | None = None
    """The argument that holds the resource."""
    extra_characters: Annotated[str, Field(max_length=500), AfterValidator(_extra_characters)] = ""
    """Characters and ranges that resources and tested arguments may hold, beyond the plain ASCII ones."""

    @model_validator(mode="after")
    def _has_one_resource(self) -> Self:
        if "[*]" in (self.resource_from or ""):
            raise ValueError("resource_from must name one value; test a list with a condition's `like`")
        return self


class Budget(Input):
    """What one agent may release under a grant in any window of the length `per`."""

    per: Seconds
    """The length of the window, such as `24h`."""
    amount: Amount | None = None
    """The most that the amounts may add up to."""
    count: Annotated[int, Field(ge=0)] | None = None
    """The most releases."""
    each: Literal["agent", "resource", "thread", "subject"] = "agent"
    """The agent has this budget anew for every one of these."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.amount is None and self.count is None:
            raise ValueError("needs amount, count or both")
        return self


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class After(Input):
    """The gate has released such an action earlier in the proposal's thread."""

    action: SomeNames
    """The earlier action's name. With a list, any one of them will do."""
    same: Annotated[list[Name], BeforeValidator(listed, json_schema_input_type=list[str] | str)] = []
    """Arguments that had the same value then."""


class Rule(Validity):
    id: Name
    """Names the rule in receipts, and is unique among all rules. A grant's budgets are kept under it."""
    resource: Patterns | None = None
    """The patterns of the resources that the rule covers; by default, any."""
    purpose: SomeNames | None = None
    """The patterns of the purposes that the rule covers; by default, any."""
    model: SomeNames | None = None
    """The patterns of the models that the rule covers; by default, any."""
    family: SomeNames | None = None
    """The patterns of the families that the rule covers; by default, any."""
    when: Annotated[
        list[Condition], BeforeValidator(_one_or_more, json_schema_input_type=list[Condition] | Condition)
    ] = []
    """Conditions on the arguments and on facts, all of which must hold."""
    after: Annotated[
        list[After],
        Field(max_length=8),
        BeforeValidator(_one_or_more, json_schema_input_type=list[After] | After),
    ] = []
    """Earlier releases, all of which are needed."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_blanks(cls, fields: Any) -> Any:
        # `max_amount:` with its number forgotten must not read as no limit.
        if isinstance(fields, dict) and (blanks := _blanks(fields)):
            raise ValueError(f"{blanks[0]} has no value; give one or remove the key")
        return fields


def _blanks(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [name for key, item in value.items() for name in ([key] if item is None else _blanks(item))]
    return [name for item in value for name in _blanks(item)] if isinstance(value, list) else []


class Grant(Rule):
    agent: SomeNames
    """The patterns of the agents that have this grant."""
    action: SomeNames
    """The patterns of the actions that are granted."""
    max_amount: Amount | None = None
    """The highest amount of one action."""
    budget: Annotated[
        list[Budget],
        Field(max_length=8),
        BeforeValidator(_one_or_more, json_schema_input_type=list[Budget] | Budget),
    ] = []
    """Up to eight limits on what is released over time."""
    approvals: Approvals | None = None
    """The grant holds only with this many approvals."""
    require_idempotency_key: bool = False
    """The grant covers only an action that has an `idempotency_key`."""
    only_arguments: (
        Annotated[list[Path], BeforeValidator(listed, json_schema_input_type=list[str] | str)] | None
    ) = None
    """The action has no argument but these, and what lies below them."""


class Denial(Rule):
    agent: SomeNames | None = None
    """The patterns of the agents that are denied; by default, all."""
    action: SomeNames | None = None
    """The patterns of the actions that are denied; by default, all."""
    above_amount: Amount | None = None
    """Denies only amounts above this."""
