"""The authority table as the policy states it: actions, grants and denials."""

from typing import Annotated

from pydantic import Field

from gate.messages.fields import Amount, Input, Instant, Name
from gate.policy.fields import Names, Seconds


class ActionRule(Input):
    consequence: Name | None = None
    """The lowest level of a proposal with this action. Where absent, the highest."""
    irreversible: bool = False
    approvals: Annotated[int, Field(ge=1, le=10)] = 1
    """How many different reviewers must approve, when the action goes to `human`."""
    confirm_within: Seconds | None = None
    """Ask for a readback if no result has confirmed the effect this long after the release."""


class Grant(Input):
    id: Name
    agent: Names
    action: Names
    resource: Names | None = None
    purpose: Names | None = None
    max_amount: Amount | None = None
    expires: Instant | None = None


class Denial(Input):
    id: Name
    agent: Names | None = None
    action: Names | None = None
    resource: Names | None = None
