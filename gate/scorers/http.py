"""Calls to the user's services, and the HTTP scorer, which posts the claims and checks what comes back."""

import asyncio
import os
import random
import time
from collections.abc import Mapping
from decimal import Decimal
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from gate.messages.jsontext import encode, read_json
from gate.policy.slow import Service
from gate.scorers.request import ScorerError, ScorerRequest, Scores, Scoring

if TYPE_CHECKING:
    import aiohttp

REQUEST_BYTES = 8 * 1024 * 1024
_RESPONSE_BYTES = 1024 * 1024
_REFUSALS = (400, 403, 422, 501)
_BUSY = (408, 429, 502, 503, 504, 529)
PAUSES = (0.25, 0.5, 1.0, 2.0, 4.0)
"""The least wait before each further try of a busy service, in seconds."""
_SENT_FIELDS = {"id", "text", "kind", "evidence", "samples", "action"}


class JsonPoster:
    """Posts JSON to the user's services, and reads JSON back."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def post(self, service: Service, body: bytes, path: str = "") -> Any:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            **_authorization(service),
        }
        address, mark, query = (service.url or "").partition("?")
        if path and not address.endswith(path):
            address = address.rstrip("/") + path
        deadline, pauses = time.monotonic() + service.timeout, iter(PAUSES)
        while True:
            try:
                return read_json(await self._post(address + mark + query, body, headers))[0]
            except ValueError as error:
                raise ScorerError(f"the response cannot be read as JSON: {error}") from None
            except _Busy as busy:
                least = next(pauses, PAUSES[-1] if busy.seconds else service.timeout)
                # Spread out, so that calls which were turned away together do not come back together.
                pause = max(busy.seconds, least) + random.uniform(0, least / 2)
                if time.monotonic() + pause >= deadline:
                    raise
                await asyncio.sleep(pause)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def _post(self, url: str, body: bytes, headers: dict[str, str]) -> bytes:
        import aiohttp  # a tenth of a second that a gate without this scorer need not spend

        if self._session is None:
            self._session = aiohttp.ClientSession(
                # The caller bounds the time and the number of calls.
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
            )
        # The service may have closed a kept connection just as we used it. Scoring twice does no harm.
        for is_last in (False, True):
            try:
                async with self._session.post(
                    url, data=body, headers=headers, allow_redirects=False
                ) as response:
                    return await _read_body(response)
            except aiohttp.ClientConnectorError as error:
                raise ScorerError(f"cannot connect to {error.host}:{error.port}: {error.os_error}") from None
            except aiohttp.ClientError as error:
                if is_last or not isinstance(error, aiohttp.ClientConnectionError):
                    # Its text may quote the URL's query or the response.
                    raise ScorerError(f"the call failed with {type(error).__name__}") from None
        raise AssertionError("unreachable")


class Rejected(ScorerError):
    """The service has understood that it does not want such a request."""


class _Busy(ScorerError):
    def __init__(self, problem: str, seconds: float) -> None:
        super().__init__(problem)
        self.seconds = seconds


class HttpScorer(JsonPoster):
    async def score(self, request: ScorerRequest, seconds: float) -> Scoring:
        response = await self.post(request.settings, _body(request))
        scores, reason = _read_scores(response, request), response.get("reason")
        return Scoring(scores, reason if isinstance(reason, str) else None)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a response asks us to wait, as a number or a date. 0 where it does not say."""
    asked = headers.get("Retry-After", "").strip()
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(asked)) else float(asked)
    except (ValueError, OverflowError):
        return 0.0
    return seconds if seconds > 0 else 0.0


def _authorization(settings: Service) -> dict[str, str]:
    if settings.token_env is None:
        return {}
    token = os.environ.get(settings.token_env, "").strip()
    if not token:
        raise ScorerError(f"{settings.token_env} is not set in the scorer's environment")
    if not (token.isascii() and token.isprintable()):
        raise ScorerError(f"{settings.token_env} holds a character that a header cannot carry")
    return {"Authorization": f"Bearer {token}"}


def _body(request: ScorerRequest) -> bytes:
    claims, size = [], 0
    for claim in request.claims:
        fields = claim.model_dump(include=_SENT_FIELDS, exclude_none=True)
        size += len(encode(fields))
        if size > REQUEST_BYTES:
            raise ScorerError(
                f"the claims, each with its evidence, come to more than {REQUEST_BYTES:,} bytes"
            )
        claims.append(fields)
    about = request.model_dump(
        include={"request_id", "agent", "proposal_id", "monitor", "conversation"}, exclude_none=True
    )
    return encode({**about, "claims": claims})


async def _read_body(response: "aiohttp.ClientResponse") -> bytes:
    if response.status != 200:
        redirect = ", and redirects are not followed" if 300 <= response.status < 400 else ""
        problem = f"the service answered with status {response.status}{redirect}"
        if response.status in _BUSY:
            raise _Busy(problem, retry_after(response.headers))
        raise Rejected(problem) if response.status in _REFUSALS else ScorerError(problem)
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > _RESPONSE_BYTES:
            raise ScorerError(f"the response has more than {_RESPONSE_BYTES:,} bytes")
    return bytes(body)


def _read_scores(response: Any, request: ScorerRequest) -> Scores:
    """The declared scores of the claims that were sent. All else in the response is ignored."""
    given = response.get("signals") if isinstance(response, dict) else None
    if not isinstance(given, dict):
        raise ScorerError('the response must be an object such as {"signals": {"1": {"score": 0.9}}}')
    scores = {}
    for claim in request.claims:
        of_claim = given.get(claim.id)
        if not isinstance(of_claim, dict):
            raise ScorerError(f"the response has no object of scores for claim {claim.id!r}")
        scores[claim.id] = {
            name: _score(of_claim.get(name), name, claim.id) for name in request.settings.signals
        }
    return scores


def _score(value: Any, name: str, claim_id: str) -> float:
    if type(value) not in (int, float, Decimal) or not 0 <= value <= 1:
        raise ScorerError(f"the response must give claim {claim_id!r} a {name} that is a number from 0 to 1")
    return float(value)
