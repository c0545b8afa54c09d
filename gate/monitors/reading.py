"""What the monitors tell the controller about one version of a proposal."""

from dataclasses import dataclass
from typing import NamedTuple

from gate.policy.repairs import Doubt


class Finding(NamedTuple):
    """A named cause of doubt. It chooses the repair, and may forbid the automatic answer."""

    monitor: str
    code: str
    """Stable, such as `wrong_arithmetic`. Where the finding forces the route, it is the decision's reason."""
    doubt: Doubt
    blocks: bool
    detail: str
    """For the agent and the reviewer: what is wrong or missing. It goes in decisions, not in receipts."""


@dataclass(slots=True)
class Reading:
    """One claim, as the monitors saw it."""

    id: str
    text: str
    kind: str
    consequence: str | None
    """The level that the claim itself names."""
    position: int | None
    """Its index in the proposal's `claims`; None for a sentence, the uncovered text or the action."""
    signals: dict[str, float]
    findings: list[Finding]
    doubt: Doubt
    """What its kind and its findings say is the likeliest cause, should it be wrong."""
    meaning: str
    """A short hash of its normalised content, to tell whether a repair changed the answer."""


@dataclass(slots=True)
class Assessment:
    readings: list[Reading]
    """Never empty, and never more than `limits.CLAIMS + 1`."""
    findings: list[Finding]
    """About the proposal as a whole, such as a self-assessment that forces review."""
    failed: list[str]
    """Required monitors that raised, hung or returned nothing."""
    skipped: list[str]
    """Monitors that failed and that the policy marks as optional."""
