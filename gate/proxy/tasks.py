"""What the proxy itself has to say about a call, in the form that a client awaits: a result, or a task."""

import uuid
from datetime import UTC, datetime
from typing import TypeVar

from mcp_types import INVALID_PARAMS

from gate.proxy.conversation import Json

K = TypeVar("K")
V = TypeVar("V")

_MOST_TASKS = 1_000


class OwnTasks:
    def __init__(self) -> None:
        self._refusals: dict[str, tuple[Json, Json]] = {}
        """By the task's id: the task, and its result."""
        self._notices: dict[str, str] = {}
        self._fetching: dict[str | int, str] = {}
        """By the id of an open `tasks/result`: the notice that its reply needs."""

    def as_asked(self, request: Json, refusal: Json) -> Json:
        """A client that asked for a task takes nothing else."""
        if request["params"].get("task") is None:
            return refusal
        id, now, result = f"gate-{uuid.uuid4().hex}", datetime.now(UTC).isoformat(), refusal["result"]
        # Clients fetch no result of a task that has `failed`, and the model would not learn why.
        task = {"taskId": id, "status": "completed", "statusMessage": result["content"][0]["text"]}
        task |= {"createdAt": now, "lastUpdatedAt": now, "ttl": None}
        _keep(
            self._refusals,
            id,
            (task, result | {"_meta": {"io.modelcontextprotocol/related-task": {"taskId": id}}}),
        )
        return refusal | {"result": {"task": task}}

    def answer(self, request: Json) -> Json | None:
        """To a request about a task that the server never had."""
        method, id = request.get("method"), _task_id(request.get("params"))
        if id not in self._refusals or method not in ("tasks/get", "tasks/result", "tasks/cancel"):
            return None
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        if method == "tasks/cancel":
            return reply | {"error": {"code": INVALID_PARAMS, "message": "this task has ended"}}
        task, result = self._refusals[id]
        return reply | {"result": task if method == "tasks/get" else result}

    def note_request(self, request: Json) -> None:
        if request["method"] == "tasks/result" and (
            notice := self._notices.get(_task_id(request.get("params")))
        ):
            _keep(self._fetching, request["id"], notice)

    def with_notice(self, reply: Json, notice: str = "") -> Json:
        """Of an edit. For a call that became a task, it waits for that task's result."""
        if not (notice := notice or self._fetching.pop(reply["id"], "")):
            return reply
        if "error" in reply:
            return reply | {"error": reply["error"] | {"message": f"{notice}\n{reply['error']['message']}"}}
        result = reply["result"]
        if id := _task_id(result.get("task")):
            _keep(self._notices, id, notice)
            return reply
        told = {"content": [{"type": "text", "text": notice}, *(result.get("content") or ())]}
        return reply | {"result": result | told}


def _task_id(fields: object) -> str:
    return str(fields.get("taskId", "")) if isinstance(fields, dict) else ""


def _keep(store: dict[K, V], key: K, value: V) -> None:
    store[key] = value
    if len(store) > _MOST_TASKS:
        del store[next(iter(store))]
