"""An embedded gate's records, written with its state and kept until they are acknowledged."""

import base64
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gate.messages.ids import DecisionId
from gate.messages.inputs import GUARDED
from gate.messages.jsontext import encode, fields_of, read_trusted, subject_digest
from gate.messages.outputs import emptied
from gate.messages.receipts import ENDINGS
from gate.messages.record import Headers, Record
from gate.store.sqlite import SqliteStore, checksum

HEADER = "gate-outbox"

_TABLE = """
CREATE TABLE IF NOT EXISTS outbox
    (seq INTEGER PRIMARY KEY AUTOINCREMENT, time, is_taken, topic, key, value, traceparent)
"""
_ADDED_IN_FORMAT_3 = ("subject", "reader", "row_sum")
_INDEXES = {
    "outbox_endings": "(key) WHERE topic IN ('answer', 'declined')",
    "outbox_by_time": "(is_taken, time)",
    "outbox_pending": "(topic) WHERE NOT is_taken",
    "outbox_by_subject": "(subject) WHERE subject IS NOT NULL",
    "outbox_by_reader": "(reader) WHERE reader IS NOT NULL AND NOT is_taken",
}
_KEEP_ALL = "CREATE TABLE IF NOT EXISTS outbox_keeps_all (nothing_here)"
_NOTE_EXECUTOR = "CREATE TABLE outbox_has_executor (nothing_here)"
_RECORDS = "SELECT seq, topic, key, value, traceparent, row_sum FROM outbox"
_PENDING_ON = f"{_RECORDS} INDEXED BY outbox_pending WHERE NOT is_taken AND topic = ? AND seq > ?"
_REQUESTS = ("retrieve", "verify", "human")
_WITH_PROPOSAL = (*ENDINGS, *_REQUESTS, "audit")
_QUOTED = re.compile(r"""(?=(?:"((?:[^"\\]|\\.){1,512})"|'([^']{1,512})'))""")
_WORD = re.compile(r"[\w@.+-]+")


class _About(msgspec.Struct):
    subject: Any = None


class _Content(msgspec.Struct):
    proposal: _About


class _Command(msgspec.Struct):
    command: str | None = None


_read_command = msgspec.json.Decoder(_Command).decode
_read_content = msgspec.json.Decoder(_Content).decode


class _Stored(Record):
    """Equal to the record as a gate without a state folder emits it."""

    number: int


class Kept(NamedTuple):
    record: Record
    number: int
    time: float
    is_taken: bool


def number_of(record: Record) -> int | None:
    if isinstance(record, _Stored):
        return record.number
    return next((int(value) for name, value in record.headers if name == HEADER), None)


def erased_subject(record: Record) -> str | None:
    """The digest, if this is the receipt of an erasure."""
    is_erasure = record.topic == "receipts" and _read_command(record.value).command == "erase"
    return fields_of(record.value).get("subject") if is_erasure else None


