"""A conversation in the gate's form, from OpenAI's or Anthropic's, cut to fit one message."""

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from gate.client.responses import NAMESPACE_MARK
from gate.messages import content as gate_content
from gate.messages import limits
from gate.messages.content import read_arguments
from gate.messages.jsontext import encode, read_json
from gate.monitors.provenance import fields_in, origins, resource_parts

Turn = dict[str, Any]

_ROLES = {"developer": "system", "function": "tool", "human": "user", "ai": "assistant"}
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "_call_output")
_TEXTS = ("text", "input_text", "output_text")
# Where an item of a tool that the provider runs has what the tool gave, as against what the model asked.
_HOSTED_RESULTS = ("output", "outputs", "results", "tools")
_FRAMING = ("type", "media_type", "mime_type", "mimeType", "detail", "cache_control", "format")
_BYTES = ("blob", "base64", "bytes", "file_data", "encrypted_content")
_BINARY = ("base64", "image", "audio")
_HEADROOM_BYTES = 2_048


def turns_of(messages: Iterable[Any]) -> list[Turn]:
    """Chat completions, Responses items, Anthropic's messages or the gate's own turns. Raises ValueError."""
    if isinstance(messages, str | bytes | Mapping):
        raise ValueError("conversation: must be a list of messages")
    names: dict[Any, str] = {}
    turns = [turn for message in messages for turn in _turns(_fields(message), names)]
    turns = [turn | {"content": _whole(turn.get("content", ""))} for turn in turns]
    return [{name: it for name, it in turn.items() if it} for turn in turns]


