"""The tables of the console's index, and the step up from those of format 1."""

import sqlite3

from gate.messages.jsontext import read_trusted
from gate.messages.record import Record
from gate.view import intake

_APPLICATION_ID = 0x47434F4E  # "GCON"
_FORMAT = 2
_FACETS = "agent, action, reason, family"

TABLES = {
    "receipts": "seq INTEGER PRIMARY KEY, agent, proposal, decision, message, kind, value",
    "audits": "seq INTEGER PRIMARY KEY, agent, proposal, decision UNIQUE, is_revised, summary, value",
    "alerts": "seq INTEGER PRIMARY KEY, time, value",
    "positions": "topic, part, position, PRIMARY KEY (topic, part)",
    # What receipts say of each proposal. `decision` is the latest, and `p` and `is_right` are the draft's.
    "cases": "agent, proposal, thread, subject, action, began, time, p, is_right, decision, ending, is_open, "
    "is_forgotten, PRIMARY KEY (agent, proposal)",
    # The decisions themselves, which hold the content.
    "versions": "decision PRIMARY KEY, agent, proposal, stored, expires, is_guarded, value",
    "waiting": "agent, proposal, decision UNIQUE, risk, receipt, approved, PRIMARY KEY (agent, proposal)",
    "approvals": "decision, reviewer, until, PRIMARY KEY (decision, reviewer)",
    # The reviews that wait and whose content has come, in the order of the page.
    "queue": f"decision PRIMARY KEY, {_FACETS}, later, safety, expires, warn_at, summary, words",
    "depths": f"{_FACETS}, n, PRIMARY KEY ({_FACETS})",
    "work": "agent, proposal, decision, route, PRIMARY KEY (agent, proposal)",
    "leases": "key PRIMARY KEY, holder, until",
    "submitted": "agent, proposal, time, PRIMARY KEY (agent, proposal)",
    "erasures": "subject PRIMARY KEY, time",
    "told": "target, key, time, PRIMARY KEY (target, key)",
}
_INDEXES = {
    "by_proposal": "receipts (proposal)",
    "by_decision": "receipts (decision)",
    "by_message": "receipts (message) WHERE message IS NOT NULL",
    "audits_by_proposal": "audits (proposal)",
    "cases_by_thread": "cases (thread) WHERE thread IS NOT NULL",
    "cases_by_subject": "cases (subject) WHERE subject IS NOT NULL",
    "cases_by_time": "cases (is_forgotten, time)",
    "labelled_cases": "cases (agent, began) WHERE is_right IS NOT NULL",
    "versions_by_case": "versions (agent, proposal)",
    "versions_by_time": "versions (stored)",
    "queue_in_order": "queue (later, safety, expires, decision)",
    "queue_by_expiry": "queue (later, expires)",
    "work_by_route": "work (route)",
    "submitted_by_time": "submitted (time)",
    "leases_by_time": "leases (until)",
}
_TRIGGERS = {
    "review_closed": "DELETE ON waiting BEGIN DELETE FROM queue WHERE decision = old.decision; "
    "DELETE FROM approvals WHERE decision = old.decision; END",
    "queue_grew": "INSERT ON queue BEGIN INSERT INTO depths "
    "VALUES (new.agent, new.action, new.reason, new.family, 1) ON CONFLICT DO UPDATE SET n = n + 1; END",
    "queue_shrank": f"DELETE ON queue BEGIN UPDATE depths SET n = n - 1 WHERE ({_FACETS}) = "
    "(old.agent, old.action, old.reason, old.family); DELETE FROM depths WHERE n = 0; END",
}


def prepare(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    is_ours = db.execute("PRAGMA application_id").fetchall() == [(_APPLICATION_ID,)]
    if not is_ours and db.execute("SELECT 1 FROM sqlite_schema").fetchall():
        raise sqlite3.DatabaseError("it is some other database")
    [(version,)] = db.execute("PRAGMA user_version")
    if version > _FORMAT:
        raise sqlite3.DatabaseError(f"it has format {version}; upgrade metagate")
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
    statements = [
        *(f"CREATE TABLE IF NOT EXISTS {name} ({it})" for name, it in TABLES.items()),
        *(f"CREATE INDEX IF NOT EXISTS {name} ON {it}" for name, it in _INDEXES.items()),
        *(f"CREATE TRIGGER IF NOT EXISTS {name} AFTER {it}" for name, it in _TRIGGERS.items()),
        f"PRAGMA application_id = {_APPLICATION_ID}",
        f"PRAGMA user_version = {_FORMAT}",
    ]
    with db:
        for statement in ("BEGIN", *statements):
            db.execute(statement)
        if is_ours and version < _FORMAT:
            _step_up(db)


def _step_up(db: sqlite3.Connection) -> None:
    for kind, value in db.execute("SELECT kind, value FROM receipts ORDER BY seq"):
        (intake.note_case if kind == "decision" else intake.note_sequel)(db, read_trusted(value))
    db.execute("INSERT INTO work SELECT agent, proposal, decision, 'human' FROM waiting")
    for decision, approved, receipt in db.execute("SELECT decision, approved, receipt FROM waiting"):
        intake.note_case(db, read_trusted(receipt))
        intake.set_approvals(db, decision, dict.fromkeys(read_trusted(approved)))
    for (value,) in db.execute("SELECT value FROM contents").fetchall():
        intake.add(db, Record("human", b"", value), read_trusted(value))
    db.execute("DROP TABLE contents")
