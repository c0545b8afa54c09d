"""What leaves the index, at its time or by an erasure. Neither costs more in a larger index."""

from sqlite3 import Connection
from typing import NamedTuple

from gate.policy.fields import DAY
from gate.store.wiping import ask_for_wipe
from gate.view.packing import Json

MOST_ROWS = {"receipts": 200_000, "alerts": 1_000}
MOST_AUDITS = 10_000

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


def prune(db: Connection, keeping: Keeping, now: float) -> None:
    def ended(where: str, limit: float) -> list[int]:
        query = f"SELECT case_seq FROM cases WHERE NOT is_open AND {where} LIMIT {_PRUNED_AT_ONCE}"
        return [case for (case,) in db.execute(query, [limit])]

    for table, most in MOST_ROWS.items():
        db.execute(f"DELETE FROM {table} WHERE seq <= (SELECT max(seq) FROM {table}) - {most}")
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
    for table in ("receipts", "cases"):
        db.executemany(f"DELETE FROM {table} WHERE case_seq = ?", [(it,) for it in old])


def _forget(db: Connection, cases: list[int], *, but: str | None = None) -> int:
    """Removes their content, and any that is yet to arrive. Returns how many rows had some."""
    rows = [(it,) for it in cases]
    db.executemany("UPDATE cases SET is_forgotten = 1 WHERE case_seq = ?", rows)
    db.executemany("DELETE FROM work WHERE case_seq = ?", rows)
    query = "DELETE FROM versions WHERE case_seq = ? AND version IS NOT ?"
    versions = db.executemany(query, [(it, but) for it in cases]).rowcount
    return versions + db.executemany("DELETE FROM audits WHERE case_seq = ?", rows).rowcount
