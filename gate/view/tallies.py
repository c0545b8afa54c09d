"""Counts the index's receipts into each day's figures, so that a report need not read them.

It runs behind the intake, a batch at a time. A new receipt takes its case's old account back out of the
sums and puts the new one in, so a case keeps its receipts for as long as it can change.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntFlag
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from gate.evaluation.receipts import entry_of
from gate.learning.figures import Figures
from gate.policy.fields import DAY
from gate.report.accounts import Dimension, Opened, Posting, ProposalAccount, account_of, posting_of
from gate.report.statement import OTHERS
from gate.view.packing import unpack

TALLIED: tuple[Dimension, ...] = ("agent", "action", "family", "model", "route")
"""Each of these for each agent and day."""
KEPT_DAYS = 400
MOST_NAMES = 200
"""Of one dimension on one agent's day. Later ones share `OTHERS`."""

_BATCH = 250
_MOST_RECEIPTS = 1_000  # of one case; the gate writes under a hundred
_ROW = "dimension = ? AND day = ? AND agent = ? AND is_shadow = ? AND unit = ?"

read_figures = msgspec.msgpack.Decoder(Figures).decode


class Mark(IntFlag):
    """The figures that a case is behind. The values are stored."""

    AUTOMATIC = 1
    REVIEWED = 2
    CHECKED = 4
    WRONG = 8
    WRONG_STOPPED = 16
    WRONG_RELEASED = 32
    COSTLY = 64
    SHADOW = 128


class _Posted(NamedTuple):
    seq: int
    posting: Posting
    unit: str


def count_batch(db: Connection) -> bool:
    """Whether that has counted the last receipt."""
    [(counted,)] = db.execute("SELECT coalesce(max(seq), 0) FROM tallied")
    query = f"SELECT seq, case_seq FROM receipts WHERE seq > ? ORDER BY seq LIMIT {_BATCH}"
    if not (new := db.execute(query, [counted]).fetchall()):
        return True
    last = new[-1][0]
    changes: defaultdict[tuple[int, bool, str, tuple[str, ...]], Figures] = defaultdict(Figures)
    for case in dict.fromkeys(case for _, case in new if case is not None):
        posted = list(_postings(db, case, last))
        before, after = (list(_accounts(it for it in posted if it.seq <= end)) for end in (counted, last))
        for times, accounts in ((-1, before), (1, after)):
            for account, unit in accounts:
                names = tuple(getattr(account.place, it) for it in TALLIED)
                changes[int(account.time // DAY), account.is_shadow, unit, names].count(account.case, times)
        if after:
            _keep_account(db, case, after[-1][0])
    rows: defaultdict[tuple[Dimension, int, str, bool, str, str], Figures] = defaultdict(Figures)
    for (day, is_shadow, unit, names), figures in changes.items():
        for dimension, name in zip(TALLIED, names, strict=True):
            rows[dimension, day, names[0], is_shadow, unit, name].add(figures)
    for row, figures in rows.items():
        _add(db, row[:-1], row[-1], figures)
    db.execute("INSERT INTO tallied (one, seq) VALUES (1, ?1) ON CONFLICT DO UPDATE SET seq = ?1", [last])
    return len(new) < _BATCH


def _postings(db: Connection, case: int, last: int) -> Iterator[_Posted]:
    query = (
        f"SELECT seq, value FROM receipts WHERE case_seq = ? AND seq <= ? ORDER BY seq LIMIT {_MOST_RECEIPTS}"
    )
    for seq, value in db.execute(query, (case, last)).fetchall():
        with suppress(ValueError, LookupError):  # what the gate did not write must not stop the count
            if (entry := entry_of("receipts", unpack(value))) and (posting := posting_of(entry)):
                yield _Posted(seq, posting, getattr(entry, "unit", None) or "")


def _accounts(posted: Iterable[_Posted]) -> Iterator[tuple[ProposalAccount, str]]:
    """With their units. An id that returns at another time is a new proposal, as in a report from files."""
    proposals: list[tuple[Opened, str, list[Posting]]] = []
    for _, it, unit in sorted(posted, key=lambda it: (it.posting.time, not isinstance(it.posting, Opened))):
        if isinstance(it, Opened):
            if not proposals or proposals[-1][0].time != it.time:
                proposals.append((it, "" if it.is_shadow else unit, []))
        elif proposals:
            proposals[-1][2].append(it)
    return ((account_of(opened, later), unit) for opened, unit, later in proposals)


def _add(db: Connection, where: tuple[object, ...], name: str, change: Figures) -> None:
    query = f"SELECT value FROM tallies WHERE {_ROW} AND name = ?"
    if not (stored := db.execute(query, (*where, name)).fetchone()):
        [(names,)] = db.execute(f"SELECT count(*) FROM tallies WHERE {_ROW}", where)
        if names >= MOST_NAMES:
            stored = db.execute(query, (*where, name := OTHERS)).fetchone()
    value = msgspec.msgpack.encode(read_figures(stored[0]).add(change) if stored else change)
    query = "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?7) ON CONFLICT DO UPDATE SET value = ?7"
    db.execute(query, (*where, name, value))


def _keep_account(db: Connection, case_seq: int, account: ProposalAccount) -> None:
    case, place, is_live = account.case, account.place, not account.is_shadow
    is_stopped = case.ending in ("declined", "rejected") or (case.released and case.released.wrong == 0)
    facts = {
        Mark.AUTOMATIC: case.ending == "automatic",
        Mark.REVIEWED: case.was_sent_to_person,
        Mark.CHECKED: case.draft.wrong is not None,
        Mark.WRONG: case.draft.wrong,
        Mark.WRONG_STOPPED: case.draft.wrong and is_stopped,
        Mark.WRONG_RELEASED: case.was_released_wrong,
        Mark.COSTLY: is_live
        and case.machine_cost + case.review_cost + case.reviewer_risk + case.declining_cost,
        Mark.SHADOW: account.is_shadow,
    }
    marks = sum(mark.value for mark, holds in facts.items() if holds)
    names = place.agent, place.action, place.family, place.model, place.route
    row = case_seq, account.time, *names, case.ending, marks, case.known_loss * is_live
    db.execute("REPLACE INTO accounts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
