"""The open reviews, as a reviewer pages, filters and steps through them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from gate.messages.inputs import RESUMABLE
from gate.messages.jsontext import read_trusted
from gate.view.index import PAGE_ROWS, Index
from gate.view.packing import Json, read

FACETS = ("agent", "action", "reason", "family")

_ORDER = "later, safety, queue.expires, decision"
"""What is about to expire comes first; then the greatest risk; then the earliest deadline."""
_MOST_WORDS = 8
_MOST_COUNTED = 1_000
_IS_MINE = (
    "EXISTS (SELECT 1 FROM approvals a WHERE a.decision = queue.decision AND reviewer = :me AND until > :now)"
)

Place = tuple[Any, ...]


@dataclass(frozen=True)
class Filter:
    agent: str = ""
    action: str = ""
    reason: str = ""
    family: str = ""
    search: str = ""
    approved: str = ""
    """Set for the cases that this reviewer has approved, which are otherwise left out."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(**{it.name: query.get(it.name, "")[:200] for it in fields(cls)})

    @property
    def chosen(self) -> dict[str, str]:
        return {name: it for name, it in vars(self).items() if it}

    @property
    def query(self) -> str:
        return f"?{urlencode(self.chosen)}" if self.chosen else ""


class Queued(NamedTuple):
    risk: float
    expires: float
    summary: str
    receipt: Json
    approved_by: list[str]
    is_guarded: bool

    @property
    def is_effect(self) -> bool:
        return _asks_about_effect(self.receipt)


class OpenCase(NamedTuple):
    decision: Json
    receipt: Json
    approved_by: list[str]

    @property
    def is_effect(self) -> bool:
        return _asks_about_effect(self.receipt)

    @property
    def is_resumable(self) -> bool:
        return RESUMABLE in self.decision["proposal"].get("metadata", ())


class Queue:
    """As one person sees it at one time."""

    def __init__(self, index: Index, now: float, person: str = "", only: Filter | None = None) -> None:
        self._index, self._now, self._only = index, now, only or Filter()
        words = {f"word{at}": it for at, it in enumerate(self._only.search.casefold().split()[:_MOST_WORDS])}
        self._arguments = {"now": now, "me": person, **vars(self._only), **words}
        self._facets = [f"queue.{it} = :{it}" for it in FACETS if getattr(self._only, it)] or ["1"]
        self._conditions = [*self._facets, *(f"instr(words, :{it})" for it in words)]
        self._where = " AND ".join(
            [*self._conditions, _IS_MINE if self._only.approved else f"NOT {_IS_MINE}"]
        )
        index.age_queue(now)

    def page(self, number: int = 0) -> list[Queued]:
        shown = f"SELECT * FROM queue WHERE {self._where} ORDER BY {_ORDER} LIMIT {PAGE_ROWS} OFFSET :skip"
        query = (
            f"SELECT decision, risk, queue.expires, summary, receipt, is_guarded FROM ({shown}) queue "
            f"JOIN waiting USING (decision) JOIN versions USING (case_seq, version) ORDER BY {_ORDER}"
        )
        rows = self._index.rows(query, self._arguments | {"skip": number * PAGE_ROWS})
        return [
            Queued(risk, expires, summary, read_trusted(receipt), self._approved_by(id), is_guarded)
            for id, risk, expires, summary, receipt, is_guarded in rows
        ]

    def count(self) -> int:
        """A search counts up to a thousand."""
        if self._only.approved:
            return self.approved_by_me()
        if self._only.search:
            return self._number(
                f"SELECT count(*) FROM (SELECT 1 FROM queue WHERE {self._where} LIMIT {_MOST_COUNTED})"
            )
        return (
            self._number(f"SELECT total(n) FROM depths queue WHERE {' AND '.join(self._facets)}")
            - self.approved_by_me()
        )

    def approved_by_me(self) -> int:
        where = " AND ".join(["reviewer = :me AND until > :now", *self._conditions])
        return self._number(f"SELECT count(*) FROM approvals CROSS JOIN queue USING (decision) WHERE {where}")

    def facets(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = {it: Counter() for it in FACETS}
        for *values, count in self._index.rows("SELECT * FROM depths"):
            for facet, value in zip(FACETS, values, strict=True):
                counts[facet][value] += count
        return counts

    def place_of(self, decision: str) -> Place | None:
        return next(
            iter(self._index.rows(f"SELECT {_ORDER} FROM queue WHERE decision = ?", [decision])), None
        )

    def after(self, place: Place | None) -> list[str]:
        """The next few decisions, going round to the top at the end."""
        arguments = self._arguments | dict(zip("abcd", place or (-1, 0, 0, ""), strict=True))
        query = f"SELECT decision FROM queue WHERE ({_ORDER}) {{}} (:a, :b, :c, :d) AND {self._where}"
        query += f" ORDER BY {_ORDER} LIMIT 20"
        return [id for side in "><" for (id,) in self._index.rows(query.format(side), arguments)]

    def case(self, decision: str) -> OpenCase | None:
        query = (
            "SELECT value, receipt FROM waiting JOIN versions USING (case_seq, version) WHERE decision = ?"
        )
        for value, receipt in self._index.rows(query, [decision]):
            return OpenCase(read(value), read_trusted(receipt), self._approved_by(decision))
        return None

    def _approved_by(self, decision: str) -> list[str]:
        query = "SELECT reviewer FROM approvals WHERE decision = ? AND until > ? ORDER BY rowid"
        return [name for (name,) in self._index.rows(query, [decision, self._now])]

    def _number(self, query: str) -> int:
        return int(self._index.rows(query, self._arguments)[0][0])


def _asks_about_effect(receipt: Json) -> bool:
    """Sources in conflict are also to `resolve`, but only work that is yet to be released has a ruling."""
    return bool(receipt["operation"] == "resolve" and "authority" not in receipt)
