"""Where a proposal stands, and its history."""

import time
from typing import NamedTuple

from gate.messages.ids import DecisionId
from gate.messages.jsontext import subject_digest
from gate.policy.fields import DAY
from gate.view.index import LAST_ROW, PAGE_ROWS, Index
from gate.view.intake import ref, version_of
from gate.view.packing import Json, read, unpack

_OF_CASE = "JOIN cases USING (case_seq) WHERE ref = ?"
_WITH_CONTENT = (
    "cases c LEFT JOIN versions v ON (v.case_seq, v.version) = (c.case_seq, coalesce(ending, c.version))"
)
_IS_SHADOW = "(ending IS NULL AND NOT is_open)"
_PLOTTED_LABELS = 600
_LATEST_RECEIPTS = 100_000  # of all agents, or a quiet one's page would read the whole index


class Progress(NamedTuple):
    id: DecisionId
    """Of its latest decision."""
    decision: bytes | None
    """Its ending, or else its latest decision. None until the content has come, and once it has gone."""
    has_ended: bool
    is_released: bool
    is_shadow: bool
    is_guarded: bool
    is_forgotten: bool
    time: float


class Asked(NamedTuple):
    """Whom a decision is for."""

    agent: str
    route: str
    is_guarded: bool
    """The agent itself acts, as it also does in shadow mode."""


def progress(index: Index, agent: str, proposal: str | int) -> Progress | None:
    query = (
        f"SELECT decision, value, ending IS NOT NULL, is_released, {_IS_SHADOW}, is_guarded, "
        f"is_forgotten, time FROM {_WITH_CONTENT} WHERE ref = ? AND c.version IS NOT NULL"
    )
    for id, value, *rest in index.rows(query, [ref(agent, proposal)]):
        return Progress(DecisionId.parse(id), value and unpack(value), *rest)
    return None


def is_known(index: Index, agent: str, proposal: str | int) -> bool:
    """It has a decision, or is on its way to one."""
    query = "SELECT 1 FROM cases WHERE ref = ? AND (version IS NOT NULL OR submitted > ?)"
    return bool(index.rows(query, [ref(agent, proposal), time.time() - DAY]))


def asked_by(index: Index, decision: DecisionId) -> Asked | None:
    query = (
        "SELECT agent, coalesce(v.route, iif(ending = ?2 AND is_released, 'answer', NULL), "
        f"iif(c.version = ?2, iif({_IS_SHADOW}, 'answer', w.route), NULL)) AS asked, "
        f"is_guarded OR {_IS_SHADOW} FROM cases c LEFT JOIN work w USING (case_seq) "
        "LEFT JOIN versions v ON (v.case_seq, v.version) = (c.case_seq, ?2) WHERE "
        "ref = ?1 AND asked IS NOT NULL"
    )
    rows = index.rows(query, [bytes.fromhex(decision.ref), version_of(str(decision))])
    return Asked(*rows[0]) if rows else None


def latest_receipts(index: Index, page: int = 0) -> list[Json]:
    """One more than a page holds."""
    recent = f"seq > (SELECT max(seq) FROM main.receipts) - {_LATEST_RECEIPTS}"
    source = f"receipts WHERE {recent} ORDER BY seq DESC LIMIT ? OFFSET ?"
    return index.values(source, PAGE_ROWS + 1, page * PAGE_ROWS)


def receipts(index: Index, wanted: str) -> list[Json]:
    """The history of the proposals that a proposal's, a decision's or a message's id belongs to."""
    try:
        of_decision = bytes.fromhex(DecisionId.parse(wanted).ref)
    except ValueError:
        of_decision = None
    return index.values(
        "receipts WHERE message = ?1 OR case_seq IN (SELECT case_seq FROM cases "
        "WHERE proposal = ?1 OR ref = ?2 "
        "UNION SELECT case_seq FROM receipts WHERE message = ?1) ORDER BY seq LIMIT 200",
        wanted,
        of_decision,
    )


def receipts_of(index: Index, agent: str, proposal: str | int, kind: str) -> list[Json]:
    return index.values(f"receipts {_OF_CASE} AND kind = ? ORDER BY seq", ref(agent, proposal), kind)


def versions(index: Index, agent: str, proposal: str | int) -> dict[str, Json]:
    """Its decisions by their ids, in order, for as long as their content is kept."""
    found = {it["decision_id"]: it for it in index.values(f"versions {_OF_CASE}", ref(agent, proposal))}
    return dict(sorted(found.items(), key=lambda it: DecisionId.parse(it[0]).step))


def unedited(index: Index, agent: str, proposal: str | int) -> Json | None:
    return next(iter(index.values(f"drafts {_OF_CASE}", ref(agent, proposal))), None)


def about(index: Index, wanted: str, page: int = 0) -> list[Json]:
    """The latest cases of a thread or a subject."""
    names = ("agent", "proposal", "decision", "time", "action", "is_open", "value")
    query = f"SELECT {', '.join(names)} FROM {_WITH_CONTENT} WHERE thread = ? OR subject = ?"
    arguments = [wanted, subject_digest(wanted), PAGE_ROWS + 1, page * PAGE_ROWS]
    rows = index.rows(f"{query} ORDER BY time DESC LIMIT ? OFFSET ?", arguments)
    return [dict(zip(names, (*row[:-1], row[-1] and read(row[-1])), strict=True)) for row in rows]


def count_of_subject(index: Index, digest: str) -> int:
    """With those whose content is gone, so that an erasure does not change it."""
    return int(index.rows("SELECT count(*) FROM cases WHERE subject = ?", [digest])[0][0])


def labels(index: Index, agent: str) -> list[tuple[float, float, bool]]:
    """Of the latest drafts with a fair label: when each came, its probability, and its label."""
    query = "SELECT began, p, is_right FROM cases WHERE agent = ? AND is_right IS NOT NULL AND p IS NOT NULL"
    return index.rows(f"{query} ORDER BY began DESC LIMIT {_PLOTTED_LABELS}", [agent])[::-1]


def latest_alerts(index: Index) -> list[Json]:
    return index.values("alerts ORDER BY time DESC, seq DESC LIMIT 20")


def has_draft(index: Index, agent: str, proposal: str | int, digest: str) -> bool:
    """Whether a decision on this draft has come, which it may before its receipt."""
    query = f"SELECT lower(hex(ref)) || '-' || versions.version FROM versions {_OF_CASE}"
    return any(DecisionId.parse(id).is_of(digest) for (id,) in index.rows(query, [ref(agent, proposal)]))


def actions(index: Index, after: int, since: float) -> tuple[list[bytes], int | None]:
    """Some decisions on actions that were proposed since then, and where the next ones begin."""
    query = (
        "SELECT iif(coalesce(began >= ? AND action IS NOT NULL, 0), value, NULL) FROM versions v "
        "JOIN cases USING (case_seq) WHERE v.rowid > ? AND v.rowid <= ? ORDER BY v.rowid"
    )
    end = index.stretch("versions", after, PAGE_ROWS)
    return [unpack(it) for (it,) in index.rows(query, (since, after, end or LAST_ROW)) if it], end
