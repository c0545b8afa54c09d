"""A SQLite file from which deleted bytes can be wiped at a cost that does not grow with the file.

Every change reaches the file through its log, at a checkpoint. This connection makes the checkpoints itself,
and sweeps each page that they wrote. So only the pages in the log can hold what was deleted, and a wipe is
one checkpoint and an emptied log. It needs no free disk beyond that.

The table `swept` has a row while that holds for the whole file. Without one, as in an earlier release's
file, the next checkpoint sweeps every page.
"""

import logging
import shutil
import sqlite3
import stat
import struct
import time
import weakref
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, Literal

from gate.store.pages import Pages

_LOG_BYTES = 4 * 2**20
_RETRY_SECONDS = 2.0
_FAILURES = (sqlite3.Error, OSError, struct.error)

_log = logging.getLogger(__name__)


class WipedDatabase(sqlite3.Connection):
    """The file's only connection. Write within `with db:`, and make no checkpoint but with `checkpoint`."""

    def __init__(self, path: Path | Literal[":memory:"] | None) -> None:
        """Without a path it is a temporary file."""
        self._path = str(path.resolve()) if isinstance(path, Path) else ""
        self._log_path = Path(f"{self._path}-wal")
        self._had_log = self._log_bytes() > 0
        self._file: FileIO | None = None
        self._is_swept, self._changes_seen, self._retry_at = False, 0, 0.0
        self.unwiped: str | None = None
        """After a wipe that failed: what may still be on the disk, and why."""
        if isinstance(path, Path):
            with suppress(OSError):  # it exists, or SQLite says what is wrong
                path.touch(0o600, exist_ok=False)  # its log takes the same mode
        super().__init__(path or "", timeout=0, check_same_thread=False)

    def begin_wiping(self) -> None:
        """Once the file is known to be ours. It writes to it."""
        for path in (Path(self._path), self._log_path) if self._path else ():
            with suppress(OSError):  # there may be no log, and only the owner can do this
                path.chmod(path.stat().st_mode & ~stat.S_IRWXO)
        self.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;"
            f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_LOG_BYTES}"
        )
        if not self._path:
            return
        if self.execute("SELECT max(name = 'swept') FROM sqlite_schema").fetchone() == (0,):
            self._rewrite()
        # If we left it open and its log is gone, another program has made a checkpoint.
        self.executescript(
            "BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS swept (is_closed);"
            f"DELETE FROM swept WHERE NOT is_closed AND NOT {self._had_log};"
            "UPDATE swept SET is_closed = 0; COMMIT"
        )
        self._is_swept = bool(self.execute("SELECT 1 FROM swept").fetchall())
        # Held until the end, as closing any descriptor of a file gives up the process's lock on it.
        self._file = FileIO(self._path, "r+")
        self._close_file = weakref.finalize(self, self._file.close)
        self._close_file.atexit = False
        if not self._is_swept:
            self._try_checkpoint()

    def _rewrite(self) -> None:
        """Format 1 had no `secure_delete`, and a sweep cannot find what it left at the end of a long row."""
        path = Path(self._path)
        if shutil.disk_usage(path).free > 3 * path.stat().st_size:
            with suppress(sqlite3.OperationalError):  # the folder for temporary files may be smaller
                self.execute("VACUUM")

    def forget_sweeps(self) -> None:
        """Before writes that do not go through the log."""
        self._is_swept = False
        if self._file:
            self.executescript("DELETE FROM swept")

    def checkpoint(self) -> None:
        """After it, all that was committed survives a power cut. Raises `sqlite3.Error`."""
        if self._file is None:
            return
        [(is_busy, frames, copied)] = self.execute("PRAGMA wal_checkpoint")
        if is_busy or copied < frames:
            raise sqlite3.OperationalError("its log is being read")
        self._changes_seen = self.total_changes
        try:
            if not self._is_swept:
                Pages(self._file).sweep_all()
                self.executescript("REPLACE INTO swept (rowid, is_closed) VALUES (1, 0)")
                self._is_swept = True
            elif frames > 0:
                Pages(self._file).sweep_logged(self._log_path, frames)
        except (OSError, struct.error) as error:
            self.forget_sweeps()
            raise sqlite3.OperationalError(f"cannot sweep its pages: {error}") from error

    def wipe(self) -> None:
        """Never raises: the deletion has been committed, and the request stays until it is met."""
        if self.unwiped and time.monotonic() < self._retry_at:
            return
        try:
            if self.execute("SELECT 1 FROM sqlite_schema WHERE name = 'unwiped'").fetchall():
                self.checkpoint()
                # The pages in SQLite's cache are as they were before the sweep, and could be written again.
                self.executescript(
                    "PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory; DROP TABLE unwiped"
                )
        except _FAILURES as error:
            is_news, self._retry_at = not self.unwiped, time.monotonic() + _RETRY_SECONDS
            self.unwiped = (
                f"{self._path}: erased content is no longer served, but is not yet wiped from this file "
                f"({error}). Free some disk space; the gate tries again while it runs, and when it starts."
            )
            if is_news:
                _log.error("%s", self.unwiped)
        else:
            if self.unwiped:
                _log.warning("%s: erased content is now wiped", self._path)
            self.unwiped = None

    def close(self) -> None:
        if self._file is not None:
            with suppress(*_FAILURES):  # the next opening then sweeps what this could not
                self.rollback()
                self.checkpoint()
                self.executescript("UPDATE swept SET is_closed = 1")
        super().close()
        if self._file is not None:
            self._file = None
            self._close_file()

    def __exit__(self, *exception: Any) -> Literal[False]:
        super().__exit__(*exception)
        if self._file and self._changes_seen != self.total_changes:
            self._changes_seen = self.total_changes
            if self._log_bytes() > _LOG_BYTES and time.monotonic() >= self._retry_at:
                self._try_checkpoint()
        return False

    def _try_checkpoint(self) -> None:
        try:
            self.checkpoint()
        except _FAILURES as error:  # the log keeps it all
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            _log.warning("%s: cannot move the log into the file: %s", self._path, error)

    def _log_bytes(self) -> int:
        try:
            return self._log_path.stat().st_size
        except OSError:
            return 0


def ask_for_wipe(db: sqlite3.Connection) -> None:
    """Within the transaction that deletes, so that a crash cannot lose the request."""
    db.execute("CREATE TABLE IF NOT EXISTS unwiped (nothing_here)")
