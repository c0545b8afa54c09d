"""How each of the gate's records changes the index's tables.

Topics arrive in any order, but one agent's receipts do not. So receipts alone say what is open, and the
routes' topics only supply the content.
"""

import math
import time
from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import Any

from gate.messages.fields import read_instant
from gate.messages.ids import ref_of
from gate.messages.inputs import AWAITED_UNTIL, GUARDED
from gate.messages.jsontext import encode, read_trusted
from gate.messages.receipts import ENDINGS, ROUTES
from gate.messages.record import Record
from gate.monitors.provenance import values_in
from gate.store.wiping import ask_for_wipe

Json = dict[str, Any]
CaseKey = tuple[str, str]

ID_PREFIX = "console-"
START = "start answer"
"""The key of a lease whose holder is the time from which releases are for the executors over HTTP."""
DUE_SOON_SECONDS = 15 * 60
OF_CASE = "WHERE agent = ? AND proposal = ?"

_SUMMARY_CHARACTERS = 140
_SEARCHED_CHARACTERS = 4_000


def reconcile(db: Connection, listing: Iterable[Record]) -> None:
    """Make the open work that of the listing. Where the first records are known, they stay."""
    listed: dict[str, Json] = {}
    gone = {decision: case for decision, *case in db.execute("SELECT decision, agent, proposal FROM work")}
    for record in listing:
        value = read_trusted(record.value)
        gone.pop(value.get("decision_id"), None)
        if value.get("command") == "erase":
            erase(db, value)
        elif record.topic == "answer":
            continue
        elif record.topic in ROUTES:
            decision = value["decision_id"]
            listed[decision] = value.pop("lapses", {})
            # A state that was started afresh gives the same ids to other decisions.
            query = "DELETE FROM versions WHERE decision = ? AND expires != ?"
            if db.execute(query, (decision, read_instant(value["expires_at"]))).rowcount:
                db.execute(f"DELETE FROM work {OF_CASE}", _key(value))
            if not db.execute("SELECT 1 FROM versions WHERE decision = ?", [decision]).fetchall():
                db.execute(f"UPDATE cases SET is_forgotten = 0 {OF_CASE}", _key(value))
                _add_version(db, value, encode(value))
        else:
            query = f"SELECT 1 FROM work {OF_CASE} AND decision = ?"
            if not db.execute(query, (*_key(value), value["decision_id"])).fetchall():
                _add_decision(db, value, record.value)
            set_approvals(db, value["decision_id"], listed.get(value["decision_id"], {}))
    stale = [(*case, decision) for decision, case in gone.items()]
    db.executemany(f"UPDATE cases SET is_open = 0 {OF_CASE} AND decision = ?", stale)
    for table in ("waiting", "work"):
        db.executemany(f"DELETE FROM {table} {OF_CASE} AND decision = ?", stale)


def add(db: Connection, record: Record, value: Json) -> None:
    topic = record.topic
    if topic == "receipts":
        _add_receipt(db, value, record.value)
    elif topic in ROUTES:
        _add_version(db, value, record.value)
    elif topic == "audit":
        _add_audit(db, value, record.value)
    elif topic == "alerts":
        db.execute("INSERT INTO alerts VALUES (NULL, ?, ?)", (float(value["time"]), record.value))
    elif topic == "leases":
        _add_lease(db, value)
    elif topic == "proposals" and "cancels" not in value and isinstance(value["agent"], str):
        db.execute("REPLACE INTO submitted VALUES (?, ?, ?)", (value["agent"], str(value["id"]), time.time()))
        if until := dict(record.headers).get(AWAITED_UNTIL):
            lease = caller_key(value["agent"], value["id"]), value["agent"], read_instant(float(until))
            db.execute("REPLACE INTO leases VALUES (?, ?, ?)", lease)
    elif topic == "dead-letter" and value["topic"] == "proposals":
        db.execute(f"DELETE FROM submitted {OF_CASE}", (value.get("agent"), str(value.get("id"))))
    elif topic == "dead-letter" and str(value.get("id")).startswith(ID_PREFIX):
        refusal = {name: value.get(name) for name in ("id", "agent", "topic", "error", "time")}
        _keep_receipt(db, refusal | {"kind": "refused"}, encode(refusal | {"kind": "refused"}))


def note_case(db: Connection, receipt: Json) -> None:
    decision = receipt["decision_id"]
    fields = {it: receipt.get(it) for it in ("agent", "thread", "subject", "action", "time", "p_correct")}
    fields |= {"proposal": str(receipt["proposal_id"]), "decision": decision}
    fields["ending"] = decision if receipt["route"] in ENDINGS and not receipt.get("shadow") else None
    fields["is_open"] = not (fields["ending"] or receipt.get("shadow"))
    if decision.endswith("-1"):  # an id may come again after the retention
        db.execute(f"DELETE FROM cases {OF_CASE}", _key(receipt))
    db.execute(
        "INSERT INTO cases VALUES (:agent, :proposal, :thread, :subject, :action, :time, :time, "
        ":p_correct, NULL, :decision, :ending, :is_open, 0) ON CONFLICT DO UPDATE SET time = :time, "
        "decision = :decision, ending = coalesce(ending, :ending), is_open = :is_open",
        fields,
    )


