"""The index's tables. An ended case keeps its rows for the whole retention, so those are short.

A `version` is the part of a decision's id after the case's `ref`. A `value` is a record, packed.
Each `case_seq` is declared INTEGER, or a join on it could use no index.
"""

from sqlite3 import Connection

OUTBOX = ("outbox", 0)
"""Stands for a topic and a partition among the index's positions."""

_FACETS = "agent, action, reason, family"

TABLES = {
    # One row from the first record that names a proposal. Only receipts set `version`, which is the latest,
    # and what follows it. `p` and `is_right` are the draft's. `is_held`: its content is kept for an executor.
    "cases": "case_seq INTEGER PRIMARY KEY, ref UNIQUE, agent, proposal, time, submitted, version, thread, "
    "subject, action, began, p, is_right, ending, is_released DEFAULT 0, is_open DEFAULT 0, "
    "is_forgotten DEFAULT 0, is_held DEFAULT 0, decision AS (lower(hex(ref)) || '-' || version)",
    # The decisions themselves, which hold the content.
    "versions": "case_seq INTEGER, version, route, expires, is_guarded, value, "
    "PRIMARY KEY (case_seq, version)",
    "receipts": "seq INTEGER PRIMARY KEY, case_seq INTEGER, message, kind, value",
    "audits": "seq INTEGER PRIMARY KEY, case_seq INTEGER, decision UNIQUE, is_revised, summary, value",
    # What a release was before the gate shortened or reworded it.
    "drafts": "case_seq INTEGER PRIMARY KEY, value",
    "alerts": "seq INTEGER PRIMARY KEY, time, value",
    # The cases whose latest decision awaits an answer.
    "work": "case_seq INTEGER PRIMARY KEY, route, deadline",
    "leases": "key PRIMARY KEY, holder, until",
    "waiting": "case_seq INTEGER PRIMARY KEY, version, decision UNIQUE, risk, receipt",
    "approvals": "decision, reviewer, until, PRIMARY KEY (decision, reviewer)",
    # The reviews that wait and whose content has come, in the order of the page.
    "queue": f"decision PRIMARY KEY, {_FACETS}, later, safety, expires, warn_at, summary, words",
    "depths": f"{_FACETS}, n, PRIMARY KEY ({_FACETS})",
    # A `day` is counted from 1970, and a tally's `value` is its `Figures` as MessagePack.
    "tallies": "dimension, day, agent, is_shadow, unit, name, value, "
    "PRIMARY KEY (dimension, day, agent, is_shadow, unit, name)",
    "accounts": "case_seq INTEGER PRIMARY KEY, time, agent, action, family, model, route, ending, marks, "
    "loss NUMERIC, day INTEGER AS (CAST(time / 86400 AS INTEGER))",
    # The last receipt that was counted, and the latest start of a case that has been dropped.
    "tallied": "one INTEGER PRIMARY KEY, seq DEFAULT 0, dropped_until DEFAULT 0",
    "erasures": "subject PRIMARY KEY, time",
    "told": "target, key, time, PRIMARY KEY (target, key)",
    "positions": "topic, part, position, PRIMARY KEY (topic, part)",
}
_INDEXES = {
    "cases_by_proposal": "cases (proposal)",
    "cases_by_thread": "cases (thread) WHERE thread IS NOT NULL",
    "cases_by_subject": "cases (subject) WHERE subject IS NOT NULL",
    "ended_cases": "cases (is_forgotten, is_held, time) WHERE NOT is_open",
    "labelled_cases": "cases (agent, began) WHERE is_right IS NOT NULL",
    "receipts_by_case": "receipts (case_seq)",
    "receipts_by_message": "receipts (message) WHERE message IS NOT NULL",
    "audits_by_case": "audits (case_seq)",
    "accounts_by_time": "accounts (time)",
    "costly_accounts": "accounts (agent, day, loss, time) WHERE loss > 0",
    "work_by_route": "work (route)",
    "work_by_deadline": "work (deadline) WHERE deadline IS NOT NULL",
    "leases_by_time": "leases (until)",
    "erasures_by_time": "erasures (time)",
    "queue_in_order": "queue (later, safety, expires, decision)",
    "queue_by_expiry": "queue (later, expires)",
}
_TRIGGERS = {
    "work_closed": "DELETE ON work BEGIN DELETE FROM waiting WHERE case_seq = old.case_seq; "
    "UPDATE cases SET is_held = 0 WHERE case_seq = old.case_seq AND is_held; END",
    "review_closed": "DELETE ON waiting BEGIN DELETE FROM queue WHERE decision = old.decision; "
    "DELETE FROM approvals WHERE decision = old.decision; END",
    "queue_grew": "INSERT ON queue BEGIN INSERT INTO depths "
    "VALUES (new.agent, new.action, new.reason, new.family, 1) ON CONFLICT DO UPDATE SET n = n + 1; END",
    "queue_shrank": f"DELETE ON queue BEGIN UPDATE depths SET n = n - 1 WHERE ({_FACETS}) = "
    "(old.agent, old.action, old.reason, old.family); DELETE FROM depths WHERE n = 0; END",
}


def create(db: Connection) -> None:
    """Whatever is missing."""
    for name, columns in TABLES.items():
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
    for name, columns in _INDEXES.items():
        db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
    for name, event in _TRIGGERS.items():
        db.execute(f"CREATE TRIGGER IF NOT EXISTS {name} AFTER {event}")
