"""How each of the gate's records changes the index's tables.

Topics arrive in any order, but one agent's receipts do not. So receipts alone say what is open, and the
routes' topics only supply the content. Each receipt passes once through `_take_receipt`.
"""

import math
import time
from collections.abc import Iterable, Mapping
from sqlite3 import Connection

from gate.messages.fields import read_instant
from gate.messages.ids import DecisionId, ref_of
from gate.messages.inputs import AWAITED_UNTIL, GUARDED
from gate.messages.jsontext import encode, read_trusted
from gate.messages.receipts import ENDINGS, ROUTES
from gate.messages.record import MOVED, UNEDITED, Record
from gate.monitors.provenance import values_in
from gate.view.packing import Json, pack, read
from gate.view.retention import erase, wipe

ID_PREFIX = "console-"
"""Of the messages that the pages send. Their dead letters are kept, for the person who looks one up."""
START = "start answer"
"""The key of a lease whose holder is the time from which releases are for the executors over HTTP."""
DUE_SOON_SECONDS = 15 * 60

_SUMMARY_CHARACTERS = 140
_SEARCHED_CHARACTERS = 4_000


def take(db: Connection, record: Record) -> None:
    topic, value = record.topic, read_trusted(record.value)
    if topic == "receipts":
        if moved := dict(record.headers).get(MOVED):  # or executors that began meanwhile would skip it
            value["time"] = read_instant(float(moved))
        _take_receipt(db, value, record.value)
    elif topic in ROUTES:
        _take_version(db, value, record.value, dict(record.headers).get(UNEDITED))
    elif topic == "audit":
        _take_audit(db, value, record.value)
    elif topic == "alerts":
        db.execute("INSERT INTO alerts VALUES (NULL, ?, ?)", (float(value["time"]), pack(record.value)))
    elif topic == "leases":
        _take_lease(db, value)
    elif topic == "proposals" and "cancels" not in value and isinstance(value["agent"], str):
        case = case_seq(db, value["agent"], value["id"])
        db.execute("UPDATE cases SET submitted = ? WHERE case_seq = ?", (time.time(), case))
        if until := dict(record.headers).get(AWAITED_UNTIL):
            lease = caller_key(value["agent"], value["id"]), value["agent"], read_instant(float(until))
            db.execute("REPLACE INTO leases VALUES (?, ?, ?)", lease)
    elif topic == "dead-letter" and value["topic"] == "proposals":
        db.execute(
            "UPDATE cases SET submitted = NULL WHERE ref = ?", [ref(value.get("agent"), value.get("id"))]
        )
    elif topic == "dead-letter" and str(value.get("id")).startswith(ID_PREFIX):
        refusal = {name: value.get(name) for name in ("id", "agent", "topic", "error", "time")}
        keep_receipt(db, None, refusal | {"kind": "refused"}, encode(refusal | {"kind": "refused"}))


def reconcile(db: Connection, listing: Iterable[Record]) -> None:
    """Make the open work that of a state's listing. Where the first records are known, they stay."""
    stale, lapses = dict(db.execute("SELECT case_seq, decision FROM work JOIN cases USING (case_seq)")), {}
    for record in listing:
        value = read_trusted(record.value)
        if value.get("command") == "erase":
            erase(db, value)
            continue
        case, decision = _case_of(db, value), value["decision_id"]
        if record.topic == "answer":
            if stale.get(case) == decision:
                del stale[case]
            db.execute(
                "UPDATE cases SET version = ?1, ending = ?1, is_released = 1, is_open = 0, subject = ?2, "
                "began = coalesce(began, 0), is_forgotten = NOT EXISTS (SELECT 1 "
                "FROM versions WHERE case_seq = ?3) "
                "WHERE case_seq = ?3 AND ending IS NOT ?1",
                (version_of(decision), value["subject"], case),
            )
        elif record.topic in ROUTES:
            lapses, version = value.pop("lapses", {}), (case, version_of(decision))
            # A state that was started afresh gives the same ids to other decisions.
            query = "SELECT 1 FROM versions WHERE case_seq = ? AND version = ? AND expires = ?"
            if not db.execute(query, (*version, read_instant(value["expires_at"]))).fetchall():
                stale.pop(case, None)
                db.execute("UPDATE cases SET is_forgotten = 0 WHERE case_seq = ?", [case])
                _take_version(db, value, encode(value))
        else:
            if stale.pop(case, None) != decision:
                take_decision(db, case, value, record.value)
            set_approvals(db, decision, lapses)
    for case, decision in stale.items():
        # It has ended unseen. Without an ending it would pass for a case in shadow mode.
        query = "SELECT version, route FROM versions WHERE case_seq = ? AND route IN ('answer', 'declined')"
        ending, route = db.execute(query, [case]).fetchone() or ("", None)
        db.execute(
            "UPDATE cases SET is_open = 0, ending = coalesce(ending, ?), is_released = is_released OR ? "
            "WHERE case_seq = ? AND decision = ?",
            (ending, route == "answer", case, decision),
        )
        db.execute("DELETE FROM work WHERE case_seq = ?", [case])


