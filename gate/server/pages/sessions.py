"""Who is signed in. A session is a lease in the gate's log, so every server knows it, also after a restart.

The browser holds a random secret, and the log holds only its digest. The lease is sealed with that secret and
with the hash of the person's token, or the provider's client secret. So neither writing to the log nor
reading the people file is enough to make one, and a new token ends the old one's sessions.
"""

import asyncio
import hashlib
import hmac
import json
import secrets
import time
from typing import NamedTuple

import msgspec

from gate.server.backend import Backend
from gate.server.callers import People, Person
from gate.server.openid.accounts import Account, NotAdmitted
from gate.view import work

SESSION_SECONDS = 12 * 3600
SESSIONS_PER_PERSON = 20


class _Session(NamedTuple):
    id: str
    name: str
    ends: float
    account: str | None
    groups: list[str]


def seal(secret: str, *parts: str) -> str:
    return hmac.new(secret.encode(), json.dumps(parts).encode(), "sha256").hexdigest()


def new_browser() -> str:
    return secrets.token_urlsafe(32)


def is_session(browser: str) -> bool:
    """By its form alone: a session's cookie also says under which name its lease is filed."""
    return "." in browser


class Sessions:
    def __init__(self, backend: Backend, people: People) -> None:
        self._backend, self._index, self._people = backend, backend.index, people
        self._catching_up, self._looks = asyncio.Lock(), 0

    async def begin(self, person: Person, account: Account | None = None) -> tuple[str, bool]:
        """A new cookie, so that a planted one gains nothing, and whether other servers know it."""
        provider, tag = self._people.provider, _digest(person.name)[:16]
        seconds = 60 * provider.settings.session_minutes if account and provider else SESSION_SECONDS
        browser, now = f"{new_browser()}.{tag}", time.time()
        groups = self._people.mapped(account.groups) if account else []
        session = _Session(_digest(browser), person.name, now + seconds, account and account.id, groups)
        earlier = [it[0] for it in map(_read, work.holders(self._index, f"session {tag} ", now)) if it]
        live = sorted((it for it in earlier if not self._has_ended(it)), key=lambda it: -it.ends)
        holder = json.dumps([session, self._seal(browser, session, person)])
        is_shared, *_ = await asyncio.gather(
            self._backend.announce(_key(browser), holder, seconds),
            *(self._end(it.id) for it in live[SESSIONS_PER_PERSON - 1 :]),
        )
        return browser, is_shared

    async def end(self, browser: str) -> bool:
        """Whether other servers know. Anyone can ask, so only a session that is known writes to the log."""
        if (found := await self._find(browser)) is None:
            return False
        return self._has_ended(found[0]) or await self._end(_digest(browser))

    async def person(self, browser: str) -> Person | None:
        """With the rights that the file gives now."""
        if (found := await self._find(browser)) is None or self._has_ended(session := found[0]):
            return None
        person = self._whose(session)
        expected = person and person.name == session.name and self._seal(browser, session, person)
        return person if expected and hmac.compare_digest(expected.encode(), found[1]) else None

    async def _find(self, browser: str) -> tuple[_Session, bytes] | None:
        if not is_session(browser):
            return None
        if (lease := work.lease(self._index, _key(browser))) is None:
            await self._catch_up()
            lease = work.lease(self._index, _key(browser))
        return lease and _read(lease.holder)

    async def _catch_up(self) -> None:
        """Anyone can send an unknown cookie, so all who wait share the next look at Kafka."""
        begun_before = self._looks
        async with self._catching_up:
            if self._looks == begun_before:
                self._looks += 1
                await self._backend.catch_up()

    def _whose(self, session: _Session) -> Person | None:
        if session.account is None:
            return self._people.named(session.name)
        try:
            return self._people.with_account(Account(session.account, frozenset(session.groups)))
        except NotAdmitted:
            return None

    def _seal(self, browser: str, session: _Session, person: Person) -> str | None:
        secret = person.token_hash
        if session.account and (provider := self._people.provider):
            secret = f"{provider.settings.issuer} {provider.settings.client_secret.get_secret_value()}"
        return secret and seal(secret, "session", browser, json.dumps(session))

    def _has_ended(self, session: _Session) -> bool:
        return session.ends <= time.time() or work.lease(self._index, f"signed-out {session.id}") is not None

    async def _end(self, id: str) -> bool:
        """Under a key of its own, so that the order in which a server hears of the two does not matter."""
        return await self._backend.announce(f"signed-out {id}", "", SESSION_SECONDS)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _key(browser: str) -> str:
    return f"session {browser.partition('.')[2]} {_digest(browser)}"


def _read(holder: str) -> tuple[_Session, bytes] | None:
    try:
        session, sealed = msgspec.json.decode(holder, type=tuple[_Session, str])
    except (ValueError, TypeError):  # no server wrote it
        return None
    return session, sealed.encode()
