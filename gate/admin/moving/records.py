"""The records that go to the output topics with a gate's state: its past, and the work that still waits.

The state alone says what is open. The outbox and the index supply the records as they were first written, and
a listing makes up those that neither has. They are gathered in a temporary file, so memory does not grow.
"""

import math
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec

from gate.admin.moving.folder import Folder, MoveRefused
from gate.controller.case import Case
from gate.controller.lifecycle import Phase
from gate.controller.listing import listing, receipts_of_releases
from gate.evaluation.sources import Source
from gate.kafka.manifest import RECORD_BYTES
from gate.messages.ids import ref_of
from gate.messages.jsontext import encode, read_trusted
from gate.messages.outputs import timestamp
from gate.messages.receipts import REPAIR_ROUTES
from gate.messages.record import MOVED, Record
from gate.plugins import load_plugins
from gate.store.receipt_file import TOPICS as HISTORY
from gate.view import handover
from gate.view.intake import is_guarded
from gate.view.schema import OUTBOX

MOST_BYTES = RECORD_BYTES - 1_000
"""Of a key and a value, which leaves room for headers and for a registry's frame."""

_REQUESTS = (*REPAIR_ROUTES, "human")
_TABLES = """
CREATE TABLE records (name UNIQUE, turn, agent, topic, key, value, headers);
CREATE TABLE receipted (name PRIMARY KEY, record);
CREATE TABLE taken (ref PRIMARY KEY, time);
CREATE TABLE unreceipted (time, value);
"""
_NOTE_TAKEN = "INSERT INTO taken VALUES (?1, ?2) ON CONFLICT DO UPDATE SET time = max(time, ?2)"

Json = dict[str, Any]


class _Head(msgspec.Struct):
    """Of a receipt or an alert."""

    time: float
    agent: str | None = None
    proposal_id: str | int | None = None
    kind: str = ""
    decision_id: str | None = None
    command: str | None = None
    id: str | int | None = None


_read_head = msgspec.json.Decoder(_Head).decode