def ref(agent: str, proposal_id: str | int) -> bytes:
    return bytes.fromhex(ref_of(agent, proposal_id))


def version_of(decision_id: str) -> str:
    _, draft, step = DecisionId.parse(decision_id)
    return f"{draft}-{step}"


def case_seq(db: Connection, agent: str, proposal_id: str | int) -> int:
    """Of the case's row, which the first record about it makes."""
    key = ref(agent, proposal_id)
    if row := db.execute("SELECT case_seq FROM cases WHERE ref = ?", [key]).fetchone():
        return int(row[0])
    query = "INSERT INTO cases (ref, agent, proposal, time) VALUES (?, ?, ?, ?)"
    return db.execute(query, (key, agent, str(proposal_id), time.time())).lastrowid or 0


def caller_key(agent: str, proposal_id: str | int) -> str:
    """Of the lease that a guarded call's proposer holds for as long as it waits."""
    return f"caller {ref_of(agent, proposal_id)}"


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


def _case_of(db: Connection, record: Json) -> int:
    return case_seq(db, record["agent"], record["proposal_id"])


def _take_receipt(db: Connection, receipt: Json, raw: bytes) -> None:
    kind = receipt["kind"]
    case = _case_of(db, receipt) if "proposal_id" in receipt else None
    if case is None:
        if receipt.get("command") == "erase":
            erase(db, receipt)
    elif kind == "decision":
        take_decision(db, case, receipt, raw)
    elif kind == "effect" and receipt["status"] == "unknown":  # a question about it stays open
        db.execute("DELETE FROM work WHERE case_seq = ? AND route = 'answer'", [case])
    elif kind == "effect":
        db.execute("DELETE FROM work WHERE case_seq = ?", [case])
        db.execute("UPDATE cases SET is_open = 0 WHERE case_seq = ?", [case])
    elif kind == "review" and receipt.get("approvals"):
        query = "SELECT reviewer, until FROM approvals WHERE decision = ? AND reviewer != ? ORDER BY rowid"
        earlier = db.execute(query, (receipt["decision_id"], receipt["reviewer"])).fetchall()
        # The receipt counts those that still hold, and the oldest lapse first.
        holding = [*earlier, (receipt["reviewer"], receipt.get("lapses_at"))][-receipt["approvals"] :]
        set_approvals(db, receipt["decision_id"], dict(holding))
    elif kind == "outcome":
        _close_audit(db, case, receipt)
        if receipt["status"] in ("learned", "corrected") and receipt["correct"] is not None:
            db.execute("UPDATE cases SET is_right = ? WHERE case_seq = ?", (receipt["correct"], case))
    keep_receipt(db, case, receipt, raw)


def keep_receipt(db: Connection, case: int | None, receipt: Json, raw: bytes) -> None:
    row = case, str(receipt["id"]) if "id" in receipt else None, receipt["kind"], pack(raw)
    db.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?)", row)


def take_decision(db: Connection, case: int, receipt: Json, raw: bytes) -> None:
    decision, route, is_shadow = receipt["decision_id"], receipt["route"], bool(receipt.get("shadow"))
    version, is_ending = version_of(decision), route in ENDINGS and not is_shadow
    fields = {it: receipt.get(it) for it in ("thread", "subject", "action", "time", "p_correct")}
    fields |= {"case": case, "version": version, "is_open": not (is_ending or is_shadow)}
    fields |= {"ending": version if is_ending else None, "is_released": is_ending and route == "answer"}
    fields["is_first"] = DecisionId.parse(decision).step == 1  # an id may come again after the retention
    db.execute("DELETE FROM work WHERE case_seq = ?", [case])
    is_new = db.execute(
        "UPDATE cases SET (thread, subject, action, began, time, p, is_right, version, ending, is_released, "
        "is_open, is_forgotten) = (:thread, :subject, :action, :time, :time, :p_correct, NULL, :version, "
        ":ending, :is_released, :is_open, 0) WHERE case_seq = :case AND (:is_first OR version IS NULL)",
        fields,
    ).rowcount
    if not is_new:
        db.execute(
            "UPDATE cases SET time = :time, version = :version, ending = iif(is_released, ending, :ending), "
            "is_released = is_released OR :is_released, is_open = :is_open WHERE case_seq = :case",
            fields,
        )
    # Another partition may have told of the erasure first.
    query = "SELECT 1 FROM erasures WHERE subject = ? AND time > ?"
    if receipt["reason"] == "erased":
        wipe(db, [case], but=version)
    elif "subject" in receipt and db.execute(query, (receipt["subject"], receipt["time"])).fetchall():
        wipe(db, [case])
    elif is_shadow or route == "declined":
        return
    elif route != "answer":
        db.execute("INSERT INTO work VALUES (?, ?, NULL)", (case, route))
    elif not db.execute(
        "SELECT 1 FROM versions WHERE case_seq = ? AND version = ? AND is_guarded UNION ALL "
        "SELECT 1 FROM leases WHERE key = ? AND CAST(holder AS REAL) > ?",
        (case, version, START, receipt["time"]),
    ).fetchall():
        db.execute("INSERT INTO work VALUES (?, ?, ?)", (case, route, receipt.get("deadline")))
    if route == "human":
        risk = sum(claim["stake"] * (1 - claim["p"]) for claim in receipt["claims"])
        query = "INSERT INTO waiting SELECT case_seq, ?, ?, ?, ? FROM work WHERE case_seq = ?"
        db.execute(query, (version, decision, risk, raw, case))
        _enqueue(db, case)


