"""What has passed through the proxy, as the conversation in which the gate looks for a call's arguments."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_MOST_TURNS = 200
_TURN_CHARACTERS = 64_000
_FORM = ("type", "role", "mimeType", "annotations", "icons", "_meta", "isError", "resultType")


class Conversation:
    def __init__(self) -> None:
        self._turns: deque[Json] = deque(maxlen=_MOST_TURNS)

    def turns(self) -> list[Json]:
        """Once turns are gone the first is marked, so that a value of theirs is not called invented."""
        turns = list(self._turns)
        return [turns[0] | {"cut": True}, *turns[1:]] if len(turns) == _MOST_TURNS else turns

    def add_call(self, name: str, arguments: Json, reply: Json) -> None:
        if name.isprintable() and 0 < len(name) <= 200:  # any other would spoil every later proposal
            self._turns.append({"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]})
            self.add_reply(name, reply)

    def add_reply(self, name: str, reply: Json) -> None:
        result = reply.get("result") or {}
        has_failed = "error" in reply or bool(result.get("isError"))
        text = "\n".join(_said(reply.get("error") or result))
        structured, words = result.get("structuredContent"), ""
        if structured is not None and not _is_json_of(text, structured):
            words, text = text, json.dumps(structured, ensure_ascii=False)
        self._add({"role": "tool", "name": name, "error": has_failed}, text)
        if words:  # apart, so that the result stays JSON and can be a fact
            self._add({"role": "tool", "error": has_failed}, words)

    def add_answer(self, answer: Any) -> None:
        """What the user typed when the server asked."""
        if isinstance(answer, dict) and answer.get("action") == "accept" and answer.get("content"):
            self._add({"role": "user"}, json.dumps(answer["content"], ensure_ascii=False))

    def _add(self, turn: Json, text: str) -> None:
        self._turns.append(turn | {"content": text[:_TURN_CHARACTERS], "cut": len(text) > _TURN_CHARACTERS})


def _is_json_of(text: str, value: Any) -> bool:
    """Some servers wrap what is no object in `result`."""
    try:
        return value in (said := json.loads(text), {"result": said}, {"result": text})
    except (ValueError, RecursionError):
        return bool(value == {"result": text})


def _said(value: Any) -> Iterator[str]:
    """Every part but `structuredContent`: texts, links and their names, without pictures and other bytes."""
    if isinstance(value, list):
        for item in value:
            yield from _said(item)
    elif isinstance(value, dict):
        is_media = value.get("type") in ("image", "audio")
        for name, item in value.items():
            if name not in (*_FORM, "structuredContent", "blob") and not (is_media and name == "data"):
                yield from _said(item)
    else:
        yield from _values(value)


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (name for name in value if not name.isalpha())  # a key may be an id
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield value if isinstance(value, str) else json.dumps(value)
