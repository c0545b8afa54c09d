"""What an agent asserts, and the material that monitors judge it by."""

from typing import Annotated, Literal

from pydantic import Field

from gate.messages import limits
from gate.messages.fields import Id, Input, Instant, Name, Stated

Kind = Literal["fact", "calculation", "code", "completion", "effect", "advice"]


class Evidence(Input):
    source: Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)] | None = None
    text: str | None = None
    stance: Literal["supports", "contradicts", "neutral"] | None = None
    date: Instant | None = None
    """When the source was written or observed."""


class ClaimFields(Input):
    """The fields of a claim, which may also stand at the top level of a proposal, a result or an edit."""

    text: str | None = None
    kind: Kind | None = None
    """`fact` where absent."""
    confidence: Stated | None = None
    consequence: Name | None = None
    """Raises the level that the policy sets; never lowers it."""
    logprobs: Annotated[list[Annotated[float, Field(le=1e-3)]], Field(max_length=limits.LOGPROBS)] | None = (
        None
    )
    """Natural logarithms of the tokens' probabilities. Rounding may leave one a hair above 0."""
    samples: Annotated[list[str], Field(max_length=limits.SAMPLES)] | None = None
    """Other answers to the same question."""
    evidence: Annotated[list[Evidence], Field(max_length=limits.EVIDENCE)] | None = None
    signals: Annotated[dict[Name, float], Field(max_length=limits.SIGNALS)] | None = None
    """The sender's own scores. Those that the policy declares feed the calibrator."""


class Claim(ClaimFields):
    id: Id | None = None
    """Where absent, the claim's position, counted from 1."""


class SelfAssessment(Input):
    """The agent's view of its own fitness for the task. It can add caution, never remove it."""

    capability_match: Annotated[int, Field(ge=1, le=5)] | None = None
    requires_credentials: bool | None = None
    requires_external_lookup: bool | None = None
    route: Name | None = None
    """The route that the agent itself would take."""
