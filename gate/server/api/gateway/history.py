"""Reads a request's conversation, and names each tool call so that its proposal can be found again."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from gate.messages.jsontext import canonical
from gate.messages.turns import Calls, Turn, is_failure, turns_of

_UNIQUE_ID_CHARACTERS = 16
_CALLS_LOOKED_UP = 100


class History(NamedTuple):
    turns: list[Turn]
    asked: str
    """A digest of what the user has said."""
    stems: list[str]
    """Of the latest calls, newest first."""
    effects: dict[str, bool]
    """By stem, for the latest run of tool results: whether the call failed."""


def stem_of(client: str | None, call_id: object, call: Turn, asked: str) -> str:
    """How its proposal's id starts. Some models number their calls, so a short id is not enough."""
    is_unique = len(str(call_id)) >= _UNIQUE_ID_CHARACTERS
    parts = [client, str(call_id), *(() if is_unique else (call["name"], call.get("arguments"), asked))]
    return hashlib.blake2b(canonical(parts), digest_size=12).hexdigest()


def history_of(messages: list[dict[str, Any]], client: str | None) -> History:
    """Raises ValueError."""
    turns, said = turns_of(messages, met := Calls()), hashlib.blake2b(digest_size=12)
    given = iter(met.as_given)
    stems: dict[str, str] = {}
    for turn in turns:
        if turn["role"] == "user":
            said.update(canonical(turn.get("content", "")))
        for call in turn.get("tool_calls", ()):
            call_id = str(next(given).get("id"))
            stems.pop(call_id, None)
            stems[call_id] = stem_of(client, call_id, call, said.hexdigest())
    effects = {
        stems[call_id]: is_failure(turns_of([it])[0])
        for it in _latest_results(messages)
        if (call_id := str(it.get("tool_call_id"))) in stems
    }
    return History(turns, said.hexdigest(), [*stems.values()][: -_CALLS_LOOKED_UP - 1 : -1], effects)


def _latest_results(messages: list[dict[str, Any]]) -> list[Mapping[str, Any]]:
    """Each earlier run was the latest of an earlier request."""
    results: list[Mapping[str, Any]] = []
    for message in reversed(messages):
        if message.get("role") == "tool":
            results.append(message)
        elif results and message.get("role") == "assistant":
            break
    return results[:_CALLS_LOOKED_UP][::-1]
