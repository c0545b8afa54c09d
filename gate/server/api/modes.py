"""Whether an agent is in shadow mode. On Kafka only the workers know the policy."""

import asyncio
import time

from gate.server.backend import Backend

_KEPT_SECONDS = 2.0


class Modes:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._asking = backend, asyncio.Lock()
        self._in_shadow: dict[str, bool] = {}
        self._due: dict[str, float] = {}

    async def is_in_shadow(self, agent: str) -> bool:
        """No, if the workers do not say."""
        async with self._asking:
            return bool(await self._ask(agent))

    async def is_live(self, agent: str) -> bool:
        """No, if the workers do not say."""
        async with self._asking:
            return await self._ask(agent) is False

    async def was_in_shadow(self, agent: str) -> bool:
        """As the gate last said, so that an agent that is only watched goes on while the workers are down."""
        async with self._asking:
            if self._backend.own_gate or time.monotonic() >= self._due.get(agent, 0):
                await self._ask(agent)
        return self._in_shadow.get(agent, False)

    def note_live(self, agent: str) -> None:
        self._in_shadow[agent] = False

    async def _ask(self, agent: str) -> bool | None:
        said: bool | None = None
        if gate := self._backend.own_gate:
            said = await asyncio.to_thread(lambda: gate.policy.is_in_shadow(agent))
        else:
            status, gaps = await self._backend.transport.status()
            if entry := status.get("agents", {}).get(agent):
                said = entry["shadow"]
            elif not gaps:
                said = status["policy"]["shadow"]
        self._due[agent] = time.monotonic() + _KEPT_SECONDS
        if said is not None:
            self._in_shadow[agent] = said
        return said
