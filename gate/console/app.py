"""The web server, and the checks that stand before every page."""

import asyncio
import logging
import re
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from importlib import resources
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from gate import listening as ports
from gate.console import agents, history, reviewing
from gate.console.access import Access, Site
from gate.console.errors import ConsoleError
from gate.console.link import Link
from gate.console.notifying import notify, targets_from_environment
from gate.console.people import People
from gate.console.visit import Console, Notice, Visit

Page = Callable[[Visit], Awaitable[web.Response]]

_FORM_BYTES = 8 * 2**20  # the largest proposal, indented and percent-encoded
_SIGN_IN_BYTES = 4_096
_CONNECTIONS = 512
_OWN_PAGE = re.compile(r"/(?:(?:cases|audits)/[\w-]+|audits|agents|receipts)?(?:\?[!-~]{0,2000})?", re.ASCII)
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "gate",
    "X-Content-Type-Options": "nosniff",
}

_log = logging.getLogger(__name__)


@asynccontextmanager
async def listening(
    link: Link,
    people: People,
    site: Site,
    routes: Iterable[web.RouteDef] = (),
    connections: int = _CONNECTIONS,
) -> AsyncIterator[str]:
    """Serve and notify until the block ends, and give the address to open. `routes` come before the pages."""
    targets = targets_from_environment()
    app = _application(Console(link, Access(site, people)), routes)
    async with ports.listening(app, site.host, site.port, ports.room_for(connections)) as port:
        url = site.url or str(URL.build(scheme="http", host=site.host, port=port))
        notifying = [asyncio.create_task(notify(link, it, url.rstrip("/"))) for it in targets]
        try:
            yield url
        finally:
            for task in notifying:
                task.cancel()
            await asyncio.gather(*notifying, return_exceptions=True)


async def until_stopped() -> None:
    """By SIGINT or SIGTERM."""
    stopped = asyncio.Event()
    with suppress(NotImplementedError):  # on Windows
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    await stopped.wait()


def _application(console: Console, routes: Iterable[web.RouteDef]) -> web.Application:
    app = web.Application(client_max_size=_FORM_BYTES)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(routes)
    for name, content_type in _ASSETS.items():
        app.router.add_get(f"/static/{name}", _asset(name, content_type))
    for method, path, page in (("GET", "/sign-in", _sign_in_page), ("POST", "/sign-in", _sign_in)):
        app.router.add_route(method, path, _guarded(console, page, is_public=True))
    for method, path, view in (
        ("POST", "/sign-out", _sign_out),
        *reviewing.ROUTES,
        *agents.ROUTES,
        *history.ROUTES,
    ):
        app.router.add_route(method, path, _guarded(console, view))
    app.router.add_get("/{anything:.*}", _guarded(console, _not_found))
    return app


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _asset(name: str, content_type: str) -> Handler:
    body = (resources.files("gate.console") / "static" / name).read_bytes()

    async def handler(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handler


def _guarded(console: Console, page: Page, *, is_public: bool = False) -> Handler:
    access = console.access

    async def handler(request: web.Request) -> web.Response:
        if not access.knows_host(request):
            return web.Response(status=421, text="The console is not served under this name: see --url.")
        known = access.visit_of(request)
        visit = Visit(console, request, known or access.new_visit())
        try:
            visit.person = access.person(request, visit.id)
            response = await _refusal(visit, is_public)
            if response is None:
                # A verdict and its label both go out, even if the browser has left.
                response = await asyncio.shield(page(visit))
        except ConsoleError as error:
            _log.error("%s", error)
            response = visit.refuse(503, "The people file cannot be used. The console's log says why.")
        if visit.id != known:
            access.remember(response, visit.id)
        return response

    return handler


async def _refusal(visit: Visit, is_public: bool) -> web.Response | None:
    """Reads the form, too."""
    request, is_post = visit.request, visit.request.method == "POST"
    if visit.person is None and not is_public:
        wanted = _own_page(request.raw_path)
        if is_post:
            return visit.page(
                "sign_in", Notice("bad", "Nothing was sent: sign in first."), code=401, next=wanted
            )
        return visit.redirect("/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}")
    if not is_post:
        return None
    if request.content_type != "application/x-www-form-urlencoded" or request.charset not in (None, "utf-8"):
        return visit.refuse(415, "Nothing was sent: that is not one of the console's forms.")
    try:
        sent = await (request.clone(client_max_size=_SIGN_IN_BYTES) if is_public else request).post()
    except ValueError:
        return visit.refuse(400, "Nothing was sent: the form cannot be read.")
    form = {name: str(value) for name, value in sent.items()}
    if not visit.console.access.is_own_form(request, form.get("form_token", ""), visit.form_token):
        return visit.refuse(403, "Nothing was sent: the form is out of date, or came from another site.")
    visit.form = form
    return None


async def _not_found(visit: Visit) -> web.Response:
    return visit.refuse(404, "There is no such page.")


async def _sign_in_page(visit: Visit) -> web.Response:
    wanted = _own_page(visit.request.query.get("next", ""))
    return visit.redirect(wanted) if visit.person else visit.page("sign_in", next=wanted)


def _own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else "/"


async def _sign_in(visit: Visit) -> web.Response:
    session = visit.console.access.sign_in(visit.form.get("token", ""))
    wanted = _own_page(visit.form.get("next", ""))
    if session is None:
        why = "That token is not known as a reviewer's or an operator's."
        return visit.page("sign_in", Notice("bad", why), code=401, next=wanted)
    visit.id = session
    return visit.redirect(wanted)


async def _sign_out(visit: Visit) -> web.Response:
    visit.console.access.sign_out(visit.id)
    return visit.redirect("/sign-in")
