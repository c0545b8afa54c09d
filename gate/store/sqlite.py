"""One SQLite file: the embedded gate's state, and the worker's cache of a partition's changelog.

SQLite does not notice a changed byte, so each row has a checksum, and so has each key in the index. A search
that a changed key leads astray ends beside that key. So the keys on both sides vouch that an entry is absent.
"""

import ctypes
import os
import sqlite3
import struct
import weakref
from binascii import crc_hqx
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from math import inf
from pathlib import Path
from typing import Any
from zlib import crc32

from gate.messages.problems import ExplainedError
from gate.state import ERASURE_KIND, FORMAT, READABLE, Change, Timer, key_of, present_key
from gate.store.wiping import WipedDatabase, ask_for_wipe

_APPLICATION_ID = 0x47415445  # "GATE"
_FIRST_WITH_CHECKSUMS = 3
_PAGE_BYTES = 8192  # a case of 1 to 3 kB would leave much of a smaller page empty
_MOST_CHECKED_AT_OPENING = 32 * 2**20
_TIMERS = "CREATE INDEX IF NOT EXISTS timers ON entries (due, key) WHERE due IS NOT NULL"
_TABLE = """
CREATE TABLE entries
    (key TEXT NOT NULL, value BLOB NOT NULL, due REAL, row_sum, key_sum, UNIQUE (key, key_sum))
"""
_ROWS = 100  # in one statement, which halves the cost of each
_UPSERT, _UPSERT_ROWS = (
    f"INSERT INTO entries VALUES {', '.join(['(?, ?, ?, ?, ?)'] * rows)} "
    "ON CONFLICT DO UPDATE SET value = excluded.value, due = excluded.due, row_sum = excluded.row_sum"
    for rows in (1, _ROWS)
)
_DELETE = "DELETE FROM entries WHERE key = ?"
_ROW = "SELECT key, value, due, row_sum FROM entries"
_KEY_BEFORE = "SELECT key, key_sum FROM entries WHERE key < ?1 ORDER BY key DESC LIMIT 1"
_KEYS_FROM = "SELECT key, key_sum FROM entries WHERE key >= ?1 ORDER BY key"
_KEYS_AROUND = f"SELECT * FROM ({_KEY_BEFORE}) UNION ALL SELECT * FROM ({_KEYS_FROM} LIMIT 1)"
_MOST_HELD = 500
_ERASURE = key_of(ERASURE_KIND, "")
_UNREADABLE = (sqlite3.Error, ValueError, TypeError, AttributeError, struct.error)

_pack_time = struct.Struct(">d").pack


class StoreError(RuntimeError, ExplainedError):
    """The state cannot be opened, read or written."""


def checksum(name: str, value: bytes, time: float | None = None) -> int:
    """Signed, so that SQLite keeps it in four bytes."""
    return crc32(value, crc32(name.encode() + _pack_time(-inf if time is None else time + 0.0))) - 2**31


