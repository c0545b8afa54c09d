"""What a detector returns when its evidence is enough."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gate.learning.status import Cause, Evidence

Alert = Callable[[dict[str, Any]], None]


class Alarm(NamedTuple):
    """It becomes a hold. A `family` of None means the whole model."""

    cause: Cause
    family: str | None
    evidence: Evidence
    route: str | None = None


class Notice(NamedTuple):
    """An alarm that only warns."""

    cause: str
    family: str | None
    evidence: Evidence

    def as_alert(self, agent: str, model: str | None) -> dict[str, Any]:
        about = {"agent": agent, "model": model, "family": self.family}
        return {"event": "warning", **about, "cause": self.cause, "evidence": self.evidence}
