"""The report of a period. `gate report --json` prints this structure, and the pages show it."""

import heapq
from math import inf
from typing import Any, get_args

from msgspec import Struct, structs

from gate.evaluation.receipts import EvidenceError
from gate.learning.figures import Figures, ShadowSummary, Summary
from gate.report.accounts import Dimension, Place, ProposalAccount
from gate.report.journal import Journal

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
MOST_NAMES = 1_000
"""In each dimension. Later ones share `OTHERS`."""
OTHERS = "(others)"
COSTLIEST = 10

_MOST_CELLS = 2_000


class GroupSummary(Summary, kw_only=True):
    name: str


class ShadowPart(ShadowSummary, kw_only=True):
    name: str


class Shadow(ShadowSummary, kw_only=True):
    by: dict[Dimension, list[ShadowPart]]

    @classmethod
    def among(cls, it: "Statement") -> "Shadow":
        def fields(part: Summary) -> dict[str, Any]:
            return structs.asdict(ShadowSummary.of(part))

        by = {key: [ShadowPart(name=each.name, **fields(each)) for each in it.by[key]] for key in it.by}
        return cls(by=by, **fields(it))


class CostlyCase(Struct, order=True):
    loss: float
    """What it is known to have cost: help, declining, and the stake of a release that a label shows wrong."""
    time: float
    agent: str
    proposal_id: str
    action: str
    family: str
    model: str
    ending: str
    was_released_wrong: bool


class Statement(Summary, kw_only=True):
    since: float
    until: float
    """The period that was asked for, or else the first and the last proposal's time."""
    unit: str | None
    by: dict[Dimension, list[GroupSummary]]
    worst: dict[Dimension, str]
    """In each dimension with several parts, the one whose wrong releases lost the most."""
    costliest: list[CostlyCase]
    shadow: Shadow | None = None
    """The proposals decided in shadow mode, which are in none of the other figures."""
    without_start: int = 0
    """Proposals that are left out because their first receipt is missing."""


class Breakdown:
    """Adds figures up by each dimension."""

    def __init__(self) -> None:
        self.whole = Figures()
        self._by: dict[Dimension, dict[str, Figures]] = {it: {} for it in DIMENSIONS}
        self._cells: dict[Place, Figures] = {}

    def count(self, account: ProposalAccount) -> None:
        """Counts a case once, in its cell, rather than in each dimension."""
        if account.place not in self._cells:
            if len(self._cells) == _MOST_CELLS:
                self._add_cells()
            self._cells[account.place] = Figures()
        self._cells[account.place].count(account.case)

    def add_part(self, dimension: Dimension, name: str, figures: Figures) -> None:
        parts = self._by[dimension]
        name = name if name in parts or len(parts) < MOST_NAMES else OTHERS
        parts.setdefault(name, Figures()).add(figures)

    def _add_cells(self) -> None:
        for place, figures in self._cells.items():
            self.whole.add(figures)
            for dimension, name in zip(DIMENSIONS, place, strict=True):
                self.add_part(dimension, name, figures)
        self._cells.clear()

    def statement(self, since: float, until: float, unit: str | None) -> Statement:
        self._add_cells()
        by = {
            dimension: sorted(
                (GroupSummary(name=name, **structs.asdict(it.summary())) for name, it in parts.items()),
                key=lambda part: (0 if dimension == "day" else -part.proposals, part.name),
            )
            for dimension, parts in self._by.items()
        }
        harms = {
            dimension: [(it.harm_released.estimate, it.name) for it in parts if it.harm_released]
            for dimension, parts in by.items()
            if len(parts) > 1 and dimension != "route"
        }
        worst: dict[Dimension, str] = {
            dimension: max(it)[1] for dimension, it in harms.items() if it and max(it)[0] > 0
        }
        whole = structs.asdict(self.whole.summary())
        return Statement(since=since, until=until, unit=unit, by=by, worst=worst, costliest=[], **whole)


def costly_case(account: ProposalAccount) -> CostlyCase:
    place, case = account.place, account.case
    return CostlyCase(
        case.known_loss,
        account.time,
        place.agent,
        account.proposal_id,
        place.action,
        place.family,
        place.model,
        case.ending,
        case.was_released_wrong,
    )


def statement_of(journal: Journal) -> Statement:
    """Raises EvidenceError if no proposal is selected."""
    live, shadow, costliest = Breakdown(), Breakdown(), list[CostlyCase]()
    first, last = inf, -inf
    for account in journal.accounts():
        (shadow if account.is_shadow else live).count(account)
        first, last = min(first, account.time), max(last, account.time)
        loss = 0.0 if account.is_shadow else account.case.known_loss
        if loss and (len(costliest) < COSTLIEST or loss >= costliest[0].loss):
            heapq.heappush(costliest, costly_case(account))
            if len(costliest) > COSTLIEST:
                heapq.heappop(costliest)
    selection = journal.selection
    if first > last:
        raise EvidenceError(f"found no receipt of a proposal{selection.described()}")
    since = first if selection.since == -inf else selection.since
    until = last if selection.until == inf else selection.until
    statement = statement_from(live, shadow, since, until, journal.unit)
    statement.costliest, statement.without_start = sorted(costliest, reverse=True), journal.without_start
    return statement


def statement_from(
    live: Breakdown, shadow: Breakdown, since: float, until: float, unit: str | None
) -> Statement:
    statement = live.statement(since, until, unit)
    if (watched := shadow.statement(since, until, None)).proposals:
        statement.shadow = Shadow.among(watched)
    return statement
