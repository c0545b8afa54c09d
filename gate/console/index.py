"""What the console knows, built from the gate's records. It is on disk, so a long queue costs no memory."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gate.console import intake
from gate.console.errors import ConsoleError
from gate.console.intake import Json
from gate.messages.jsontext import read_trusted
from gate.messages.record import Record

TOPICS = ("human", "audit", "alerts", "dead-letter", "receipts")
"""Receipts come last, so that on a replay they find what they close."""
PAGE_ROWS = 50
DUE_SOON_SECONDS = 15 * 60
MOST_ROWS = {"receipts": 200_000, "audits": 10_000, "alerts": 1_000}

_PRUNE_SECONDS = 10
_APPLICATION_ID = 0x47434F4E  # "GCON"
_TABLES = {
    "waiting": "agent, proposal, decision UNIQUE, risk, receipt, approved, PRIMARY KEY (agent, proposal)",
    "contents": "decision PRIMARY KEY, expires, summary, value",
    "receipts": "seq INTEGER PRIMARY KEY, agent, proposal, decision, message, kind, value",
    "audits": "seq INTEGER PRIMARY KEY, agent, proposal, decision UNIQUE, is_revised, summary, value",
    "alerts": "seq INTEGER PRIMARY KEY, time, value",
    "positions": "topic, part, position, PRIMARY KEY (topic, part)",
}
_INDEXES = """
CREATE INDEX IF NOT EXISTS by_proposal ON receipts (proposal);
CREATE INDEX IF NOT EXISTS by_decision ON receipts (decision);
CREATE INDEX IF NOT EXISTS by_message ON receipts (message) WHERE message IS NOT NULL;
CREATE INDEX IF NOT EXISTS audits_by_proposal ON audits (proposal);
"""
_OPEN = "FROM waiting JOIN contents USING (decision) WHERE expires > :now AND :agent IN ('', agent)"

_log = logging.getLogger(__name__)


class Queued(NamedTuple):
    risk: float
    expires: float
    summary: str
    receipt: Json
    approved_by: list[str]

    @property
    def is_effect(self) -> bool:
        return _asks_about_effect(self.receipt)


class OpenCase(NamedTuple):
    decision: Json
    receipt: Json
    approved_by: list[str]

    @property
    def is_effect(self) -> bool:
        return _asks_about_effect(self.receipt)


class Index:
    """Threads may share it. Without a path it is a temporary file."""

    def __init__(self, path: Path | None) -> None:
        self._lock = threading.Lock()
        self._pruned_at = 0.0
        try:
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)  # it holds proposals
            self._db = sqlite3.connect(path or "", timeout=0, check_same_thread=False)
            try:
                self._prepare()
            except sqlite3.Error:
                self._db.close()
                raise
        except (OSError, sqlite3.Error) as error:
            cause = "another program has it open" if "locked" in str(error) else error
            raise ConsoleError(f"{path}: cannot open the console's index: {cause}") from None

    def _prepare(self) -> None:
        db = self._db
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_ours = db.execute("PRAGMA application_id").fetchone() == (_APPLICATION_ID,)
        if not is_ours and db.execute("SELECT 1 FROM sqlite_schema").fetchone():
            raise sqlite3.DatabaseError("it is some other database")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        tables = "".join(f"CREATE TABLE IF NOT EXISTS {name} ({it});" for name, it in _TABLES.items())
        db.executescript(f"BEGIN; PRAGMA application_id = {_APPLICATION_ID}; {tables} {_INDEXES} COMMIT;")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def add(self, records: Iterable[Record], position: tuple[str, int, int] | None = None) -> None:
        """The records and the log position after them, all or none."""
        with self._writing() as db:
            for record in records:
                if record.topic in TOPICS:
                    try:
                        intake.add(db, record, read_trusted(record.value))
                    except (ValueError, LookupError, TypeError, AttributeError, sqlite3.ProgrammingError):
                        _log.warning("skipped a record on %s that the gate did not write", record.topic)
            if position:
                db.execute("REPLACE INTO positions VALUES (?, ?, ?)", position)
            if time.monotonic() > self._pruned_at + _PRUNE_SECONDS:
                self._prune()

    def reconcile(self, listing: Iterable[Record]) -> None:
        with self._writing() as db:
            intake.reconcile(db, listing)

    def clear(self) -> None:
        with self._writing() as db:
            for table in _TABLES:
                db.execute(f"DELETE FROM {table}")

    def positions(self) -> dict[tuple[str, int], int]:
        return {(topic, part): at for topic, part, at in self._rows("SELECT * FROM positions")}

    def queue(self, now: float, agent: str = "", page: int = 0) -> list[Queued]:
        """What is about to expire comes first; then the greatest risk; then the earliest deadline."""
        rows = self._rows(
            f"SELECT risk, expires, summary, receipt, approved {_OPEN} "
            f"ORDER BY expires > :now + {DUE_SOON_SECONDS}, risk DESC, expires, decision "
            f"LIMIT {PAGE_ROWS} OFFSET :skip",
            {"now": now, "agent": agent, "skip": page * PAGE_ROWS},
        )
        return [Queued(*row[:3], read_trusted(row[3]), read_trusted(row[4])) for row in rows]  # type: ignore[call-arg]

    def queue_depths(self, now: float) -> dict[str, int]:
        return dict(self._rows(f"SELECT agent, count(*) {_OPEN} GROUP BY agent", {"now": now, "agent": ""}))

    def case(self, decision: str) -> OpenCase | None:
        query = (
            "SELECT value, receipt, approved FROM waiting JOIN contents USING (decision) WHERE decision = ?"
        )
        return next((OpenCase(*map(read_trusted, row)) for row in self._rows(query, [decision])), None)

    def audits(self, page: int = 0) -> list[tuple[str, str, str, bool, str]]:
        """Agent, proposal, decision, whether it was revised, and a summary; oldest first."""
        query = (
            "SELECT agent, proposal, decision, is_revised, summary FROM audits ORDER BY seq LIMIT ? OFFSET ?"
        )
        return self._rows(query, [PAGE_ROWS, page * PAGE_ROWS])

    def audit_count(self) -> int:
        return int(self._rows("SELECT count(*) FROM audits")[0][0])

    def audit(self, decision: str) -> Json | None:
        return next(iter(self._values("audits WHERE decision = ?", decision)), None)

    def alerts(self) -> list[Json]:
        return self._values("alerts ORDER BY time DESC, seq DESC LIMIT 20")

    def latest_receipts(self) -> list[Json]:
        return self._values(f"receipts ORDER BY seq DESC LIMIT {PAGE_ROWS}")

    def receipts(self, wanted: str) -> list[Json]:
        """The history of the proposals that a proposal's, a decision's or a message's id belongs to."""
        return self._values(
            "receipts WHERE proposal = ?1 OR message = ?1 OR (proposal, agent) IN "
            "(SELECT proposal, agent FROM receipts WHERE decision = ?1 OR message = ?1) "
            "ORDER BY seq LIMIT 200",
            wanted,
        )

    def last_decision(self, agent: str, proposal: str | int) -> Json | None:
        source = "receipts WHERE proposal = ? AND agent = ? AND kind = 'decision' ORDER BY seq DESC LIMIT 1"
        return next(iter(self._values(source, str(proposal), agent)), None)

    def answer(self, message: str) -> Json | None:
        """The receipt of a message, or its dead letter, which has an `error`."""
        return next(iter(self._values("receipts WHERE message = ?", message)), None)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db

    def _rows(self, query: str, arguments: Mapping[str, Any] | list[Any] | None = None) -> list[Any]:
        with self._lock:
            return self._db.execute(query, arguments or []).fetchall()

    def _values(self, source: str, *arguments: Any) -> list[Json]:
        return [read_trusted(value) for (value,) in self._rows(f"SELECT value FROM {source}", [*arguments])]

    def _prune(self) -> None:
        self._pruned_at = time.monotonic()
        for table, most in MOST_ROWS.items():
            cut = f"SELECT seq FROM {table} ORDER BY seq DESC LIMIT 1 OFFSET {most}"
            self._db.execute(f"DELETE FROM {table} WHERE seq <= ({cut})")
        self._db.execute(
            "DELETE FROM contents WHERE expires < ? AND decision NOT IN (SELECT decision FROM waiting)",
            [time.time()],
        )


def _asks_about_effect(receipt: Json) -> bool:
    """Sources in conflict are also to `resolve`, but only work that is yet to be released has a ruling."""
    return bool(receipt["operation"] == "resolve" and "authority" not in receipt)