def note_sequel(db: Connection, receipt: Json) -> None:
    """What an effect or a label says of its case."""
    kind, status = receipt["kind"], receipt.get("status")
    if kind == "effect" and status != "unknown":
        db.execute(f"UPDATE cases SET is_open = 0 {OF_CASE}", _key(receipt))
    elif kind == "outcome" and status in ("learned", "corrected") and receipt["correct"] is not None:
        db.execute(f"UPDATE cases SET is_right = ? {OF_CASE}", (receipt["correct"], *_key(receipt)))


def set_approvals(db: Connection, decision: str, lapses: Mapping[str, float | None]) -> None:
    db.execute("DELETE FROM approvals WHERE decision = ?", [decision])
    rows = [(decision, name, until or math.inf) for name, until in lapses.items()]
    db.executemany("INSERT INTO approvals VALUES (?, ?, ?)", rows)


def forget(db: Connection, cases: list[CaseKey], *, but: str | None = None) -> int:
    """Removes their content, and any that is yet to arrive. Returns how many rows had some."""
    db.executemany(f"UPDATE cases SET is_forgotten = 1 {OF_CASE}", cases)
    rows = [(*case, but) for case in cases]
    return sum(
        db.executemany(f"DELETE FROM {table} {OF_CASE} AND decision IS NOT ?", rows).rowcount
        for table in ("versions", "audits", "waiting", "work")
    )


def summary(record: Json) -> str:
    proposal = record["proposal"]
    action, claims = proposal.get("action"), proposal.get("claims", [])
    text = proposal.get("text") or " ".join(claim.get("text", "") for claim in claims)
    if action:
        parts = [str(action[it]) for it in ("resource", "amount") if it in action]
        parts = parts or [value[:_SUMMARY_CHARACTERS] for _, value in values_in(action.get("arguments"))]
        text = " ".join([action["name"], *parts[:5]])
    return text if len(text) <= _SUMMARY_CHARACTERS else text[:_SUMMARY_CHARACTERS] + "…"


def is_guarded(decision: Json) -> bool:
    return GUARDED in decision["proposal"].get("metadata", ())


def caller_key(agent: str, proposal_id: str | int) -> str:
    """Of the lease that a guarded call's proposer holds for as long as it waits."""
    return f"caller {ref_of(agent, proposal_id)}"


def _add_lease(db: Connection, claim: Json) -> None:
    """Every reader of the log finds the same winner."""
    is_won = db.execute(
        "INSERT INTO leases VALUES (:key, :holder, :until) ON CONFLICT DO UPDATE "
        "SET holder = :holder, until = :until WHERE until <= :at OR holder = :holder OR :overrides",
        {"overrides": False} | claim,
    ).rowcount
    if is_won and claim["key"] == START:
        began = "SELECT time FROM cases c WHERE (c.agent, c.proposal) = (work.agent, work.proposal)"
        db.execute(f"DELETE FROM work WHERE route = 'answer' AND ({began}) < ?", [float(claim["holder"])])


def _is_for_executors(db: Connection, receipt: Json) -> bool:
    return not db.execute(
        "SELECT 1 FROM versions WHERE decision = ? AND is_guarded UNION ALL "
        "SELECT 1 FROM leases WHERE key = ? AND CAST(holder AS REAL) > ?",
        (receipt["decision_id"], START, receipt["time"]),
    ).fetchall()


def _key(record: Json) -> CaseKey:
    return record["agent"], str(record["proposal_id"])


def _add_receipt(db: Connection, receipt: Json, raw: bytes) -> None:
    kind = receipt["kind"]
    if kind == "decision":
        _add_decision(db, receipt, raw)
    elif kind == "effect":
        is_settled = receipt["status"] != "unknown"  # or else its question stays open
        db.execute(f"DELETE FROM work {OF_CASE} AND (? OR route = 'answer')", (*_key(receipt), is_settled))
        if is_settled:
            db.execute(f"DELETE FROM waiting {OF_CASE}", _key(receipt))
    elif kind == "review" and receipt.get("approvals"):
        query = "SELECT reviewer, until FROM approvals WHERE decision = ? AND reviewer != ? ORDER BY rowid"
        earlier = db.execute(query, (receipt["decision_id"], receipt["reviewer"])).fetchall()
        # The receipt counts those that still hold, and the oldest lapse first.
        holding = [*earlier, (receipt["reviewer"], receipt.get("lapses_at"))][-receipt["approvals"] :]
        set_approvals(db, receipt["decision_id"], dict(holding))
    elif kind == "outcome":
        _close_audit(db, receipt)
    elif receipt.get("command") == "erase":
        erase(db, receipt)
    note_sequel(db, receipt)
    _keep_receipt(db, receipt, raw)


