"""The index as it would be if the gate had only some of its agents.

Every query is run behind tables of the same names that hold only those agents' rows. So no query has to
remember the limit, and a table that has no rule here is empty. Only `main.` before a table's name
reaches the whole table, which is for row numbers that bound a scan.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from gate.view import schema
from gate.view.index import Index
from gate.view.packing import read

# The plus keeps SQLite to the plan that it has without a limit.
_NAMED = "+agent IN ({agents})"
_IN_VALUE = "agent_in(value) IN ({agents})"
_CASE = "EXISTS (SELECT 1 FROM main.cases own WHERE {} AND +own.agent IN ({{agents}}))"
_OF_CASE = _CASE.format("own.case_seq = it.case_seq")
_RULES = {
    **dict.fromkeys(("cases", "queue", "depths", "tallies", "accounts"), _NAMED),
    **dict.fromkeys(("versions", "audits", "drafts", "work", "waiting"), _OF_CASE),
    "receipts": f"iif(case_seq IS NULL, {_IN_VALUE}, {_OF_CASE})",
    "alerts": _IN_VALUE,
    "approvals": _CASE.format("own.ref = ref_in(it.decision)"),
    "leases": _CASE.format("own.ref = ref_in(it.key)"),
    # These hold nothing that is shown: how far the sums go, and which news has been sent.
    **dict.fromkeys(("tallied", "told"), "1"),
}
_READ_BY_ROWID = ("versions", "approvals")
_REF = re.compile(r"(?:(?:audit|reader|caller) )?([0-9a-f]{32})\b")


class LimitedIndex(Index):
    """It only reads. It has no connection, so what `Index` does by another way than `rows` fails."""

    def __init__(self, whole: Index, agents: frozenset[str]) -> None:
        self._whole, self._tables = whole, _tables(agents)
        whole.define(agent_in=_agent_in, ref_in=_ref_in)

    def rows(self, query: str, arguments: Mapping[str, Any] | Sequence[Any] = ()) -> list[Any]:
        return self._whole.rows(f"WITH {self._tables} {query}", arguments)

    def count(self, batches: int) -> bool:
        return self._whole.count(batches)

    def age_queue(self, now: float) -> None:
        self._whole.age_queue(now)


@lru_cache(maxsize=256)
def _tables(agents: frozenset[str]) -> str:
    # In hexadecimal, since a query's own parameters may be numbered or named.
    names = ", ".join(f"CAST(x'{it.encode().hex()}' AS TEXT)" for it in sorted(agents))
    return ", ".join(
        f"{table} AS NOT MATERIALIZED (SELECT {'rowid, ' * (table in _READ_BY_ROWID)}* FROM main.{table} it "
        f"WHERE {_RULES.get(table, '0').format(agents=names)})"
        for table in schema.TABLES
    )


def _agent_in(value: bytes) -> str | None:
    return agent if isinstance(agent := read(value).get("agent"), str) else None


def _ref_in(key: object) -> bytes | None:
    """Of the case that a decision's id or a lease's key is about."""
    return bytes.fromhex(found[1]) if (found := _REF.match(str(key))) else None
