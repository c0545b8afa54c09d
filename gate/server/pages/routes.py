"""The pages' routes, and the checks that stand before every page."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from importlib import resources
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from gate.server.backend import Backend
from gate.server.callers import SIGNING_IN
from gate.server.errors import ConsoleError
from gate.server.limited import backend_for
from gate.server.pages import agents, history, reporting, reviewing, signing_in
from gate.server.pages.access import Access
from gate.server.pages.forms import BadForm
from gate.server.pages.notices import Notice
from gate.server.pages.request import PageRequest
from gate.server.pages.sessions import new_browser

Page = Callable[[PageRequest], Awaitable[web.Response]]

ROUTES = (*reviewing.ROUTES, *agents.ROUTES, *history.ROUTES, *reporting.ROUTES)

_FORM_BYTES = 8 * 2**20  # the largest proposal, indented and percent-encoded
_SIGN_IN_BYTES = 4_096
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


def application(backend: Backend, access: Access, routes: Iterable[web.RouteDef]) -> web.Application:
    app = web.Application(client_max_size=_FORM_BYTES)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(routes)
    for name, content_type in _ASSETS.items():
        app.router.add_get(f"/static/{name}", _asset(name, content_type))
    for method, path, page in signing_in.PUBLIC_ROUTES:
        app.router.add_route(method, path, _guarded(backend, access, page, is_public=True))
    for method, path, view in ROUTES:
        app.router.add_route(method, path, _guarded(backend, access, view))
    app.router.add_get("/{anything:.*}", _guarded(backend, access, _not_found))
    return app


async def _add_headers(http: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _asset(name: str, content_type: str) -> Handler:
    body = (resources.files("gate.server.pages") / "static" / name).read_bytes()

    async def handler(http: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handler


def _guarded(backend: Backend, access: Access, page: Page, *, is_public: bool = False) -> Handler:
    async def handler(http: web.Request) -> web.Response:
        if not access.knows_host(http):
            return web.Response(status=421, text="The console is not served under this name: see --url.")
        known = access.browser_of(http)
        request = PageRequest(access, http, known or new_browser())
        try:
            if page is not signing_in.sign_out and (person := await access.person(http, request.browser)):
                request.person, request.granted = person, backend_for(backend, person, *SIGNING_IN)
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
            access.set_cookie(response, "console", request.browser, None)
        return response

    return handler


async def _refusal(request: PageRequest, is_public: bool) -> web.Response | None:
    """Reads the form, too."""
    http, is_post = request.http, request.http.method == "POST"
    if request.person is None and not is_public:
        wanted = signing_in.own_page(http.raw_path)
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
    if not request.access.is_own_form(http, form.get("form_token", ""), request.form_token):
        return request.refuse(403, "Nothing was sent: the form is out of date, or came from another site.")
    request.form = form
    return None


async def _not_found(request: PageRequest) -> web.Response:
    return request.refuse(404, "There is no such page.")
