"""What a detector returns when its evidence is enough. Only `standing.py` turns an alarm into a hold."""

from typing import NamedTuple

from gate.learning.status import Cause, Evidence


class Alarm(NamedTuple):
    cause: Cause
    family: str | None
    """None where the evidence is about the whole model."""
    evidence: Evidence
    route: str | None = None
