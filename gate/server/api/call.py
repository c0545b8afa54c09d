"""One request of the API by a known caller: its parameters, and its body as a message."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web

from gate.messages.fields import read_instant
from gate.server.api.errors import ApiError
from gate.server.api.messages import message_of, read_fields
from gate.server.callers import Person, Role
from gate.transport.outgoing import Outgoing


class Parameter(NamedTuple):
    default: float
    least: float
    most: float
    meaning: str


PARAMETERS = {
    "wait": Parameter(0, 0, 300, "Seconds to wait for an ending, or for work. More counts as 300."),
    "limit": Parameter(10, 0, 100, "The most decisions to take. More counts as 100."),
    "lease": Parameter(
        60, 1, 86_400, "Seconds until a decision without a result is offered again. More counts as a day."
    ),
    "after": Parameter(0, 0, 2**53, "The `next` of the page before."),
    "since": Parameter(
        0, 0, 2**53, "Only of proposals made from then on, in Unix seconds. 0 is all that are kept."
    ),
}


@dataclass(slots=True)
class Call:
    request: web.Request
    caller: Person
    body: bytes

    def number(self, name: str) -> float:
        default, least, most, _ = PARAMETERS[name]
        try:
            value = float(self.request.query.get(name, default))
        except ValueError:
            value = math.nan
        if not value >= least:
            raise ApiError(400, f"{name}: must be a number of at least {least:g}")
        return min(value, most)

    def start(self) -> float | None:
        if (text := self.request.query.get("start")) is None:
            return None
        try:
            named = {"earliest": 0.0, "latest": time.time()}
            return min(named[text] if text in named else read_instant(text), time.time())
        except ValueError:
            raise ApiError(
                400, "start: must be earliest, latest or a time such as 2027-01-15T08:00:30Z"
            ) from None

    def agent(self, *others: Role) -> str:
        """The caller, unless it has one of the roles that may name another."""
        name = self.request.query.get("agent")
        if Role.AGENT in self.caller.roles and name in (None, self.caller.name):
            return self.caller.name
        if self.caller.roles.isdisjoint(others):
            raise ApiError(403, "this token reaches only its own agent's proposals")
        if name is None:
            raise ApiError(400, "say whose proposal it is, with ?agent=NAME")
        return name

    def message(self, topic: str, fields: dict[str, object] | None = None, **defaults: object) -> Outgoing:
        fields = read_fields(self.body) if fields is None else fields
        return message_of(topic, self.caller, self.body, fields, self.request.headers, **defaults)
