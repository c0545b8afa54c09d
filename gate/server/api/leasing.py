"""Hands work to callers over HTTP. Leases go through the gate's log, so all servers find one holder."""

import asyncio
import time
import uuid
from collections import defaultdict

from gate.policy.fields import DAY
from gate.server.api.errors import ApiError
from gate.server.backend import Backend
from gate.view import work
from gate.view.intake import START

_CLAIM_SECONDS = 5.0
_ANSWERED_SECONDS = 30 * DAY
_START_SECONDS = 365 * DAY
_RENEWAL_SECONDS = 3_600.0  # Kafka keeps a lease's record for a day


class Leasing:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._index = backend, backend.index
        self._claiming: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take(self, route: str, name: str, most: int, seconds: float, wait: float) -> list[bytes]:
        def free() -> dict[str, bytes]:
            return work.free(self._index, route, name, most, time.time())

        ends, holder = time.monotonic() + wait, f"{name} {uuid.uuid4().hex}"
        # On Kafka the receipt, which makes a decision work, may come after it.
        while await self._backend.until(free, ends - time.monotonic(), route, "receipts"):
            async with self._claiming[route]:
                offered = free()
                winners = await asyncio.gather(*(self.winner(key, holder, seconds) for key in offered))
            if won := [it for it, winner in zip(offered.values(), winners, strict=True) if winner == holder]:
                return won
        return []

    async def mark_answered(self, key: str) -> None:
        """The broker has the answer. However long the gate takes to read it, nobody gets this work again."""
        await self._backend.claim(key, "answered", _ANSWERED_SECONDS, overrides=True)

    async def start_executors(self, start: float | None, old_before: float) -> None:
        """Settles once which releases are theirs. Others may have run the old ones without a report."""
        if lease := work.lease(self._index, START):
            if lease.until < time.time() + _START_SECONDS - _RENEWAL_SECONDS:
                await self._backend.claim(START, lease.holder, _START_SECONDS)
            return
        if start is None and (old := work.a_release_before(self._index, old_before, time.time())):
            raise ApiError(
                409,
                f"the first executor must say where to start: earlier releases, such as {old}, have no "
                "result and may have run elsewhere. Add start=latest to skip them, start=earliest to run "
                "them all, or start= and a time; in Python, worker('answer', start_from=...)",
            )
        await self.winner(START, repr(old_before if start is None else start), _START_SECONDS)

    async def winner(self, key: str, holder: str, seconds: float, *, overrides: bool = False) -> str:
        """Asks for a lease, and gives whoever holds it then."""
        at = await self._backend.claim(key, holder, seconds, overrides=overrides)

        def settled() -> str | None:
            lease = work.lease(self._index, key)
            return (
                lease.holder
                if lease and lease.until > at and (lease.holder == holder or not overrides)
                else None
            )

        if (found := await self._backend.until(settled, _CLAIM_SECONDS, key.encode())) is None:
            raise ApiError(503, "Kafka has not confirmed the lease")
        return found
