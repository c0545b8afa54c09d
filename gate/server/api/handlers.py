"""What each request of the API does, once its caller is known."""

import asyncio
import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web

from gate.messages.fields import read_instant
from gate.messages.inputs import Cancellation, Outcome, Proposal, Result, Review
from gate.messages.jsontext import digest_of, encode, read_trusted
from gate.messages.record import Record
from gate.server.api.errors import ApiError, refusal
from gate.server.api.leasing import Board, News, Standing
from gate.server.api.messages import Sent, message_of, read_fields
from gate.server.backend import ANSWER_SECONDS, Backend, soon
from gate.server.callers import People, Person, Role
from gate.transport.errors import ClientError, Refused, Undecided
from gate.view.intake import caller_key


class Parameter(NamedTuple):
    default: float
    least: float
    most: float
    meaning: str


PARAMETERS = {
    "wait": Parameter(0, 0, 300, "Seconds to wait for an ending, or for work. More counts as 300."),
    "limit": Parameter(10, 0, 100, "The most decisions to take. More counts as 100."),
    "lease": Parameter(
        60, 1, 86_400, "Seconds until a decision without a result is offered again. More counts as a day."
    ),
}
SERVED_BY = {
    "retrieve": Role.WORKER,
    "verify": Role.WORKER,
    "answer": Role.EXECUTOR,
    "human": Role.REVIEWER,
    "audit": Role.REPORTER,
}
_FIRST_DECISION_SECONDS = 5.0
_LAG_SECONDS = 1.0
"""How far another server's index may be ahead of this one's."""
_CALLER_SECONDS = 10.0
_RETRY_SECONDS = 600.0
"""For this long, an action without an id that comes again may be a retry."""
_NEW_RELEASE_SECONDS = 60.0
_CONTENT_LAG_SECONDS = 300.0

Reply = tuple[int, bytes]


@dataclass(slots=True)
class Call:
    request: web.Request
    caller: Person
    body: bytes

    def number(self, name: str) -> float:
        default, least, most, _ = PARAMETERS[name]
        try:
            value = float(self.request.query.get(name, default))
        except ValueError:
            value = math.nan
        if not value >= least:
            raise ApiError(400, f"{name}: must be a number of at least {least:g}")
        return min(value, most)

    def start(self) -> float | None:
        if (text := self.request.query.get("start")) is None:
            return None
        try:
            named = {"earliest": 0.0, "latest": time.time()}
            return min(named[text] if text in named else read_instant(text), time.time())
        except ValueError:
            raise ApiError(
                400, "start: must be earliest, latest or a time such as 2027-01-15T08:00:30Z"
            ) from None

    def agent(self, *others: Role) -> str:
        """The caller, unless it has one of the roles that may name another."""
        name = self.request.query.get("agent")
        if Role.AGENT in self.caller.roles and name in (None, self.caller.name):
            return self.caller.name
        if self.caller.roles.isdisjoint(others):
            raise ApiError(403, "this token reaches only its own agent's proposals")
        if name is None:
            raise ApiError(400, "say whose proposal it is, with ?agent=NAME")
        return name

    def message(self, topic: str, fields: dict[str, object] | None = None, **defaults: object) -> Sent:
        fields = read_fields(self.body) if fields is None else fields
        return message_of(topic, self.caller, self.body, fields, self.request.headers, **defaults)