class Records:
    def __init__(self, folder: Folder, start: float | None) -> None:
        """`start`: from when releases are for executors, where the folder does not settle that."""
        self._folder, self._start, self._now = folder, start, time.time()
        self._executors_start = handover.executors_start(folder.index) if folder.index else None
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        self.left_behind: Counter[str] = Counter()
        """By topic, those that are too large for Kafka and that nothing waits for."""

    def close(self) -> None:
        self._db.close()

    def gather(self, receipt_files: Sequence[Path]) -> None:
        folder, index, plugins = self._folder, self._folder.index, load_plugins()
        for path in receipt_files:
            self._add_history(_in_file(path))
        if index:
            for topic in HISTORY:
                self._add_history((topic, it) for it in handover.history(index, topic))
        self._add_history((it.topic, it.value) for it, *_ in folder.outbox.contents() if it.topic in HISTORY)
        self._add_outbox()
        for it in handover.waiting(index) if index else ():
            if folder.erased_at.get(it.subject or "", -math.inf) < it.began:
                self._add_indexed(it)
        self._add_listing(listing(folder.edition, folder.store, plugins, folder.time))
        for record in receipts_of_releases(folder.edition, folder.store, plugins, self._unreceipted()):
            self._add_history([(record.topic, record.value)], is_last=True)
            self._mark_as_moved(read_trusted(record.value)["decision_id"])

    def counts(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT topic, count(*) FROM records GROUP BY topic"))

    def in_order(self) -> Iterator[tuple[str, Record]]:
        """Each with its agent."""
        query = "SELECT agent, topic, key, value, headers FROM records WHERE rowid = ?"
        for row in self._db.execute("SELECT rowid FROM records ORDER BY turn, rowid"):  # sorts no content
            agent, topic, key, value, headers = self._db.execute(query, row).fetchone()
            yield agent, Record(topic, key, value, [(a, b) for a, b in msgspec.msgpack.decode(headers)])

    def _add_history(self, records: Iterable[tuple[str, bytes]], *, is_last: bool = False) -> None:
        """Sources overlap, and are merged by time. Each keeps its order, even if its clock was set back."""
        turn = math.inf if is_last else 0.0
        for topic, value in records:
            head, name = _read_head(value), blake2b(value, digest_size=16).digest()
            turn, key = max(turn, head.time), head.agent if head.proposal_id is None else head.proposal_id
            record = Record(topic, b"" if key is None else str(key).encode(), value)
            if not self._add_if_it_fits(name, turn, head.agent, record):
                continue
            if head.kind == "decision" or head.command == "erase":
                self._db.execute("REPLACE INTO receipted VALUES (?, ?)", (_subject_of(head), name))
            elif head.kind == "effect" or head.command == "start":
                self._db.execute(_NOTE_TAKEN, (ref_of(head.agent or "", key or ""), head.time))

    def _add_outbox(self) -> None:
        outbox, index = self._folder.outbox, self._folder.index
        indexed_to = index.positions().get(OUTBOX, 0) if index else 0
        for record, number, at, is_taken in outbox.contents():
            if record.topic in HISTORY:
                continue
            value = read_trusted(record.value)
            if is_taken:
                self._db.execute(_NOTE_TAKEN, (ref_of(value["agent"], value["proposal_id"]), at))
            elif record.topic == "answer":
                # What a server has indexed, it may also have told the proposer, who may have acted.
                is_owed = outbox.has_executor or (outbox.keeps_all and number > indexed_to)
                self._add_release(record, value, at, is_owed=is_owed)
            elif record.topic in (*_REQUESTS, "audit"):
                self._add_request(record, value)
            elif outbox.keeps_all and number > indexed_to:  # its reader was promised these
                self._add_if_it_fits(number, at, value.get("agent"), record)

    def _add_indexed(self, waiting: handover.Waiting) -> None:
        outbox, value = self._folder.outbox, read_trusted(waiting.record.value)
        if waiting.record.topic != "answer":
            self._add_request(waiting.record, value)
        elif self._executors_start is not None or (outbox.keeps_all and not outbox.has_executor):
            # Only a server takes releases out of the outbox without acknowledging them.
            self._add_release(waiting.record, value, waiting.time, is_owed=False)

    def _add_listing(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.topic in _REQUESTS:
                value = read_trusted(record.value)
                del value["lapses"]
                self._add_work(record._replace(value=encode(value)), value)
            elif record.topic == "receipts" and not self._receipt_of(_subject_of(_read_head(record.value))):
                self._add_history([(record.topic, record.value)], is_last=True)

    def _add_request(self, record: Record, request: Json) -> None:
        if (case := self._folder.case(request["agent"], request["proposal_id"])) is None:
            return
        if record.topic == "audit":
            is_open = request["decision_id"].startswith(f"{case.ref}-{case.draft_digest[-8:]}-") and not any(
                it.source == "audit" or (it.source == "review" and it.labels.correct is not None)
                for it in case.reports
            )
        else:
            asked = (request["decision_id"], request["expires_at"])
            is_open = case.waiting is not None and asked == (case.decision_id, timestamp(case.due))
        if is_open:
            self._add_work(record, request)

    def _add_release(self, record: Record, release: Json, at: float, *, is_owed: bool) -> None:
        """Only if it is known that nobody has taken it: a release that is run twice cannot be taken back."""
        id, case = release["decision_id"], self._folder.case(release["agent"], release["proposal_id"])
        if case is None or (case.phase, case.release_id) != (Phase.RELEASED, id) or is_guarded(release):
            return
        if (
            (case.deadline is not None and case.deadline <= self._now)
            or self._db.execute("SELECT 1 FROM taken WHERE ref = ? AND time >= ?", (case.ref, at)).fetchall()
            or (self._folder.index and handover.was_leased(self._folder.index, id))
        ):
            return
        start = self._executors_start
        if start is None and (start := -math.inf if is_owed else self._start) is None:
            raise MoveRefused(
                f"releases such as that of {case.id!r} have no result, and may have run elsewhere, as this "
                "gate has had no executor. Say which are for the executors on Kafka: --start-from latest "
                "for none, --start-from earliest for all, or --start-from and a time"
            )
        if at >= start and self._add_work(record, release) and not self._mark_as_moved(id):
            self._db.execute("INSERT INTO unreceipted VALUES (?, ?)", (at, record.value))

    def _unreceipted(self) -> Iterator[tuple[Case, Json, float]]:
        """A server offers its executors only what has a receipt."""
        for at, value in self._db.execute("SELECT time, value FROM unreceipted"):
            release = read_trusted(value)
            if case := self._folder.case(release["agent"], release["proposal_id"]):
                yield case, release, at

    def _mark_as_moved(self, release_id: str) -> bool:
        """False if it has no receipt."""
        change = msgspec.msgpack.encode([(MOVED, b"%.3f" % self._now)]), self._receipt_of(release_id)
        return bool(self._db.execute("UPDATE records SET headers = ? WHERE name = ?", change).rowcount)

    def _receipt_of(self, subject: str) -> bytes | None:
        found = self._db.execute("SELECT record FROM receipted WHERE name = ?", [subject])
        return next((name for (name,) in found), None)

    def _add_work(self, record: Record, value: Json) -> bool:
        """Whether it is new."""
        if not fits(record.key, record.value):
            raise too_large(f"the record of {value['proposal_id']!r} on {record.topic}", record.value)
        return self._add(f"{record.topic} {value['decision_id']}", 0.0, value["agent"], record)

    def _add_if_it_fits(self, name: object, turn: float, agent: object, record: Record) -> bool:
        if fits(record.key, record.value):
            return self._add(name, turn, agent, record)
        self.left_behind[record.topic] += 1
        return False

    def _add(self, name: object, turn: float, agent: object, record: Record) -> bool:
        row = (name, turn, str(agent or ""), *record[:3], msgspec.msgpack.encode(record.headers))
        return bool(
            self._db.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row).rowcount
        )


def fits(key: bytes, value: bytes) -> bool:
    return len(key) + len(value) <= MOST_BYTES


def too_large(what: str, value: bytes) -> MoveRefused:
    return MoveRefused(
        f"{what} has {len(value):,} bytes, and the limit on Kafka is {MOST_BYTES:,}. "
        "Let the embedded gate finish or cancel that work, and try again"
    )


def _subject_of(receipt: _Head) -> str:
    return receipt.decision_id or f"erase {receipt.id}"


def _in_file(path: Path) -> Iterator[tuple[str, bytes]]:
    with ExitStack() as stack:
        for _, topic, value in Source(path, stack).entries_as_written():
            if topic in HISTORY:
                yield topic, bytes(value)
