"""A conversation in the gate's form, from OpenAI's or Anthropic's."""

import json
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from gate.messages.content import read_arguments
from gate.messages.jsontext import encode, fields_of, read_json

NAMESPACE_MARK = "::"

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
_AN_ERROR = re.compile(r"\s*(?:error|exception|traceback)\b(?! rate| log| count)", re.IGNORECASE)


class Calls:
    """The tool calls met so far."""

    def __init__(self) -> None:
        self.names: dict[Any, str] = {}
        """By the call's id, which is all that a result may have."""
        self.as_given: list[Mapping[str, Any]] = []


def turns_of(messages: Iterable[Any], met: Calls | None = None) -> list[Turn]:
    """Chat completions, Responses items, Anthropic's messages or the gate's own turns. Raises ValueError."""
    if isinstance(messages, str | bytes | Mapping):
        raise ValueError("conversation: must be a list of messages")
    met = met or Calls()
    turns = [turn for message in messages for turn in _turns(_fields(message), met)]
    turns = [turn | {"content": _whole(turn.get("content", ""))} for turn in turns]
    _drop_needless_ids(turns)
    return [{name: it for name, it in turn.items() if it} for turn in turns]


def is_failure(result: Turn) -> bool:
    """OpenAI's form has no mark for a failure, so there the text must say it."""
    text = result.get("content", "")
    return bool(
        result.get("error")
        or _AN_ERROR.match(text)
        or ('"error"' in text and fields_of(text.encode()).get("error"))
    )


def _drop_needless_ids(turns: list[Turn]) -> None:
    """The order pairs a result with its call, unless several calls of one tool were open at once."""
    waiting: dict[str, set[str]] = {}
    needed: set[str] = set()
    for turn in turns:
        for call in filter(lambda it: it["id"], turn.get("tool_calls", ())):
            if others := waiting.setdefault(call["name"], set()):
                needed |= {call["id"], *others}
            others.add(call["id"])
        if (answered := turn.get("call_id")) and (others := waiting.get(turn["name"], set())):
            needed |= set() if answered in others else {answered, *others}
            others.discard(answered)
    for turn in turns:
        for fields, key in ((turn, "call_id"), *((it, "id") for it in turn.get("tool_calls", ()))):
            if fields.get(key) not in needed:
                fields.pop(key, None)


def _fields(value: Any) -> Mapping[str, Any]:
    fields = value.model_dump(warnings=False) if hasattr(value, "model_dump") else value
    if not isinstance(fields, Mapping):
        raise ValueError(
            f"conversation: holds a {type(value).__name__}, where a message or a block should be"
        )
    return fields


def _turns(message: Mapping[str, Any], met: Calls) -> Iterator[Turn]:
    kind = str(message.get("type") or "")
    if kind in _CALLS:
        yield {"role": "assistant", "tool_calls": [_call(message, met)]}
    elif kind.endswith(_RESULTS):
        yield _result(message, met)
    elif kind.endswith("_call") or kind == "mcp_list_tools":
        yield from _hosted(message, kind, met)
    elif "role" in message or kind in ("human", "ai", "system", "tool"):
        role = _ROLES.get(role := message.get("role") or kind, role)
        if role == "tool":
            yield _result(message, met)
            return
        if "parts" in message:
            raise ValueError("conversation: a message has parts, where its content should be")
        content = message.get("content")
        listed = content if isinstance(content, list | tuple) else [] if content is None else [content]
        blocks = [{"type": "text", "text": it} if isinstance(it, str) else _fields(it) for it in listed]
        called = message.get("tool_calls") or filter(None, [message.get("function_call")])
        calls = [_call(_fields(it), met) for it in called]
        calls = calls or [_call(it, met) for it in blocks if it.get("type") in _CALLS]
        # Anthropic sends results as the user. They are a tool's words, not the user's.
        results = [_result(it, met) for it in blocks if str(it.get("type")).endswith(_RESULTS)]
        said = [it for it in blocks if not str(it.get("type")).endswith(_RESULTS)]
        said = [it for it in said if role != "assistant" or it.get("type", "text") in _TEXTS]
        own = {"role": role, "content": _text(said), "tool_calls": calls, "cut": message.get("cut")}
        turns = [own] if own["content"] or calls or not results else []
        yield from (turns + results if role == "assistant" else results + turns)
    elif not kind:
        raise ValueError("conversation: a message needs a role")


def _hosted(item: Mapping[str, Any], kind: str, met: Calls) -> Iterator[Turn]:
    """A built-in tool's call. If the provider ran it, the same item holds the result."""
    name = ".".join(str(it) for it in (item.get("server_label"), item.get("name")) if it)
    call = _call({**item, "name": name or kind.removesuffix("_call")}, met)
    yield {"role": "assistant", "tool_calls": [call]}
    action = item.get("action")
    found = [*map(item.get, _HOSTED_RESULTS), action.get("sources") if isinstance(action, Mapping) else None]
    if (given := next(filter(None, found), item.get("error"))) is not None:
        yield _result({**item, "name": call["name"], "content": given}, met)


def _call(call: Mapping[str, Any], met: Calls) -> Turn:
    inner = next(it for it in (call.get("function"), call.get("custom"), call) if isinstance(it, Mapping))
    parts = inner.get("namespace") or inner.get("toolset_name"), inner.get("name")
    name = _whole(NAMESPACE_MARK.join(str(it) for it in parts if it))
    met.names[call_id := call.get("call_id") or call.get("id")] = name
    met.as_given.append(call)
    arguments: Any = next(
        (inner[it] for it in ("arguments", "input", "args") if inner.get(it) is not None), {}
    )
    with suppress(ValueError):  # a model's broken JSON is part of the story
        arguments = read_arguments(arguments)
    return {"name": name, "arguments": _readable(arguments), "id": call_id and _whole(str(call_id))}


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


def _result(result: Mapping[str, Any], met: Calls) -> Turn:
    call = result.get("tool_call_id") or result.get("tool_use_id") or result.get("call_id")
    content = result.get("output") if result.get("content") is None else result["content"]
    if isinstance(content, list | tuple):
        content = [it.model_dump() if hasattr(it, "model_dump") else it for it in content]
    is_error = bool(
        result.get("error")
        or result.get("is_error")
        or result.get("status") in ("error", "failed")
        or (isinstance(content, Mapping) and str(content.get("type")).endswith("_tool_result_error"))
    )
    name = _whole(str(result.get("name") or (met.names.get(call, "") if call else "")))
    if isinstance(content, list) and any(isinstance(it, str) or _is_block(it) for it in content):
        content = _text(content)
    text = content if isinstance(content, str | None) else encode(_without_bytes(content)).decode()
    return {
        "role": "tool",
        "name": name,
        "content": text or "",
        "error": is_error,
        "cut": result.get("cut"),
        "call_id": call and _whole(str(call)),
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