class SqliteStore:
    """Holds the file's lock while open, as two gates on one state would release work twice."""

    def __init__(self, path: Path | None, *, durable: bool = True) -> None:
        """Without a path the state lives in memory. With `durable`, a write survives a power cut.

        Without it the file is a cache, which its owner makes again if it is damaged or of an earlier format.
        """
        self._name, self._is_durable = str(path or "memory"), durable
        # Nothing in memory outlives the process, so there writes may wait here and go in together.
        self.path, self.is_on_disk = path, path is not None
        self._is_loading, self._damage = False, ""
        self._held: dict[str, Change] = {}
        self._in_memory: set[str] = set()  # most reads are of new keys, which then need no query
        try:
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = WipedDatabase(path or ":memory:")
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"{self._name}: cannot open the state: {error}") from error
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise
        _open_stores.add(self)

    def _prepare(self) -> None:
        db = self._db
        try:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cell_size_check = ON")
            (application,) = db.execute("PRAGMA application_id").fetchone()
            (version,) = db.execute("PRAGMA user_version").fetchone()
            is_new = db.execute("SELECT 1 FROM sqlite_schema WHERE tbl_name != 'swept'").fetchone() is None
            if is_new:
                db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            else:
                self._accept(application, version)
            db.begin_wiping()
            db.execute(f"PRAGMA synchronous = {'FULL' if self._is_durable else 'NORMAL'}")
            with db:
                db.execute("BEGIN EXCLUSIVE")
                if is_new:
                    db.execute(_TABLE)
                elif version < _FIRST_WITH_CHECKSUMS:
                    self._add_checksums()
                db.execute(_TIMERS)
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT}")
            db.wipe()
        except (sqlite3.Error, OSError, UnicodeError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_CORRUPT:
                raise self.damaged(error) from error
            cause = "another gate has it open" if code == sqlite3.SQLITE_BUSY else error
            raise StoreError(f"{self._name}: cannot open the state: {cause}") from error

    def _accept(self, application: int, version: int) -> None:
        if application != _APPLICATION_ID:
            raise StoreError(f"{self._name}: this database is not a gate's state")
        if version not in READABLE:
            raise StoreError(
                f"{self._name}: the state has format {version} and this release reads up to {FORMAT}; "
                "upgrade metagate"
            )
        if version < _FIRST_WITH_CHECKSUMS and not self._is_durable:
            raise StoreError(f"{self._name}: it has format {version}, without checksums")
        [(size,)] = self._db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        if version >= _FIRST_WITH_CHECKSUMS and size <= _MOST_CHECKED_AT_OPENING:
            self.check()

    def _add_checksums(self) -> None:
        """Format 1's plain keys go under their digests, unless an entry is there already."""
        self._db.execute("ALTER TABLE entries RENAME TO earlier")
        self._db.execute("DROP INDEX IF EXISTS timers")
        self._db.execute(_TABLE)
        for key, value, due in self._db.execute("SELECT key, value, due FROM earlier"):
            row = self._row(Change(present_key(key), value, due))
            on_conflict = "REPLACE" if row[0] == key else "IGNORE"
            self._db.execute(f"INSERT OR {on_conflict} INTO entries VALUES (?, ?, ?, ?, ?)", row)
        self._db.execute("DROP TABLE earlier")
        ask_for_wipe(self._db)

    def check(self) -> None:
        """Reads the whole file, and raises `StoreError` if any of it is damaged."""
        try:
            if (found := self._db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise ValueError(found)
            for row in self._db.execute(_ROW):
                _check_row(*row)
        except _UNREADABLE as error:
            raise self.damaged(error) from error

    def damaged(self, cause: object) -> StoreError:
        """From now on nothing is written, so no decision can rest on what was read."""
        self._damage = f"{self._name}: the state is damaged ({' '.join(str(cause).split())[:200]})"
        if self._is_durable:
            self._damage += (
                ", so the gate decides nothing more. Restore the folder from a backup, or move it away to "
                "start afresh without its open cases, budgets and withdrawals"
            )
        return StoreError(self._damage)

    @property
    def unwiped(self) -> str | None:
        return self._db.unwiped

    def finish_wiping(self) -> None:
        """Tries again after a wipe that failed."""
        if self._db.unwiped:
            self._db.wipe()

    def read(self, key: str) -> bytes | None:
        if key in self._held:
            return self._held[key].value
        if self.is_on_disk:
            return self.entry(key).value
        if key not in self._in_memory:
            return None
        value: bytes = self._db.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()[0]
        return value

    def entry(self, key: str) -> Change:
        """Of a store on disk."""
        key.encode()  # a key that is no text is the caller's fault, and no damage
        try:
            for near, key_sum in self._db.execute(_KEYS_AROUND, (key,)).fetchall():
                if crc_hqx(near.encode(), 0) != key_sum:
                    raise ValueError("a key does not match its checksum")
                if near == key:
                    _, value, due, row_sum = self._db.execute(f"{_ROW} WHERE key = ?", (key,)).fetchone()
                    _check_row(key, value, due, row_sum)
                    return Change(key, value, due)
        except _UNREADABLE as error:
            raise self.damaged(error) from error
        return Change(key, None, None)

    def keys(self, prefix: str) -> Iterator[str]:
        self._write_held()
        try:
            for query in (_KEY_BEFORE, _KEYS_FROM):
                for key, key_sum in self._db.execute(query, (prefix,)):
                    if self.is_on_disk and crc_hqx(key.encode(), 0) != key_sum:
                        raise ValueError("a key does not match its checksum")
                    if key.startswith(prefix):
                        yield key
                    elif query is _KEYS_FROM:
                        return
        except _UNREADABLE as error:
            raise self.damaged(error) from error

    def timers(self, after: Timer, until: float, limit: int) -> list[Timer]:
        """The rows on both sides are checked too: a time that has changed could hide those behind it."""
        self._write_held()
        timed, found = f"{_ROW} WHERE due IS NOT NULL AND (due, key)", list[Timer]()
        try:
            before = f"{timed} <= (?, ?) ORDER BY due DESC, key DESC LIMIT 1"
            for row in self._db.execute(before, after) if self.is_on_disk else ():
                _check_row(*row)
            for key, value, due, row_sum in self._db.execute(f"{timed} > (?, ?) ORDER BY due, key", after):
                if self.is_on_disk:
                    _check_row(key, value, due, row_sum)
                if due >= until or len(found) == limit:
                    break
                found.append((due, key))
        except _UNREADABLE as error:
            raise self.damaged(error) from error
        return found

    def write(self, changes: Iterable[Change], also: Callable[[], None] | None = None) -> None:
        """Apply the changes in order, all or none. On disk, what `also` writes is part of that."""
        if self.is_on_disk:
            self._apply(changes, also)
            return
        if len(self._held) >= _MOST_HELD:
            self._write_held()
        self._held.update({change.key: change for change in changes})

    @contextmanager
    def loading(self) -> Iterator[None]:
        """For filling an empty store that is thrown away after a failure: no journal, and the index last."""
        self._db.forget_sweeps()
        self._db.executescript(
            "DROP INDEX timers; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            " PRAGMA cache_size = -65536"
        )
        self._is_loading = True
        yield
        self._is_loading = False
        self._db.executescript(
            f"PRAGMA cache_size = -2000; PRAGMA synchronous = NORMAL; {_TIMERS}; PRAGMA journal_mode = WAL"
        )
        self._db.checkpoint()
        self._db.wipe()

    def _write_held(self) -> None:
        if self._held:
            self._apply(self._held.values())
            for key, value, _ in self._held.values():
                self._in_memory.discard(key) if value is None else self._in_memory.add(key)
            self._held.clear()

    def require_sound(self) -> None:
        if self._damage:
            raise StoreError(self._damage)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self.require_sound()
        try:
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
                raise self.damaged(error) from error
            raise StoreError(f"{self._name}: cannot write the state: {error}") from error

    def _apply(self, changes: Iterable[Change], also: Callable[[], None] | None = None) -> None:
        erases = False
        with self.transaction():
            for is_deletion, run in groupby(changes, lambda change: change.value is None):
                if is_deletion:
                    self._db.executemany(_DELETE, [(change.key,) for change in run])
                else:
                    self._upsert(rows := [*map(self._row, run)])
                    erases = erases or any(row[0].startswith(_ERASURE) for row in rows)
            if also:
                also()
            if erases:
                ask_for_wipe(self._db)
        if (erases or self._db.unwiped) and not self._is_loading:
            self._db.wipe()

    def _row(self, change: Change) -> tuple[Any, ...]:
        key, value, due = change
        if not self.is_on_disk:
            return key, value, due, 0, 0
        return key, value, due, checksum(key, value or b"", due), crc_hqx(key.encode(), 0)

    def _upsert(self, rows: list[tuple[Any, ...]]) -> None:
        whole = len(rows) - len(rows) % _ROWS
        for at in range(0, whole, _ROWS):
            self._db.execute(_UPSERT_ROWS, [*chain.from_iterable(rows[at : at + _ROWS])])
        self._db.executemany(_UPSERT, rows[whole:])

    def close(self) -> None:
        self._db.close()


def _check_row(key: str, value: bytes, due: float | None, row_sum: int) -> None:
    if checksum(key, value, due) != row_sum:
        raise ValueError("an entry does not match its checksum")


_open_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()


def _disown_after_fork() -> None:
    """A child that closed its copy of a connection, as it does at exit, would delete the parent's log."""
    for store in _open_stores:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(store._db))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_after_fork)
