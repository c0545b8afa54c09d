"""What the console knows, built from the gate's records. It is on disk, so a long queue costs no memory.

Topics arrive in any order, but one agent's receipts do not. So receipts alone say what is open, and `human`
only supplies the content.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gate.console.errors import ConsoleError
from gate.messages.fields import read_instant
from gate.messages.jsontext import encode, read_trusted
from gate.messages.record import Record

Json = dict[str, Any]

TOPICS = ("human", "audit", "alerts", "dead-letter", "receipts")
"""Receipts come last, so that on a replay they find what they close."""
ID_PREFIX = "console-"
PAGE_ROWS = 50
DUE_SOON_SECONDS = 15 * 60
MOST_ROWS = {"receipts": 200_000, "audits": 10_000, "alerts": 1_000}

_SUMMARY_CHARACTERS = 140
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
                        self._add(record, read_trusted(record.value))
                    except (ValueError, LookupError, TypeError, AttributeError, sqlite3.ProgrammingError):
                        _log.warning("skipped a record on %s that the gate did not write", record.topic)
            if position:
                db.execute("REPLACE INTO positions VALUES (?, ?, ?)", position)
            if time.monotonic() > self._pruned_at + _PRUNE_SECONDS:
                self._prune()

    def reconcile(self, listing: Iterable[Record]) -> None:
        """Make the open reviews those of the listing. Where the first records are known, they stay."""
        with self._writing() as db:
            listed = set()
            for record in listing:
                value = read_trusted(record.value)
                decision = value["decision_id"]
                listed.add(decision)
                if record.topic == "human":
                    # A state that was started afresh gives the same ids to other decisions.
                    query = "DELETE FROM contents WHERE decision = ? AND expires != ?"
                    if db.execute(query, (decision, read_instant(value["expires_at"]))).rowcount:
                        db.execute("DELETE FROM waiting WHERE decision = ?", [decision])
                    self._keep_content(value, record.value)
                elif not db.execute(
                    "UPDATE waiting SET approved = ? WHERE decision = ?",
                    (encode(value.get("approved_by", [])), decision),
                ).rowcount:
                    self._open(value, record.value)
            for table in ("waiting", "contents"):
                gone = [row for row in db.execute(f"SELECT decision FROM {table}") if row[0] not in listed]
                db.executemany(f"DELETE FROM {table} WHERE decision = ?", gone)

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

    def _add(self, record: Record, value: Json) -> None:
        if record.topic == "receipts":
            self._add_receipt(value, record.value)
        elif record.topic == "human":
            is_closed = self._db.execute(
                "SELECT 1 FROM receipts WHERE decision = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM waiting WHERE decision = ?1)",
                [value["decision_id"]],
            ).fetchone()
            if not is_closed:
                self._keep_content(value, record.value)
        elif record.topic == "audit":
            self._add_audit(value, record.value)
        elif record.topic == "alerts":
            self._db.execute("INSERT INTO alerts VALUES (NULL, ?, ?)", (float(value["time"]), record.value))
        elif str(value.get("id")).startswith(ID_PREFIX):
            refusal = {name: value.get(name) for name in ("id", "agent", "topic", "error", "time")}
            self._keep_receipt(refusal | {"kind": "refused"}, encode(refusal | {"kind": "refused"}))

    def _add_receipt(self, receipt: Json, raw: bytes) -> None:
        db, kind = self._db, receipt["kind"]
        case = (receipt.get("agent"), str(receipt.get("proposal_id")))
        # An effect that is still unknown leaves its question open.
        if kind == "decision" or (kind == "effect" and receipt["status"] != "unknown"):
            query = "DELETE FROM waiting WHERE agent = ? AND proposal = ? RETURNING decision"
            db.executemany("DELETE FROM contents WHERE decision = ?", db.execute(query, case).fetchall())
        if kind == "decision" and receipt["route"] == "human" and not receipt.get("shadow"):
            self._open(receipt, raw)
        elif kind == "review" and receipt.get("approvals"):
            query = "SELECT approved FROM waiting WHERE decision = ?"
            for (approved,) in db.execute(query, [receipt["decision_id"]]).fetchall():
                names = [it for it in read_trusted(approved) if it != receipt["reviewer"]]
                # The receipt counts those that still hold, and the oldest lapse first.
                names = [*names, receipt["reviewer"]][-receipt["approvals"] :]
                query = "UPDATE waiting SET approved = ? WHERE decision = ?"
                db.execute(query, (encode(names), receipt["decision_id"]))
        elif kind == "outcome":
            self._close_audit(receipt)
        self._keep_receipt(receipt, raw)

    def _keep_receipt(self, receipt: Json, raw: bytes) -> None:
        proposal, message = (str(receipt[it]) if it in receipt else None for it in ("proposal_id", "id"))
        row = (receipt.get("agent"), proposal, receipt.get("decision_id"), message, receipt["kind"], raw)
        self._db.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    def _open(self, receipt: Json, raw: bytes) -> None:
        risk = sum(claim["stake"] * (1 - claim["p"]) for claim in receipt["claims"])
        case = (receipt["agent"], str(receipt["proposal_id"]), receipt["decision_id"])
        approved = encode(receipt.get("approved_by", []))
        self._db.execute("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?)", (*case, risk, raw, approved))

    def _keep_content(self, decision: Json, raw: bytes) -> None:
        row = (decision["decision_id"], read_instant(decision["expires_at"]), _summary(decision), raw)
        self._db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?, ?)", row)

    def _add_audit(self, request: Json, raw: bytes) -> None:
        case = (request["agent"], str(request["proposal_id"]))
        row = (*case, request["decision_id"], "draft" in request, _summary(request), raw)
        self._db.execute("INSERT OR IGNORE INTO audits VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        query = "SELECT value FROM receipts WHERE agent = ? AND proposal = ? AND kind = 'outcome'"
        for (outcome,) in self._db.execute(query, case).fetchall():
            self._close_audit(read_trusted(outcome))

    def _close_audit(self, outcome: Json) -> None:
        """A complaint is no label, and a reviewer who saw only a revision has not judged the draft."""
        if outcome["source"] == "audit" or (outcome["source"] == "review" and outcome["correct"] is not None):
            case = (outcome["agent"], str(outcome["proposal_id"]))
            self._db.execute("DELETE FROM audits WHERE agent = ? AND proposal = ?", case)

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


def _summary(record: Json) -> str:
    proposal = record["proposal"]
    action, claims = proposal.get("action"), proposal.get("claims", [])
    text = proposal.get("text") or " ".join(claim.get("text", "") for claim in claims)
    if action:
        text = " ".join(str(action[it]) for it in ("name", "resource", "amount") if it in action)
    return text if len(text) <= _SUMMARY_CHARACTERS else text[:_SUMMARY_CHARACTERS] + "…"
