"""From what model APIs and MCP clients send to proposals. Each takes the SDK's object or its plain JSON."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from gate.client.actions import Derived, action_of
from gate.client.messages import ActionDict, Proposal
from gate.client.responses import (
    Json,
    ReadResponse,
    ResponseCall,
    read_chat,
    read_message,
    read_response,
    tool_name,
)
from gate.messages import limits
from gate.messages.content import read_arguments
from gate.messages.turns import turns_of

ByTool = Mapping[str, Derived] | None
Messages = Iterable[Any] | None
"""What was sent to the model. It is copied at once, so the caller may go on adding to it."""

_PLAIN_ID = re.compile(r"[!-~]{1,150}")
_LONG_ID = re.compile(r"(?:[a-z]+[-_])?+(?=.*[0-9A-Z])(.{16,})")
_FEWEST_DIFFERENT_CHARACTERS = 8


def from_openai(
    response: Any, *, resources: ByTool = None, amounts: ByTool = None, conversation: Messages = None
) -> list[Proposal]:
    """From a chat completion or a Responses API response: one proposal per tool call, or one for the text."""
    fields = _json(response)
    if fields.get("object") == "chat.completion":
        return _proposals(fields, read_chat, resources, amounts, conversation)
    if fields.get("object") == "response":
        return _proposals(fields, read_response, resources, amounts, conversation)
    raise ValueError(f"expected a whole chat completion or response, not {fields.get('object')!r}")


def from_anthropic(
    message: Any, *, resources: ByTool = None, amounts: ByTool = None, conversation: Messages = None
) -> list[Proposal]:
    """From a message: one proposal per tool call, or one for the text. Citations become evidence."""
    fields = _json(message)
    if fields.get("type") != "message":
        raise ValueError(f"expected a whole message, not {fields.get('type')!r}")
    return _proposals(fields, read_message, resources, amounts, conversation)


def from_mcp(
    request: Any, *, resources: ByTool = None, amounts: ByTool = None, conversation: Messages = None
) -> Proposal:
    """From a `tools/call` request or its params. A JSON-RPC id is not unique, so it is not the proposal's."""
    fields = _json(request)
    if fields.get("method", "tools/call") != "tools/call":
        raise ValueError(f"expected a tools/call request, not {fields['method']!r}")
    params = fields.get("params", fields)
    if not isinstance(params, Mapping) or "name" not in params:
        raise ValueError("the tools/call request names no tool")
    call = ResponseCall(None, tool_name(params["name"]), params.get("arguments"))
    return {**_with(conversation), "action": _action(call, resources, amounts)}


def _with(conversation: Messages) -> Proposal:
    return {} if conversation is None else {"conversation": turns_of(conversation)}


def _proposals(
    response: Json,
    read: Callable[[Json], ReadResponse],
    resources: ByTool,
    amounts: ByTool,
    conversation: Messages,
) -> list[Proposal]:
    try:
        shared, calls = reading = read(response)
    except KeyError as error:
        raise ValueError(f"the response lacks the field {error}") from None
    except (TypeError, AttributeError) as error:
        raise ValueError(f"a field of the response has the wrong type: {error}") from None
    if not (shared.get("text") or "").strip():
        if not calls:
            raise ValueError("the response has neither text nor a tool call")
        shared = {"logprobs": shared.get("logprobs")}
    fields = {**shared, "model": response.get("model")}
    shared = cast(Proposal, {name: it for name, it in fields.items() if it})
    shared |= _with(conversation)
    response_id = _response_id(response, reading)
    if not calls:
        return [{"id": response_id, **shared}]
    # The text goes with each call: "I am refunding it" must not be released by itself.
    return [
        {
            "id": id,
            **shared,
            "action": _action(call, resources, amounts),
            "metadata": {"tool_call_id": call.id},
        }
        for id, call in zip(_call_ids(response_id, calls), calls, strict=True)
    ]


def _response_id(response: Json, reading: ReadResponse) -> str:
    """The provider's, if it is long and random. A counter, a clock or a constant comes again."""
    given = response.get("id")
    plain = given if isinstance(given, str) and _PLAIN_ID.fullmatch(given) else "response"
    if (long := _LONG_ID.fullmatch(plain)) and len(set(long[1])) >= _FEWEST_DIFFERENT_CHARACTERS:
        return plain
    created = response.get("created", response.get("created_at"))
    when = float(created) if isinstance(created, int) else created  # as the SDK has it
    return (
        f"{plain[:100]}~{_digest(given, when, response.get('model'), reading.shared['text'], reading.calls)}"
    )


def _call_ids(response_id: str, calls: list[ResponseCall]) -> list[str]:
    """Servers number calls from 0 in every response, leave ids out, repeat them, or pack a signature in."""
    uses = Counter(str(call.id) for call in calls)
    ids = []
    for at, call in enumerate(calls):
        id = f"{response_id}:{call.id}"
        if not call.id:
            id = f"{response_id}#{at}"
        elif uses[str(call.id)] > 1 or len(id) > limits.NAME_CHARACTERS or not id.isprintable():
            id = f"{response_id}~{_digest(call)}"  # one call that is listed twice stays one
        ids.append(id)
    return ids


def _digest(*values: Any) -> str:
    """Nulls do not count, since an SDK's dump adds them for fields that the server left out."""
    plain = json.loads(
        json.dumps(values, default=str),
        object_hook=lambda fields: {name: it for name, it in fields.items() if it is not None},
    )
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]


def _action(call: ResponseCall, resources: ByTool, amounts: ByTool) -> ActionDict:
    try:
        arguments = {} if call.arguments in (None, "") else read_arguments(call.arguments)
    except ValueError as error:
        raise ValueError(f"the arguments field of {call.name!r} {error}") from None
    if not isinstance(arguments, Mapping):
        raise ValueError(f"the arguments of {call.name!r} are not a JSON object")
    return action_of(call.name, arguments, (resources or {}).get(call.name), (amounts or {}).get(call.name))


def _json(value: Any) -> Json:
    fields = value
    if hasattr(value, "model_dump"):  # the SDKs keep what a server sent, even if their types disagree
        fields = value.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    if not isinstance(fields, Mapping):
        raise TypeError(f"expected the SDK's object or its JSON as a dict, not {type(value).__name__}")
    if hasattr(value, "method"):  # a request's type gives it as a default
        return {**fields, "method": value.method}
    return fields
