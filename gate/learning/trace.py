"""What a case remembers from decision time, so that its outcome can teach the gate weeks later."""

from typing import Any, Literal, NamedTuple

import msgspec

from gate.state import SEPARATOR, Kind

ReviewCause = Literal["chosen", "after_result", "withdrawn", "forced"]

WITHIN = "\x1e"
"""Joins a family and one of its actions. No name may hold it."""


class Scope(msgspec.Struct, frozen=True, array_like=True):
    """Names from bounded sets, so they are safe in keys and as metric labels."""

    agent: str
    model: str
    family: str

    def key(self, kind: Kind[Any], *more: str) -> str:
        return SEPARATOR.join((kind.name, self.agent, self.model, self.family, *more))


class Prediction(msgspec.Struct, array_like=True):
    """A calibrated prediction for one claim."""

    p: float
    sd: float
    signals: dict[str, float]
    epoch: int = 0
    """Which life of the calibrator made it. An outcome from before a reset teaches nothing."""


class RepairTrace(msgspec.Struct, array_like=True):
    route: str
    before: dict[str, float]
    """For each claim that got a second look: its probability before the repair."""
    changed: dict[str, bool | None]
    """Whether the repair changed it; None where the result did not say."""
    after: dict[str, Prediction]
    verdict: bool | None = None
    """Where the result was a plain yes or no, and left the version as it was."""


class Trace(msgspec.Struct, array_like=True):
    scope: Scope
    level: str
    draft: dict[str, Prediction]
    """The first draft's claims, by id."""
    audit_probability: float
    audited: bool
    explored: bool = False
    review: ReviewCause | None = None
    """Why the case first went to a person: by expected loss on the draft (`chosen`) or after a result,
    because the agent was withdrawn, or because a rule or a finding forced it."""
    repairs: list[RepairTrace] = []
    edited: bool = False
    """A reviewer changed it, so `final_correct` does not judge the repair."""
    action: str | None = None
    """The draft's, as the policy lists it. Each is calibrated apart."""
    suspicion: int = 0
    """The number of the judge's alarm that was open when it was decided."""
    draw: float | None = None
    """Where it was audited: the chance of that, given whether it was explored."""
    capped_error: float | None = None
    """Where it was audited, and released under a `max_error`: its chance of being wrong."""
    capped_answers: dict[str, int] = {}
    """How many answers each `max_error` had let out by then."""
    thread: int = 0
    """The mark of its thread, if it has one."""
    warning: str | None = None
    """The cause of the one that was raising the model's audits when it was decided."""
    warnings: int = 0
    """How many the agent had had by then."""

    @property
    def is_unrevised(self) -> bool:
        return not self.edited and all(it.verdict is not None for it in self.repairs)


class Labels(msgspec.Struct, array_like=True):
    correct: bool | None
    final_correct: bool | None
    claims: dict[str, bool]
    """The draft's claims whose truth is known, with bare verdicts already spread over them."""


class Standing(NamedTuple):
    withdrawn: str | None
    """The cause, while the automatic answer is taken away."""
    suspended: frozenset[str]
    """Repair routes that are not on offer."""
    on_trial: frozenset[str] = frozenset()
    """The suspended routes that exploration may still try, so that they can earn their way back."""
    holds: tuple[str, ...] = ()
    """The ids of the first ten of these withdrawals and suspensions."""
