"""Where an embedded gate's records go: its outbox, and its file of receipts.

Either may be missing. A receipt leaves the outbox only once the file has it.
"""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from gate.messages.record import Record
from gate.policy.model import Policy
from gate.state import Change
from gate.store import receipt_file
from gate.store.outbox import Outbox
from gate.store.sqlite import SqliteStore, StoreError

_EXPIRY_SECONDS = 60.0

_log = logging.getLogger(__name__)


class Journal:
    """The gate's lock guards it."""

    def __init__(self, store: SqliteStore, receipts: Path | None, *, keep_all: bool) -> None:
        self._store, self._expired_at = store, 0.0
        self.outbox = outbox = (
            Outbox(store, keep_all=keep_all, keep_receipts=receipts is not None) if store.is_on_disk else None
        )
        unwritten = partial(outbox.pending, receipt_file.TOPICS, -1) if outbox else None
        self.file = None if receipts is None else receipt_file.ReceiptFile(receipts, unwritten)

    def require_outbox(self) -> Outbox:
        if self.outbox is None:
            raise StoreError("this gate has no outbox: open it with a state folder")
        return self.outbox

    def write(self, changes: list[Change], records: list[Record], now: float) -> None:
        """The records are committed with the state."""
        if self.outbox and records:
            self._store.write(changes, partial(self.outbox.add, records, now))
        elif changes:
            self._store.write(changes)

    def acknowledge(self, records: Iterable[Record]) -> None:
        outbox, records = self.require_outbox(), list(records)
        if any(it.topic in receipt_file.TOPICS for it in records):
            self._sync_file()
        outbox.acknowledge(records)

    def drop_through(self, number: int) -> None:
        self._sync_file()
        self.require_outbox().drop_through(number)

    def is_expiry_due(self, now: float) -> bool:
        return self.outbox is not None and abs(now - self._expired_at) > _EXPIRY_SECONDS

    def expire(self, now: float, policy: Policy, is_open: Callable[[str, str | int], bool | None]) -> None:
        self._expired_at = now
        self.require_outbox().expire(now - policy.content_seconds, now - policy.retention, is_open)
        self.drop_written_receipts()

    def drop_written_receipts(self) -> None:
        """Unless it keeps all, the outbox has them only to mend the file after a crash."""
        if self.outbox and self.file and not self.outbox.keeps_all:
            try:
                self._sync_file()
            except StoreError as error:
                _log.error("%s", error)
            else:
                self.outbox.drop_topics(receipt_file.TOPICS)

    def _sync_file(self) -> None:
        try:
            if self.file:
                self.file.sync()
        except OSError as error:
            raise StoreError(f"cannot write the receipts, so they stay in the outbox: {error}") from error
