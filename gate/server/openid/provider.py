"""Asks the identity provider who somebody is: by the code flow for the pages, and by a token for the API."""

import asyncio
import logging
import math
import time
from typing import Any, NamedTuple

import aiohttp
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import ClaimError, InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from gate.messages.jsontext import read_json
from gate.server.openid.accounts import ID, Account, NotAdmitted, ProviderDown
from gate.server.openid.settings import OpenIdSettings, is_private
from gate.view.packing import Json

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519")
KEPT_SECONDS = 600.0
"""So a key that the provider has withdrawn is believed for at most this long."""
PAUSE_SECONDS = 5.0
"""Between two readings, however many unknown keys are presented and however often it fails."""
_ANSWER_SECONDS = 5.0
_CLOCK_SECONDS = 60
_MOST_BYTES = 2**20
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_NOT_READABLE = (JoseError, ValueError, TypeError, LookupError, RecursionError)

_log = logging.getLogger(__name__)


class Login(NamedTuple):
    """What ties the provider's answer to the browser that asked."""

    redirect_uri: str
    state: str
    nonce: str
    verifier: str


class _Published(NamedTuple):
    metadata: Json
    keys: KeySet
    at: float


class Provider:
    """Every method raises `ProviderDown` if it cannot ask, and `NotAdmitted` if the answer is no."""

    def __init__(self, settings: OpenIdSettings) -> None:
        self.settings = settings
        self._registry = JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
        self._reading = asyncio.Lock()
        self._published: _Published | None = None
        self._tried_at, self._failure = -math.inf, ""

    async def address_for(self, login: Login) -> str:
        metadata = (await self._current()).metadata
        usual = "openid groups" if "groups" in _listed(metadata.get("scopes_supported")) else "openid"
        return prepare_grant_uri(
            metadata["authorization_endpoint"],
            self.settings.client_id,
            "code",
            login.redirect_uri,
            list(dict.fromkeys(["openid", *(self.settings.scopes or usual).split()])),
            login.state,
            nonce=login.nonce,
            code_challenge=create_s256_code_challenge(login.verifier),
            code_challenge_method="S256",
        )

    async def account_by_code(self, login: Login, code: str) -> Account:
        settings, metadata = self.settings, (await self._current()).metadata
        tokens = await self._redeem(metadata, login, code)
        token = await self._verified(tokens["id_token"], settings.client_id)
        expected = {"nonce": login.nonce, "client_id": settings.client_id}
        try:
            CodeIDToken(token.claims, token.header, params=tokens | expected).validate(leeway=_CLOCK_SECONDS)
        except _NOT_READABLE as error:
            raise _refusal(error) from None
        claims = token.claims
        if settings.groups_claim not in claims and "userinfo_endpoint" in metadata:
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            profile = await _document(metadata["userinfo_endpoint"], bearer)
            if profile.get("sub") != claims["sub"]:
                raise NotAdmitted("the provider gave another person's profile")
            claims = profile | claims
        return self._account(claims)

    async def account_by_token(self, token: str) -> Account:
        if self.settings.audience is None:
            raise NotAdmitted("this server takes none of the provider's tokens: GATE_OIDC_AUDIENCE is unset")
        verified = await self._verified(token, self.settings.audience)
        is_for_access = str(verified.header.get("typ")).lower().removeprefix("application/") == "at+jwt"
        if self.settings.client_id in _listed(verified.claims["aud"]) and not is_for_access:
            raise NotAdmitted("the token could be an ID token, as the client id is among its audiences")
        return self._account(verified.claims)

    async def _redeem(self, metadata: Json, login: Login, code: str) -> Json:
        offered = _listed(metadata.get("token_endpoint_auth_methods_supported"))
        is_in_body = "client_secret_post" in offered and "client_secret_basic" not in offered
        client = ClientAuth(
            self.settings.client_id,
            self.settings.client_secret.get_secret_value(),
            "client_secret_post" if is_in_body else "client_secret_basic",
        )
        body = prepare_token_request(
            "authorization_code", redirect_uri=login.redirect_uri, code=code, code_verifier=login.verifier
        )
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        address, headers, body = client.prepare("POST", metadata["token_endpoint"], form, body)
        status, tokens = await _ask(address, dict(headers), body)
        if status != 200 or not isinstance(tokens.get("id_token"), str):
            cause = str(tokens.get("error", "no ID token"))[:100]
            details = str(tokens.get("error_description", ""))
            if status == 401 or cause == "invalid_client":
                raise NotAdmitted(
                    f"the provider refused the console itself ({cause}), so whoever runs it should check "
                    "GATE_OIDC_CLIENT_ID and GATE_OIDC_CLIENT_SECRET",
                    details,
                )
            raise NotAdmitted(f"the provider did not accept the code ({cause})", details)
        return tokens

    async def _verified(self, text: str, audience: str) -> jwt.Token:
        expected = jwt.JWTClaimsRegistry(
            leeway=_CLOCK_SECONDS,
            iss={"essential": True, "value": self.settings.issuer},
            aud={"essential": True, "value": audience},
            exp={"essential": True},
        )
        try:
            try:
                token = jwt.decode(text, (await self._current()).keys, registry=self._registry)
            except InvalidKeyIdError:  # the provider may have a new key
                token = jwt.decode(text, (await self._current(PAUSE_SECONDS)).keys, registry=self._registry)
            expected.validate(token.claims)
            jwt.JWTClaimsRegistry().validate_exp(token.claims["exp"])  # the leeway is for its start alone
        except _NOT_READABLE as error:
            raise _refusal(error) from None
        return token

    def _account(self, claims: Json) -> Account:
        id = claims.get(self.settings.name_claim)
        if not (isinstance(id, str) and ID.fullmatch(id)):
            raise NotAdmitted(
                f"the token needs the claim {self.settings.name_claim}, of up to 190 visible ASCII characters"
            )
        return Account(id, _listed(claims.get(self.settings.groups_claim)), frozenset(claims))

    async def _current(self, seconds: float | None = None) -> _Published:
        """What the provider published at most so long ago."""

        def fresh() -> _Published | None:
            most = KEPT_SECONDS if seconds is None else seconds
            return it if (it := self._published) and time.monotonic() - it.at < most else None

        if found := fresh():
            return found
        async with self._reading:
            if found := fresh():
                return found
            if time.monotonic() - self._tried_at >= PAUSE_SECONDS:
                try:
                    self._published = await self._read()
                    return self._published
                except ProviderDown as error:
                    self._tried_at, self._failure = time.monotonic(), str(error)
                    _log.error("single sign-on: %s", error)
            raise ProviderDown(self._failure)

    async def _read(self) -> _Published:
        issuer = self.settings.issuer
        metadata = await _document(f"{issuer.removesuffix('/')}/.well-known/openid-configuration")
        if metadata.get("issuer") != issuer:
            raise ProviderDown(
                f"it calls itself {str(metadata.get('issuer'))[:200]!r}, but GATE_OIDC_ISSUER is {issuer!r}"
            )
        for name in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
            if not is_private(str(metadata.get(name))):
                raise ProviderDown(f"its {name} is not an https address")
        published: Any = await _document(metadata["jwks_uri"])
        try:
            return _Published(metadata, KeySet.import_key_set(published), time.monotonic())
        except _NOT_READABLE:
            raise ProviderDown(f"{metadata['jwks_uri']} holds no keys that can be read") from None


