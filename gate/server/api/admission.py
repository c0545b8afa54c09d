"""Who is calling, and whether there is room for the request."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gate.listening import room_for
from gate.server.api.errors import ApiError
from gate.server.callers import People, Person, Role
from gate.server.openid.accounts import NotAdmitted, ProviderDown

_OTHER_CONNECTIONS = 64
_LARGE_BODIES_BYTES = 256 * 2**20

_log = logging.getLogger(__name__)


class Quotas(NamedTuple):
    rate: float = 2_000
    """Requests a second for each caller, and the size of a burst."""
    waiters: int = 1_000
    """Requests that are open at once. One caller may have half of them."""

    @property
    def connections(self) -> int:
        """As many again for the messages that end a wait, and some for pages and probes."""
        return 2 * self.waiters + _OTHER_CONNECTIONS

    def fitted(self) -> "Quotas":
        """To the files that this process may open."""
        waiters = max((room_for(self.connections) - _OTHER_CONNECTIONS) // 2, 2)
        if waiters < self.waiters:
            _log.warning("only %d requests can wait at once; raise `ulimit -n` for more", waiters)
        return self._replace(waiters=waiters)


class Admission:
    def __init__(self, people: People, bounds: Quotas) -> None:
        self._people, self._bounds = people, bounds
        self._allowances: dict[str, tuple[float, float]] = {}
        self._open: Counter[str] = Counter()
        self.open_requests = self._body_bytes = 0

    async def caller(self, authorization: str) -> Person:
        scheme, _, token = authorization.partition(" ")
        is_bearer, provider = scheme.lower() == "bearer", self._people.provider
        if is_bearer and (person := self._people.with_token(token)):
            return person
        if not (is_bearer and provider and token.count(".") == 2):
            raise ApiError(401, "send Authorization: Bearer TOKEN, with a token from `gate serve add`")
        try:
            account = await provider.account_by_token(token.strip())
        except NotAdmitted as error:
            raise ApiError(401, str(error)) from None
        except ProviderDown as error:
            raise ApiError(503, f"the identity provider cannot be used just now: {error}") from None
        try:
            return self._people.with_account(account)
        except NotAdmitted as error:
            raise ApiError(403, str(error)) from None

    def check_scraper(self, authorization: str) -> None:
        """For metrics that name the agents. They are open to all only while nobody is limited to some."""
        if not self._people.has_limits:
            return
        scheme, _, token = authorization.partition(" ")
        person = self._people.with_token(token) if scheme.lower() == "bearer" else None
        if not (person and Role.METRICS in person.roles):
            raise ApiError(
                403 if person else 401,
                "somebody is limited to some agents, and the metrics name them all: send Authorization: "
                "Bearer TOKEN, with a token from `gate serve add NAME --role metrics`",
            )

    def gateway(self, api_key: str) -> Person:
        if (person := self._people.with_token(api_key)) is None:
            raise ApiError(401, "send x-api-key: TOKEN, with an agent's token from `gate serve add`")
        return person

    @contextmanager
    def room(self, size: int) -> Iterator[None]:
        """For a body that may be larger than a message."""
        if self._body_bytes + size > _LARGE_BODIES_BYTES:
            raise ApiError(503, f"bodies of {self._body_bytes:,} bytes are under way already")
        self._body_bytes += size
        try:
            yield
        finally:
            self._body_bytes -= size

    @contextmanager
    def place(self, name: str, *, waits: bool) -> Iterator[None]:
        """Waiting leaves as many places again for the messages that end a wait."""
        rate, waiters = self._bounds
        now, most = time.monotonic(), waiters if waits else 2 * waiters
        allowance, at = self._allowances.get(name, (rate, now))
        allowance = min(allowance + rate * (now - at), rate)
        self._allowances[name] = allowance - (allowance >= 1), now
        if allowance < 1:
            raise ApiError(429, f"more than {rate:g} requests a second")
        if self._open[name] >= max(most // 2, 1):
            raise ApiError(429, f"{self._open[name]:,} of your requests are open already")
        if self.open_requests >= most:
            raise ApiError(503, f"{self.open_requests:,} requests are open already")
        self._open[name] += 1
        self.open_requests += 1
        try:
            yield
        finally:
            self._open[name] -= 1
            self.open_requests -= 1
