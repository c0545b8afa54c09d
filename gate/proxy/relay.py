"""Passes MCP messages both ways as they are, but a `tools/call` only as the gate releases it."""

import asyncio
import json
import logging
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, jsonrpc_message_adapter

from gate.client import AsyncClient, ClientError, Pending
from gate.client.tools import Arguments, NotRun, ToolError, ToolGate
from gate.messages.inputs import READ_ONLY
from gate.proxy.conversation import Conversation, Json
from gate.proxy.sessions import NOT_SENT
from gate.proxy.tasks import OwnTasks
from gate.proxy.upstream import Routing
from gate.refusals import still_waiting

PROGRESS_SECONDS = 2.0
_MOST_CALLS = 256
_MOST_REQUESTS = 10_000
_INPUT_SECONDS = 600.0
_LEAVING_SECONDS = 1.5
_READS = ("resources/read", "resources/list", "prompts/get", "tasks/result", "completion/complete")
_NOT_RUN = (INVALID_PARAMS, METHOD_NOT_FOUND, NOT_SENT)
_CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError)

_log = logging.getLogger(__name__)


class _Unclear(Exception):
    """The server has answered with an error that leaves open whether the tool acted."""


@dataclass
class _RelayedCall:
    """One tool call. If the server asks for input, it goes on under the id of the client's next request."""

    request: Json
    task: "asyncio.Task[None] | None" = None
    is_sent: bool = False
    progress: int = 0
    """How many notifications the wait took. The server's own are counted on from there."""
    replies: "asyncio.Queue[Json]" = field(default_factory=asyncio.Queue)
    retries: "asyncio.Queue[Json]" = field(default_factory=asyncio.Queue)

    @property
    def meta(self) -> Json:
        meta = self.request["params"].get("_meta")
        return meta if isinstance(meta, dict) else {}


