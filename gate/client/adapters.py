"""From what model APIs and MCP clients send to proposals. Each takes the SDK's object or its plain JSON."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast

from gate.client.actions import Derived, action_of
from gate.client.messages import Action, Proposal
from gate.messages import limits
from gate.messages.action import read_arguments

ByTool = Mapping[str, Derived] | None
Json = Mapping[str, Any]

_UNFINISHED = ("length", "content_filter", "max_tokens", "model_context_window_exceeded", "pause_turn")


class _Call(NamedTuple):
    id: str
    name: str
    arguments: Any


def from_openai(response: Any, *, resources: ByTool = None, amounts: ByTool = None) -> list[Proposal]:
    """From a chat completion or a Responses API response: one proposal per tool call, or one for the text."""
    fields = _json(response)
    if fields.get("object") == "chat.completion":
        shared, calls = _read_chat(fields)
    elif fields.get("object") == "response":
        shared, calls = _read_response(fields)
    else:
        raise ValueError(f"expected a whole chat completion or response, not {fields.get('object')!r}")
    return _proposals(fields, shared, calls, resources, amounts)


def from_anthropic(message: Any, *, resources: ByTool = None, amounts: ByTool = None) -> list[Proposal]:
    """From a message: one proposal per tool call, or one for the text. Citations become evidence."""
    fields = _json(message)
    if fields.get("type") != "message":
        raise ValueError(f"expected a whole message, not {fields.get('type')!r}")
    _require_finished(fields.get("stop_reason"))
    texts = [block for block in fields["content"] if block["type"] == "text"]
    shared: Proposal = {
        "text": "".join(block["text"] for block in texts),
        "evidence": _evidence(texts, "citations"),
    }
    calls = [_Call(it["id"], it["name"], it["input"]) for it in fields["content"] if it["type"] == "tool_use"]
    return _proposals(fields, shared, calls, resources, amounts)


def from_mcp(request: Any, *, resources: ByTool = None, amounts: ByTool = None) -> Proposal:
    """From a `tools/call` request or its params. A JSON-RPC id is not unique, so it is not the proposal's."""
    fields = _json(request)
    if fields.get("method", "tools/call") != "tools/call":
        raise ValueError(f"expected a tools/call request, not {fields['method']!r}")
    params = fields.get("params", fields)
    if "name" not in params:
        raise ValueError("the tools/call request names no tool")
    return {"action": _action(_Call("", params["name"], params.get("arguments")), resources, amounts)}


def _read_chat(completion: Json) -> tuple[Proposal, list[_Call]]:
    if not completion.get("choices"):
        raise ValueError("the completion has no choices")
    first, *others = completion["choices"]
    _require_finished(first.get("finish_reason"))
    message, calls = first["message"], []
    for call in message.get("tool_calls") or ():
        if call.get("type") == "custom":
            calls.append(_Call(call["id"], call["custom"]["name"], {"input": call["custom"]["input"]}))
        else:
            calls.append(_Call(call["id"], call["function"]["name"], call["function"]["arguments"]))
    if older := message.get("function_call"):
        calls.append(_Call("function_call", older["name"], older["arguments"]))
    part = "content" if message.get("content") else "refusal"
    samples = [it["message"].get("content") for it in others if it.get("finish_reason") not in _UNFINISHED]
    return {
        "text": message.get(part),
        "logprobs": [token["logprob"] for token in (first.get("logprobs") or {}).get(part) or ()],
        "samples": [sample for sample in samples if sample][: limits.SAMPLES],
        "evidence": _evidence([message], "annotations"),
    }, calls


def _read_response(response: Json) -> tuple[Proposal, list[_Call]]:
    if (status := response.get("status") or "completed") != "completed":
        raise ValueError(f"the response is {status}, so it is not fit to propose")
    parts, calls = [], []
    for item in response["output"]:
        if item["type"] == "message":
            parts += item["content"]
        elif item["type"] == "function_call":
            calls.append(_Call(item["call_id"], item["name"], item["arguments"]))
        elif item["type"] == "custom_tool_call":
            calls.append(_Call(item["call_id"], item["name"], {"input": item["input"]}))
        elif item["type"] == "mcp_approval_request":
            calls.append(_Call(item["id"], f"{item['server_label']}.{item['name']}", item["arguments"]))
        elif item.get("call_id") and item["type"].endswith("_call"):
            # The application runs it, as with a shell call: passing it over would leave it ungated.
            arguments = {
                name: it for name, it in item.items() if name not in ("id", "call_id", "type", "status")
            }
            calls.append(_Call(item["call_id"], item["type"].removesuffix("_call"), arguments))
    return {
        "text": "".join(part.get("text") or part.get("refusal") or "" for part in parts),
        "logprobs": [token["logprob"] for part in parts for token in part.get("logprobs") or ()],
        "evidence": _evidence(parts, "annotations"),
    }, calls


def _proposals(
    response: Json, shared: Proposal, calls: list[_Call], resources: ByTool, amounts: ByTool
) -> list[Proposal]:
    if not (shared.get("text") or "").strip():
        if not calls:
            raise ValueError("the response has neither text nor a tool call")
        shared = {"logprobs": shared.get("logprobs")}
    fields = {**shared, "model": response.get("model")}
    shared = cast(Proposal, {name: it for name, it in fields.items() if it})
    if not calls:
        return [{"id": response["id"], **shared}]
    # The text goes with each call: "I am refunding it" must not be released by itself.
    return [
        {
            # Some servers number their calls from 0 in every response.
            "id": f"{response['id']}:{call.id}",
            **shared,
            "action": _action(call, resources, amounts),
            "metadata": {"tool_call_id": call.id},
        }
        for call in calls
    ]


def _action(call: _Call, resources: ByTool, amounts: ByTool) -> Action:
    try:
        arguments = {} if call.arguments in (None, "") else read_arguments(call.arguments)
    except ValueError as error:
        raise ValueError(f"the arguments field of {call.name!r} {error}") from None
    if not isinstance(arguments, Mapping):
        raise ValueError(f"the arguments of {call.name!r} are not a JSON object")
    return action_of(call.name, arguments, (resources or {}).get(call.name), (amounts or {}).get(call.name))


def _evidence(parts: Iterable[Json], field: str) -> list[dict[str, Any]]:
    evidence = []
    for found in (it for part in parts for it in part.get(field) or ()):
        citation = found.get("url_citation", found)
        names = (citation.get(name) for name in ("url", "source", "document_title", "filename"))
        source, text = next(filter(None, names), None), citation.get("cited_text")
        item = {"source": source and source[: limits.RESOURCE_CHARACTERS], "text": text}
        if (item := {name: it for name, it in item.items() if it}) and item not in evidence:
            evidence.append(item)
    return evidence[: limits.EVIDENCE]


def _require_finished(reason: str | None) -> None:
    if reason in _UNFINISHED:
        raise ValueError(f"the response was cut short ({reason}), so it is not fit to propose")


def _json(value: Any) -> Json:
    fields = value.model_dump(by_alias=True, exclude_unset=True) if hasattr(value, "model_dump") else value
    if not isinstance(fields, Mapping):
        raise TypeError(f"expected the SDK's object or its JSON as a dict, not {type(value).__name__}")
    if hasattr(value, "method"):  # a request's type gives it as a default
        return {**fields, "method": value.method}
    return fields
