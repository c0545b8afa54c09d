"""How each of the gate's records changes the index's tables.

Topics arrive in any order, but one agent's receipts do not. So receipts alone say what is open, and `human`
only supplies the content.
"""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from gate.messages.fields import read_instant
from gate.messages.jsontext import encode, read_trusted
from gate.messages.record import Record

Json = dict[str, Any]

ID_PREFIX = "console-"
_SUMMARY_CHARACTERS = 140


def reconcile(db: Connection, listing: Iterable[Record]) -> None:
    """Make the open reviews those of the listing. Where the first records are known, they stay."""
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
            _keep_content(db, value, record.value)
        elif not db.execute(
            "UPDATE waiting SET approved = ? WHERE decision = ?",
            (encode(value.get("approved_by", [])), decision),
        ).rowcount:
            _open(db, value, record.value)
    for table in ("waiting", "contents"):
        gone = [row for row in db.execute(f"SELECT decision FROM {table}") if row[0] not in listed]
        db.executemany(f"DELETE FROM {table} WHERE decision = ?", gone)


def add(db: Connection, record: Record, value: Json) -> None:
    if record.topic == "receipts":
        _add_receipt(db, value, record.value)
    elif record.topic == "human":
        is_closed = db.execute(
            "SELECT 1 FROM receipts WHERE decision = ?1 "
            "AND NOT EXISTS (SELECT 1 FROM waiting WHERE decision = ?1)",
            [value["decision_id"]],
        ).fetchone()
        if not is_closed:
            _keep_content(db, value, record.value)
    elif record.topic == "audit":
        _add_audit(db, value, record.value)
    elif record.topic == "alerts":
        db.execute("INSERT INTO alerts VALUES (NULL, ?, ?)", (float(value["time"]), record.value))
    elif str(value.get("id")).startswith(ID_PREFIX):
        refusal = {name: value.get(name) for name in ("id", "agent", "topic", "error", "time")}
        _keep_receipt(db, refusal | {"kind": "refused"}, encode(refusal | {"kind": "refused"}))


def _add_receipt(db: Connection, receipt: Json, raw: bytes) -> None:
    kind = receipt["kind"]
    case = (receipt.get("agent"), str(receipt.get("proposal_id")))
    # An effect that is still unknown leaves its question open.
    if kind == "decision" or (kind == "effect" and receipt["status"] != "unknown"):
        query = "DELETE FROM waiting WHERE agent = ? AND proposal = ? RETURNING decision"
        db.executemany("DELETE FROM contents WHERE decision = ?", db.execute(query, case).fetchall())
    if kind == "decision" and receipt["route"] == "human" and not receipt.get("shadow"):
        _open(db, receipt, raw)
    elif kind == "review" and receipt.get("approvals"):
        query = "SELECT approved FROM waiting WHERE decision = ?"
        for (approved,) in db.execute(query, [receipt["decision_id"]]).fetchall():
            names = [it for it in read_trusted(approved) if it != receipt["reviewer"]]
            # The receipt counts those that still hold, and the oldest lapse first.
            names = [*names, receipt["reviewer"]][-receipt["approvals"] :]
            query = "UPDATE waiting SET approved = ? WHERE decision = ?"
            db.execute(query, (encode(names), receipt["decision_id"]))
    elif kind == "outcome":
        _close_audit(db, receipt)
    _keep_receipt(db, receipt, raw)


def _keep_receipt(db: Connection, receipt: Json, raw: bytes) -> None:
    proposal, message = (str(receipt[it]) if it in receipt else None for it in ("proposal_id", "id"))
    row = (receipt.get("agent"), proposal, receipt.get("decision_id"), message, receipt["kind"], raw)
    db.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def _open(db: Connection, receipt: Json, raw: bytes) -> None:
    risk = sum(claim["stake"] * (1 - claim["p"]) for claim in receipt["claims"])
    case = (receipt["agent"], str(receipt["proposal_id"]), receipt["decision_id"])
    approved = encode(receipt.get("approved_by", []))
    db.execute("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?)", (*case, risk, raw, approved))


def _keep_content(db: Connection, decision: Json, raw: bytes) -> None:
    row = (decision["decision_id"], read_instant(decision["expires_at"]), _summary(decision), raw)
    db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?, ?)", row)


def _add_audit(db: Connection, request: Json, raw: bytes) -> None:
    case = (request["agent"], str(request["proposal_id"]))
    row = (*case, request["decision_id"], "draft" in request, _summary(request), raw)
    db.execute("INSERT OR IGNORE INTO audits VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
    query = "SELECT value FROM receipts WHERE agent = ? AND proposal = ? AND kind = 'outcome'"
    for (outcome,) in db.execute(query, case).fetchall():
        _close_audit(db, read_trusted(outcome))


def _close_audit(db: Connection, outcome: Json) -> None:
    """A complaint is no label, and a reviewer who saw only a revision has not judged the draft."""
    if outcome["source"] == "audit" or (outcome["source"] == "review" and outcome["correct"] is not None):
        case = (outcome["agent"], str(outcome["proposal_id"]))
        db.execute("DELETE FROM audits WHERE agent = ? AND proposal = ?", case)


def _summary(record: Json) -> str:
    proposal = record["proposal"]
    action, claims = proposal.get("action"), proposal.get("claims", [])
    text = proposal.get("text") or " ".join(claim.get("text", "") for claim in claims)
    if action:
        text = " ".join(str(action[it]) for it in ("name", "resource", "amount") if it in action)
    return text if len(text) <= _SUMMARY_CHARACTERS else text[:_SUMMARY_CHARACTERS] + "…"
