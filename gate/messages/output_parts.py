"""The objects inside the messages that the gate writes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Part(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True, protected_namespaces=())


class Finding(Part):
    monitor: str
    code: str
    doubt: str
    blocks: bool
    """Whether it forbids the automatic answer."""


class ExplainedFinding(Finding):
    claim: str | None
    detail: str


class ClaimSummary(Part):
    id: str
    p: float
    doubt: str


class Wording(Part):
    """The probability in the words of the family's audience."""

    phrase: str
    band: tuple[float, float]
    """The least and the most share of such answers that the phrase says are right."""
    edited_from: str | None = None
    """Where the gate changed how sure the text sounds: the digest of the version before."""


class PolicyStamp(Part):
    digest: str
    revision: int


class ScoredClaim(ClaimSummary):
    kind: str
    level: str
    stake: float
    signals: dict[str, float]
    sd: float
    """The uncertainty of the prediction, in log-odds."""
    findings: list[Finding] = []
    p_before: float | None = None
    changed: bool | None = None


class AuthorityRuling(Part):
    verdict: Literal["allow", "approval", "deny"]
    reason: str
    rules: list[str]
    approvals: int


class Terms(Part):
    """What a route's expected loss was computed from."""

    operation: str
    claims: list[str]
    cost: float | None = None
    listed_cost: float | None = None
    seconds: float | None = None
    in_flight: int | None = None
    fix: float | None = None
    spoil: float | None = None
    further_cost: float | None = None
    branches: list[tuple[float, float]] = []
    """The chance of each way in which a repair can come back, and the risk then left."""
    fallback: float | None = None
    error: float | None = None
    capacity: int | None = None
    gap_cost: float | None = None


class SelfRouting(Part):
    route: str | None
    overridden: bool