class Api:
    def __init__(
        self, backend: Backend, people: People, is_open: Callable[[str, str], bool | None] | None = None
    ) -> None:
        """`is_open` asks an embedded gate itself about a proposal."""
        self._backend, self._board, self._is_open = backend, Board(backend), is_open
        self._people, self._started = people, time.time()
        self._lag = _LAG_SECONDS if backend.transport.answers_later else 0.0

    async def propose(self, call: Call) -> Reply:
        fields, wait = read_fields(call.body), call.number("wait")
        sent = call.message("proposals", fields)
        if isinstance(sent.message, Cancellation):
            return await self._cancel(sent, sent.message)
        self._require_current()
        assert isinstance(sent.message, Proposal)
        if (action := sent.message.action) and fields.get("id") is None and action.idempotency_key is None:
            sent = call.message("proposals", fields, id=await self._id_for(call, sent))
        agent, id = call.caller.name, str(sent.message.id)
        with self._board.watching(id.encode()) as news:
            if self._board.standing(agent, id) is None:
                records = await self._send(sent)
                if not (records or self._lag or await self._is_known(agent, id)):
                    raise ApiError(410, "this proposal has ended, and the server does not have its ending")
            return await self._reply(agent, id, news, wait, sent)

    async def fetch(self, call: Call) -> Reply:
        agent, id, wait = (
            call.agent(Role.REVIEWER, Role.OPERATOR),
            call.request.match_info["id"],
            call.number("wait"),
        )
        with self._board.watching(id.encode(errors="replace")) as news:
            await self._require_known(agent, id)
            return await self._reply(agent, id, news, wait)

    async def cancel(self, call: Call) -> Reply:
        fields: dict[str, object] = {
            "id": uuid.uuid4().hex,
            "agent": call.agent(),
            "cancels": call.request.match_info["id"],
        }
        sent = message_of("proposals", call.caller, b"", fields, {})
        assert isinstance(sent.message, Cancellation)
        return await self._cancel(sent, sent.message)

    async def work(self, call: Call) -> Reply:
        route = call.request.match_info["route"]
        if route not in SERVED_BY:
            raise ApiError(404, f"the routes are {', '.join(SERVED_BY)}")
        if SERVED_BY[route] not in call.caller.roles:
            raise ApiError(403, f"work on {route} is for the role {SERVED_BY[route]}")
        most, seconds, wait = int(call.number("limit")), call.number("lease"), call.number("wait")
        self._require_current()
        if route == "answer":
            known_since = max(self._started, self._people.changed_at, time.time() - _NEW_RELEASE_SECONDS)
            await self._board.start_executors(call.start(), known_since)
        work = await self._board.lease(route, call.caller.name, most, seconds, wait if most else 0)
        return 200, b"[%s]" % b",".join(work)

    async def result(self, call: Call) -> Reply:
        fields = read_fields(call.body)
        agent, route, is_guarded = await self._decision(fields)
        sent = call.message("results", fields, agent=agent)
        assert isinstance(sent.message, Result)
        is_own = Role.AGENT in call.caller.roles and (agent, route, is_guarded) == (
            call.caller.name,
            "answer",
            True,
        )
        if sent.message.decision_id != fields["decision_id"] or not (
            is_own or SERVED_BY.get(route) in call.caller.roles
        ):
            raise ApiError(403, "this token's role does not report on that decision")
        return await self._submit(sent, 0, lambda: self._board.lease_keys(agent, sent.message.decision_id))

    async def review(self, call: Call) -> Reply:
        fields = read_fields(call.body)
        defaults = {} if fields.get("agent") else {"agent": (await self._decision(fields))[0]}
        sent = call.message("reviews", fields, **defaults)
        review = sent.message
        assert isinstance(review, Review)
        return await self._submit(
            sent, ANSWER_SECONDS, lambda: self._board.lease_keys(review.agent, review.decision_id)
        )

    async def outcome(self, call: Call) -> Reply:
        sent = call.message("outcomes")
        assert isinstance(sent.message, Outcome)
        if Role.REPORTER not in call.caller.roles and sent.message.source != "review":
            raise ApiError(403, "a reviewer's outcomes have the source review")
        audited = sent.message.agent, str(sent.message.proposal_id)
        is_audit = sent.message.source == "audit"
        return await self._submit(sent, 0, lambda: self._board.audit_keys(*audited) if is_audit else [])

    async def control(self, call: Call) -> Reply:
        return await self._submit(call.message("control"), ANSWER_SECONDS)

    async def status(self, call: Call) -> Reply:
        status, gaps = await self._backend.status()
        if gaps:
            raise ApiError(503, "; ".join(gaps))
        return 200, encode(status)

    async def caller(self, call: Call) -> Reply:
        return 200, encode({"name": call.caller.name, "roles": sorted(call.caller.roles)})

    def _require_current(self) -> None:
        if self._backend.problem:
            raise ApiError(503, self._backend.problem)

    async def _is_known(self, agent: str, id: str) -> bool:
        if self._is_open is not None and (await asyncio.to_thread(self._is_open, agent, id)) is True:
            return True
        return self._board.standing(agent, id) is not None or self._board.was_submitted(agent, id)

    async def _require_known(self, agent: str, id: str) -> None:
        self._require_current()
        if not id.isprintable() or not agent.isprintable():
            raise ApiError(404, "there is no such proposal")
        if await soon(
            lambda: self._board.standing(agent, id) or self._board.was_submitted(agent, id), self._lag
        ):
            return
        if not await self._is_known(agent, id):
            raise ApiError(404, "there is no such proposal")

    async def _decision(self, fields: dict[str, object]) -> tuple[str, str, bool]:
        if not isinstance(id := fields.get("decision_id"), str):
            raise ApiError(422, "decision_id: is required, as text")
        self._require_current()
        if (found := await soon(lambda: self._board.route_of(id), self._lag)) is None:
            raise ApiError(404, "decision_id: there is no such decision")
        return found

    async def _send(self, sent: Sent) -> list[Record]:
        try:
            records = await self._backend.transport.send(sent.record)
        except Refused as error:
            raise ApiError(413, error.error) from error
        except ClientError as error:
            raise ApiError(504 if isinstance(error, Undecided) else 503, str(error)) from error
        if error_text := sent.refusal_among(records):
            raise refusal(error_text)
        return records

    async def _submit(self, sent: Sent, seconds: float, answered: Callable[[], list[str]] = list) -> Reply:
        """200 and its receipt, or 202 where it has none, or none yet. Then the leases `answered` are held."""
        with self._board.watching(*["receipts", "dead-letter"] * bool(seconds)) as news:
            records, ends = await self._send(sent), time.monotonic() + seconds * bool(self._lag)
            while not (receipt := sent.receipt_among(records)) and time.monotonic() < ends:
                if error := sent.refusal_among(records := await news.wait(ends - time.monotonic())):
                    raise refusal(error)
        try:
            for key in () if receipt else answered():
                await self._board.mark_answered(key)
        except ClientError as error:
            raise ApiError(504, f"it was taken, but its work may be offered again: {error}") from error
        return (200, receipt) if receipt else (202, encode({"id": sent.message.id}))

    async def _id_for(self, call: Call, sent: Sent) -> str:
        """For an action without one. Only its sender can tell a retry from the same action meant twice."""
        agent, own = call.caller.name, str(sent.message.id)
        key = f"action {digest_of(agent.encode() + call.body)}"
        earlier = await self._board.winner(key, own, _RETRY_SECONDS)
        if earlier == own or (standing := self._board.standing(agent, earlier)) is None:
            return earlier
        if standing.decision and read_trusted(standing.decision)["route"] == "declined":
            return await self._board.winner(key, own, _RETRY_SECONDS, overrides=True)
        raise ApiError(
            409,
            f"id: the same action was just proposed without one, as {earlier}. If this is a retry, fetch "
            f"/v1/proposals/{earlier}; if you mean it twice, give each proposal an id",
        )

    async def _cancel(self, sent: Sent, cancellation: Cancellation) -> Reply:
        """It is sent even for an unknown id, as the proposal may be on its way."""
        agent, id = cancellation.agent, str(cancellation.cancels)
        with self._board.watching(id.encode(), str(cancellation.id).encode()) as news:
            if not ((standing := self._board.standing(agent, id)) and standing.has_ended):
                await self._send(sent)
            if self._backend.problem or not await soon(lambda: self._board.standing(agent, id), self._lag):
                return 202, _undecided(agent, id)
            return await self._reply(agent, id, news, ANSWER_SECONDS * bool(self._lag), sent)

    async def _reply(self, agent: str, id: str, news: News, wait: float, sent: Sent | None = None) -> Reply:
        began, awaited = time.monotonic(), None
        while True:
            standing, waited = self._board.standing(agent, id), time.monotonic() - began
            if standing:
                _check(standing, sent)
            decision = standing and standing.decision
            if standing and decision and standing.has_ended:
                return 200, decision
            patience = wait if decision or not (sent and self._lag) else max(wait, _FIRST_DECISION_SECONDS)
            if waited >= patience or (standing and standing.is_shadow):
                return 202, decision or _undecided(agent, id, is_shadow=bool(standing and standing.is_shadow))
            if standing and decision and awaited != standing.decision_id and b'"gate.guarded"' in decision:
                awaited = standing.decision_id
                with suppress(ClientError):  # so that the console can tell when the caller has gone
                    await self._backend.claim(
                        caller_key(agent, id), agent, patience - waited + _CALLER_SECONDS
                    )
            records = await news.wait(patience - waited)
            if sent and (error := sent.refusal_among(records)):
                raise refusal(error)


def _undecided(agent: str, id: str, *, is_shadow: bool = False) -> bytes:
    return encode({"proposal_id": id, "agent": agent, "route": None, "shadow": is_shadow})


def _check(standing: Standing, sent: Sent | None) -> None:
    if (
        sent
        and not isinstance(sent.message, Cancellation)
        and f"-{sent.digest[-8:]}-" not in standing.decision_id
    ):
        raise ApiError(409, "id: was used before for other content; send new content under a new id")
    is_gone = standing.is_forgotten or time.time() - standing.time > _CONTENT_LAG_SECONDS
    if standing.has_ended and standing.decision is None and is_gone:
        raise ApiError(410, "this proposal has ended, and its content was erased or has passed its retention")
