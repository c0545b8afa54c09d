"""Answers LiteLLM's posts. Only a response that the gate has released as it stands gets `NONE`."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from gate.kafka.manifest import CONVERSATIONS
from gate.messages import limits
from gate.messages.jsontext import digest_of, encode
from gate.server.api.call import Call
from gate.server.api.errors import ApiError
from gate.server.api.gateway.deciding import Response, report
from gate.server.api.gateway.drafts import drafts_of
from gate.server.api.gateway.history import History, history_of
from gate.server.api.gateway.joining import Request, Requests, key_of
from gate.server.api.gateway.posts import Blocked, Post, read_post, well_within
from gate.server.api.modes import Modes
from gate.server.backend import Backend
from gate.server.callers import Person
from gate.transport.errors import ClientError
from gate.view import calls

PATH = "/beta/litellm_basic_guardrail_api"
BODY_BYTES = 32 * 2**20
"""LiteLLM posts each text and each image of a request twice."""

_PASS = 200, encode({"action": "NONE"})
_WITHDRAWAL_SECONDS = 1.0
_DECISION_SECONDS = 1.0
_PRUNE_SECONDS = 10.0

_log = logging.getLogger(__name__)


class Guardrail:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._requests = Requests(None if backend.own_gate else backend.transport)
        self._chores: set[asyncio.Task[None]] = set()
        self._modes = Modes(backend)
        self._warned: set[str] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On Kafka the transport must follow `conversations` and `receipts`."""
        pruning = asyncio.create_task(self._prune())
        try:
            with self._backend.transport.watching(self._requests.hear, CONVERSATIONS, "receipts"):
                yield
        finally:
            pruning.cancel()
            await asyncio.wait([pruning, *self._chores], timeout=_WITHDRAWAL_SECONDS)

    async def answer(self, call: Call) -> tuple[int, bytes]:
        """A failure is answered with a block, as LiteLLM can be set to let an error pass."""
        post, agent = await asyncio.to_thread(read_post, call.body), call.caller
        response: Response | None = None
        try:
            if post.settings.lacks() and not await self._modes.was_in_shadow(agent.name):
                return _block(post.settings.advice())
            if self._backend.problem:
                raise ApiError(503, self._backend.problem)
            if post.input_type == "request":
                await self._on_request(post, agent)
            elif response := await self._response_in(post, agent):
                await response.await_release()
        except (Blocked, ApiError, ClientError) as error:
            reason = str(error) if isinstance(error, Blocked) else f"The gate could not decide: {error}"
            if await self._only_watches(post, agent, response):
                _log.warning("%s is in shadow mode; live, its call would be blocked: %s", agent.name, reason)
                return _PASS
            if response:
                await asyncio.wait([self._in_background(response.withdraw())], timeout=_WITHDRAWAL_SECONDS)
            return _block(reason)
        except BaseException:  # LiteLLM has hung up, or gets an error
            if response:
                self._in_background(self._give_up(post, agent, response))
            raise
        return _PASS

    async def _on_request(self, post: Post, agent: Person) -> None:
        key, seconds = key_of(agent.name, post), post.client_seconds
        awaited_until = seconds and time.time() + well_within(seconds)
        if post.is_ungated:
            await self._requests.keep(key, Request(is_ungated=True).packed())
            return
        try:
            messages, client = post.structured_messages or [], post.sender.user_api_key_hash
            history = await asyncio.to_thread(history_of, messages, client)
        except (ValueError, TypeError, RecursionError) as error:
            raise Blocked(f"The gate cannot read the conversation: {error}") from None
        thread = await self._follow_up(history, agent) or _new_thread(post)
        request = Request(history.turns, thread, history.asked, awaited_until)
        await self._requests.keep(
            key, await asyncio.to_thread(request.packed, post.sender.user_api_key_end_user_id)
        )
        post.require_visible_calls()  # last, so that shadow mode still sees what it can

    async def _follow_up(self, history: History, agent: Person) -> str | None:
        """Reports the effects that the conversation shows, and gives the thread of its latest known call."""
        index = self._backend.index
        if history.stems:  # a model can repeat a call's id, so to find a call is not to have the latest
            await self._backend.catch_up()
        for stem, has_failed in history.effects.items():
            if (passed := calls.passed(index, agent.name, stem)) and not passed.has_effect:
                await report(self._backend, agent, passed.decision_id, "failed" if has_failed else "done")
        found = (calls.passed(index, agent.name, it) for it in history.stems)
        return next((it.thread for it in found if it), None)

    async def _response_in(self, post: Post, agent: Person) -> Response | None:
        key, settings = key_of(agent.name, post), post.settings
        ends = time.time() + settings.wait_seconds
        packed = await self._requests.find(key)
        self._in_background(self._mark_answered(key, packed))
        request = await asyncio.to_thread(Request.unpacked, packed)
        if request.is_ungated:
            return None
        if not settings.posts_whole_streams and agent.name not in self._warned:
            self._warned.add(agent.name)
            _log.warning("LiteLLM may post streams of %s in pieces, and each counts as an answer", agent.name)
        # LiteLLM does not always hang up when its client does. One that is past its time is kept by pings.
        if request.awaited_until and request.awaited_until > time.time() + _DECISION_SECONDS:
            ends = min(ends, request.awaited_until)
        # The short time-out of a gateway that only watches is not the one that it will have when live.
        drafts = await asyncio.to_thread(drafts_of, post, request, None if settings.lacks() else ends)
        return Response(self._backend, agent, drafts, ends)

    async def _only_watches(self, post: Post, agent: Person, response: Response | None) -> bool:
        """Where LiteLLM holds the response back, only the gate's word of this moment lets it go."""
        if response and response.is_live:
            self._modes.note_live(agent.name)
            return False
        return bool(post.settings.lacks()) or await self._modes.is_in_shadow(agent.name)

    async def _give_up(self, post: Post, agent: Person, response: Response) -> None:
        if not await self._only_watches(post, agent, response):
            await response.withdraw()

    async def _mark_answered(self, key: bytes, packed: bytes) -> None:
        with suppress(ClientError):  # the other servers then keep it a little longer
            await self._requests.mark_answered(key, packed)

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(_PRUNE_SECONDS)
            self._requests.prune()

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)
        return task


def _block(reason: str) -> tuple[int, bytes]:
    return 200, encode({"action": "BLOCKED", "blocked_reason": reason})


def _new_thread(post: Post) -> str:
    """LiteLLM's trace id is the session that the client names, or else new for each call."""
    trace = post.litellm_trace_id or uuid.uuid4().hex
    return trace if len(trace) <= limits.NAME_CHARACTERS and trace.isprintable() else digest_of(encode(trace))
