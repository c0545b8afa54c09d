"""Where each proposal stands and what work there is, from the index, and the waiting for that to change."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from gate.messages.record import Record
from gate.policy.fields import DAY
from gate.server.api.errors import ApiError
from gate.server.backend import Backend, soon
from gate.view.intake import OF_CASE, START

WORK = ("answer", "retrieve", "verify", "human", "audit")

_LOOK_SECONDS = 1.0  # a lease ends without a record
_CLAIM_SECONDS = 5.0
_ANSWERED_SECONDS = 30 * DAY
_START_SECONDS = 365 * DAY
_RENEWAL_SECONDS = 3_600.0  # Kafka keeps a lease's record for a day
_MOST_WORK_BYTES = 2**20
_FREE = "NOT EXISTS (SELECT 1 FROM leases WHERE key = lease AND until > :now)"
_LEASE = "decision || ' ' || (SELECT count(*) FROM approvals a WHERE a.decision = work.decision)"
_ON_ROUTE = f"""
    SELECT {_LEASE} AS lease, value
    FROM work JOIN versions USING (decision)
    WHERE route = :route AND coalesce(expires > :now, 1) AND {_FREE} AND NOT EXISTS
        (SELECT 1 FROM approvals a WHERE a.decision = work.decision AND reviewer = :name AND until > :now)
    ORDER BY work.rowid LIMIT :most"""
_AUDITS = f"SELECT 'audit ' || decision AS lease, value FROM audits WHERE {_FREE} ORDER BY seq LIMIT :most"


class Standing(NamedTuple):
    decision_id: str
    """Of its ending, or else of its latest decision."""
    has_ended: bool
    is_shadow: bool
    is_forgotten: bool
    time: float
    decision: bytes | None


class News:
    """The records under some keys since it was last asked."""

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._changed = asyncio.Event()

    def add(self, record: Record) -> None:
        self._records.append(record)
        self._changed.set()

    async def wait(self, seconds: float) -> list[Record]:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LOOK_SECONDS)):
                await self._changed.wait()
        records, self._records = self._records, []
        self._changed.clear()
        return records


class Board:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._index, loop = backend, backend.index, asyncio.get_running_loop()
        self._watchers: dict[bytes | str, set[News]] = {}
        self._claiming: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

        def hear(records: list[Record]) -> None:
            if self._watchers:
                loop.call_soon_threadsafe(self._tell, records)

        backend.listeners.append(hear)

    @contextmanager
    def watching(self, *keys: bytes | str) -> Iterator[News]:
        """Bytes stand for the records with that key, and text for those of a topic."""
        news = News()
        for key in (keys := tuple(set(keys))):
            self._watchers.setdefault(key, set()).add(news)
        try:
            yield news
        finally:
            for key in keys:
                self._watchers[key].remove(news)
                if not self._watchers[key]:
                    del self._watchers[key]

    def standing(self, agent: str, proposal: str) -> Standing | None:
        query = (
            "SELECT coalesce(ending, c.decision), ending IS NOT NULL, ending IS NULL AND NOT is_open, "
            "is_forgotten, time, value FROM cases c "
            "LEFT JOIN versions v ON v.decision = coalesce(ending, c.decision) "
            "WHERE c.agent = ? AND c.proposal = ?"
        )
        return next((Standing(*row) for row in self._index.rows(query, [agent, proposal])), None)

    def was_submitted(self, agent: str, proposal: str) -> bool:
        return bool(
            self._index.rows("SELECT 1 FROM submitted WHERE agent = ? AND proposal = ?", [agent, proposal])
        )

    def route_of(self, decision_id: str) -> tuple[str, str, bool] | None:
        """The agent and the route of a decision, and whether its proposer runs it."""
        route = "json_extract(CAST(value AS TEXT), '$.route')"
        query = (
            f"SELECT agent, {route}, is_guarded FROM versions WHERE decision = ?1 UNION ALL "
            f"SELECT agent, {route}, 0 FROM receipts WHERE decision = ?1 AND kind = 'decision'"
        )
        return next(iter(self._index.rows(query, [decision_id])), None)

    def lease_keys(self, agent: str, decision_id: str) -> list[str]:
        """Of this decision, if it still waits for an answer."""
        case = "SELECT proposal FROM versions WHERE decision = ?2"
        query = f"SELECT {_LEASE} FROM work WHERE agent = ?1 AND proposal = ({case}) AND decision = ?2"
        return [key for (key,) in self._index.rows(query, [agent, decision_id])]

    def audit_keys(self, agent: str, proposal: str) -> list[str]:
        return [
            key
            for (key,) in self._index.rows(
                f"SELECT 'audit ' || decision FROM audits {OF_CASE}", [agent, proposal]
            )
        ]

    async def mark_answered(self, key: str) -> None:
        """The broker has the answer. However long the gate takes to read it, nobody gets this work again."""
        await self._backend.claim(key, "answered", _ANSWERED_SECONDS, overrides=True)

    async def start_executors(self, start: float | None, old_before: float) -> None:
        """Settles once which releases are theirs. Others may have run the old ones without a report."""
        if lease := self._index.lease(START):
            if lease[1] < time.time() + _START_SECONDS - _RENEWAL_SECONDS:
                await self._backend.claim(START, lease[0], _START_SECONDS)
            return
        query = (
            "SELECT w.decision FROM work w JOIN cases USING (agent, proposal) "
            "JOIN versions v ON v.decision = w.decision "
            "WHERE route = 'answer' AND time < ? AND coalesce(expires > ?, 1) LIMIT 1"
        )
        if start is None and (old := self._index.rows(query, [old_before, time.time()])):
            raise ApiError(
                409,
                f"the first executor must say where to start: earlier releases, such as {old[0][0]}, have no "
                "result and may have run elsewhere. Add start=latest to skip them, start=earliest to run "
                "them all, or start= and a time; in Python, worker('answer', start_from=...)",
            )
        await self.winner(START, repr(old_before if start is None else start), _START_SECONDS)

    async def winner(self, key: str, holder: str, seconds: float, *, overrides: bool = False) -> str:
        """Asks for a lease, and gives whoever holds it then."""
        at = await self._backend.claim(key, holder, seconds, overrides=overrides)

        def settled() -> str | None:
            lease = self._index.lease(key)
            return lease[0] if lease and lease[1] > at and (lease[0] == holder or not overrides) else None

        if (found := await soon(settled, _CLAIM_SECONDS)) is None:
            raise ApiError(503, "Kafka has not confirmed the lease")
        return found

    async def lease(self, route: str, name: str, most: int, seconds: float, wait: float) -> list[bytes]:
        ends = time.monotonic() + wait
        # On Kafka the receipt, which makes a decision work, may come after it.
        with self.watching(route, "receipts" if self._backend.shares_leases else route) as news:
            while True:
                async with self._claiming[route]:
                    won, has_lost = await self._claim(route, name, most, seconds)
                if won or (time.monotonic() >= ends and not has_lost):
                    return won
                if not has_lost:
                    await news.wait(ends - time.monotonic())

    async def _claim(self, route: str, name: str, most: int, seconds: float) -> tuple[list[bytes], bool]:
        """What was won, and whether another server won some."""
        arguments = {"route": route, "name": name, "most": most, "now": time.time()}
        offered, size = {}, 0
        for key, value in self._index.rows(_AUDITS if route == "audit" else _ON_ROUTE, arguments):
            if size < _MOST_WORK_BYTES:
                offered[key], size = value, size + len(value)
        holder = f"{name} {uuid.uuid4().hex}"
        winners = await asyncio.gather(*(self.winner(key, holder, seconds) for key in offered))
        won = [value for value, winner in zip(offered.values(), winners, strict=True) if winner == holder]
        return won, len(won) < len(offered)

    def _tell(self, records: list[Record]) -> None:
        for record in records:
            for key in (record.key, record.topic):
                for news in self._watchers.get(key, ()):
                    news.add(record)
