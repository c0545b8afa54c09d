"""Where the console listens, whom a request is from, and whether it came from one of its pages."""

import hmac
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from gate.server.backend import Backend
from gate.server.callers import People, Person
from gate.server.errors import ConsoleError
from gate.server.openid.settings import LOOPBACK, is_private
from gate.server.pages.sessions import Sessions, is_session, seal

_BROWSER = re.compile(r"[\w-]{43}(?:\.[0-9a-f]{16})?", re.ASCII)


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
        if self.url is None and self.host not in LOOPBACK:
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


class Access:
    def __init__(self, site: Site, people: People, backend: Backend) -> None:
        if people.provider and site.url and not is_private(site.url):
            raise ConsoleError("single sign-on needs an https address in --url, or an http one on loopback")
        self.site, self.people, self.sessions = site, people, Sessions(backend, people)
        self._url = URL(site.url) if site.url else None
        self._proxies = [ipaddress.ip_network(it) for it in site.proxy_addresses]
        self._is_secure = self._url is not None and self._url.scheme == "https"
        # Browsers share cookies between a host's ports. With the prefix, no other host can set this one.
        self._cookie = f"{'__Host-' * self._is_secure}gate-%s-{self._url.port if self._url else site.port}"

    def origin(self, request: web.Request) -> str:
        return str(self._url.origin()) if self._url else f"http://{request.host}"

    def knows_host(self, request: web.Request) -> bool:
        """Another name could be a stranger's domain that points at this address."""
        try:
            host = URL(f"http://{request.host}").host
        except ValueError:
            return False
        return host in LOOPBACK or (self._url is not None and host == self._url.host)

    def cookie(self, request: web.Request, name: str) -> str:
        return request.cookies.get(self._cookie % name, "")

    def set_cookie(self, response: web.StreamResponse, name: str, value: str, seconds: int | None) -> None:
        response.set_cookie(
            self._cookie % name, value, max_age=seconds, httponly=True, samesite="Lax", secure=self._is_secure
        )

    def browser_of(self, request: web.Request) -> str | None:
        return browser if _BROWSER.fullmatch(browser := self.cookie(request, "console")) else None

    async def person(self, request: web.Request, browser: str) -> Person | None:
        names = request.headers.getall(self.site.proxy_header, []) if self.site.proxy_header else []
        if names and self._is_from_proxy(request):
            # Two values mean that the proxy added its own to the client's.
            person = self.people.named(names[0]) if len(names) == 1 else None
        else:
            person = await self.sessions.person(browser)
        return person if person and person.may_sign_in else None

    def form_token(self, browser: str, person: Person | None) -> str:
        """Any server can check it, and no other site can make it, as none can read the cookie."""
        if person is None or is_session(browser):  # which is one person's already
            return seal(browser, "form")
        return seal(browser, "form", person.name)

    def is_own_form(self, request: web.Request, token: str, expected: str) -> bool:
        origins = (None, f"http://{request.host}", self.origin(request))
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