class Outbox:
    """The gate's lock guards it. An acknowledged ending stays, so that its proposer can still ask for it."""

    def __init__(self, store: SqliteStore, *, keep_all: bool = False, keep_receipts: bool = False) -> None:
        """`keep_all` holds for this state from now on: it has a reader that acknowledges every record.

        Without that or `keep_receipts`, it keeps only commands' receipts, for the next receipt file.
        """
        self._store = store
        self.reader: str | None = None
        """Marks what is added, for a reader that must not take what another was given."""
        with store.transaction() as self._db:
            self._db.execute("BEGIN")
            self._step_up()
            for name, definition in _INDEXES.items():
                self._db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON outbox {definition}")
            if keep_all:
                self._db.execute(_KEEP_ALL)
            self.keeps_all = bool(self._columns_of("outbox_keeps_all"))
            self._keeps_receipts = keep_receipts or self.keeps_all
            query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'outbox'"
            [(self.last_number,)] = self._db.execute(query)
            self._last_before_opening: int = self.last_number

    def _step_up(self) -> None:
        if "row_sum" in (columns := self._columns_of("outbox")):
            return
        if columns:  # format 2 had an outbox only where one was asked for
            self._db.execute(_KEEP_ALL)
        self._db.execute(_TABLE)
        for column in _ADDED_IN_FORMAT_3:
            self._db.execute(f"ALTER TABLE outbox ADD COLUMN {column}")
        self._db.create_function("subject_in", 2, subject_in)
        self._db.create_function("checksum", 2, checksum)
        self._db.execute(
            "UPDATE outbox SET subject = subject_in(topic, value), row_sum = checksum(topic, value)"
        )

    def _columns_of(self, table: str) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM pragma_table_info(?)", [table])]

    def add(self, records: list[Record], now: float) -> None:
        """Within the state's transaction. Each record in the list gains its number."""
        for at, (topic, key, value, headers) in enumerate(records):
            if topic == "monitor-requests":  # answered within the call, or else they time out
                continue
            if topic == "receipts" and not (self._keeps_receipts or self.reader or _is_of_a_command(value)):
                continue
            self.last_number += 1
            row = (self.last_number, now, topic, key, value, dict(headers).get("traceparent"))
            more = (subject_in(topic, value), self.reader, checksum(topic, value))
            self._db.execute("INSERT INTO outbox VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?)", row + more)
            records[at] = self._record(self.last_number, topic, key, value, headers)
            if subject := erased_subject(records[at]):
                self._erase(subject)

    def pending(self, topics: Collection[str] | None, limit: int, after: int = 0) -> list[Record]:
        """A `limit` of -1 is none. The endings that are acknowledged cost it nothing."""
        if topics is None:
            topics = (*_WITH_PROPOSAL, "receipts", "alerts", "dead-letter")
        if not (topics := set(topics)):
            return []
        query = " UNION ALL ".join([_PENDING_ON] * len(topics))
        return self._read(
            f"{query} ORDER BY seq LIMIT ?", [*(x for it in topics for x in (it, after)), limit]
        )

    def pending_for_reader(self) -> list[Record]:
        return self._read(f"{_RECORDS} WHERE reader = ? AND NOT is_taken ORDER BY seq", [self.reader])

    @property
    def has_executor(self) -> bool:
        return bool(self._columns_of("outbox_has_executor"))

    def contents(self) -> Iterator[Kept]:
        """All that it has, in order."""
        query = "SELECT seq, time, is_taken FROM outbox WHERE seq > ? ORDER BY seq LIMIT 100"
        after = 0
        while rows := self._db.execute(query, [after]).fetchall():
            records = self._read(f"{_RECORDS} WHERE seq > ? AND seq <= ? ORDER BY seq", [after, rows[-1][0]])
            for (after, time, is_taken), record in zip(rows, records, strict=True):
                headers = [it for it in record.headers if it[0] != HEADER]
                yield Kept(Record(*record[:3], headers), after, time, bool(is_taken))

    def acknowledge_releases(self) -> None:
        with self._store.transaction() as db:
            db.execute("UPDATE outbox SET is_taken = 1 WHERE topic = 'answer'")

    def start_executor(self, start: float | None) -> str | None:
        """Settles once which releases are an executor's. If that needs a `start`, it names an earlier one.

        The application may have run those of an earlier opening by itself, and had no need to say so.
        """
        with self._store.transaction() as db:
            if self.has_executor:
                return None
            waiting = "NOT is_taken AND topic = 'answer'"
            if start is not None:
                db.execute(f"UPDATE outbox SET is_taken = 1 WHERE {waiting} AND time < ?", [start])
            elif not self.keeps_all:
                query = f"SELECT value FROM outbox WHERE {waiting} AND seq <= ?"
                for (value,) in db.execute(query, [self._last_before_opening]):
                    if GUARDED not in (release := read_trusted(value))["proposal"].get("metadata", ()):
                        return str(release["decision_id"])
            db.execute(_NOTE_EXECUTOR)
        return None

    def acknowledge(self, records: Iterable[Record]) -> None:
        with self._store.transaction() as db:
            for record in records:
                is_kept = record.topic in ENDINGS
                change = "UPDATE outbox SET is_taken = 1" if is_kept else "DELETE FROM outbox"
                db.execute(f"{change} WHERE seq = ?", [number_of(record)])

    def drop_through(self, number: int) -> None:
        with self._store.transaction() as db:
            db.execute("DELETE FROM outbox WHERE seq <= ?", [number])

    def drop_topics(self, topics: Collection[str]) -> None:
        with self._store.transaction() as db:
            query = "DELETE FROM outbox WHERE NOT is_taken AND topic = ? AND reader IS NULL"
            db.executemany(query, [(it,) for it in topics])

    def ending(self, agent: str, proposal_id: str | int) -> Record | None:
        query = f"{_RECORDS} WHERE key = ? AND topic IN ('answer', 'declined') ORDER BY seq DESC"
        found = self._read(query, [str(proposal_id).encode()])
        return next((it for it in found if read_trusted(it.value)["agent"] == agent), None)

    def expire(
        self, content_before: float, all_before: float, is_open: Callable[[str, str | int], bool | None]
    ) -> None:
        """What nobody has promised to acknowledge keeps its content no longer than the state does."""
        with self._store.transaction() as db:
            query = "DELETE FROM outbox WHERE is_taken = ? AND time < ?"
            db.executemany(query, [(1, content_before), (0, all_before)])
            if self.keeps_all:
                return
            old = "outbox WHERE is_taken = 0 AND time < ?"
            kept = (*_REQUESTS, "receipts", "alerts", *["answer"] * self.has_executor)
            db.execute(f"DELETE FROM {old} AND topic NOT IN {kept}", [content_before])
            requests = db.execute(f"SELECT seq, value FROM {old} AND topic IN {_REQUESTS}", [content_before])
            named = ((seq, read_trusted(value)) for seq, value in requests)
            ended = [(seq,) for seq, it in named if not is_open(it["agent"], it["proposal_id"])]
            db.executemany("DELETE FROM outbox WHERE seq = ?", ended)

    def _read(self, query: str, arguments: Sequence[Any]) -> list[Record]:
        with self._store.transaction() as db:
            rows = db.execute(query, arguments).fetchall()
        for _, topic, _, value, _, row_sum in rows:
            if not (type(topic) is str and type(value) is bytes and checksum(topic, value) == row_sum):
                raise self._store.damaged("a record in the outbox does not match its checksum")
        return [
            self._record(seq, topic, key, value, (("traceparent", trace),) if trace else ())
            for seq, topic, key, value, trace, _ in rows
        ]

    def _record(self, seq: int, topic: str, key: bytes, value: bytes, headers: Headers) -> Record:
        record = _Stored(topic, key, value, [*headers, (HEADER, b"%d" % seq)] if self.keeps_all else headers)
        record.number = seq
        return record

    def _erase(self, subject: str) -> None:
        changes, cases = [], set[tuple[str, str]]()
        for seq, topic, fields in self._rows("subject = ?", subject):
            cases.add((fields["agent"], str(fields["proposal_id"])))
            cases.add((fields["agent"], DecisionId.split(fields["decision_id"]).ref))
            changes.append((seq, topic, emptied(fields) if topic in ENDINGS else b"", topic != "declined"))
        for seq, topic, letter in self._rows("NOT is_taken AND topic = ?", "dead-letter"):
            if _is_about(base64.b64decode(letter.pop("value_base64", "")), subject, cases):
                changes.append((seq, topic, encode(letter | {"error": "erased"}), False))
        self._db.executemany(
            "UPDATE outbox SET value = ?, row_sum = ?, is_taken = is_taken OR ?, subject = NULL "
            "WHERE seq = ?",
            [
                (value, checksum(topic, value), is_taken, seq)
                for seq, topic, value, is_taken in changes
                if value
            ],
        )
        self._db.executemany("DELETE FROM outbox WHERE seq = ?", [it[:1] for it in changes if not it[2]])

    def _rows(self, condition: str, value: str) -> Iterable[tuple[int, str, dict[str, Any]]]:
        found = self._db.execute(f"SELECT seq, topic, value FROM outbox WHERE {condition}", [value])
        return ((seq, topic, read_trusted(it)) for seq, topic, it in found)


def _is_of_a_command(receipt: bytes) -> bool:
    """An operator's, which an agent's cancellation or start is not."""
    return _read_command(receipt).command not in (None, "cancel", "start")


def subject_in(topic: str, value: bytes) -> str | None:
    has_one = topic in _WITH_PROPOSAL and b'"subject":' in value
    subject = _read_content(value).proposal.subject if has_one else None
    return None if subject is None else subject_digest(subject)


def _is_about(refused: bytes, subject: str, cases: set[tuple[str, str]]) -> bool:
    """A refused message may be cut short or have misspelt fields, so the name counts wherever it is."""
    sent = fields_of(refused)
    sent = sent["data"] if isinstance(sent.get("data"), dict) else sent  # a CloudEvent
    about = DecisionId.split(str(sent.get("decision_id", ""))).ref or str(sent.get("proposal_id"))
    if (str(sent.get("agent")), about) in cases:
        return True
    text = refused.replace(b"\0", b"").decode(errors="replace")
    names = {*_WORD.findall(text), *(double or single for double, single in _QUOTED.findall(text))}
    for name in [it for it in names if "\\" in it]:
        with suppress(ValueError):
            names.add(msgspec.json.decode(f'"{name}"'))
    return any(subject_digest(it) == subject for it in names)
