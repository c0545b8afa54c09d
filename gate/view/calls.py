"""Finds a tool call that a gateway let through, when a later request tells of it."""

from typing import NamedTuple

from gate.view.index import Index

_PASSED = """
    SELECT lower(hex(ref)) || '-' || coalesce(ending, version), thread,
        EXISTS (SELECT 1 FROM receipts r WHERE r.case_seq = c.case_seq AND kind = 'effect')
    FROM cases c INDEXED BY cases_by_proposal
    WHERE proposal > ?1 || '-' AND proposal < ?1 || '.' AND agent = ?2 AND version IS NOT NULL
        AND (is_released OR (ending IS NULL AND NOT is_open))
    ORDER BY case_seq DESC LIMIT 1"""


class Passed(NamedTuple):
    decision_id: str
    thread: str | None
    has_effect: bool


def passed(index: Index, agent: str, stem: str) -> Passed | None:
    """The latest of those released, or seen in shadow mode, whose id is the stem, a dash and more."""
    return next((Passed(*it) for it in index.rows(_PASSED, [stem, agent])), None)
