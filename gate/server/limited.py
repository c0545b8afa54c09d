"""The gate as one person may see and change it. Pages, endpoints and notifications get it only from here."""

from collections.abc import Callable
from typing import TypeVar

from gate.messages.inputs import Control, Outcome, Review
from gate.messages.record import Record
from gate.server.backend import Backend
from gate.server.callers import Person, Role
from gate.transport.base import Status
from gate.transport.outgoing import Outgoing
from gate.view.limited import LimitedIndex
from gate.view.packing import Json

_ABOUT_NO_AGENT = ("time", "policy", "partitions")
_FOR_ONE_AGENT = ("withdraw", "reinstate", "calibrate")

T = TypeVar("T")


class OutOfReach(Exception):
    """Its text depends on no case, so it does not tell which of them exist."""


def backend_for(backend: Backend, person: Person, *roles: Role) -> Backend:
    """It shows the agents for which the person has one of these roles."""
    if not person.is_limited:
        return backend
    return _Limited(backend.whole if isinstance(backend, _Limited) else backend, person, roles)


class _Limited(Backend):
    """It has no transport, so what `Backend` does fails unless it is passed on here."""

    def __init__(self, whole: Backend, person: Person, roles: tuple[Role, ...]) -> None:
        self.whole, self._person, self._agents = whole, person, person.agents_as(*roles)
        self.index = whole.index if self._agents is None else LimitedIndex(whole.index, self._agents)
        self.follower, self.failure, self.callers_since = whole.follower, whole.failure, whole.callers_since

    async def ask(self, message: Outgoing, seconds: float) -> Record | None:
        roles: list[Role] = []
        match sent := message.message:
            case Review():
                roles = [Role.REVIEWER]
            case Outcome():
                roles = [Role.REVIEWER, Role.REPORTER]
            case Control():
                roles = [Role.OPERATOR]
        agent = None if isinstance(sent, Control) and sent.command not in _FOR_ONE_AGENT else sent.agent
        if not any(self._person.has(it, agent) for it in roles):
            whom = "every agent" if agent is None else f"the agent {agent!r}"
            raise OutOfReach(f"this needs the role {' or '.join(roles)} for {whom}")
        return await self.whole.ask(message, seconds)

    async def status(self) -> Status:
        status, gaps = await self.whole.status()
        if self._agents is None or not status:
            return status, gaps
        shown: Json = {name: status[name] for name in _ABOUT_NO_AGENT if name in status}
        return shown | {"agents": {k: it for k, it in status["agents"].items() if k in self._agents}}, gaps

    async def is_open(self, agent: str, id: str) -> bool | None:
        return await self.whole.is_open(agent, id) if self._agents is None or agent in self._agents else None

    async def policy_source(self) -> bytes | None:
        if self._agents is not None:
            raise OutOfReach("the policy is about every agent, and your role is limited to some")
        return await self.whole.policy_source()

    def unwiped(self) -> list[str]:
        return self.whole.unwiped() if self._agents is None else []

    async def until(self, query: Callable[[], T], seconds: float, *keys: bytes | str) -> T:
        return await self.whole.until(query, seconds, *keys)

    async def claim(self, key: str, holder: str, seconds: float, *, overrides: bool = False) -> float:
        return await self.whole.claim(key, holder, seconds, overrides=overrides)