class Relay:
    def __init__(self, gate: ToolGate, patience: float, to_client: Any, to_server: Any) -> None:
        self._patience, self._session = patience, uuid.uuid4().hex
        self._left_open: dict[str, str | int] = {}
        self._read_only: set[str] = set()
        self._own_tasks = OwnTasks()
        self._gate, self._to_client, self._to_server = gate, to_client, to_server
        self._calls: dict[str | int, _RelayedCall] = {}
        self._awaiting_input: dict[str, _RelayedCall] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._methods: dict[str | int, str] = {}
        self._conversation = Conversation()
        self._routing = Routing()

    async def run(self, from_client: Any, from_server: Any) -> bool:
        """Until either side leaves, which cancels the open cases. Returns whether it was the client."""
        sides = [
            asyncio.create_task(self._read(from_client, self._on_client)),
            asyncio.create_task(self._read(from_server, self._on_server)),
        ]
        try:
            done, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
            return sides[0].done()
        finally:
            for task in (tasks := [*sides, *self._tasks]):
                task.cancel()
            await asyncio.wait(tasks)
            await self._cancel_those_left_open()

    async def _cancel_those_left_open(self) -> None:
        client = self._gate.client
        assert isinstance(client, AsyncClient)
        with suppress(ClientError, TimeoutError):  # their deadlines end them too
            async with asyncio.timeout(_LEAVING_SECONDS):
                await asyncio.gather(*map(client.cancel, self._left_open.values()))

    async def _read(self, stream: Any, take: Any) -> None:
        with suppress(*_CLOSED):
            async for item in stream:
                if isinstance(item, Exception):
                    _log.warning("dropped what is not an MCP message: %s", type(item).__name__)
                else:
                    await take(item.message.model_dump(by_alias=True, exclude_unset=True))

    async def _on_client(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method and "id" in message and (message["id"] in self._calls or message["id"] in self._methods):
            await self._fail(message, INVALID_REQUEST, "a request with this id is still open")
        elif method == "tools/call":
            if "id" in message:  # as a notification it has nobody to tell, and must not pass unseen
                await self._on_call(message)
        elif method == "notifications/cancelled" and isinstance(id := params.get("requestId"), str | int):
            self._methods.pop(id, None)
            call = self._calls.pop(id, None)
            if call and call.task:
                call.task.cancel()
            if call is None or call.is_sent:
                await self._send_up(message)
        elif "id" in message and (reply := self._own_tasks.answer(message)):
            await self._send_down(reply)
        elif method and method.strip().casefold() == "tools/call":  # a lenient server might run it
            await self._fail(message, METHOD_NOT_FOUND, "did you mean tools/call?")
        else:
            if method and "id" in message and len(self._methods) < _MOST_REQUESTS:
                self._methods[message["id"]] = method
                self._own_tasks.note_request(message)
            self._conversation.add_answer(message.get("result"))
            await self._send_up(message)

    async def _on_call(self, request: Json) -> None:
        params = request.get("params") or {}
        if not isinstance(params.get("name"), str) or not isinstance(params.get("arguments") or {}, dict):
            await self._fail(request, INVALID_PARAMS, "tools/call needs a name, and an object of arguments")
        elif call := self._awaiting_input.pop(_continuation(params, params.get("requestState")), None):
            self._calls[request["id"]] = call
            call.retries.put_nowait(request)
            for answer in it.values() if isinstance(it := params.get("inputResponses"), dict) else ():
                self._conversation.add_answer(answer)
        elif len(self._tasks) >= _MOST_CALLS:
            await self._refuse(
                request, f"{params['name']} was not run: {_MOST_CALLS} calls are open already."
            )
        else:
            call = self._calls[request["id"]] = _RelayedCall(request)
            self._tasks.add(task := asyncio.create_task(self._serve(call)))
            call.task = task
            task.add_done_callback(self._tasks.discard)

    async def _on_server(self, message: Json) -> None:
        id, params = message.get("id"), message.get("params") or {}
        if "method" not in message and id in self._calls:
            if self._calls[id].is_sent:
                self._calls[id].replies.put_nowait(message)
            return
        if "method" not in message and (method := self._methods.pop(id, None)) and "result" in message:  # type: ignore[arg-type]
            self._routing.learn(method, message["result"])
            if method == "tools/list":
                self._note_hints(message["result"].get("tools", ()))
            elif method == "tasks/result":
                message = self._own_tasks.with_notice(message)
            if method in _READS:
                self._conversation.add_reply(method, message)
        elif message.get("method") == "notifications/progress":
            token = params.get("progressToken")
            before = sum(it.progress for it in self._calls.values() if it.meta.get("progressToken") == token)
            for name in ("progress", "total") if before else ():
                if isinstance(params.get(name), int | float):
                    params[name] += before
        await self._send_down(message)

    def _note_hints(self, tools: list[Json]) -> None:
        for tool in tools:
            self._read_only.discard(name := str(tool.get("name")))
            if (tool.get("annotations") or {}).get("readOnlyHint") is True:
                self._read_only.add(name)

    async def _serve(self, call: _RelayedCall) -> None:
        name, arguments = call.request["params"]["name"], call.request["params"].get("arguments") or {}
        traceparent = it if isinstance(it := call.meta.get("traceparent"), str) and it.isascii() else None
        waiting = asyncio.create_task(self._report_progress(call))

        async def run(released: Arguments) -> Json:
            waiting.cancel()
            return await self._run(call, released)

        seen: Json = {"conversation": self._conversation.turns(), "traceparent": traceparent}
        seen["metadata"] = {READ_ONLY: True} if name in self._read_only else None
        gated = self._gate.call(name, arguments, None, **seen)
        gated.known_as(self._session, patience=self._patience, may_repeat=True)
        self._left_open.pop(same := _continuation(call.request["params"], None), None)
        try:
            reply = await gated.run_async(run)
        except Pending as pending:
            if len(self._left_open) < _MOST_REQUESTS:
                self._left_open[same] = pending.id
            reply = _refusal(call.request, still_waiting(name))
        except NotRun as refusal:
            reply = _refusal(call.request, str(refusal))
        except _Unclear as error:
            reply = error.args[1]
        except TimeoutError:  # the client never gave the input, and awaits no reply
            return
        finally:
            waiting.cancel()
            if self._calls.get(call.request["id"]) is call:
                del self._calls[call.request["id"]]
        reply = self._own_tasks.with_notice(reply, gated.notice)
        self._conversation.add_call(name, arguments, reply)
        await self._send_down(reply if call.is_sent else self._own_tasks.as_asked(call.request, reply))

    async def _run(self, call: _RelayedCall, released: Arguments) -> Json:
        while True:
            # Only fields that the protocol defines, as a lenient server might read `Arguments` too.
            sent = call.request["params"]
            kept = {
                it: sent[it]
                for it in ("name", "_meta", "task", "inputResponses", "requestState")
                if it in sent
            }
            call.is_sent = True
            await self._send_up(call.request | {"params": kept | {"arguments": released}})
            reply = await call.replies.get()
            result = reply.get("result") or {}
            if result.get("resultType") != "input_required":
                break
            await self._ask_for_input(call, reply)
        if result.get("isError") or reply.get("error", {}).get("code") in _NOT_RUN:
            raise ToolError(reply)
        if "error" in reply:
            raise _Unclear("the server answered with an error", reply)
        return reply

    async def _ask_for_input(self, call: _RelayedCall, reply: Json) -> None:
        """The client repeats the call with that input. It is the same call, so it is not reviewed twice."""
        key = _continuation(call.request["params"], reply["result"].get("requestState"))
        self._awaiting_input[key] = self._calls.pop(call.request["id"])
        try:
            await self._send_down(reply)
            call.request = await asyncio.wait_for(call.retries.get(), _INPUT_SECONDS)
        finally:
            if self._awaiting_input.get(key) is call:
                del self._awaiting_input[key]

    async def _report_progress(self, call: _RelayedCall) -> None:
        while (token := call.meta.get("progressToken")) is not None:
            await asyncio.sleep(PROGRESS_SECONDS)
            params = {
                "progressToken": token,
                "progress": call.progress,
                "message": "Waiting for the gate's review",
            }
            call.progress += 1
            await self._send_down({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})

    async def _refuse(self, request: Json, text: str) -> None:
        await self._send_down(self._own_tasks.as_asked(request, _refusal(request, text)))

    async def _fail(self, request: Json, code: int, text: str) -> None:
        if "id" in request:
            await self._send_down(
                {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": text}}
            )

    async def _send_up(self, message: Json) -> None:
        headers = self._routing.headers(message.get("method", ""), message.get("params") or {})
        await self._to_server.send(_wrapped(message, ClientMessageMetadata(headers=headers)))

    async def _send_down(self, message: Json) -> None:
        with suppress(*_CLOSED):
            await self._to_client.send(_wrapped(message, None))


def _wrapped(message: Json, metadata: ClientMessageMetadata | None) -> SessionMessage:
    return SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False), metadata)


def _refusal(request: Json, text: str) -> Json:
    result = {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def _continuation(params: Json, state: Any) -> str:
    return json.dumps([params["name"], params.get("arguments") or {}, state], sort_keys=True)
