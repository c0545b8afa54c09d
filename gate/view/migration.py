"""The step up from the indexes of formats 1 and 2, within the transaction that opens the file."""

import time
from sqlite3 import Connection

from gate.messages.jsontext import read_trusted
from gate.messages.record import Record
from gate.view import intake, schema
from gate.view.packing import pack

_KEPT_AS_THEY_ARE = (
    "positions",
    "approvals",
    "queue",
    "depths",
    "leases",
    "erasures",
    "told",
    "swept",
    "unwiped",
)
_OF_CASE = "JOIN cases ON ref = ref(old.agent, old.proposal)"
_FROM_2 = (
    "INSERT INTO cases (ref, agent, proposal, time, version, thread, subject, action, began, p, is_right, "
    "ending, is_open, is_forgotten) SELECT ref(agent, proposal), agent, proposal, "
    "time, version_of(decision), "
    "thread, subject, action, began, p, is_right, iif(ending IS NULL, NULL, version_of(ending)), is_open, "
    "is_forgotten FROM old_cases ORDER BY rowid",
    *(
        f"INSERT OR IGNORE INTO cases (ref, agent, proposal, time) SELECT ref(agent, proposal), agent, "
        f"proposal, now() FROM old_{table} WHERE proposal IS NOT NULL"
        for table in ("versions", "audits", "receipts", "submitted")
    ),
    "UPDATE cases SET submitted = old.time FROM old_submitted old WHERE ref = ref(old.agent, old.proposal)",
    "INSERT INTO versions SELECT case_seq, version_of(old.decision), route_in(value), expires, is_guarded, "
    f"pack(value) FROM old_versions old {_OF_CASE}",
    "INSERT INTO receipts SELECT seq, case_seq, message, kind, pack(value) "
    f"FROM old_receipts old LEFT {_OF_CASE} AND old.proposal IS NOT NULL",
    "UPDATE cases SET is_released = 1 WHERE (case_seq, ending) IN (SELECT case_seq, version FROM versions "
    "WHERE route = 'answer' UNION SELECT case_seq, version_of(old.decision) FROM "
    f"old_receipts old {_OF_CASE} "
    "WHERE kind = 'decision' AND route_in(value) = 'answer')",
    "INSERT INTO audits SELECT seq, case_seq, old.decision, is_revised, summary, "
    f"pack(value) FROM old_audits old {_OF_CASE}",
    "INSERT INTO work SELECT case_seq, old.route, iif(old.route = 'answer', expires, NULL) "
    f"FROM old_work old {_OF_CASE} LEFT JOIN versions USING (case_seq, version)",
    "INSERT INTO waiting SELECT case_seq, version, old.decision, risk, receipt FROM "
    f"old_waiting old {_OF_CASE}",
    # Executors that have been at work need not say where to start.
    f"INSERT OR IGNORE INTO leases SELECT '{intake.START}', '0', now() + 3600 FROM leases "
    "JOIN old_versions ON decision = substr(key, 1, length(key) - 2) WHERE "
    "route_in(value) = 'answer' LIMIT 1",
)


def step_up(db: Connection, stored_format: int) -> None:
    parts = db.execute("SELECT type, name FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY type = 'table'")
    old = []
    for kind, name in parts.fetchall():
        if kind != "table":
            db.execute(f"DROP {kind} {name}")
        elif name not in _KEPT_AS_THEY_ARE:
            db.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
            old.append(f"old_{name}")
    schema.create(db)
    db.create_function("pack", 1, pack)
    db.execute("INSERT INTO alerts SELECT seq, time, pack(value) FROM old_alerts")
    (_from_1 if stored_format < 2 else _from_2)(db)
    # Those formats kept only the latest receipts.
    for seq, value in db.execute("SELECT seq, value FROM old_receipts ORDER BY seq LIMIT 1").fetchall():
        db.execute("INSERT INTO tallied VALUES (1, 0, ?)", [read_trusted(value)["time"] if seq > 1 else 0])
    for name in old:
        db.execute(f"DROP TABLE {name}")


def _from_1(db: Connection) -> None:
    """It holds little but records, so they are taken in again."""
    for topic, table in (("human", "contents"), ("audit", "audits"), ("receipts", "receipts")):
        for (value,) in db.execute(f"SELECT value FROM old_{table} ORDER BY rowid"):
            intake.take(db, Record(topic, b"", value))
    db.execute("DELETE FROM work WHERE route = 'human'")  # their receipts may be gone, or may be stale
    for agent, proposal, decision, approved, receipt in db.execute(
        "SELECT agent, proposal, decision, approved, receipt FROM old_waiting"
    ):
        intake.take_decision(db, intake.case_seq(db, agent, proposal), read_trusted(receipt), receipt)
        intake.set_approvals(db, decision, dict.fromkeys(read_trusted(approved)))


def _from_2(db: Connection) -> None:
    """Its cases outlast their receipts, so its rows are copied."""
    db.create_function("ref", 2, intake.ref, deterministic=True)
    db.create_function("version_of", 1, intake.version_of)
    db.create_function("route_in", 1, lambda value: read_trusted(value)["route"])
    db.create_function("now", 0, time.time)
    for statement in _FROM_2:
        db.execute(statement)
