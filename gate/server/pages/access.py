"""Where the console listens, whom a request is from, and whether it came from one of its pages."""

import hmac
import ipaddress
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from gate.server.callers import People, Person
from gate.server.errors import ConsoleError

SESSION_SECONDS = 12 * 3600
_SESSIONS_PER_PERSON = 20
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class Site:
    host: str = "127.0.0.1"
    port: int = 8066
    """0 takes any free port."""
    url: str | None = None
    """The address that people type, where it is not a loopback one."""
    proxy_header: str | None = None
    proxy_addresses: Sequence[str] = ()

    def __post_init__(self) -> None:
        if bool(self.proxy_header) != bool(self.proxy_addresses):
            raise ConsoleError("--proxy-header and --proxy-address go together")
        if self.url is None and self.host not in _LOOPBACK:
            raise ConsoleError(f"--host {self.host} needs --url, the address that people will type")
        try:
            if any(ipaddress.ip_network(it).prefixlen == 0 for it in self.proxy_addresses):
                raise ConsoleError("--proxy-address: trusting every address would let anyone take any name")
        except ValueError as error:
            raise ConsoleError(f"--proxy-address: {error}") from None
        try:
            url = URL(self.url or "http://localhost")
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or url.path_qs != "/":
            raise ConsoleError("--url must be such as https://gate.example.org, with no path")


class _Session(NamedTuple):
    name: str
    token_hash: str | None
    ends: float


class Access:
    def __init__(self, site: Site, people: People) -> None:
        self.site, self._people = site, people
        self._url = URL(site.url) if site.url else None
        self._proxies = [ipaddress.ip_network(it) for it in site.proxy_addresses]
        self._secret = secrets.token_bytes(32)
        self._sessions: dict[str, _Session] = {}
        self._cookie = f"gate-console-{site.port}"  # browsers share cookies between a host's ports

    def knows_host(self, request: web.Request) -> bool:
        """Another name could be a stranger's domain that points at this address."""
        try:
            host = URL(f"http://{request.host}").host
        except ValueError:
            return False
        return host in _LOOPBACK or (self._url is not None and host == self._url.host)

    def browser_of(self, request: web.Request) -> str | None:
        browser = request.cookies.get(self._cookie, "")
        return browser if len(browser) == 43 and browser.isascii() else None

    def new_browser(self) -> str:
        return secrets.token_urlsafe(32)

    def remember(self, response: web.StreamResponse, browser: str) -> None:
        is_secure = self._url is not None and self._url.scheme == "https"
        response.set_cookie(self._cookie, browser, httponly=True, samesite="Lax", secure=is_secure)

    def person(self, request: web.Request, browser: str) -> Person | None:
        person = self._whoever(request, browser)
        return person if person and person.may_sign_in else None

    def _whoever(self, request: web.Request, browser: str) -> Person | None:
        names = request.headers.getall(self.site.proxy_header, []) if self.site.proxy_header else []
        if names and self._is_from_proxy(request):
            # Two values mean that the proxy added its own to the client's.
            return self._people.named(names[0]) if len(names) == 1 else None
        session = self._sessions.get(browser)
        if session is None or session.ends <= time.monotonic():
            return None
        person = self._people.named(session.name)
        return person if person and person.token_hash == session.token_hash else None

    def sign_in(self, token: str) -> str | None:
        """A new id for the browser, so that a cookie which was planted earlier gains nothing."""
        person = self._people.with_token(token)
        if person is None or not person.may_sign_in:
            return None
        now = time.monotonic()
        self._sessions = {browser: it for browser, it in self._sessions.items() if it.ends > now}
        own = [browser for browser, it in self._sessions.items() if it.name == person.name]
        if len(own) >= _SESSIONS_PER_PERSON:
            del self._sessions[own[0]]
        browser = self.new_browser()
        self._sessions[browser] = _Session(person.name, person.token_hash, now + SESSION_SECONDS)
        return browser

    def is_session(self, browser: str) -> bool:
        return browser in self._sessions

    def sign_out(self, browser: str) -> None:
        self._sessions.pop(browser, None)

    def form_token(self, browser: str, person: Person | None) -> str:
        subject = f"{browser}\n{person.name if person else ''}".encode()
        return hmac.new(self._secret, subject, "sha256").hexdigest()

    def is_own_form(self, request: web.Request, token: str, expected: str) -> bool:
        origins = (None, f"http://{request.host}", str(self._url.origin()) if self._url else None)
        return (
            request.headers.get("Origin") in origins
            and request.headers.get("Sec-Fetch-Site") in (None, "same-origin")
            and hmac.compare_digest(token.encode(errors="replace"), expected.encode())
        )

    def _is_from_proxy(self, request: web.Request) -> bool:
        """By the connection's own address, never by a forwarding header."""
        return request.remote is not None and any(
            ipaddress.ip_address(request.remote) in network for network in self._proxies
        )
