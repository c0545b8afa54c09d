"""The API's routes, with the checks that stand before each, and those for probes and Prometheus."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import cache, partial

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from gate.messages import limits
from gate.messages.jsontext import encode
from gate.server.api.admission import Admission
from gate.server.api.call import Call
from gate.server.api.endpoints import ENDPOINTS, Endpoint
from gate.server.api.errors import ApiError
from gate.server.api.gateway.guardrail import BODY_BYTES, PATH, Guardrail
from gate.server.api.handlers import Api, Reply
from gate.server.api.openapi import openapi_document
from gate.server.backend import Backend
from gate.server.callers import Role
from gate.server.errors import ConsoleError
from gate.server.limited import OutOfReach
from gate.transport.errors import ClientError
from gate.worker.metrics import CONTENT_TYPE

_BODY_SECONDS = 10.0
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}

_log = logging.getLogger(__name__)


def routes(
    backend: Backend,
    api: Api,
    guardrail: Guardrail,
    admission: Admission,
    gate_metrics: Callable[[], bytes] | None,
) -> list[web.RouteDef]:
    """`gate_metrics`: where this process holds the gate."""
    registry = CollectorRegistry()
    requests = Counter("gate_http_requests", "Requests answered.", ("operation", "status"), registry=registry)
    Gauge("gate_http_open_requests", "Requests under way.", registry=registry).set_function(
        lambda: admission.open_requests
    )
    document = cache(lambda: encode(openapi_document()))

    def guarded(operation: str, answer: Callable[[web.Request], Awaitable[Reply]]) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            try:
                reply = await answer(request)
            except Exception as error:
                reply = _failure(error)
            requests.labels(operation, reply[0]).inc()
            return _json(reply)

        return handler

    async def unknown(request: web.Request) -> web.Response:
        paths = (
            request.path,
            request.path.rpartition("/")[0] + "/{id}",
            request.path.rpartition("/")[0] + "/{route}",
        )
        if methods := ", ".join(it.method for it in ENDPOINTS if it.path in paths):
            response = _json(_error(405, f"this path takes {methods}"))
            response.headers["Allow"] = methods
            return response
        return _json(_error(404, "there is no such endpoint; see /openapi.json"))

    async def openapi(request: web.Request) -> web.Response:
        return _json((200, document()))

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        return web.Response(status=503 if backend.problem else 200, text=f"{backend.problem or 'ready'}\n")

    async def metrics(request: web.Request) -> web.Response:
        body = b""
        if gate_metrics:
            try:
                admission.check_scraper(request.headers.get("Authorization", ""))
            except (ApiError, ConsoleError) as error:
                return _json(_failure(error))
            body = await asyncio.to_thread(gate_metrics)
        return web.Response(body=body + generate_latest(registry), headers={"Content-Type": CONTENT_TYPE})

    return [
        *(
            web.RouteDef(
                it.method,
                it.path.replace("{id}", "{id:[^/]+}"),
                guarded(it.handler.__name__, partial(_answer, it, api, admission)),
                {"allow_head": False} if it.method == "GET" else {},
            )
            for it in ENDPOINTS
        ),
        web.post(PATH, guarded("guardrail", partial(_answer_gateway, guardrail, admission))),
        web.route("*", r"/v1/{anything:[\s\S]*}", unknown),
        web.get("/openapi.json", openapi),
        web.get("/healthz", health),
        web.get("/readyz", readiness),
        web.get("/metrics", metrics),
    ]


async def _answer(endpoint: Endpoint, api: Api, admission: Admission, request: web.Request) -> Reply:
    caller = await admission.caller(request.headers.get("Authorization", ""))
    with admission.place(caller.name, waits="wait" in request.query):
        if caller.roles.isdisjoint(endpoint.roles):
            raise ApiError(403, f"this needs the role {' or '.join(endpoint.roles)}")
        call = Call(request, caller, await _body(request) if endpoint.body else b"")
        return await endpoint.handler(api.for_caller(caller, *endpoint.roles), call)


async def _answer_gateway(guardrail: Guardrail, admission: Admission, request: web.Request) -> Reply:
    caller = admission.gateway(request.headers.get("x-api-key", ""))
    is_plain = "Content-Encoding" not in request.headers
    size = min((is_plain and request.content_length) or BODY_BYTES, BODY_BYTES)
    with admission.place(caller.name, waits=True), admission.room(size):
        if Role.AGENT not in caller.roles:
            raise ApiError(403, f"this needs the role {Role.AGENT}")
        return await guardrail.answer(Call(request, caller, await _body(request, BODY_BYTES)))


async def _body(request: web.Request, most: int = limits.MESSAGE_BYTES) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while len(body) <= most and (part := await request.content.read(most)):
                body += part
    except TimeoutError:
        raise ApiError(408, f"the body took more than {_BODY_SECONDS:g} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise ApiError(400, "the body cannot be read") from None
    if len(body) > most:
        raise ApiError(413, f"the body has more than {most:,} bytes")
    return bytes(body)


def _failure(error: Exception) -> Reply:
    match error:
        case ApiError():
            return error.status, error.body
        case OutOfReach():
            return _error(403, str(error))
        case ClientError():  # over a lease, before anything else was sent
            return _error(503, str(error))
        case ConsoleError():
            _log.error("%s", error)
            return _error(503, "the file of callers cannot be used; the server's log says why")
    _log.error("failed on a request", exc_info=error)
    return _error(504, "the server failed; its log says why")


def _error(status: int, text: str) -> Reply:
    return status, ApiError(status, text).body


def _json(reply: Reply) -> web.Response:
    status, body = reply
    return web.Response(
        status=status, body=body, content_type="application/json", headers=_HEADERS.get(status)
    )
