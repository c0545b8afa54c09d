"""What awaits a worker, an executor or an auditor, and who holds a lease on it."""

from typing import NamedTuple

from gate.messages.ids import DecisionId
from gate.view.index import PAGE_ROWS, Index
from gate.view.intake import ref
from gate.view.packing import Json, unpack

_MOST_BYTES = 2**20
# A review that has an approval is new work for the next reviewer.
_KEY = "decision || ' ' || (SELECT count(*) FROM approvals a WHERE a.decision = cases.decision)"
_WORK = "work CROSS JOIN cases USING (case_seq) CROSS JOIN versions USING (case_seq, version)"
_IS_FREE = "NOT EXISTS (SELECT 1 FROM leases WHERE key = lease AND until > :now)"
_ON_ROUTE = f"""
    SELECT {_KEY} AS lease, value FROM {_WORK}
    WHERE work.route = :route AND coalesce(expires > :now, 1) AND {_IS_FREE} AND NOT EXISTS
        (SELECT 1 FROM approvals a WHERE a.decision = cases.decision AND reviewer = :name AND until > :now)
    ORDER BY work.case_seq LIMIT :most"""
_AUDITS = f"SELECT 'audit ' || decision AS lease, value FROM audits WHERE {_IS_FREE} ORDER BY seq LIMIT :most"


class Lease(NamedTuple):
    holder: str
    until: float


def free(index: Index, route: str, name: str, most: int, now: float) -> dict[str, bytes]:
    """The oldest records that this caller could take, by the keys of their leases."""
    arguments, found, size = {"route": route, "name": name, "most": most, "now": now}, {}, 0
    for key, value in index.rows(_AUDITS if route == "audit" else _ON_ROUTE, arguments):
        if size < _MOST_BYTES:
            found[key] = unpack(value)
            size += len(found[key])
    return found


def keys_of(index: Index, decision_id: str) -> list[str]:
    """Of its lease, if it still awaits an answer."""
    try:
        case = bytes.fromhex(DecisionId.parse(decision_id).ref)
    except ValueError:
        return []
    query = f"SELECT {_KEY} FROM work JOIN cases USING (case_seq) WHERE ref = ? AND decision = ?"
    return [key for (key,) in index.rows(query, [case, decision_id])]


def audit_keys_of(index: Index, agent: str, proposal: str | int) -> list[str]:
    query = "SELECT 'audit ' || audits.decision FROM audits JOIN cases USING (case_seq) WHERE ref = ?"
    return [key for (key,) in index.rows(query, [ref(agent, proposal)])]


def a_release_before(index: Index, before: float, now: float) -> str | None:
    """The id of one that could still be run."""
    query = (
        f"SELECT decision FROM {_WORK} WHERE work.route = 'answer' AND time < ? AND coalesce(expires > ?, 1)"
    )
    return next((id for (id,) in index.rows(f"{query} LIMIT 1", [before, now])), None)


def lease(index: Index, key: str) -> Lease | None:
    """The last one, even if it has ended."""
    return next(
        (Lease(*it) for it in index.rows("SELECT holder, until FROM leases WHERE key = ?", [key])), None
    )


def holders(index: Index, prefix: str, now: float) -> list[str]:
    query = "SELECT holder FROM leases WHERE key >= ?1 AND key < ?1 || char(1114111) AND +until > ?2"
    return [holder for (holder,) in index.rows(query, [prefix, now])]


def audits(index: Index, page: int = 0) -> list[tuple[str, str, str, bool, str]]:
    """Agent, proposal, decision, whether it was revised, and a summary; oldest first."""
    query = "SELECT agent, proposal, audits.decision, is_revised, summary FROM audits"
    query += " CROSS JOIN cases USING (case_seq)"
    return index.rows(f"{query} ORDER BY seq LIMIT ? OFFSET ?", [PAGE_ROWS, page * PAGE_ROWS])


def audit_count(index: Index) -> int:
    return int(index.rows("SELECT count(*) FROM audits")[0][0])


def audit(index: Index, decision: str) -> Json | None:
    return next(iter(index.values("audits WHERE decision = ?", decision)), None)
