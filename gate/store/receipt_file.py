"""An embedded gate's receipts and alerts, appended to a file that `gate evaluate` reads."""

import logging
import os
from pathlib import Path

from gate.messages.record import Record
from gate.store.sqlite import StoreError

_TOPICS = ("receipts", "alerts")

_log = logging.getLogger(__name__)


class ReceiptFile:
    """Opened anew for each write, so that it may be renamed or deleted at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        try:
            self._append(b"")
        except OSError as error:
            raise StoreError(f"{path}: cannot keep the receipts there: {error.strerror}") from None

    def add(self, records: list[Record]) -> None:
        """Never raises: the gate has committed, so its caller must get the records."""
        if lines := [record.value + b"\n" for record in records if record.topic in _TOPICS]:
            try:
                self._append(b"".join(lines))
            except OSError as error:
                _log.error("%s: lost %d receipt(s): %s", self._path, len(lines), error.strerror)

    def _append(self, data: bytes) -> None:
        with open(self._path, "ab", 0, opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
            end = file.tell()
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:
                file.truncate(end)  # half a line would make the whole file unreadable
                raise
