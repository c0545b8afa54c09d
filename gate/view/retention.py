"""What leaves the index, at its time or by an erasure. Neither costs more in a larger index."""

from sqlite3 import Connection
from typing import NamedTuple

from gate.policy.fields import DAY
from gate.store.wiping import ask_for_wipe
from gate.view.packing import Json
from gate.view.tallies import KEPT_DAYS, TALLIED

MOST_ALERTS, MOST_AUDITS = 1_000, 10_000
MESSAGE_RECEIPTS = 200_000
"""A receipt that is about no case stays until so many receipts have followed it."""

_PRUNED_AT_ONCE = 5_000


class Keeping(NamedTuple):
    """For how long an ended case is kept: its content, and its id."""

    content_seconds: float = 30 * DAY
    seconds: float = 30 * DAY
    most_cases: int | None = 200_000
    """None where work is handed out: then an action also keeps its content until an executor has reported."""


def erase(db: Connection, receipt: Json) -> None:
    erasure = receipt["subject"], receipt["time"]
    query = "INSERT INTO erasures VALUES (?1, ?2) ON CONFLICT DO UPDATE SET time = ?2 WHERE time < ?2"
    if db.execute(query, erasure).rowcount:
        ask_for_wipe(db)  # what had passed its retention may still lie on the disk
    query = "SELECT case_seq FROM cases WHERE subject = ? AND began <= ? AND NOT is_forgotten"
    wipe(db, [case for (case,) in db.execute(query, erasure)])


def wipe(db: Connection, cases: list[int], *, but: str | None = None) -> None:
    if _forget(db, cases, but=but) > 0:
        ask_for_wipe(db)


def prune(db: Connection, keeping: Keeping, now: float, *, is_counted: bool) -> None:
    """`is_counted`: the tallies have every receipt. Until then cases lose their content, but stay."""

    def ended(where: str, limit: float) -> list[int]:
        query = f"SELECT case_seq FROM cases WHERE NOT is_open AND {where} LIMIT {_PRUNED_AT_ONCE}"
        return [case for (case,) in db.execute(query, [limit])]

    for table, only, most in (("alerts", 1, MOST_ALERTS), ("receipts", "case_seq IS NULL", MESSAGE_RECEIPTS)):
        db.execute(f"DELETE FROM {table} WHERE {only} AND seq <= (SELECT max(seq) FROM {table}) - {most}")
    query = "DELETE FROM tallies WHERE dimension = ? AND day < ?"
    db.executemany(query, [(it, now // DAY - KEPT_DAYS) for it in TALLIED])
    cut = f"SELECT seq FROM audits ORDER BY seq DESC LIMIT 1 OFFSET {MOST_AUDITS}"
    db.execute(f"DELETE FROM audits WHERE seq <= ({cut})")
    db.execute("DELETE FROM work WHERE deadline <= ?", [now])
    db.execute("DELETE FROM leases WHERE until < ?", [now - DAY])
    db.execute("DELETE FROM erasures WHERE time < ?", [now - 366 * DAY])
    due = ended("is_forgotten = 0 AND is_held = 0 AND time < ?", now - keeping.content_seconds)
    is_untaken = "action IS NOT NULL AND EXISTS (SELECT 1 FROM work WHERE case_seq = ?1)"
    hold = f"UPDATE cases SET is_held = 1 WHERE case_seq = ?1 AND {is_untaken}"
    _forget(db, [it for it in due if keeping.most_cases or not db.execute(hold, [it]).rowcount])
    old = ended("is_forgotten IN (0, 1) AND is_held IN (0, 1) AND time < ?", now - keeping.seconds)
    if keeping.most_cases:
        old += ended("case_seq <= (SELECT max(case_seq) FROM cases) - ?", keeping.most_cases)
    _forget(db, old)
    if is_counted and old:
        _drop(db, [(it,) for it in old])


def _drop(db: Connection, cases: list[tuple[int]]) -> None:
    latest = "max(dropped_until, coalesce((SELECT time FROM accounts WHERE case_seq = ?), 0))"
    db.executemany(f"UPDATE tallied SET dropped_until = {latest}", cases)
    for table in ("receipts", "accounts", "cases"):
        db.executemany(f"DELETE FROM {table} WHERE case_seq = ?", cases)
    # SQLite gives the numbers of the last rows out again.
    db.execute("UPDATE tallied SET seq = (SELECT coalesce(max(seq), 0) FROM receipts)")


def _forget(db: Connection, cases: list[int], *, but: str | None = None) -> int:
    """Removes their content, and any that is yet to arrive. Returns how many rows had some."""
    rows = [(it,) for it in cases]
    db.executemany("UPDATE cases SET is_forgotten = 1 WHERE case_seq = ?", rows)
    db.executemany("DELETE FROM work WHERE case_seq = ?", rows)
    query = "DELETE FROM versions WHERE case_seq = ? AND version IS NOT ?"
    versions = db.executemany(query, [(it, but) for it in cases]).rowcount
    others = (db.executemany(f"DELETE FROM {it} WHERE case_seq = ?", rows) for it in ("audits", "drafts"))
    return versions + sum(it.rowcount for it in others)
