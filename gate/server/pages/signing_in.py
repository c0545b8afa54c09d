"""The pages that begin and end a session, with a token or at the company's identity provider."""

import logging
import re
import secrets
import time
from typing import TYPE_CHECKING

from aiohttp import web

from gate.server.callers import Person
from gate.server.openid.accounts import Account, NotAdmitted, ProviderDown
from gate.server.pages.notices import Notice
from gate.server.pages.request import PageRequest
from gate.server.pages.sessions import is_session, new_browser, seal

if TYPE_CHECKING:
    from gate.server.openid.provider import Login, Provider

CALLBACK = "/sign-in/callback"
LOGIN_SECONDS = 600
_MOST_IN_STATE = 300  # of the wanted page's address; providers bound the state
_MOST_LOGGED = 4000
_OWN_PAGE = re.compile(
    r"/(?:(?:cases|audits)/[\w-]{1,100}|audits|agents|report|receipts(?:/cases)?)?(?:\?[!-~]{0,2000})?",
    re.ASCII,
)
_ONLY_HERE = Notice("warn", "Until Kafka can be reached, only this server knows that you have signed in.")
_OUT_ONLY_HERE = Notice("warn", "This browser is signed out, but other servers may not know yet.")

_log = logging.getLogger(__name__)


def own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else "/"


async def _show(request: PageRequest) -> web.Response:
    wanted = own_page(request.http.query.get("next", ""))
    return request.redirect(wanted) if request.person else request.page("sign_in", next=wanted)


async def _with_token(request: PageRequest) -> web.Response:
    person = request.access.people.with_token(request.form.get("token", ""))
    wanted = own_page(request.form.get("next", ""))
    if person is None or not person.may_sign_in:
        return _again(request, 401, "That token is not known as a reviewer's or an operator's.", wanted)
    return await _begin(request, wanted, person)


async def _go_to_provider(request: PageRequest) -> web.Response:
    """A link leads here, since the pages' content security policy lets no form end at another site."""
    wanted = own_page(request.http.query.get("next", ""))
    if (provider := request.access.people.provider) is None:
        return request.redirect("/sign-in")
    wanted = wanted if len(wanted) <= _MOST_IN_STATE else wanted.partition("?")[0]
    facts = f"{int(time.time()) + LOGIN_SECONDS}.{secrets.token_hex(16)}.{wanted.encode().hex()}"
    try:
        return request.redirect(await provider.address_for(_login(request, provider, facts)))
    except ProviderDown as error:
        return _is_down(request, error, wanted)


async def _return_from_provider(request: PageRequest) -> web.Response:
    query, provider = request.http.query, request.access.people.provider
    if provider is None:
        return request.redirect("/sign-in")
    facts = (state := query.get("state", "")).rpartition(".")[0]
    login = _login(request, provider, facts)
    if not (state.isascii() and secrets.compare_digest(state, login.state)):
        return _again(request, 401, "This sign-in is over, or was begun in another browser. Begin again.")
    ends, _, page = facts.split(".")
    wanted = own_page(bytes.fromhex(page).decode())
    try:
        if int(ends) <= time.time():
            raise NotAdmitted(f"it took more than {LOGIN_SECONDS // 60} minutes")
        if query.get("iss", provider.settings.issuer) != provider.settings.issuer:
            raise NotAdmitted("the answer is from another issuer")
        if not query.get("code"):
            said = query.get("error", "nothing")[:100]
            raise NotAdmitted(f"the provider said {said!r}", query.get("error_description", ""))
        account = await provider.account_by_code(login, query["code"])
        if not (person := request.access.people.with_account(account)).may_sign_in:
            raise NotAdmitted(f"the account {account.id} is no reviewer's or operator's")
    except NotAdmitted as error:
        _log.warning("refused a sign-in: %r", f"{error}. {error.details}".strip()[:_MOST_LOGGED])
        return _again(request, 401, f"You are not signed in: {error}.", wanted)
    except ProviderDown as error:
        return _is_down(request, error, wanted)
    return await _begin(request, wanted, person, account)


async def sign_out(request: PageRequest) -> web.Response:
    """It asks for no person, so it works with a broken people file, and on a server that lags."""
    is_shared = not is_session(request.browser) or await request.access.sessions.end(request.browser)
    request.browser = new_browser()
    return request.redirect("/sign-in", *[_OUT_ONLY_HERE] * (not is_shared))


PUBLIC_ROUTES = (
    ("GET", "/sign-in", _show),
    ("POST", "/sign-in", _with_token),
    ("GET", "/sign-in/provider", _go_to_provider),
    ("GET", CALLBACK, _return_from_provider),
    ("POST", "/sign-out", sign_out),
)


def _login(request: PageRequest, provider: "Provider", facts: str) -> "Login":
    """It follows from the browser's cookie and the client secret, so any server can finish it."""
    from gate.server.openid.provider import Login

    secret = provider.settings.client_secret.get_secret_value()
    state, nonce, verifier = (seal(secret, it, request.browser, facts) for it in Login._fields[1:])
    return Login(request.access.origin(request.http) + CALLBACK, f"{facts}.{state}", nonce, verifier)


async def _begin(
    request: PageRequest, wanted: str, person: Person, account: Account | None = None
) -> web.Response:
    sessions = request.access.sessions
    if is_session(request.browser):  # or signing out would leave the earlier one alive
        await sessions.end(request.browser)
    request.browser, is_shared = await sessions.begin(person, account)
    return request.redirect(wanted, *[_ONLY_HERE] * (not is_shared))


def _again(request: PageRequest, code: int, why: str, wanted: str = "/") -> web.Response:
    return request.page("sign_in", Notice("bad", why), code=code, next=wanted)


def _is_down(request: PageRequest, error: ProviderDown, wanted: str) -> web.Response:
    why = f"The identity provider cannot be used just now: {error}. Try again later. Tokens still work."
    return _again(request, 503, why, wanted)
