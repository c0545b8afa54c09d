"""What `Learner.status` reports about one agent. All of it is JSON, and every name is from a bounded set."""

from typing import Any, Literal, TypedDict

Cause = Literal[
    "miscalibration",
    "dead_signal",
    "low_accuracy",
    "repair_failing",
    "outcomes_silent",
    "operator",
    "accuracy_fell",
]
Evidence = dict[str, float | int | str | None]


class Interval(TypedDict):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class HoldStatus(TypedDict):
    """With a `route` it is a suspension. A `model` or `family` of None means all."""

    id: str
    model: str | None
    family: str | None
    route: str | None
    cause: Cause
    since: float
    evidence: Evidence
    is_idle: bool
    """It names a model that the agent has not used, so it stops nothing yet."""
    needs_operator: bool
    outcomes: int
    """Those that have counted towards its end."""
    outcomes_needed: int
    recovery: float
    """The log-likelihood ratio in favour of ending it."""
    recovery_needed: float
    awaits_acceptance: bool
    """Labels have not shown the earlier level, so an operator who ends the hold accepts a new one."""
    accuracy_before: Interval | None
    accuracy_since: Interval | None
    """Over about the last 200 labels since the hold began. Both are None while labels are too few."""


class RouteStatus(TypedDict):
    fix: float
    spoil: float
    failure: float
    """The recent share of requests that failed or expired."""
    labels: int
    suspended: bool
    drift_evidence: float


class Quality(TypedDict):
    """Of the probability given at decision time, over recent fair labels, each weighted by its chance."""

    calibration_error: float | None
    brier: float | None
    auroc: float | None


class WindowStatus(TypedDict):
    """The scored proposals that an estimate is about."""

    since: float | None
    proposals: int
    labels: int
    """The fair ones."""


class Accuracy(TypedDict):
    accuracy: float | None
    """The estimated share of all drafts that are right. None while the labels are too few."""
    accuracy_interval: Interval | None
    window: WindowStatus


class ActionStatus(Accuracy):
    labels: int


class FamilyStatus(Quality, Accuracy):
    withdrawn: Cause | None
    """The cause of the withdrawal that covers this family, whatever its scope."""
    suspended: list[str]
    proposals: int
    labels: int
    """Outcomes that the gate learned from, history included."""
    ignored_labels: int
    """Outcomes of cases that were not a fair sample."""
    corrections: int
    complaints: int
    label_coverage: float
    """Live cases with a fair label, as a share of the proposals."""
    last_outcome_at: float | None
    drift_evidence: float
    """An alarm comes when it reaches the agent's `drift_threshold`."""
    weights: dict[str, float]
    """Log-odds of being right, per unit of each feature."""
    routes: dict[str, RouteStatus]
    actions: dict[str, ActionStatus]


class JudgeStatus(TypedDict):
    """The shares are over recent drafts that also have a fair label."""

    verdicts: int
    compared: int
    agreement: float | None
    catches_wrong: float | None
    passes_right: float | None
    intervals: dict[str, Interval | None]
    """Of those three, by name. None while the labels are too few."""
    useful: bool
    """Only then does it teach."""
    changed_at: float | None


class CapStatus(TypedDict):
    """The error among automatic answers, by audits, with its 95% interval."""

    family: str | None
    max_error: float
    answers: int
    audits: int
    error: float | None
    low: float
    high: float
    standing: Literal["below", "consistent", "above", "too_few_audits"]


class ModelStatus(Quality, Accuracy):
    figures: dict[str, Any]
    """A `figures.Summary` of the window's live proposals: what the gate did, cost and saved."""
    shadow: dict[str, Any] | None
    """A `figures.ShadowSummary` of those decided in shadow mode, if the window has any."""
    withdrawn: Cause | None
    """The cause of a withdrawal that covers all of this model's families."""
    drift_evidence: float
    """The greatest among its detectors, those of its families included."""
    audit_rate: float
    warning: str | None
    """The cause of the warning that is raising the audit rate."""
    families: dict[str, FamilyStatus]
    judges: dict[str, JudgeStatus]


class AgentStatus(TypedDict):
    withdrawn: Literal["all", "part"] | None
    """How much of the work of the models in use has lost the automatic answer."""
    holds: list[HoldStatus]
    """The withdrawals and suspensions."""
    falls: list[HoldStatus]
    """The `accuracy_fell` warnings that still stand. They stop nothing."""
    drift_threshold: float
    audit_rate: float
    """The highest among its models."""
    audit_reserve: float
    """The extra audits that warnings may still spend."""
    warnings: int
    unanswered_audits: int
    """Asked for since the last fair outcome."""
    silent: bool
    """Whether the warning that outcomes have stopped is in force."""
    last_outcome_at: float | None
    models: dict[str, ModelStatus]
    error_caps: list[CapStatus]


def every_hold(learning: AgentStatus) -> list[HoldStatus]:
    return [*learning["holds"], *learning["falls"]]
