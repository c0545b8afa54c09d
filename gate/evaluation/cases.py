"""One compact row for each scored proposal: what the gate predicted, what it did and what came of it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gate.evaluation.receipts import EvidenceError, LoggedAlert
from gate.messages.receipts import ROUTES

Array = NDArray[Any]

UNKNOWN = -1
"""Of a label, whose other values are 1 for right and 0 for wrong; and of a route not reached yet."""

_PER_ROUTE = ("f4", (len(ROUTES),))
FIRST_DECISION = [
    ("time", "f8"),
    ("context", "i4"),
    ("p", "f8"),
    ("stated", "f8"),  # of the least confident claim; NaN where none states any
    ("stake", "f4"),  # of all claims
    ("risk", "f4"),  # of the claims that an answer would release
    ("loss", *_PER_ROUTE),  # expected; NaN for a route that the policy lacks
    ("cost", *_PER_ROUTE),  # the part of the loss that is paid whether or not anything is wrong
    ("variance", *_PER_ROUTE),  # of the loss, as the gate's own model has it
    ("chance", *_PER_ROUTE),  # of each route being carried out
    ("fallback", "f4"),
    ("permitted", "u1"),  # a bit for each route
    ("route", "i1"),
    ("intended", "i1"),
    ("forced", "?"),
    ("withdrawn", "?"),
    ("shadow", "?"),
    ("audit_probability", "f4"),
    ("audit_chance", "f4"),  # given whether it was explored
    ("audited", "?"),
    ("max_error", "f4"),  # 0 where there is no cap
]
LATER = [
    ("step", "i4"),  # of the latest decision
    ("latest_route", "i1"),
    ("latest_at", "f8"),
    ("ending", "i1"),
    ("spent", "f4"),
    ("review_cost", "f4"),
    ("reviewed", "?"),
    ("expired", "?"),
    ("turned_away", "?"),  # the review queue was full
    ("revised", "?"),  # a repair changed the draft, or did not say
    ("exit_step", "i4"),  # the first decision that left the machine repairs; 0 until then
    ("exit_at", "f8"),
    ("exit_cost", "f4"),
    ("exit_risk", "f4"),  # 0 unless that decision was an automatic answer
    ("exit_stake", "f4"),
    ("exit_p", "f8"),
    ("correct", "i1"),
    ("final_correct", "i1"),
    ("judged", "i1"),  # a judge's grade of the draft, from 1 to 101; 0 without one
    ("harm", "f4"),  # the stake of the draft's wrong claims
]
ROW = np.dtype(FIRST_DECISION + LATER)


class Setting(NamedTuple):
    """What a difficulty predictor may know of a case, besides its stake."""

    agent: str
    model: str | None
    family: str


class Verdicts(NamedTuple):
    """One entry for each review."""

    row: Array
    reviewer: Array
    digest: Array
    approves: Array
    reviewers: list[str]


@dataclass
class Cases:
    rows: Array
    contexts: list[Setting]
    signals: dict[str, tuple[Array, Array]]
    """For each signal of the riskiest claim: the rows that have it, and its values."""
    blocks: dict[str, Array]
    """For each monitor: the rows whose answer it blocked."""
    verdicts: Verdicts
    alerts: list[LoggedAlert]
    tally: Counter[str]
    policies: list[str]
    last_time: float
    known_losses: dict[int, Array] = field(default_factory=dict)
    """From a table: what each repair route would have lost on every row."""
    is_table: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        return self.rows[column]

    def live_or_shadow(self, shadow: bool) -> "Cases":
        """The two are never pooled: nothing followed a shadow decision. Live ones come first."""
        is_shadow = self["shadow"]
        if shadow and not is_shadow.any():
            raise EvidenceError("found no receipt of a proposal that was decided in shadow mode")
        if is_shadow.all() or not is_shadow.any():
            return self
        kept = is_shadow == shadow
        place, reviews = np.cumsum(kept) - 1, kept[self.verdicts.row]
        row, reviewer, digest, approves, reviewers = self.verdicts
        others = "Live proposals" if shadow else "Proposals decided in shadow mode (see --shadow)"
        rows = self.rows[kept]
        contexts, rows["context"] = np.unique(rows["context"], return_inverse=True)
        return replace(
            self,
            rows=rows,
            contexts=[self.contexts[it] for it in contexts],
            signals={name: (place[at[kept[at]]], it[kept[at]]) for name, (at, it) in self.signals.items()},
            blocks={name: place[at[kept[at]]] for name, at in self.blocks.items() if kept[at].any()},
            verdicts=Verdicts(
                place[row[reviews]], reviewer[reviews], digest[reviews], approves[reviews], reviewers
            ),
            notes=[*self.notes, f"{others}, left out: {(~kept).sum():,}."],
        )

    def permitted(self) -> Array:
        return (self["permitted"][:, None] >> np.arange(len(ROUTES), dtype="u1") & 1).astype(bool)

    def families(self) -> tuple[list[str], Array]:
        """Their names, and each row's place among them."""
        names = sorted({it.family for it in self.contexts})
        place = {name: at for at, name in enumerate(names)}
        return names, np.array([place[it.family] for it in self.contexts], "i4")[self["context"]]


def groups_of(*columns: Array) -> Array:
    """Numbers the distinct combinations from 0."""
    group = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, place = np.unique(column, return_inverse=True)
        group = np.unique(group * len(values) + place, return_inverse=True)[1]
    return group


def ratio(above: Array, below: Array) -> Array:
    """0 where `below` is not positive."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)
