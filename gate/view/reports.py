"""The report of a span of days, from the tallies, and the cases behind each of its figures."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from gate.evaluation.receipts import EvidenceError
from gate.policy.fields import DAY
from gate.report.accounts import Dimension, day_of
from gate.report.journal import one_unit
from gate.report.statement import COSTLIEST, Breakdown, CostlyCase, Statement, statement_from
from gate.view.index import LAST_ROW, PAGE_ROWS, Index
from gate.view.packing import unpack
from gate.view.tallies import TALLIED, Mark, read_figures

_SCANNED_AT_ONCE = 10_000  # the index is locked meanwhile
_RECEIPTS_AT_ONCE = 500
_CASE = "loss, a.time, a.agent, proposal, a.action, family, model, a.ending, marks, decision, case_seq"
_STRETCH = "(a.time, case_seq) >= (:t0, :n0) AND (a.time, case_seq) < (:t1, :n1)"
_NEWEST = "ORDER BY a.time DESC, case_seq DESC LIMIT"
_WITH_CASE = "accounts a CROSS JOIN cases USING (case_seq)"


class Days(NamedTuple):
    """Whole days in UTC, counted from 1970. Both ends are included."""

    first: int
    last: int


class Wanted(NamedTuple):
    names: Mapping[Dimension, str]
    marks: Mark
    """A case needs one of them, if there are any."""
    is_shadow: bool | None


class Listed(NamedTuple):
    case: CostlyCase
    decision: str
    is_shadow: bool
    is_right: bool | None
    """Its draft, if somebody has checked it."""
    place: int
    """Where a list goes on from."""


def statement(index: Index, days: Days, agent: str | None) -> Statement:
    """What `gate report` gives for those days, but for the costliest cases. Raises EvidenceError."""
    return _statement([row for it in TALLIED for row in _tallies(index, it, days, agent)], days)


def totals(index: Index, days: Days) -> dict[str, Statement | None]:
    """Each agent's, with no breakdown. None where its amounts are in units that do not add up."""
    rows = defaultdict(list)
    for row in _tallies(index, "agent", days, None):
        rows[row[4]].append(row)
    found: dict[str, Statement | None] = dict.fromkeys(rows)
    for agent, own in rows.items():
        with suppress(EvidenceError):
            found[agent] = _statement(own, days, has_parts=False)
    return found


def agents(index: Index, days: Days) -> list[str]:
    query = "SELECT DISTINCT agent FROM tallies WHERE dimension = 'agent' AND day BETWEEN ? AND ? ORDER BY 1"
    return [name for (name,) in index.rows(query, days)]


def costliest(index: Index, days: Days, agent: str | None) -> list[Listed]:
    query = (
        f"SELECT {_CASE} FROM {_WITH_CASE} WHERE a.agent = ? AND day = ? AND loss > 0 "
        f"ORDER BY loss DESC, a.time DESC LIMIT {COSTLIEST}"
    )
    busy = {(name, day) for _, day, _, _, name, _ in _tallies(index, "agent", days, agent)}
    return list(
        map(_listed, heapq.nlargest(COSTLIEST, (row for it in busy for row in index.rows(query, it))))
    )


def cases(index: Index, days: Days, wanted: Wanted, after: int | None = None) -> list[Listed]:
    """Newest first, and one more than a page holds."""
    tests = [f"a.{it} = :{it}" for it in TALLIED if it in wanted.names]
    if wanted.marks:
        tests.append(f"marks & {wanted.marks.value}")
    if wanted.is_shadow is not None:
        tests.append(f"marks & {Mark.SHADOW.value} = {Mark.SHADOW.value * wanted.is_shadow}")
    where = " AND ".join([_STRETCH, *tests])
    found, oldest, top = list[Listed](), (days.first * DAY, 0), ((days.last + 1) * DAY, 0)
    if after is not None:  # if that case has gone, so have the older ones
        top = min(
            top, *index.rows("SELECT time, case_seq FROM accounts WHERE case_seq = ?", [after]) or [oldest]
        )

    def stretch(query: str, bottom: tuple[float, int]) -> list[Any]:
        ends = dict(zip(("t0", "n0", "t1", "n1"), (*bottom, *top), strict=True))
        return index.rows(query, ends | {str(key): it for key, it in wanted.names.items()})

    while top > oldest and len(found) <= PAGE_ROWS:
        query = (
            f"SELECT time, case_seq FROM accounts a WHERE {_STRETCH} {_NEWEST} 1 OFFSET {_SCANNED_AT_ONCE}"
        )
        bottom = next(iter(stretch(query, oldest)), oldest)
        query = f"SELECT {_CASE} FROM {_WITH_CASE} WHERE {where} {_NEWEST} {PAGE_ROWS + 1}"
        found += map(_listed, stretch(query, bottom))
        top = bottom
    return found[: PAGE_ROWS + 1]


def receipts(index: Index, after: int, agent: str | None, since: float) -> tuple[list[bytes], int | None]:
    """Some receipts of the proposals made since then, oldest first, and where the next ones begin."""
    query = (
        "SELECT iif(coalesce(began >= ? AND began > ? AND agent = coalesce(?, agent), 0), value, NULL) "
        "FROM receipts LEFT JOIN cases USING (case_seq) WHERE seq > ? AND seq <= ? ORDER BY seq"
    )
    end = index.stretch("receipts", after, _RECEIPTS_AT_ONCE)
    rows = index.rows(query, (since, kept_since(index), agent, after, end or LAST_ROW))
    return [unpack(it) for (it,) in rows if it], end


def kept_since(index: Index) -> float:
    """Some proposals from this time or before have left the index. Only the tallies still count them."""
    return float(index.rows("SELECT coalesce(max(dropped_until), 0) FROM tallied")[0][0])


def _tallies(index: Index, dimension: Dimension, days: Days, agent: str | None) -> list[Any]:
    query = (
        "SELECT dimension, day, is_shadow, unit, name, value FROM tallies "
        "WHERE dimension = ? AND day BETWEEN ? AND ? AND agent = coalesce(?, agent)"
    )
    return index.rows(query, (dimension, *days, agent))


def _statement(rows: Iterable[Any], days: Days, *, has_parts: bool = True) -> Statement:
    live, shadow, unit = Breakdown(), Breakdown(), None
    for dimension, day, is_shadow, own_unit, name, value in rows:
        breakdown, figures = shadow if is_shadow else live, read_figures(value)
        if has_parts:
            breakdown.add_part(dimension, name, figures)
        if dimension == "agent":
            unit = one_unit(unit, own_unit)
            breakdown.whole.add(figures)
            if has_parts:
                breakdown.add_part("day", day_of(day * DAY), figures)
    return statement_from(live, shadow, days.first * DAY, (days.last + 1) * DAY, unit)


def _listed(row: tuple[Any, ...]) -> Listed:
    loss, time, agent, proposal, action, family, model, ending, bits, decision, place = row
    marks = Mark(bits)
    is_right = Mark.WRONG not in marks if Mark.CHECKED in marks else None
    case = CostlyCase(
        loss, time, agent, proposal, action, family, model, ending, Mark.WRONG_RELEASED in marks
    )
    return Listed(case, decision, Mark.SHADOW in marks, is_right, place)