def set_approvals(db: Connection, decision: str, lapses: Mapping[str, float | None]) -> None:
    db.execute("DELETE FROM approvals WHERE decision = ?", [decision])
    rows = [(decision, name, until or math.inf) for name, until in lapses.items()]
    db.executemany("INSERT INTO approvals VALUES (?, ?, ?)", rows)


def _take_lease(db: Connection, claim: Json) -> None:
    """Every reader of the log finds the same winner."""
    is_won = db.execute(
        "INSERT INTO leases VALUES (:key, :holder, :until) ON CONFLICT DO UPDATE "
        "SET holder = :holder, until = :until WHERE until <= :at OR holder = :holder OR :overrides",
        {"overrides": False} | claim,
    ).rowcount
    if is_won and claim["key"] == START:
        released = "SELECT time FROM cases WHERE case_seq = work.case_seq"
        db.execute(f"DELETE FROM work WHERE route = 'answer' AND ({released}) < ?", [float(claim["holder"])])


def _is_forgotten(db: Connection, case: int, record: Json) -> bool:
    """For content that comes late. With the digest of another draft, the id has been used again."""
    query = "SELECT decision FROM cases WHERE case_seq = ? AND is_forgotten AND version IS NOT NULL"
    draft = DecisionId.parse(record["decision_id"]).draft
    return any(DecisionId.parse(it).draft == draft for (it,) in db.execute(query, [case]))


def _take_version(db: Connection, decision: Json, raw: bytes, unedited: bytes | None = None) -> None:
    version, route, expires = version_of(decision["decision_id"]), decision["route"], decision["expires_at"]
    case = _case_of(db, decision)
    if decision["reason"] != "erased" and _is_forgotten(db, case, decision):
        return
    row = case, version, route, expires and read_instant(expires), is_guarded(decision), pack(raw)
    db.execute("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?)", row)
    if unedited and isinstance(read_trusted(unedited), dict):
        db.execute("REPLACE INTO drafts VALUES (?, ?)", (case, pack(unedited)))
    if route == "human":
        _enqueue(db, case)
    elif route == "answer" and is_guarded(decision):
        db.execute("DELETE FROM work WHERE case_seq = ? AND route = 'answer'", [case])


def _enqueue(db: Connection, case: int) -> None:
    query = "SELECT risk, receipt, expires, value FROM waiting JOIN versions USING (case_seq, version)"
    for risk, raw_receipt, expires, value in db.execute(f"{query} WHERE case_seq = ?", [case]).fetchall():
        receipt, decision = read_trusted(raw_receipt), read(value)
        proposal = decision["proposal"]
        parts = [
            proposal.get(it) for it in ("id", "thread", "subject", "text", "action", "claims", "conversation")
        ]
        words = " ".join(value for _, value in values_in(parts))[:_SEARCHED_CHARACTERS].casefold()
        facets = receipt["agent"], receipt.get("action", ""), receipt["reason"], receipt["family"]
        warn_at = expires - min(DUE_SOON_SECONDS, (expires - receipt["time"]) / 4)
        row = (receipt["decision_id"], *facets, -risk, expires, warn_at, summary(decision), words)
        db.execute("INSERT OR IGNORE INTO queue VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?)", row)


def _take_audit(db: Connection, request: Json, raw: bytes) -> None:
    if _is_forgotten(db, case := _case_of(db, request), request):
        return
    row = case, request["decision_id"], "draft" in request, summary(request), pack(raw)
    db.execute("INSERT OR IGNORE INTO audits VALUES (NULL, ?, ?, ?, ?, ?)", row)
    query = "SELECT value FROM receipts WHERE case_seq = ? AND kind = 'outcome'"
    for (outcome,) in db.execute(query, [case]).fetchall():
        _close_audit(db, case, read(outcome))


def _close_audit(db: Connection, case: int, outcome: Json) -> None:
    """A complaint is no label, and a reviewer who saw only a revision has not judged the draft."""
    if outcome["source"] == "audit" or (outcome["source"] == "review" and outcome["correct"] is not None):
        db.execute("DELETE FROM audits WHERE case_seq = ?", [case])
