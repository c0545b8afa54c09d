"""What each request of the API does. A message goes to the transport, and a question to the index."""

import asyncio
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from gate.messages.ids import DecisionId
from gate.messages.inputs import GUARDED, Cancellation, Control, Outcome, Proposal, Result, Review
from gate.messages.jsontext import digest_of, encode, fields_of, subject_digest
from gate.messages.outputs import timestamp
from gate.messages.receipts import ENDINGS, ROUTES
from gate.messages.record import Record
from gate.messages.refusals import RefusalCode
from gate.server.api.call import Call
from gate.server.api.errors import ApiError, refusal
from gate.server.api.leasing import Leasing
from gate.server.api.messages import message_of, read_fields
from gate.server.api.modes import Modes
from gate.server.backend import ANSWER_SECONDS, Backend
from gate.server.callers import People, Person, Role
from gate.server.limited import backend_for
from gate.transport.errors import ClientError, Refused, Undecided
from gate.transport.outgoing import Outgoing
from gate.view import cases, reports, work
from gate.view.cases import Progress
from gate.view.intake import caller_key

SERVED_BY = {
    "retrieve": Role.WORKER,
    "verify": Role.WORKER,
    "answer": Role.EXECUTOR,
    "human": Role.REVIEWER,
    "audit": Role.REPORTER,
}
_DECISION_SECONDS = 5.0
"""For a decision that is on its way, however short the caller's `wait`."""
_REPEAT_SECONDS = 1.0
_CALLER_SECONDS = 10.0
_RETRY_SECONDS = 600.0
"""For this long, an action without an id that comes again may be a retry."""
_NEW_RELEASE_SECONDS = 60.0
_CONTENT_LAG_SECONDS = 300.0

Reply = tuple[int, bytes]


