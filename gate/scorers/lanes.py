"""A queue for each URL and model, so that one that is slow holds up no other."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gate.scorers.request import ScorerError


@dataclass(slots=True)
class _Lane:
    places: asyncio.Semaphore
    requests: int = 0


class Lanes:
    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}

    @asynccontextmanager
    async def turn(self, target: str, places: int, start_by: float) -> AsyncIterator[None]:
        """Wait for a place. Past the monotonic `start_by`, give it up to whoever waits behind.

        Otherwise, under overload, every request would start just before its deadline and none would finish.
        """
        lane = self._lanes.setdefault(target, _Lane(asyncio.Semaphore(places)))
        lane.requests += 1
        try:
            async with lane.places:
                if lane.requests > places and time.monotonic() > start_by:
                    raise ScorerError("overloaded: half of the time-out went by before scoring could start")
                yield
        finally:
            lane.requests -= 1
            if not lane.requests:
                del self._lanes[target]
