"""The pages' routes, and the checks that stand before every page."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterable
from importlib import resources
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from gate.server.errors import ConsoleError
from gate.server.pages import agents, history, reporting, reviewing
from gate.server.pages.forms import BadForm
from gate.server.pages.request import Console, Notice, PageRequest

Page = Callable[[PageRequest], Awaitable[web.Response]]

_FORM_BYTES = 8 * 2**20  # the largest proposal, indented and percent-encoded
_SIGN_IN_BYTES = 4_096
_OWN_PAGE = re.compile(
    r"/(?:(?:cases|audits)/[\w-]+|audits|agents|report|receipts(?:/cases)?)?(?:\?[!-~]{0,2000})?", re.ASCII
)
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


def application(console: Console, routes: Iterable[web.RouteDef]) -> web.Application:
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
        *reporting.ROUTES,
    ):
        app.router.add_route(method, path, _guarded(console, view))
    app.router.add_get("/{anything:.*}", _guarded(console, _not_found))
    return app


async def _add_headers(http: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _asset(name: str, content_type: str) -> Handler:
    body = (resources.files("gate.server.pages") / "static" / name).read_bytes()

    async def handler(http: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handler


def _guarded(console: Console, page: Page, *, is_public: bool = False) -> Handler:
    access = console.access

    async def handler(http: web.Request) -> web.Response:
        if not access.knows_host(http):
            return web.Response(status=421, text="The console is not served under this name: see --url.")
        known = access.browser_of(http)
        request = PageRequest(console, http, known or access.new_browser())
        try:
            request.person = access.person(http, request.browser)
            response = await _refusal(request, is_public)
            if response is None:
                # A verdict and its label both go out, even if the browser has left.
                response = await asyncio.shield(page(request))
        except BadForm as error:  # in the query of a page
            response = request.refuse(400, str(error))
        except ConsoleError as error:
            _log.error("%s", error)
            response = request.refuse(503, "The people file cannot be used. The console's log says why.")
        if request.browser != known:
            access.remember(response, request.browser)
        return response

    return handler


async def _refusal(request: PageRequest, is_public: bool) -> web.Response | None:
    """Reads the form, too."""
    http, is_post = request.http, request.http.method == "POST"
    if request.person is None and not is_public:
        wanted = _own_page(http.raw_path)
        if is_post:
            return request.page(
                "sign_in", Notice("bad", "Nothing was sent: sign in first."), code=401, next=wanted
            )
        return request.redirect("/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}")
    if not is_post:
        return None
    if http.content_type != "application/x-www-form-urlencoded" or http.charset not in (None, "utf-8"):
        return request.refuse(415, "Nothing was sent: that is not one of the console's forms.")
    try:
        sent = await (http.clone(client_max_size=_SIGN_IN_BYTES) if is_public else http).post()
    except ValueError:
        return request.refuse(400, "Nothing was sent: the form cannot be read.")
    form = {name: str(value) for name, value in sent.items()}
    if not request.console.access.is_own_form(http, form.get("form_token", ""), request.form_token):
        return request.refuse(403, "Nothing was sent: the form is out of date, or came from another site.")
    request.form = form
    return None


async def _not_found(request: PageRequest) -> web.Response:
    return request.refuse(404, "There is no such page.")


async def _sign_in_page(request: PageRequest) -> web.Response:
    wanted = _own_page(request.http.query.get("next", ""))
    return request.redirect(wanted) if request.person else request.page("sign_in", next=wanted)


def _own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else "/"


async def _sign_in(request: PageRequest) -> web.Response:
    session = request.console.access.sign_in(request.form.get("token", ""))
    wanted = _own_page(request.form.get("next", ""))
    if session is None:
        why = "That token is not known as a reviewer's or an operator's."
        return request.page("sign_in", Notice("bad", why), code=401, next=wanted)
    request.browser = session
    return request.redirect(wanted)


async def _sign_out(request: PageRequest) -> web.Response:
    request.console.access.sign_out(request.browser)
    return request.redirect("/sign-in")
