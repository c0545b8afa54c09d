"""A gate's recent decisions, each with its action where that is at hand. They wait in a temporary file."""

import sqlite3
from collections.abc import Iterator
from math import inf
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from gate.evaluation.receipts import Entry, LoggedOutcome
from gate.messages.decode import decode
from gate.messages.ids import ref_of
from gate.messages.inputs import Proposal
from gate.messages.jsontext import digest_of, read_trusted
from gate.messages.receipts import ROUTES, ControlReceipt, DecisionReceipt, ReviewReceipt, Stamp
from gate.messages.record import Record
from gate.policy.fields import DAY

LEAD_IN_SECONDS = DAY
"""Decisions from this long before `since` are kept too, so that threads and budgets have begun."""

_REVISION = attrgetter("revision")
_TABLES = """
CREATE TABLE decisions (id, time, value, UNIQUE (id, time));
CREATE TABLE contents (key PRIMARY KEY, is_whole, value);
CREATE TABLE objections (ref PRIMARY KEY);
CREATE TABLE erasures (subject PRIMARY KEY, time);
"""


class _Routed(Struct):
    decision_id: str = ""
    proposal: msgspec.Raw = msgspec.Raw()


class _WithAction(Struct):
    action: msgspec.Raw = msgspec.Raw()


class Past:
    """Takes receipts and content in any order, provided that one agent's receipts are in theirs."""

    def __init__(self, since: float = -inf) -> None:
        self.since = since
        self.latest_policy: Stamp | None = None
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def add(self, entry: Entry) -> None:
        if isinstance(entry, DecisionReceipt | ControlReceipt):
            self.latest_policy = max(entry.policy, self.latest_policy or entry.policy, key=_REVISION)
        if isinstance(entry, DecisionReceipt) and entry.time >= self.since - LEAD_IN_SECONDS:
            row = entry.decision_id, entry.time, msgspec.json.encode(entry)
            self._db.execute("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)", row)
        elif isinstance(entry, ControlReceipt) and entry.subject:
            self._db.execute("REPLACE INTO erasures VALUES (?, ?)", (entry.subject, entry.time))
        elif ref := _objected_to(entry):
            self._db.execute("REPLACE INTO objections VALUES (?)", [ref])

    def add_content(self, record: Record) -> None:
        """A decision or a proposal. Raises ValueError."""
        if record.topic in ROUTES:
            try:
                routed = msgspec.json.decode(record.value, type=_Routed)
                if len(routed.proposal) and len(
                    msgspec.json.decode(routed.proposal, type=_WithAction).action
                ):
                    self._keep(routed.decision_id, False, bytes(routed.proposal))
            except (msgspec.MsgspecError, RecursionError) as error:
                raise ValueError(f"is not a valid record of {record.topic}: {error}") from None
        elif record.topic == "proposals":
            # Anyone may have written it, so it counts only under the digest that a receipt names.
            sent = decode(record.topic, record.value, record.headers)
            if isinstance(sent.message, Proposal) and sent.message.action:
                said = b',"conversation":%s' % sent.conversation if sent.conversation else b""
                self._keep(digest_of(sent.canonical), True, sent.canonical[:-1] + said + b"}")
        elif not record.topic:
            raise ValueError('is not a receipt, an outcome, an alert or a {"topic", "value"} line')

    def decisions(self) -> Iterator[tuple[DecisionReceipt, Proposal | None]]:
        for (value,) in self._db.execute("SELECT value FROM decisions ORDER BY rowid"):
            decision = msgspec.json.decode(value, type=DecisionReceipt)
            yield decision, self._proposal_of(decision) if decision.action is not None else None

    def was_objected_to(self, decision: DecisionReceipt) -> bool:
        """Whether anyone rejected or edited the proposal, or labelled it wrong."""
        return bool(
            self._row("1 FROM objections WHERE ref = ?", ref_of(decision.agent, decision.proposal_id))
        )

    def _proposal_of(self, decision: DecisionReceipt) -> Proposal | None:
        """None of an erased subject's, though a topic or a file may still have it."""
        if self._row("1 FROM erasures WHERE subject = ? AND time >= ?", decision.subject, decision.time):
            return None
        query = "value FROM contents WHERE key IN (?, ?) ORDER BY is_whole DESC"
        row = self._row(query, decision.digest, decision.decision_id)
        return Proposal.model_validate(read_trusted(row[0])) if row else None

    def _keep(self, key: str, is_whole: bool, proposal: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", (key, is_whole, proposal))

    def _row(self, query: str, *values: object) -> Any:
        return self._db.execute(f"SELECT {query}", values).fetchone()


def _objected_to(entry: Entry) -> str | None:
    if isinstance(entry, ReviewReceipt) and entry.verdict != "approve":
        return ref_of(entry.agent, entry.proposal_id)
    if isinstance(entry, LoggedOutcome) and entry.proposal_id is not None:
        labels = entry.correct, entry.final_correct, *(entry.claims or {}).values()
        return ref_of(entry.agent, entry.proposal_id) if False in labels else None
    return None
