"""The transport to `gate serve`."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from yarl import URL

from gate.messages.jsontext import encode, fields_of, read_trusted
from gate.messages.receipts import ENDINGS
from gate.messages.record import Headers, Record
from gate.transport.base import Consumer, ConsumerPool, Handler, Status, Subscription, Transport
from gate.transport.errors import ClientError, Forbidden, NoEnding, Refused, Unconfirmed
from gate.transport.outgoing import Outgoing

LEASE_SECONDS = 600
_POLL_SECONDS = 25
_REPLY_SECONDS = 60
_PAUSES_SECONDS = (0.1, 0.5, 1.0, 2.0)
_RETRY_SECONDS = 1.0

_log = logging.getLogger(__name__)


class _Unavailable(ClientError):
    """The server has not taken the request, and may take it later."""


class _Page(msgspec.Struct):
    next: int | None
    receipts: list[msgspec.Raw] = []
    decisions: list[msgspec.Raw] = []


class HttpTransport(Transport):
    def __init__(self, url: str | None, token: str | None) -> None:
        """Raises ClientError. What is None comes from GATE_URL and GATE_TOKEN."""
        super().__init__()
        self._url = (url or os.environ.get("GATE_URL") or "http://127.0.0.1:8066").rstrip("/")
        self._token = (token or os.environ.get("GATE_TOKEN", "")).strip()
        if not self._url.startswith(("http://", "https://")):
            raise ClientError(f"the gate's address must start with http:// or https://, not {self._url!r}")
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise ClientError("a token is needed: set GATE_TOKEN to what `gate serve add` printed")
        self._session: aiohttp.ClientSession | None = None

    async def sender(self) -> str:
        if not (name := (await self._get("caller")).get("name")):
            raise ClientError(f"what answers at {self._url} is not the gate")
        return str(name)

    async def status(self) -> Status:
        return await self._get("status"), []

    def receipts(self, since: float, agent: str | None) -> AsyncIterator[bytes]:
        """Those of the proposals that the server keeps, oldest first."""
        query: dict[str, object] = {"since": max(since, 0)} | ({"agent": agent} if agent else {})
        return self._pages("receipts", query)

    def actions(self, since: float) -> AsyncIterator[bytes]:
        """The decisions on actions, with their content."""
        return self._pages("actions", {"since": since})

    async def policy(self) -> dict[str, Any] | None:
        return (await self._get("policy")).get("policy")

    async def _pages(self, path: str, query: dict[str, object]) -> AsyncIterator[bytes]:
        after: int | None = 0
        while after is not None:
            _, body = await self._request("GET", f"{path}?{urlencode(query | {'after': after})}")
            try:
                page = msgspec.json.decode(body, type=_Page)
            except msgspec.DecodeError:
                raise ClientError(f"what answers at {self._url} is not the gate") from None
            for item in page.receipts or page.decisions:
                yield bytes(item)
            after = page.next

    async def _get(self, path: str) -> dict[str, Any]:
        try:
            return fields_of((await self._request("GET", path))[1])
        except Unconfirmed as error:  # nothing was sent that could take effect
            raise ClientError(str(error)) from error

    async def send(self, record: Record) -> list[Record]:
        _, body = await self._request("POST", record.topic, record.value, record.headers)
        reply = fields_of(body)
        topic = "receipts" if "kind" in reply or reply.get("shadow") is True else reply.get("route")
        if topic not in ("receipts", *ENDINGS):
            return []
        self._hear(answer := Record(topic, str(reply.get("proposal_id")).encode(), body))
        return [answer]

    async def await_ending(self, proposal: Outgoing, *, is_guarded: bool) -> None:
        self._hear(await self.ending(str(proposal.message.agent), proposal.id))

    async def ending(self, agent: str, proposal_id: str | int) -> Record:
        """Waits for it, through restarts of the server."""
        path = (
            f"proposals/{quote(str(proposal_id), safe='')}?agent={quote(agent, safe='')}&wait={_POLL_SECONDS}"
        )
        while True:
            status, body = await self.poll(path)
            if status == 200:
                return _record(fields_of(body))
            if fields_of(body).get("shadow") is True:
                return Record("receipts", str(proposal_id).encode(), body)

    async def consumer(self, worker: Subscription, handler: Handler) -> Consumer:
        if worker.group:
            raise ClientError("group is for Kafka: over HTTP, all workers share one queue")
        start = (
            worker.start_from.isoformat() if isinstance(worker.start_from, datetime) else worker.start_from
        )
        query = urlencode({"limit": 0} | ({"start": start} if start else {}))
        await self._request("GET", f"work/{worker.route}?{query}")  # a wrong role or start is reported now
        return _Leases(self, worker, handler)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def poll(self, path: str) -> tuple[int, bytes]:
        while True:
            try:
                return await self._request("GET", path)
            except (_Unavailable, Unconfirmed) as error:
                _log.warning("will ask again: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _request(
        self, method: str, path: str, body: bytes | None = None, headers: Headers = ()
    ) -> tuple[int, bytes]:
        for pause in _PAUSES_SECONDS:
            status, reply = await self._try(method, path, body, headers)
            if status not in (429, 503):
                break
            await asyncio.sleep(pause)
        if status in (200, 202):
            return status, reply
        error = str(fields_of(reply).get("error") or f"{self._url} answered {status}")
        if status in (401, 403):
            raise Forbidden(error)
        if status in (429, 503):
            raise _Unavailable(error)
        if status == 410 and method == "GET" and path.startswith("proposals/"):
            raise NoEnding(error)
        if status >= 500:
            raise Unconfirmed(error)
        raise (
            Refused.of(path, fields_of(reply) | {"error": error}) if method == "POST" else ClientError(error)
        )

    async def _try(self, method: str, path: str, body: bytes | None, headers: Headers) -> tuple[int, bytes]:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # or those who wait would starve those who send
            timeout=aiohttp.ClientTimeout(total=_POLL_SECONDS + _REPLY_SECONDS),
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"},
        )
        try:
            url, fields = (
                URL(f"{self._url}/v1/{path}", encoded=True),
                {it[0]: it[1].decode() for it in headers},
            )
            async with self._session.request(
                method, url, data=body, headers=fields, allow_redirects=False
            ) as reply:
                return reply.status, await reply.read()
        except aiohttp.ClientConnectorError as error:
            raise _Unavailable(f"cannot reach the gate at {self._url}: {error.strerror}") from error
        except ValueError as error:
            raise ClientError(f"cannot send to {self._url}: {error}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unconfirmed(f"it is unknown whether {self._url} has the message: {error!r}") from error


class _Leases(ConsumerPool):
    """Each of the worker's places asks for one decision at a time, so none is leased before it can start."""

    def __init__(self, transport: HttpTransport, worker: Subscription, handler: Handler) -> None:
        under_way: set[str] = set()

        async def handle(record: Record) -> None:
            # Work that outlasts its lease comes again. Taking it has renewed the lease, and that is enough.
            if (id := fields_of(record.value)["decision_id"]) not in under_way:
                under_way.add(id)
                try:
                    await handler(record)
                finally:
                    under_way.remove(id)

        super().__init__(worker, handle)
        self._transport = transport
        self._stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    async def _next(self) -> Record | None:
        path = f"work/{self._worker.route}?limit=1&wait={_POLL_SECONDS}&lease={LEASE_SECONDS}"
        while not self._stopped.done():
            asking = asyncio.create_task(self._transport.poll(path))
            either: list[asyncio.Future[Any]] = [asking, self._stopped]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                is_abandoned = asking.cancel()
            if not is_abandoned and (leased := read_trusted(asking.result()[1])):
                return _record(leased[0])
        return None


def _record(decision: dict[str, Any]) -> Record:
    return Record(decision["route"], str(decision["proposal_id"]).encode(), encode(decision))
