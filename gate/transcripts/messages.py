"""Finds the messages in what a log calls a request or a response, in the forms that `turns_of` reads."""

import json
import re
from collections.abc import Iterator
from typing import Any

Fields = dict[str, Any]

_LISTS = ("messages", "input", "output", "conversation")
_KNOWN_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
_A_CALL = re.compile(r"(?:tool|function).?(?:use|call|invocation)s?", re.IGNORECASE)
_NOT_SAID = ("reasoning", "thinking", "blob", "file", "uri", "server_tool_call", "server_tool_call_response")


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
    calls = message.get("tool_calls") or (message.get("additional_kwargs") or {}).get("tool_calls")
    if calls := parsed(calls or message.get("tool_call")):
        message = message | {"tool_calls": calls if isinstance(calls, list) else [calls]}
    # A call in a form that is not read would otherwise vanish, and the trial would look the better for it.
    content = message.get("content")
    blocks = [it for it in content if isinstance(it, dict)] if isinstance(content, list) else []
    names = [it for block in blocks for it in (block.get("type"), *block) if it not in _KNOWN_BLOCKS]
    names += [it for it in message if message[it] and it not in ("tool_calls", "tool_call", "function_call")]
    if not calls and (name := next((it for it in names if _A_CALL.fullmatch(str(it))), None)):
        raise ValueError(f"has a tool call in an unknown form ({name})")
    yield message


def _from_parts(message: Fields) -> Iterator[Fields]:
    """OpenTelemetry's form. A tool's response may stand in a message of any role."""
    texts, calls = [], []
    for part in message["parts"]:
        kind = part.get("type")
        if kind == "tool_call":
            calls.append({name: part.get(name) for name in ("id", "name", "arguments")})
        elif kind == "tool_call_response":
            result = {"tool_call_id": part.get("id"), "name": part.get("name"), "error": part.get("is_error")}
            yield {"role": "tool", "content": part.get("response", part.get("result")), **result}
        elif kind == "text":
            texts.append(str(part.get("content") or part.get("text") or ""))
        elif kind is None or (kind not in _NOT_SAID and _A_CALL.search(kind)):
            raise ValueError(f"has a part in an unknown form ({kind or ', '.join(part)[:60]})")
    if texts or calls:
        yield {"role": message.get("role"), "content": "\n".join(texts), "tool_calls": calls}