def _listed(value: object) -> frozenset[str]:
    """Some providers write a list of one as its item."""
    return frozenset(it for it in (value if isinstance(value, list) else [value]) if isinstance(it, str))


def _refusal(error: Exception) -> NotAdmitted:
    if not isinstance(error, ClaimError):
        return NotAdmitted("the token is not signed with one of the provider's keys and an allowed algorithm")
    causes = {
        "exp": "has expired, or has no expiry",
        "aud": "is for another audience",
        "iss": "is from another issuer",
    }
    return NotAdmitted(f"the token {causes.get(error.claim, f'has a wrong or missing {error.claim}')}")


async def _document(address: str, headers: dict[str, str] | None = None) -> Json:
    status, fields = await _ask(address, headers or {})
    if status != 200:
        raise ProviderDown(f"{address} answered {status}")
    return fields


async def _ask(address: str, headers: dict[str, str], form: str | None = None) -> tuple[int, Json]:
    """Follows no redirect, which could leave https or carry the secret elsewhere."""
    body, method, headers = bytearray(), "POST" if form else "GET", headers | {"Accept": "application/json"}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_ANSWER_SECONDS), trust_env=True) as session,
            session.request(method, address, headers=headers, data=form, allow_redirects=False) as reply,
        ):
            while len(body) <= _MOST_BYTES and (part := await reply.content.read(_MOST_BYTES)):
                body += part
    except TimeoutError:
        raise ProviderDown(f"{address} did not answer in {_ANSWER_SECONDS:g} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        raise ProviderDown(f"cannot reach {address}: {cause}") from None
    try:
        fields = read_json(bytes(body))[0] if len(body) <= _MOST_BYTES else None
    except ValueError:
        fields = None
    if reply.status >= 500 or not isinstance(fields, dict):
        raise ProviderDown(f"{address} answered {reply.status}, and not as an OpenID provider does")
    return reply.status, fields
