"""Which proposals a report or an evaluation is about. Each is placed by its first decision."""

import re
from math import inf

from msgspec import Struct

from gate.messages.fields import read_instant
from gate.messages.receipts import DecisionReceipt

UNNAMED = "default"
"""The model of a proposal that names none, as in the status."""
NO_ACTION = "(answers)"

_SECONDS = {"m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


class Selection(Struct, frozen=True):
    since: float = -inf
    until: float = inf
    agent: str | None = None
    model: str | None = None
    family: str | None = None
    action: str | None = None

    def has(self, first: DecisionReceipt) -> bool:
        return (
            self.since <= first.time < self.until
            and self.agent in (None, first.agent)
            and self.model in (None, first.model or UNNAMED)
            and self.family in (None, first.family)
            and self.action in (None, first.action or NO_ACTION)
        )

    def described(self) -> str:
        """The end of a sentence about proposals; empty where all are selected."""
        names = [(it, getattr(self, it)) for it in ("agent", "model", "family", "action")]
        parts = " and".join(f" the {kind} {name!r}" for kind, name in names if name is not None)
        return (parts and f" of{parts}") + (" in that period" if self.is_dated else "")

    @property
    def is_dated(self) -> bool:
        return self.since > -inf or self.until < inf


def read_moment(text: str, now: float) -> float:
    """A date, a time with its zone, Unix seconds, or how long ago, such as 7d. Raises ValueError."""
    if ago := re.fullmatch(r"([0-9]{1,6})([mhdw])", text := text.strip()):
        return now - int(ago[1]) * _SECONDS[ago[2]]
    try:
        if re.fullmatch(r"[0-9]{9,}(\.[0-9]+)?", text):
            return read_instant(float(text))
        return read_instant(text)
    except ValueError as error:
        raise ValueError(f"{error}; a date such as 2027-01-15 or an age such as 7d will do too") from None
