"""Brings each proposal's receipts together in a temporary file, so that memory does not grow with them."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from math import inf
from operator import itemgetter

import msgspec

from gate.evaluation.receipts import Entry, EvidenceError, LoggedOutcome
from gate.evaluation.selection import Selection
from gate.messages.receipts import DecisionReceipt, ProposalReceipt
from gate.report.accounts import Opened, Posting, ProposalAccount, account_of, posting_of

_BATCH = 5_000
_MOST_POSTINGS = 1_000  # of one proposal; the gate writes under a hundred
_LEFT_OUT = b""

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Posting).decode
_unpack_opened = msgspec.msgpack.Decoder(Opened).decode


class Journal:
    """Files may overlap and come in any order."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.unit: str | None = None
        self.without_start = 0
        """Proposals that are left out. It is known once `accounts` has been read."""
        self._batch: list[tuple[str, str, float, bool, bytes]] = []
        self._db = sqlite3.connect("")
        self._db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE postings (agent, id, time, is_later, value)"
        )

    def add(self, entry: Entry) -> None:
        if not isinstance(entry, ProposalReceipt | LoggedOutcome) or self.selection.agent not in (
            None,
            entry.agent,
        ):
            return
        if (posting := posting_of(entry)) is None:
            return
        value = _pack(posting)
        if isinstance(entry, DecisionReceipt) and isinstance(posting, Opened):
            if not self.selection.has(entry):
                value = _LEFT_OUT
            elif entry.unit and not entry.shadow:
                self.unit = one_unit(self.unit, entry.unit)
        self._batch.append(
            (entry.agent, str(entry.proposal_id), posting.time, not isinstance(posting, Opened), value)
        )
        if len(self._batch) == _BATCH:
            self._flush()

    def accounts(self) -> Iterator[ProposalAccount]:
        self._flush()
        self.without_start = 0
        try:
            rows = self._db.execute("SELECT * FROM postings ORDER BY agent, id, time, is_later")
            for _, own in groupby(rows, itemgetter(0, 1)):
                yield from self._accounts_of(own)
        except sqlite3.OperationalError as error:
            raise _no_room(error) from None

    def close(self) -> None:
        self._db.close()

    def _accounts_of(self, rows: Iterator[tuple[str, str, float, bool, bytes]]) -> Iterator[ProposalAccount]:
        """An id that returns at another time is a new proposal, as it is after the retention."""
        opened: Opened | None = None
        began, later = -inf, dict[bytes, None]()
        for _, _, time, is_later, value in rows:
            if is_later and len(later) < _MOST_POSTINGS:
                later[value] = None
            elif not is_later and time != began:
                if opened:
                    yield account_of(opened, map(_unpack, later))
                opened = None if value == _LEFT_OUT else _unpack_opened(value)
                began, later = time, {}
        if opened:
            yield account_of(opened, map(_unpack, later))
        self.without_start += began == -inf

    def _flush(self) -> None:
        try:
            self._db.executemany("INSERT INTO postings VALUES (?, ?, ?, ?, ?)", self._batch)
        except sqlite3.OperationalError as error:
            raise _no_room(error) from None
        self._batch.clear()


def one_unit(known: str | None, unit: str) -> str | None:
    """Raises EvidenceError for two different ones."""
    if unit and known not in (None, unit):
        raise EvidenceError(
            f"the receipts count in both {known} and {unit}, which do not add up; "
            "choose one policy's with --since, --until or --agent"
        )
    return unit or known


def _no_room(error: sqlite3.Error) -> EvidenceError:
    return EvidenceError(
        f"the receipts could not be sorted in a temporary file: {error}; set TMPDIR to a folder with room"
    )