class Api:
    def __init__(self, backend: Backend, people: People) -> None:
        self._backend, self._index, self._leasing = backend, backend.index, Leasing(backend)
        self._people, self._started, self._modes = people, time.time(), Modes(backend)

    def for_caller(self, caller: Person, *roles: Role) -> "Api":
        """It knows only of the agents for which the caller has one of these roles."""
        backend = backend_for(self._backend, caller, *roles)
        return self if backend is self._backend else Api(backend, self._people)

    async def propose(self, call: Call) -> Reply:
        fields, ends = read_fields(call.body), time.monotonic() + call.number("wait")
        sent = call.message("proposals", fields)
        if not isinstance(proposal := sent.message, Proposal):
            return await self._cancel(sent)
        self._require_current()
        if proposal.action and fields.get("id") is None and proposal.action.idempotency_key is None:
            sent = call.message("proposals", fields, id=await self._id_for(call, str(sent.id)))
        agent, id, first = proposal.agent, str(sent.id), None
        if (progress := cases.progress(self._index, agent, id)) and not progress.id.is_of(sent.digest):
            raise ApiError(
                409,
                "id: was used before for other content; send new content under a new id",
                RefusalCode.ID_REUSED,
            )
        if progress and progress.is_shadow and await self._modes.is_live(agent):  # it would go ahead again
            raise ApiError(
                409,
                "id: was decided in shadow mode, which has ended since; send it under a new id",
                RefusalCode.ID_REUSED,
            )
        if not (progress or cases.has_draft(self._index, agent, id, sent.digest)):  # a repeat gets no reply
            reply = await self._first_decision(sent, agent, max(ends - time.monotonic(), _DECISION_SECONDS))
            if reply is None:
                await self._is_open_unseen(agent, id)
            elif reply.topic in ENDINGS:
                return 200, reply.value
            elif reply.topic in ROUTES:
                first = reply.value
        return await self._ending(
            agent, id, ends - time.monotonic(), first, GUARDED in (proposal.metadata or ())
        )

    async def fetch(self, call: Call) -> Reply:
        agent, id = call.agent(Role.REVIEWER, Role.OPERATOR), call.request.match_info["id"]
        wait = call.number("wait")
        self._require_current()
        if not (id + agent).isprintable() or not (
            await self._backend.find(lambda: cases.is_known(self._index, agent, id))
            or await self._is_open_unseen(agent, id)
        ):
            raise ApiError(404, "there is no such proposal")
        progress = cases.progress(self._index, agent, id)
        return await self._ending(
            agent, id, wait, None, agent == call.caller.name and bool(progress and progress.is_guarded)
        )

    async def cancel(self, call: Call) -> Reply:
        fields = {"id": uuid.uuid4().hex, "agent": call.agent(), "cancels": call.request.match_info["id"]}
        return await self._cancel(message_of("proposals", call.caller, b"", {**fields}, {}))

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
            await self._leasing.start_executors(call.start(), known_since)
        leasing = self.for_caller(call.caller, SERVED_BY[route])._leasing
        leased = await leasing.take(route, call.caller.name, most, seconds, wait if most else 0)
        return 200, b"[%s]" % b",".join(leased)

    async def result(self, call: Call) -> Reply:
        fields = read_fields(call.body)
        decision, asked = await self._decision(fields)
        sent, roles = call.message("results", fields, agent=asked.agent), call.caller.roles
        assert isinstance(sent.message, Result)
        is_own = Role.AGENT in roles and asked == (call.caller.name, "answer", True)
        if sent.message.decision_id != str(decision) or not (is_own or SERVED_BY.get(asked.route) in roles):
            raise ApiError(403, "this token's role does not report on that decision")
        if sent.message.status == "started":
            return await self._submit(sent, ANSWER_SECONDS)
        return await self._submit(sent, 0, lambda: work.keys_of(self._index, str(decision)))

    async def review(self, call: Call) -> Reply:
        fields = read_fields(call.body)
        defaults = {} if fields.get("agent") else {"agent": (await self._decision(fields))[1].agent}
        review = (sent := call.message("reviews", fields, **defaults)).message
        assert isinstance(review, Review)
        return await self._submit(sent, ANSWER_SECONDS, lambda: work.keys_of(self._index, review.decision_id))

    async def outcome(self, call: Call) -> Reply:
        outcome = (sent := call.message("outcomes")).message
        assert isinstance(outcome, Outcome)
        if not call.caller.has(Role.REPORTER, outcome.agent) and outcome.source != "review":
            raise ApiError(403, "a reviewer's outcomes have the source review")
        if outcome.source != "audit" or (audited := outcome.proposal_id) is None:
            return await self._submit(sent, 0)
        return await self._submit(sent, 0, lambda: work.audit_keys_of(self._index, outcome.agent, audited))

    async def control(self, call: Call) -> Reply:
        control = (sent := call.message("control")).message
        assert isinstance(control, Control)
        status, body = await self._submit(sent, ANSWER_SECONDS)
        if control.subject is None:
            return status, body
        found = {"cases": cases.count_of_subject(self._index, subject_digest(control.subject))}
        unwiped = self._backend.unwiped()
        return status, encode(fields_of(body) | found | ({"unwiped": unwiped} if unwiped else {}))

    async def status(self, call: Call) -> Reply:
        status, gaps = await self._backend.status()
        if gaps:
            raise ApiError(503, "; ".join(gaps))
        return 200, encode(status)

    async def receipts(self, call: Call) -> Reply:
        after, since, agent = int(call.number("after")), call.number("since"), call.request.query.get("agent")
        self._require_current()
        if 0 < since <= (kept_since := reports.kept_since(self._index)):
            raise ApiError(
                410,
                f"since: this server has receipts only from after {timestamp(kept_since)}; give a later time",
            )
        found, next = await asyncio.to_thread(reports.receipts, self._index, after, agent, since)
        return 200, b'{"receipts":[%s],"next":%s}' % (b",".join(found), encode(next))

    async def actions(self, call: Call) -> Reply:
        after, since = int(call.number("after")), call.number("since")
        self._require_current()
        found, next = await asyncio.to_thread(cases.actions, self._index, after, since)
        return 200, b'{"decisions":[%s],"next":%s}' % (b",".join(found), encode(next))

    async def policy(self, call: Call) -> Reply:
        return 200, b'{"policy":%s}' % (await self._backend.policy_source() or b"null")

    async def caller(self, call: Call) -> Reply:
        limits = {role.value: sorted(it) for role, it in call.caller.reach.items() if it is not None}
        fields = {"name": call.caller.name, "roles": sorted(call.caller.roles)}
        return 200, encode(fields | {"agents": limits} if limits else fields)

    def _require_current(self) -> None:
        if self._backend.problem:
            raise ApiError(503, self._backend.problem)

    async def _is_open_unseen(self, agent: str, id: str) -> bool:
        """A gate in this process knows of cases that await a monitor, and of those that ended unindexed."""
        is_open = await self._backend.is_open(agent, id)
        if is_open is False and not cases.is_known(self._index, agent, id):
            raise ApiError(410, "this proposal has ended, and the server does not have its ending")
        return is_open is not None

    async def _decision(self, fields: dict[str, object]) -> tuple[DecisionId, cases.Asked]:
        if not isinstance(text := fields.get("decision_id"), str):
            raise ApiError(422, "decision_id: is required, as text")
        self._require_current()
        with suppress(ValueError):
            id = DecisionId.parse(text)
            if asked := await self._backend.find(lambda: cases.asked_by(self._index, id)):
                return id, asked
        raise ApiError(404, "decision_id: there is no such decision")

    async def _ask(self, sent: Outgoing, seconds: float) -> Record | None:
        try:
            return await (self._backend.transport if sent.is_proposal else self._backend).ask(sent, seconds)
        except Refused as error:
            raise refusal(error) from error
        except ClientError as error:
            raise ApiError(504 if isinstance(error, Undecided) else 503, str(error)) from error

    async def _first_decision(self, sent: Outgoing, agent: str, seconds: float) -> Record | None:
        """The gate's own reply. None also once the index, which may lag, shows that this was a repeat."""
        asking = asyncio.create_task(self._ask(sent, seconds))
        try:
            while not (await asyncio.wait([asking], timeout=_REPEAT_SECONDS))[0]:
                if cases.has_draft(self._index, agent, str(sent.id), sent.digest):
                    return None
            return asking.result()
        finally:
            asking.cancel()

    async def _submit(
        self, sent: Outgoing, seconds: float, answered: Callable[[], list[str]] = list
    ) -> Reply:
        """200 and its receipt, or 202 where it has none, or none yet. Then the leases `answered` are held."""
        if receipt := await self._ask(sent, seconds):
            return 200, receipt.value
        try:
            for key in answered():
                await self._leasing.mark_answered(key)
        except ClientError as error:
            raise ApiError(504, f"it was taken, but its work may be offered again: {error}") from error
        return 202, encode({"id": sent.id})

    async def _id_for(self, call: Call, own: str) -> str:
        """For an action without one. Only its sender can tell a retry from the same action meant twice."""
        agent = call.caller.name
        key = f"action {digest_of(agent.encode() + call.body)}"
        earlier = await self._leasing.winner(key, own, _RETRY_SECONDS)
        if earlier == own:
            return own
        if (
            progress := await self._backend.find(lambda: cases.progress(self._index, agent, earlier))
        ) is None:
            return earlier
        if progress.is_shadow or (progress.has_ended and not progress.is_released):
            return await self._leasing.winner(key, own, _RETRY_SECONDS, overrides=True)
        raise ApiError(
            409,
            f"id: the same action was just proposed without one, as {earlier}. If this is a retry, fetch "
            f"/v1/proposals/{earlier}; if you mean it twice, give each proposal an id",
        )

    async def _cancel(self, sent: Outgoing) -> Reply:
        """It is sent even for an unknown id, as the proposal may be on its way."""
        assert isinstance(sent.message, Cancellation)
        agent, id = sent.message.agent, str(sent.message.cancels)
        if not ((progress := cases.progress(self._index, agent, id)) and progress.has_ended):
            await self._ask(sent, 0 if self._backend.problem else ANSWER_SECONDS)
        return await self._ending(
            agent, id, _DECISION_SECONDS if cases.progress(self._index, agent, id) else 0
        )

    async def _ending(
        self, agent: str, id: str, wait: float, first: bytes | None = None, is_for_its_runner: bool = False
    ) -> Reply:
        """200 and the ending if it comes in time, or 202 and the latest decision."""
        progress = cases.progress(self._index, agent, id)

        def is_settled() -> bool:
            nonlocal progress
            progress = cases.progress(self._index, agent, id)
            return bool(progress and (progress.is_shadow or (progress.has_ended and _has_come(progress))))

        if progress and not progress.is_shadow and not _has_come(progress):
            wait = max(wait, _DECISION_SECONDS)
        elif is_for_its_runner and wait > 0 and not (progress and progress.has_ended):
            with suppress(ClientError):  # so that a reviewer can tell when the caller has gone
                await self._backend.claim(caller_key(agent, id), agent, wait + _CALLER_SECONDS)
        is_over = await self._backend.until(is_settled, wait, id.encode())
        if is_over and progress and progress.has_ended:
            if progress.decision is None:
                raise ApiError(
                    410,
                    f"this proposal {'was released' if progress.is_released else 'has ended'}, and its "
                    "content was erased, has passed its retention, or never reached this server",
                )
            return 200, progress.decision
        undecided: dict[str, object] = {"proposal_id": id, "agent": agent, "route": None, "shadow": False}
        if is_over:
            # Callers go ahead on this word, so it comes from the gate's own receipt.
            for receipt in cases.receipts_of(self._index, agent, id, "decision")[-1:]:
                undecided |= {it: receipt[it] for it in ("shadow", "decision_id", "reason") if it in receipt}
        return 202, (progress and progress.decision) or first or encode(undecided)


def _has_come(progress: Progress) -> bool:
    """Its content, which on Kafka may follow its receipt. Or else it never will."""
    return bool(
        progress.decision or progress.is_forgotten or time.time() - progress.time > _CONTENT_LAG_SECONDS
    )
