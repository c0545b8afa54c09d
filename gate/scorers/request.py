"""A request as a scorer reads it, and what every scorer provides."""

from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from gate.messages import limits
from gate.messages.fields import Id, Input, Instant, Name
from gate.messages.jsontext import read_trusted
from gate.messages.problems import problems_of
from gate.policy.slow import Fact, SlowMonitor

Scores = dict[str, dict[str, float]]
"""By claim id, then by the signal's own name."""


class Scoring(NamedTuple):
    scores: Scores
    reason: str | None = None


class ScorerError(Exception):
    """Why there are no scores. The text goes in the reply, so it holds no secret."""


class _Output(Input):
    """Written by the gate, whose outputs may gain fields."""

    model_config = ConfigDict(extra="ignore")


def _as_in_a_policy(settings: Any) -> Any:
    """A request spells out that there are no keys, which a policy may not."""
    if isinstance(settings, dict) and settings.get("keys") == []:
        return {name: it for name, it in settings.items() if name != "keys"}
    return settings


class CitedText(_Output):
    source: str | None = None
    text: str


class AskedClaim(_Output):
    id: Name
    text: str
    kind: str = "fact"
    evidence: list[CitedText] = []
    samples: list[str] = []
    evidence_of: str | None = None
    samples_of: str | None = None
    action: dict[str, Any] | None = None


class Envelope(_Output):
    """As much of a request as a reply needs, so that even a request with bad settings gets one."""

    request_id: Name
    agent: Name
    monitor: Name
    expires_at: Instant


class ScorerRequest(_Output):
    request_id: Name
    agent: Name
    proposal_id: Id
    monitor: Name
    settings: Annotated[SlowMonitor, BeforeValidator(_as_in_a_policy)]
    claims: Annotated[list[AskedClaim], Field(min_length=1, max_length=limits.CLAIMS + 1)]
    conversation: list[dict[str, Any]] | None = None


class Lookup(_Output):
    monitor: Name
    settings: Annotated[Fact, BeforeValidator(_as_in_a_policy)]
    lookup: dict[str, Any]


class Scorer(Protocol):
    async def score(self, request: ScorerRequest, seconds: float) -> Scoring:
        """Raises ScorerError. `seconds` is the time left; the caller cancels the call when it is up."""

    async def close(self) -> None: ...


def read_envelope(value: bytes) -> tuple[Envelope, Any]:
    """The envelope and all the fields. Raises ScorerError where there is nobody to reply to."""
    try:
        fields = read_trusted(value)
        return Envelope.model_validate(fields), fields
    except ValidationError as error:
        raise ScorerError(_describe(error, Envelope)) from None
    except (ValueError, RecursionError) as error:
        raise ScorerError(f"the request is not JSON: {error}") from None


def read_request(fields: Any) -> ScorerRequest:
    """The whole request, each claim with its own evidence and samples."""
    try:
        request = ScorerRequest.model_validate(fields)
    except ValidationError as error:
        raise ScorerError(_describe(error, ScorerRequest)) from None
    by_id = {claim.id: claim for claim in request.claims}
    for claim in request.claims:
        try:
            if claim.evidence_of is not None:
                claim.evidence = by_id[claim.evidence_of].evidence
            if claim.samples_of is not None:
                claim.samples = by_id[claim.samples_of].samples
        except KeyError as error:
            raise ScorerError(f"bad request: claim {claim.id!r} refers to no claim: {error}") from None
    return request


def read_lookup(fields: Any) -> Lookup:
    try:
        return Lookup.model_validate(fields)
    except ValidationError as error:
        raise ScorerError(_describe(error, Lookup)) from None


def _describe(error: ValidationError, model: type[Input]) -> str:
    return "bad request: " + "; ".join(map(str, problems_of(error, model)[:3]))
