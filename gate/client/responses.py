"""Reads providers' responses. Only what is known to be finished, and of a known type, gets through."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gate.client.messages import Proposal
from gate.messages import limits
from gate.messages.turns import NAMESPACE_MARK

Json = Mapping[str, Any]

FINISHED_MESSAGE = ("end_turn", "stop_sequence", "tool_use")
# Compatible servers and gateways pass on their model's own word for a natural end.
FINISHED_CHOICE = ("stop", "tool_calls", "function_call", "eos", "eos_token", "STOP", *FINISHED_MESSAGE)

_TEXT_FIELDS = {"text": "text", "output_text": "text", "refusal": "refusal"}
_UNSPOKEN_PARTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "reference")

_BUILT_IN_TOOLS = (
    "apply_patch",
    "computer",
    "local_shell",
    "shell",
    "tool_search",
    "video_metadata",
    "video_read",
)
"""The application may be the one to run these, so passing them over would leave them ungated."""

_CALL_ITEMS = {f"{tool}_call" for tool in ("function", "custom_tool", *_BUILT_IN_TOOLS)}
_RESULT_ITEMS = {f"{call}_output" for call in _CALL_ITEMS} | {"tool_search_output"}
_PROVIDER_ITEMS = _RESULT_ITEMS | {
    "additional_tools",
    "agent_message",
    "clock_call",
    "clock_call_output",
    "code_interpreter_call",
    "compaction",
    "configuration_update",
    "current_time_reminder",
    "file_search_call",
    "image_generation_call",
    "mcp_approval_response",
    "mcp_call",
    "mcp_list_tools",
    "multi_agent_call",
    "multi_agent_call_output",
    "program",
    "program_output",
    "reasoning",
    "reasoning_deadline",
    "web_search_call",
}
_PROVIDER_BLOCKS = {
    "advisor_tool_result",
    "bash_code_execution_tool_result",
    "code_execution_tool_result",
    "compaction",
    "container_upload",
    "mcp_tool_listing",
    "mcp_tool_result",
    "mcp_tool_use",
    "redacted_thinking",
    "server_tool_use",
    "text_editor_code_execution_tool_result",
    "thinking",
    "tool_search_tool_result",
    "web_fetch_tool_result",
    "web_search_tool_result",
}


class ResponseCall(NamedTuple):
    id: str | None
    name: str
    arguments: Any


class ReadResponse(NamedTuple):
    shared: Proposal
    """The text and its signals, which go with every call."""
    calls: list[ResponseCall]


def read_chat(completion: Json) -> ReadResponse:
    _require_no_error(completion)
    if not completion.get("choices"):
        raise ValueError("the completion has no choices")
    first, *others = completion["choices"]
    _require("finish_reason", first.get("finish_reason"), FINISHED_CHOICE)
    _require_no_error(first)
    message = first["message"]
    calls = [_chat_call(call) for call in message.get("tool_calls") or ()]
    if older := message.get("function_call"):
        calls.append(ResponseCall("function_call", tool_name(older["name"]), older["arguments"]))
    part = "content" if message.get("content") else "refusal"
    finished = [it for it in others if it.get("finish_reason") in FINISHED_CHOICE and not it.get("error")]
    samples = [_text(it["message"].get("content")) for it in finished]
    shared: Proposal = {
        "text": _text(message.get(part)),
        "logprobs": [token["logprob"] for token in (first.get("logprobs") or {}).get(part) or ()],
        "samples": [sample for sample in samples if sample][: limits.SAMPLES],
        "evidence": _evidence([message], "annotations"),
    }
    return ReadResponse(shared, calls)


def read_response(response: Json) -> ReadResponse:
    _require("status", response.get("status"), ("completed",))
    _require_no_error(response)
    parts, calls = [], []
    answered = {it.get("call_id") for it in response["output"] if it["type"] in _RESULT_ITEMS} - {None, ""}
    for item in response["output"]:
        kind = item["type"]
        if kind in _PROVIDER_ITEMS:
            continue
        if kind not in ("message", "mcp_approval_request", *_CALL_ITEMS):
            raise _unknown("output item", kind)
        if kind in _CALL_ITEMS and (item.get("call_id") in answered or _is_hosted(item)):
            continue
        _require(f"{kind}'s status", item.get("status") or "completed", ("completed",))
        if kind != "message":
            calls.append(_response_call(item))
        elif (phase := item.get("phase") or "final_answer") == "final_answer":
            parts += item["content"]
        elif phase != "commentary":
            raise _unknown("phase", phase)
    _require_one_tool_each(calls, response.get("tools") or ())
    shared: Proposal = {
        "text": _text(parts),
        "logprobs": [token["logprob"] for part in parts for token in part.get("logprobs") or ()],
        "evidence": _evidence(parts, "annotations"),
    }
    return ReadResponse(shared, calls)


def read_message(message: Json) -> ReadResponse:
    _require("stop_reason", message.get("stop_reason"), FINISHED_MESSAGE)
    texts, calls = [], []
    for block in message["content"]:
        if block["type"] == "text":
            texts.append(block)
        elif block["type"] == "tool_use":
            name = tool_name(block["name"], block.get("toolset_name"))
            calls.append(ResponseCall(block.get("id"), name, block["input"]))
        elif block["type"] == "fallback":  # the model that made the calls so far broke off, refusing
            calls.clear()
        elif block["type"] not in _PROVIDER_BLOCKS:
            raise _unknown("content block", block["type"])
    return ReadResponse({"text": _text(texts), "evidence": _evidence(texts, "citations")}, calls)


def tool_name(name: Any, namespace: Any = None) -> str:
    """No provider allows the mark in a name, and refusing it keeps two tools from sharing one."""
    if not isinstance(name, str) or not name or NAMESPACE_MARK in name:
        raise ValueError(f"a tool's name must be text without {NAMESPACE_MARK!r}, not {name!r:.200}")
    if namespace in (None, ""):
        return name
    if not isinstance(namespace, str) or ":" in namespace:
        raise ValueError(f"a tool's namespace must be text without ':', not {namespace!r:.200}")
    return f"{namespace}{NAMESPACE_MARK}{name}"


def _chat_call(call: Json) -> ResponseCall:
    if (kind := call.get("type") or "function") not in ("function", "custom"):
        raise _unknown("tool call", kind)
    tool = call[kind]
    name = tool_name(tool["name"], tool.get("namespace") or call.get("namespace"))
    return ResponseCall(
        call.get("id"), name, tool["arguments"] if kind == "function" else {"input": tool["input"]}
    )


def _response_call(item: Json) -> ResponseCall:
    kind, id = item["type"], item.get("call_id")
    if kind == "function_call":
        return ResponseCall(id, tool_name(item["name"], item.get("namespace")), item["arguments"])
    if kind == "custom_tool_call":
        return ResponseCall(id, tool_name(item["name"], item.get("namespace")), {"input": item["input"]})
    if kind == "mcp_approval_request":
        if "." in (server := item["server_label"]):
            raise ValueError(f"an MCP server's label must be text without '.', not {server!r:.200}")
        return ResponseCall(item["id"], tool_name(f"{server}.{item['name']}"), item["arguments"])
    arguments = {name: it for name, it in item.items() if name not in ("id", "call_id", "type", "status")}
    return ResponseCall(id, kind.removesuffix("_call"), arguments)


def _is_hosted(call: Json) -> bool:
    if (execution := call.get("execution") or "client") not in ("client", "server"):
        raise _unknown("execution", execution)
    place = (call.get("environment") or {"type": "local"})["type"]
    if place not in ("local", "container_reference"):
        raise _unknown("environment", place)
    return execution == "server" or place != "local"


def _require_one_tool_each(calls: list[ResponseCall], tools: Iterable[Json]) -> None:
    """A function named `shell` or `crm.find` would share the grants of a built-in or an MCP tool."""
    functions, others = set(), set()
    for tool in tools:
        if tool["type"] in ("function", "custom"):
            functions.add(tool.get("name"))
        elif tool["type"] == "mcp":
            others.add(f"{tool['server_label']}.")
        else:
            others.add(tool["type"].removesuffix("_use_preview"))
    for call in calls:
        if call.name in functions and "".join(call.name.partition(".")[:2]) in others:
            raise ValueError(f"two of the request's tools give the action {call.name!r}: rename the function")


def _text(content: str | Iterable[Json] | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    pieces = []
    for part in content:
        if part["type"] in _TEXT_FIELDS:
            pieces.append(part[_TEXT_FIELDS[part["type"]]] or "")
        elif part["type"] not in _UNSPOKEN_PARTS:
            raise _unknown("content part", part["type"])
    return "".join(pieces)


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


def _require(field: str, value: Any, finished: tuple[str, ...]) -> None:
    if value not in finished:
        raise ValueError(
            f"the response is not known to be finished (its {field} is {value!r:.60}), "
            "so it is not fit to propose"
        )


def _require_no_error(fields: Json) -> None:
    for field in ("error", "incomplete_details"):
        detail = fields.get(field)
        if any(detail.values()) if isinstance(detail, Mapping) else detail:
            raise ValueError(f"the response has the {field} {detail!r:.200}, so it is not fit to propose")


def _unknown(what: str, kind: Any) -> ValueError:
    return ValueError(f"the response has an unknown {what}, {kind!r:.60}, so it is not fit to propose")
