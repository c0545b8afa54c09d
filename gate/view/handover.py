"""What an embedded gate's index knows that a move to Kafka must take along."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gate.messages.record import Record
from gate.view import work
from gate.view.index import Index
from gate.view.intake import START
from gate.view.packing import unpack

_ROWS = 100
# An erasure that the index has missed is the caller's to apply, by the `subject` and the time it `began`.
_OF_CASE = "proposal, time, subject, coalesce(began, 0)"
_WORK = (
    f"SELECT work.case_seq AS seq, work.route, value, {_OF_CASE} FROM work "
    "CROSS JOIN cases USING (case_seq) CROSS JOIN versions USING (case_seq, version)"
)
_AUDITS = f"SELECT seq, 'audit', value, {_OF_CASE} FROM audits CROSS JOIN cases USING (case_seq)"


class Waiting(NamedTuple):
    record: Record
    time: float
    subject: str | None
    began: float


def history(index: Index, topic: str) -> Iterator[bytes]:
    """The `receipts` or the `alerts`, in order. The pages' own notes of refusals are neither."""
    only = "WHERE kind != 'refused'" if topic == "receipts" else ""
    return (unpack(value) for (value,) in _pages(index, f"SELECT seq, value FROM {topic} {only}"))


def waiting(index: Index) -> Iterator[Waiting]:
    """The requests, releases and audits that it would hand out."""
    for query in (_WORK, _AUDITS):
        for topic, value, proposal, *rest in _pages(index, query):
            yield Waiting(Record(topic, proposal.encode(), unpack(value)), *rest)


def was_leased(index: Index, release_id: str) -> bool:
    return work.lease(index, f"{release_id} 0") is not None


def executors_start(index: Index) -> float | None:
    """The time from which releases are for executors over HTTP, if there has been one."""
    return float(lease.holder) if (lease := work.lease(index, START)) else None


def drop_releases(index: Index) -> None:
    with index.writing() as db:
        db.execute("DELETE FROM work WHERE route = 'answer'")
    index.sync()


def _pages(index: Index, query: str) -> Iterator[Any]:
    after = 0
    while rows := index.rows(f"SELECT * FROM ({query}) WHERE seq > ? ORDER BY seq LIMIT {_ROWS}", [after]):
        after = rows[-1][0]
        yield from (row[1:] for row in rows)