def _add_decision(db: Connection, receipt: Json, raw: bytes) -> None:
    case, decision, route = _key(receipt), receipt["decision_id"], receipt["route"]
    note_case(db, receipt)
    for table in ("waiting", "work"):
        db.execute(f"DELETE FROM {table} {OF_CASE}", case)
    # Another partition may have told of the erasure first.
    query = "SELECT 1 FROM erasures WHERE subject = ? AND time > ?"
    if receipt["reason"] == "erased":
        _wipe(db, [case], but=decision)
    elif "subject" in receipt and db.execute(query, (receipt["subject"], receipt["time"])).fetchall():
        _wipe(db, [case])
    elif route != "declined" and not receipt.get("shadow"):
        if route != "answer" or _is_for_executors(db, receipt):
            db.execute("INSERT INTO work VALUES (?, ?, ?, ?)", (*case, decision, route))
        if route == "human":
            risk = sum(claim["stake"] * (1 - claim["p"]) for claim in receipt["claims"])
            db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, NULL)", (*case, decision, risk, raw))
            _enqueue(db, decision)


def erase(db: Connection, receipt: Json) -> None:
    erasure = receipt["subject"], receipt["time"]
    query = "INSERT INTO erasures VALUES (?1, ?2) ON CONFLICT DO UPDATE SET time = ?2 WHERE time < ?2"
    if db.execute(query, erasure).rowcount:
        ask_for_wipe(db)  # what had passed its retention may still lie on the disk
    query = "SELECT agent, proposal FROM cases WHERE subject = ? AND began <= ? AND NOT is_forgotten"
    _wipe(db, db.execute(query, erasure).fetchall())


def _wipe(db: Connection, cases: list[CaseKey], *, but: str | None = None) -> None:
    if forget(db, cases, but=but) > 0:
        ask_for_wipe(db)


def _keep_receipt(db: Connection, receipt: Json, raw: bytes) -> None:
    proposal, message = (str(receipt[it]) if it in receipt else None for it in ("proposal_id", "id"))
    row = (receipt.get("agent"), proposal, receipt.get("decision_id"), message, receipt["kind"], raw)
    db.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def _is_forgotten(db: Connection, record: Json) -> bool:
    """For content that comes late. With the digest of another draft, the id has been used again."""
    query = f"SELECT decision FROM cases {OF_CASE} AND is_forgotten"
    draft = record["decision_id"].rpartition("-")[0]
    return any(it.startswith(draft) for (it,) in db.execute(query, _key(record)))


def _add_version(db: Connection, decision: Json, raw: bytes) -> None:
    id, expires = decision["decision_id"], decision["expires_at"]
    if decision["reason"] != "erased" and _is_forgotten(db, decision):
        return
    row = (id, *_key(decision), time.time(), expires and read_instant(expires), is_guarded(decision), raw)
    db.execute("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    if decision["route"] == "human":
        _enqueue(db, id)
    elif decision["route"] == "answer" and is_guarded(decision):
        db.execute(f"DELETE FROM work {OF_CASE} AND route = 'answer'", _key(decision))


def _enqueue(db: Connection, id: str) -> None:
    query = (
        "SELECT risk, receipt, expires, value FROM waiting JOIN versions USING (decision) WHERE decision = ?"
    )
    for risk, raw_receipt, expires, raw in db.execute(query, [id]).fetchall():
        receipt, decision = read_trusted(raw_receipt), read_trusted(raw)
        proposal = decision["proposal"]
        parts = [
            proposal.get(it) for it in ("id", "thread", "subject", "text", "action", "claims", "conversation")
        ]
        words = " ".join(value for _, value in values_in(parts))[:_SEARCHED_CHARACTERS].casefold()
        facets = receipt["agent"], receipt.get("action", ""), receipt["reason"], receipt["family"]
        warn_at = expires - min(DUE_SOON_SECONDS, (expires - receipt["time"]) / 4)
        row = (id, *facets, -risk, expires, warn_at, summary(decision), words)
        db.execute("INSERT OR IGNORE INTO queue VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?)", row)


def _add_audit(db: Connection, request: Json, raw: bytes) -> None:
    if _is_forgotten(db, request):
        return
    row = (*_key(request), request["decision_id"], "draft" in request, summary(request), raw)
    db.execute("INSERT OR IGNORE INTO audits VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
    for (outcome,) in db.execute(
        f"SELECT value FROM receipts {OF_CASE} AND kind = 'outcome'", _key(request)
    ).fetchall():
        _close_audit(db, read_trusted(outcome))


def _close_audit(db: Connection, outcome: Json) -> None:
    """A complaint is no label, and a reviewer who saw only a revision has not judged the draft."""
    if outcome["source"] == "audit" or (outcome["source"] == "review" and outcome["correct"] is not None):
        db.execute(f"DELETE FROM audits {OF_CASE}", _key(outcome))
