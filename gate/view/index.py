"""The index's file. It follows a gate as a transport's reader, and tells its listeners what it has taken."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gate.messages.record import Record
from gate.store.sqlite import StoreError
from gate.store.wiping import WipedDatabase
from gate.view import intake, migration, retention, schema, tallies
from gate.view.packing import Json, read

INDEX_FILE = "console.sqlite"
TOPICS = (
    *("proposals", "answer", "declined", "retrieve", "verify", "human"),
    *("audit", "alerts", "dead-letter", "leases", "receipts"),
)
"""Receipts come last, as they close the rest."""
PAGE_ROWS = 50
LAST_ROW = 2**63 - 1

Position = tuple[str, int, int]

_APPLICATION_ID = 0x47434F4E  # "GCON"
_FORMAT = 3
_BATCHES_OF_UPKEEP = 100
_NOT_THE_GATES = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    sqlite3.ProgrammingError,
)

_log = logging.getLogger(__name__)


class Index:
    """Threads may share it. Without a path it is a temporary file."""

    def __init__(self, path: Path | None) -> None:
        """Raises StoreError."""
        self.listeners: list[Callable[[list[Record]], None]] = []
        """Each hears records once the index has them, on any thread."""
        self._lock = threading.RLock()
        self._functions: set[str] = set()
        try:
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = WipedDatabase(path)
            try:
                self._prepare()
            except sqlite3.Error:
                self._db.close()
                raise
        except (OSError, sqlite3.Error) as error:
            is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another program has it open" if is_locked else error
            raise StoreError(f"{path}: cannot open the index: {cause}") from None

    @property
    def unwiped(self) -> str | None:
        return self._db.unwiped

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def add(self, records: list[Record], position: Position | None = None) -> None:
        """The records and the log position after them, all or none. What they erase is wiped."""
        with self._taking(position) as db:
            for record in records:
                try:
                    intake.take(db, record)
                except _NOT_THE_GATES:
                    if record.topic != "proposals":  # where anything may lie
                        _log.warning("skipped a record on %s that the gate did not write", record.topic)
        for listener in list(self.listeners):
            listener(records)

    def reconcile(self, listing: Iterable[Record], position: Position | None = None) -> None:
        with self._taking(position) as db:
            intake.reconcile(db, listing)

    def erase(self, receipt: Json) -> None:
        """For a command that has reached the gate while no server ran."""
        with self._taking(None) as db:
            retention.erase(db, receipt)

    def prune(self, keeping: retention.Keeping) -> None:
        """Counts new receipts, and drops some of what is past its time. Call it every second or so."""
        self.count(_BATCHES_OF_UPKEEP)
        with self._taking(None) as db:
            retention.prune(db, keeping, time.time(), is_counted=tallies.count_batch(db))

    def count(self, batches: int) -> bool:
        """Brings the tallies up to date, if so many batches do. Returns whether they did."""
        for _ in range(batches):
            with self.writing() as db:
                if tallies.count_batch(db):
                    return True
            time.sleep(0.001)  # the lock is not fair, and requests wait for it
        return False

    def age_queue(self, now: float) -> None:
        """Moves up the reviews that are about to expire, and drops those that have."""
        with self.writing() as db:
            soon = now + intake.DUE_SOON_SECONDS
            db.execute("UPDATE queue SET later = 0 WHERE later = 1 AND expires <= ?", [soon])
            db.execute("DELETE FROM queue WHERE later = 0 AND expires <= ?", [now])

    def define(self, **functions: Callable[[Any], Any]) -> None:
        """For queries to call. Only once, as each definition makes SQLite prepare every query again."""
        with self._lock:
            for name in functions.keys() - self._functions:
                self._db.create_function(name, 1, functions[name], deterministic=True)
                self._functions.add(name)

    def sync(self) -> None:
        """After it, what was added survives a power cut."""
        with self._lock:
            self._db.checkpoint()

    def clear(self) -> None:
        with self.writing() as db:
            for table in schema.TABLES:
                db.execute(f"DELETE FROM {table}")

    def positions(self) -> dict[tuple[str, int], int]:
        return {(topic, part): at for topic, part, at in self.rows("SELECT * FROM positions")}

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db

    def rows(self, query: str, arguments: Mapping[str, Any] | Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(query, arguments).fetchall()

    def stretch(self, table: str, after: int, rows: int) -> int | None:
        """The number of the row so far on, whoever may see it. A scan that ends there is bounded for all."""
        query = f"SELECT rowid FROM main.{table} WHERE rowid > ? ORDER BY rowid LIMIT 1 OFFSET ?"
        return next((number for (number,) in self.rows(query, (after, rows - 1))), None)

    def values(self, source: str, *arguments: Any) -> list[Json]:
        return [read(value) for (value,) in self.rows(f"SELECT value FROM {source}", arguments)]

    @contextmanager
    def _taking(self, position: Position | None) -> Iterator[sqlite3.Connection]:
        with self._lock:
            with self._db:
                yield self._db
                if position:
                    self._db.execute("REPLACE INTO positions VALUES (?, ?, ?)", position)
            self._db.wipe()

    def _prepare(self) -> None:
        db = self._db
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_ours = db.execute("PRAGMA application_id").fetchall() == [(_APPLICATION_ID,)]
        if not is_ours and db.execute("SELECT 1 FROM sqlite_schema WHERE name != 'swept'").fetchall():
            raise sqlite3.DatabaseError("it is some other database")
        [(stored_format,)] = db.execute("PRAGMA user_version")
        if stored_format > _FORMAT:
            raise sqlite3.DatabaseError(f"it has format {stored_format}; upgrade metagate")
        db.begin_wiping()
        db.execute("PRAGMA synchronous = NORMAL")
        with db:
            db.execute("BEGIN")
            if is_ours and stored_format < _FORMAT:
                migration.step_up(db, stored_format)
            schema.create(db)
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {_FORMAT}")
