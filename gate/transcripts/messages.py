"""Finds the messages in what a log calls a request or a response, in the forms that `turns_of` reads."""

import json
import re
from collections.abc import Iterator
from typing import Any

Fields = dict[str, Any]

_LISTS = ("messages", "input", "output", "conversation")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "_call_output")
_TEXTS = ("text", "input_text", "output_text")
_LANGCHAIN = ("human", "ai", "system", "tool")
_A_CALL = re.compile(r"(?:tool|function).?(?:use|call|invocation)s?", re.IGNORECASE)
_NOT_SAID = (
    *("reasoning", "thinking", "redacted_thinking", "refusal", "compaction", "step-start", "item_reference"),
    *("blob", "file", "uri", "binary", "image", "image_url", "audio", "container_upload"),
    *("server_tool_call", "server_tool_call_response", "mcp_approval_request", "mcp_approval_response"),
)
"""What a model gives that is known to be neither its answer nor a call for the application to run."""


def parsed(value: Any) -> Any:
    """Exports keep JSON in strings, at times twice over."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip()[:1] in ("[", "{", '"'):
            try:
                value = json.loads(value)
            except ValueError:
                if re.match(r"""\s*\[?\s*\{\s*["']""", value):
                    raise ValueError("holds JSON that is cut short or broken") from None
    return value


def messages_in(value: Any, role: str) -> list[Fields]:
    """`role` is whose a bare text is. Raises ValueError."""
    value = parsed(value)
    if not value:
        return []
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    if isinstance(value, list):
        if all(isinstance(it, dict) and it.get("type") in ("text", "tool_use", "thinking") for it in value):
            value = [{"role": role, "content": value}]
        return [it for message in value for it in _usual(message)]
    if not isinstance(value, dict):
        raise ValueError("has no list of messages")
    if choices := value.get("choices"):
        return list(_usual({"role": "assistant", **choices[0]["message"]}))
    if "role" in value or "type" in value or "tool_calls" in value:
        return list(_usual(value if "type" in value else {"role": role, **value}))
    if (name := next((it for it in _LISTS if it in value), None)) is None:
        raise ValueError(f"has messages in an unknown form, with the fields {', '.join([*value][:8])[:100]}")
    if prompt := role == "user" and (value.get("system") or value.get("instructions")):
        return [{"role": "system", "content": prompt}, *messages_in(value[name], role)]
    return messages_in(value[name], role)


def _usual(message: Any) -> Iterator[Fields]:
    if not isinstance(message, dict):
        raise ValueError("has something else where a message should be")
    if "parts" in message:
        yield from _from_parts(message)
        return
    if message.get("type") in _LANGCHAIN and isinstance(message.get("data"), dict):
        message = message["data"] | {"type": message["type"]}
    calls = message.get("tool_calls") or (message.get("additional_kwargs") or {}).get("tool_calls")
    if calls := parsed(calls or message.get("tool_call")):
        message = message | {"tool_calls": calls if isinstance(calls, list) else [calls]}
    if name := next(_unknown_forms(message), None):
        raise ValueError(f"may have a tool call in an unknown form ({name[:60]})")
    yield message


def _unknown_forms(message: Fields) -> Iterator[str]:
    """A call in a form that is not read would vanish, and the trial would look the better for it."""
    kind, content = str(message.get("type") or ""), message.get("content")
    is_item = kind in (*_CALLS, *_NOT_SAID, "mcp_list_tools") or kind.endswith(("_call", *_RESULTS))
    if kind and not (is_item or kind in _LANGCHAIN or "role" in message):
        yield kind
    if message.get("tool_calls") or message.get("function_call"):
        return
    yield from (name for name, it in message.items() if it and _A_CALL.fullmatch(name))
    is_models = (message.get("role") or kind) in ("assistant", "ai")
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict) and (form := str(block.get("type") or "")) not in _CALLS:
            yield from filter(_A_CALL.fullmatch, (form, *block))
            if is_models and form and not (form in (*_TEXTS, *_NOT_SAID) or form.endswith(_RESULTS)):
                yield form


def _from_parts(message: Fields) -> Iterator[Fields]:
    """OpenTelemetry's form. A tool's response may stand in a message of any role."""
    texts, calls, is_models = [], [], message.get("role") == "assistant"
    for part in message["parts"]:
        kind = part.get("type")
        if kind == "tool_call":
            calls.append({name: part.get(name) for name in ("id", "name", "arguments")})
        elif kind == "tool_call_response":
            result = {"tool_call_id": part.get("id"), "name": part.get("name"), "error": part.get("is_error")}
            yield {"role": "tool", "content": part.get("response", part.get("result")), **result}
        elif kind == "text":
            texts.append(str(part.get("content") or part.get("text") or ""))
        elif kind is None or (kind not in _NOT_SAID and (is_models or _A_CALL.search(kind))):
            raise ValueError(f"has a part in an unknown form ({kind or ', '.join(part)[:60]})")
    if texts or calls:
        yield {"role": message.get("role"), "content": "\n".join(texts), "tool_calls": calls}