def fitted(turns: list[Turn], proposal: Mapping[str, Any], used: int) -> list[Turn]:
    """Within the limits, beside `used` bytes. The sources of the action's values stay in it."""
    room = limits.MESSAGE_BYTES - _HEADROOM_BYTES - used
    if not turns or (len(turns) <= limits.TURNS and len(encode(turns)) <= room):
        return turns
    sources = _sources(turns, proposal)
    first_request = next((at for at, it in enumerate(turns) if it["role"] == "user"), 0)
    last, characters = limits.TURNS // 2, 16_000
    while True:
        kept = sorted({first_request, *sources, *range(max(len(turns) - last, 0), len(turns))})
        short = [_cut(turns[at], characters, sources.get(at, [])) for at in kept[-limits.TURNS :]]
        short[0] = short[0] | {"cut": True}
        if len(encode(short)) <= room or last == 1:
            return short
        last, characters = (last, characters // 2) if characters > 250 else (last // 2, characters)


def _fields(value: Any) -> Mapping[str, Any]:
    fields = value.model_dump(warnings=False) if hasattr(value, "model_dump") else value
    if not isinstance(fields, Mapping):
        raise ValueError(
            f"conversation: holds a {type(value).__name__}, where a message or a block should be"
        )
    return fields


def _turns(message: Mapping[str, Any], names: dict[Any, str]) -> Iterator[Turn]:
    kind = str(message.get("type") or "")
    if kind in _CALLS:
        yield {"role": "assistant", "tool_calls": [_call(message, names)]}
    elif kind.endswith(_RESULTS):
        yield _result(message, names)
    elif kind.endswith("_call") or kind == "mcp_list_tools":
        yield from _hosted(message, kind, names)
    elif "role" in message or kind in ("human", "ai", "system", "tool"):
        role = _ROLES.get(role := message.get("role") or kind, role)
        if role == "tool":
            yield _result(message, names)
            return
        if "parts" in message:
            raise ValueError("conversation: a message has parts, where its content should be")
        content = message.get("content")
        listed = content if isinstance(content, list | tuple) else [] if content is None else [content]
        blocks = [{"type": "text", "text": it} if isinstance(it, str) else _fields(it) for it in listed]
        called = message.get("tool_calls") or filter(None, [message.get("function_call")])
        calls = [_call(_fields(it), names) for it in called]
        calls = calls or [_call(it, names) for it in blocks if it.get("type") in _CALLS]
        # Anthropic sends results as the user. They are a tool's words, not the user's.
        results = [_result(it, names) for it in blocks if str(it.get("type")).endswith(_RESULTS)]
        said = [it for it in blocks if not str(it.get("type")).endswith(_RESULTS)]
        said = [it for it in said if role != "assistant" or it.get("type", "text") in _TEXTS]
        own = {"role": role, "content": _text(said), "tool_calls": calls, "cut": message.get("cut")}
        turns = [own] if own["content"] or calls or not results else []
        yield from (turns + results if role == "assistant" else results + turns)
    elif not kind:
        raise ValueError("conversation: a message needs a role")


def _hosted(item: Mapping[str, Any], kind: str, names: dict[Any, str]) -> Iterator[Turn]:
    """A built-in tool's call. If the provider ran it, the same item holds the result."""
    name = ".".join(str(it) for it in (item.get("server_label"), item.get("name")) if it)
    call = _call({**item, "name": name or kind.removesuffix("_call")}, names)
    yield {"role": "assistant", "tool_calls": [call]}
    action = item.get("action")
    found = [*map(item.get, _HOSTED_RESULTS), action.get("sources") if isinstance(action, Mapping) else None]
    if (given := next(filter(None, found), item.get("error"))) is not None:
        yield _result({**item, "name": call["name"], "content": given}, names)


def _call(call: Mapping[str, Any], names: dict[Any, str]) -> Turn:
    inner = next(it for it in (call.get("function"), call.get("custom"), call) if isinstance(it, Mapping))
    parts = inner.get("namespace") or inner.get("toolset_name"), inner.get("name")
    name = _whole(NAMESPACE_MARK.join(str(it) for it in parts if it))
    names[call.get("call_id") or call.get("id")] = name
    arguments: Any = next(
        (inner[it] for it in ("arguments", "input", "args") if inner.get(it) is not None), {}
    )
    with suppress(ValueError):  # a model's broken JSON is part of the story
        arguments = read_arguments(arguments)
    return {"name": name, "arguments": _readable(arguments)}


def _readable(arguments: Any) -> Any:
    """A call that the gate could not read stays in the history, where it must not spoil later ones."""
    if not isinstance(arguments, Mapping):
        return _whole(str(arguments))
    try:
        # As deep as it will lie in a proposal.
        read_json(json.dumps([[[[[[dict(arguments)]]]]]], allow_nan=False, default=str).encode())
    except (ValueError, TypeError, RecursionError):
        return reprlib.repr(arguments)
    return arguments


def _whole(text: str) -> str:
    return text.encode(errors="replace").decode()


def _result(result: Mapping[str, Any], names: dict[Any, str]) -> Turn:
    call = result.get("tool_call_id") or result.get("tool_use_id") or result.get("call_id")
    content = result.get("output") if result.get("content") is None else result["content"]
    if isinstance(content, list | tuple):
        content = [it.model_dump() if hasattr(it, "model_dump") else it for it in content]
    has_failed = bool(
        result.get("error")
        or result.get("is_error")
        or result.get("status") in ("error", "failed")
        or (isinstance(content, Mapping) and str(content.get("type")).endswith("_tool_result_error"))
    )
    name = _whole(str(result.get("name") or (names.get(call, "") if call else "")))
    if isinstance(content, list) and any(isinstance(it, str) or _is_block(it) for it in content):
        content = _text(content)
    text = content if isinstance(content, str | None) else encode(_without_bytes(content)).decode()
    return {
        "role": "tool",
        "name": name,
        "content": text or "",
        "error": has_failed,
        "cut": result.get("cut"),
    }


def _is_block(value: Any) -> bool:
    """As against a row of data, which keeps its form so that its fields can be read."""
    return isinstance(value, Mapping) and value.get("type") in (*_TEXTS, "document")


def _text(blocks: list[Any]) -> str:
    return "\n".join(it for block in blocks for it in _words(_without_bytes(block)) if it)


def _words(value: Any) -> Iterator[str]:
    """All that a block says, whatever its type, so that a kind of block that is new to us is a source too."""
    if isinstance(value, Mapping) and value.get("type") in _TEXTS and "text" in value:
        yield str(value["text"] or "")
    elif isinstance(value, Mapping):
        yield from _words([it for name, it in value.items() if name not in _FRAMING])
    elif isinstance(value, list):
        yield from (word for it in value for word in _words(it))
    elif not isinstance(value, bool | None):
        yield str(value)


def _without_bytes(value: Any) -> Any:
    """An image, a sound or a file keeps only its name and address."""
    if isinstance(value, Mapping):
        is_binary = value.get("type") in _BINARY or "format" in value
        return {
            name: _without_bytes(it)
            for name, it in value.items()
            if not (isinstance(it, str | bytes) and (name in _BYTES or (is_binary and name == "data")))
        }
    if isinstance(value, list | tuple):
        return [_without_bytes(it) for it in value]
    return "" if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:200] else value


def _sources(turns: list[Turn], proposal: Mapping[str, Any]) -> dict[int, list[str]]:
    """By turn: the action's values that it is the source of, as the gate's own monitor sees it."""
    sources: dict[int, list[str]] = {}
    with suppress(ValueError):  # the gate's check of the message says what is wrong
        arguments = read_arguments((proposal.get("action") or {}).get("arguments")) or {}
        arguments = (
            {"": resource_parts(proposal.get("action", {}).get("resource")), **arguments}
            if proposal.get("action")
            else {}
        )
        for found in origins(arguments, [gate_content.Turn.model_validate(it) for it in turns]):
            if found.turn is not None:
                sources.setdefault(found.turn, []).append(found.value)
    return sources


def _cut(turn: Turn, characters: int, values: list[str]) -> Turn:
    text, short = turn.get("content", ""), dict(turn)
    if len(text) > characters:
        ends = f"{text[: characters // 2]} … {text[-characters // 2 :]}"
        is_json = turn["role"] == "tool" and bool(fields_in(text))
        content = (
            encode({"excerpt": ends, "values": values}).decode() if is_json else " … ".join([ends, *values])
        )
        short |= {"content": content, "cut": True}
    if len(encode(calls := turn.get("tool_calls", []))) > characters:
        short |= {"tool_calls": [{"name": it["name"][:characters]} for it in calls[:20]], "cut": True}
    return short
