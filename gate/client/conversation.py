"""Cuts a conversation to fit one message."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gate.messages import content as gate_content
from gate.messages import limits
from gate.messages.content import read_arguments
from gate.messages.jsontext import encode
from gate.messages.turns import Turn
from gate.monitors.provenance import fields_in, origins, resource_parts

_HEADROOM_BYTES = 2_048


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
