"""What the console and the server know, from the gate's records. On disk, so that it costs no memory."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gate.messages.jsontext import read_trusted, subject_digest
from gate.messages.record import Record
from gate.policy.fields import DAY
from gate.store.sqlite import StoreError
from gate.store.wiping import wipe_if_asked
from gate.view import intake, schema
from gate.view.intake import OF_CASE, Json

INDEX_FILE = "console.sqlite"
TOPICS = ("proposals", "human", "audit", "alerts", "dead-letter", "receipts")
"""Those that no console can do without."""
PAGE_ROWS = 50
MOST_ROWS = {"receipts": 200_000, "audits": 10_000, "alerts": 1_000}

_PRUNE_SECONDS = 10
_PRUNED_AT_ONCE = 20_000
_PLOTTED_LABELS = 600

_log = logging.getLogger(__name__)


class Keeping(NamedTuple):
    """For how long an ended case is kept: its content, and its id."""

    content_seconds: float = 30 * DAY
    seconds: float = 30 * DAY
    most_cases: int | None = 200_000


class Index:
    """Threads may share it. Without a path it is a temporary file."""

    def __init__(self, path: Path | None) -> None:
        self.keeping = Keeping()
        self._lock = threading.RLock()
        self._pruned_at = 0.0
        try:
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)  # it holds proposals
            self._db = sqlite3.connect(path or "", timeout=0, check_same_thread=False)
            try:
                schema.prepare(self._db)
            except sqlite3.Error:
                self._db.close()
                raise
        except (OSError, sqlite3.Error) as error:
            cause = "another program has it open" if "locked" in str(error) else error
            raise StoreError(f"{path}: cannot open the console's index: {cause}") from None

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def add(self, records: Iterable[Record], position: tuple[str, int, int] | None = None) -> None:
        """The records and the log position after them, all or none. Call `tidy` after it."""
        with self.writing() as db:
            for record in records:
                try:
                    intake.add(db, record, read_trusted(record.value))
                except (
                    ValueError,
                    LookupError,
                    TypeError,
                    AttributeError,
                    OverflowError,
                    RecursionError,
                    sqlite3.ProgrammingError,
                ):
                    if record.topic != "proposals":  # where anything may lie
                        _log.warning("skipped a record on %s that the gate did not write", record.topic)
            if position:
                db.execute("REPLACE INTO positions VALUES (?, ?, ?)", position)

    def tidy(self) -> None:
        """Wipes what was erased, and drops what is past its time."""
        with self._lock:
            wipe_if_asked(self._db)
            if time.monotonic() > self._pruned_at + _PRUNE_SECONDS:
                with self.writing() as db:
                    self._prune(db, time.time())

    def erase(self, receipt: Json) -> None:
        """For a command that has reached the gate while no console ran."""
        with self.writing() as db:
            intake.erase(db, receipt)
        self.tidy()

    def sync(self) -> None:
        """After it, what was added survives a power cut."""
        self.rows("PRAGMA wal_checkpoint")

    def reconcile(self, listing: Iterable[Record]) -> None:
        with self.writing() as db:
            intake.reconcile(db, listing)

    def clear(self) -> None:
        with self.writing() as db:
            for table in schema.TABLES:
                db.execute(f"DELETE FROM {table}")

    def positions(self) -> dict[tuple[str, int], int]:
        return {(topic, part): at for topic, part, at in self.rows("SELECT * FROM positions")}

    def audits(self, page: int = 0) -> list[tuple[str, str, str, bool, str]]:
        """Agent, proposal, decision, whether it was revised, and a summary; oldest first."""
        query = (
            "SELECT agent, proposal, decision, is_revised, summary FROM audits ORDER BY seq LIMIT ? OFFSET ?"
        )
        return self.rows(query, [PAGE_ROWS, page * PAGE_ROWS])

    def audit_count(self) -> int:
        return int(self.rows("SELECT count(*) FROM audits")[0][0])

    def audit(self, decision: str) -> Json | None:
        return next(iter(self.values("audits WHERE decision = ?", decision)), None)

    def alerts(self) -> list[Json]:
        return self.values("alerts ORDER BY time DESC, seq DESC LIMIT 20")

    def latest_receipts(self) -> list[Json]:
        return self.values(f"receipts ORDER BY seq DESC LIMIT {PAGE_ROWS}")

    def receipts(self, wanted: str) -> list[Json]:
        """The history of the proposals that a proposal's, a decision's or a message's id belongs to."""
        return self.values(
            "receipts WHERE proposal = ?1 OR message = ?1 OR (proposal, agent) IN "
            "(SELECT proposal, agent FROM receipts WHERE decision = ?1 OR message = ?1) "
            "ORDER BY seq LIMIT 200",
            wanted,
        )

    def receipts_of(self, agent: str, proposal: str | int, kind: str) -> list[Json]:
        return self.values(f"receipts {OF_CASE} AND kind = ? ORDER BY seq", agent, str(proposal), kind)

    def versions(self, agent: str, proposal: str | int) -> dict[str, Json]:
        """Its decisions by their ids, in order, for as long as their content is kept."""
        found = {it["decision_id"]: it for it in self.values(f"versions {OF_CASE}", agent, str(proposal))}
        return dict(sorted(found.items(), key=lambda it: int(it[0].rpartition("-")[2])))

    def cases_about(self, wanted: str, page: int = 0) -> list[Json]:
        """The latest cases of a thread or a subject."""
        names = ("agent", "proposal", "decision", "time", "action", "is_open", "value")
        query = (
            "SELECT c.agent, c.proposal, c.decision, time, action, is_open, value FROM cases c "
            "LEFT JOIN versions v ON v.decision = coalesce(ending, c.decision) "
            "WHERE thread = ? OR subject = ? ORDER BY time DESC LIMIT ? OFFSET ?"
        )
        rows = self.rows(query, [wanted, subject_digest(wanted), PAGE_ROWS + 1, page * PAGE_ROWS])
        return [dict(zip(names, (*row[:-1], row[-1] and read_trusted(row[-1])), strict=True)) for row in rows]

    def labels(self, agent: str) -> list[tuple[float, float, bool]]:
        """Of the latest drafts with a fair label: when each came, its probability, and its label."""
        query = "SELECT began, p, is_right FROM cases WHERE agent = ? AND is_right IS NOT NULL"
        return self.rows(f"{query} ORDER BY began DESC LIMIT {_PLOTTED_LABELS}", [agent])[::-1]

    def lease(self, key: str) -> tuple[str, float] | None:
        """Its last holder, and until when."""
        return next(iter(self.rows("SELECT holder, until FROM leases WHERE key = ?", [key])), None)

    def holders(self, prefix: str, now: float) -> list[str]:
        query = "SELECT holder FROM leases WHERE key >= ?1 AND key < ?1 || char(1114111) AND +until > ?2"
        return [holder for (holder,) in self.rows(query, [prefix, now])]

    def answer(self, message: str) -> Json | None:
        """The receipt of a message, or its dead letter, which has an `error`."""
        return next(iter(self.values("receipts WHERE message = ?", message)), None)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db

    def rows(self, query: str, arguments: Mapping[str, Any] | Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(query, arguments).fetchall()

    def values(self, source: str, *arguments: Any) -> list[Json]:
        return [read_trusted(value) for (value,) in self.rows(f"SELECT value FROM {source}", arguments)]

    def _prune(self, db: sqlite3.Connection, now: float) -> None:
        self._pruned_at = time.monotonic()
        for table, most in MOST_ROWS.items():
            cut = f"SELECT seq FROM {table} ORDER BY seq DESC LIMIT 1 OFFSET {most}"
            db.execute(f"DELETE FROM {table} WHERE seq <= ({cut})")
        content_seconds, seconds, most_cases = self.keeping
        [(last_row,)] = db.execute("SELECT coalesce(max(rowid), 0) FROM cases")
        ended = f"SELECT agent, proposal FROM cases WHERE NOT is_open AND {{}} LIMIT {_PRUNED_AT_ONCE}"
        is_untaken = "action IS NOT NULL AND (agent, proposal) IN (SELECT agent, proposal FROM work)"
        is_due = f"is_forgotten = 0 AND time < ? AND (time < ? OR NOT ({is_untaken}))"
        untaken_seconds = seconds if most_cases is None else content_seconds  # only a server hands out work
        due = db.execute(ended.format(is_due), [now - content_seconds, now - untaken_seconds]).fetchall()
        intake.forget(db, due)
        old = db.execute(ended.format("is_forgotten = 1 AND time < ?"), [now - seconds]).fetchall()
        old += db.execute(ended.format("rowid <= ?"), [last_row - (most_cases or last_row)]).fetchall()
        intake.forget(db, old)
        db.executemany(f"DELETE FROM cases {OF_CASE}", old)
        is_case = (
            "EXISTS (SELECT 1 FROM cases c WHERE (c.agent, c.proposal) = (versions.agent, versions.proposal))"
        )
        db.execute(f"DELETE FROM versions WHERE stored < ? AND NOT {is_case}", [now - content_seconds])
        expiry = "SELECT expires FROM versions v WHERE v.decision = work.decision"
        db.execute(f"DELETE FROM work WHERE route = 'answer' AND ({expiry}) <= ?", [now])
        db.execute("DELETE FROM submitted WHERE time < ?", [now - DAY])
        db.execute("DELETE FROM leases WHERE until < ?", [now - DAY])
        db.execute("DELETE FROM erasures WHERE time < ?", [now - 366 * DAY])
