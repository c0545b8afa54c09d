"""How the thread has gone so far, and whether the user asked for anything like this action."""

import re
from functools import lru_cache
from math import log1p

from msgspec import Struct

from gate.learning.features import Signal
from gate.messages.content import Action, ToolCall, Turn
from gate.messages.jsontext import read_trusted
from gate.monitors.base import NOTHING, Report, Subject

_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++")
_CONDITIONS = (" if ", " unless ", " otherwise ", " provided ")
_EMPTY = re.compile(
    r"\W*+(?:null\W*|none\W*|(?:no|nothing|0) .{0,60}|.{0,60} not found.{0,20})?", re.IGNORECASE
)
_NAMESPACE_END = re.compile(r"[./:]|__")
_STEM_LETTERS = 5


class _Request(Struct):
    words: str
    """In lower case, each between spaces."""
    is_conditional: bool
    length: int


def _read_request(text: str) -> _Request:
    found = _WORD.findall(text)
    words = f" {' '.join(found).lower()} " if found else ""
    return _Request(words, any(map(words.__contains__, _CONDITIONS)), len(text.split()))


class Thread:
    signals = {
        "repeated_call": Signal(-1, "share", 0.0, 0.4),
        "last_result_failed": Signal(-1, "share", 0.0, 0.5),
        "last_result_empty": Signal(-1, "share", 0.0, 0.5),
        "first_call": Signal(0, "share", 0.0, 0.5),
        "tool_errors": Signal(-1, "number", 0.0, 0.5),
        "earlier_calls": Signal(0, "number", 0.0, 1.0),
        "earlier_uses": Signal(0, "number", 0.0, 0.5),
        "tool_unnamed": Signal(-1, "share", 0.0, 0.4),
        "conditional_request": Signal(-1, "share", 0.0, 0.4),
        "request_length": Signal(-1, "number", 2.7, 0.4),
        "last_result_size": Signal(0, "number", 0.0, 3.0),
    }

    def read(self, claim: Subject) -> Report:
        proposal = claim.context.proposal
        action, conversation = proposal.action, proposal.conversation
        if action is None or conversation is None:
            return NOTHING
        return claim.context.once("thread", proposal, lambda _: Report(_signals(action, conversation)))


def _signals(action: Action, conversation: list[Turn]) -> dict[str, float]:
    calls: list[ToolCall] = []
    results, requests = [], []
    for turn in conversation:
        calls += turn.tool_calls
        if (role := turn.role) == "tool":
            results.append(turn)
        elif role == "user":
            requests.append(turn.notes[_read_request])
    if conversation and conversation[-1].role == "assistant":  # the message that makes this very call
        calls = calls[: len(calls) - len(conversation[-1].tool_calls)]
    uses, stem = [call for call in calls if call.name == action.name], _stem_of(action.name)
    words, start = "".join([it.words for it in requests]), f" {stem} "[: _STEM_LETTERS + 1]
    last = results[-1] if results else None
    signals = {
        "repeated_call": (action.arguments or {}) in [_arguments(call.arguments) for call in uses],
        "last_result_failed": last is not None and last.error,
        "last_result_empty": last is not None and not last.error and bool(_EMPTY.fullmatch(last.content)),
        "first_call": not calls,
        "tool_errors": log1p([it.error for it in results].count(True)),
        "earlier_calls": log1p(len(calls) - len(uses)),
        "earlier_uses": log1p(len(uses)),
        "tool_unnamed": bool(stem and words) and start not in words,
        "conditional_request": any(it.is_conditional for it in requests),
        "request_length": log1p(requests[-1].length) if requests else 0,
        "last_result_size": 0 if last is None else log1p(len(last.content)),
    }
    return {name: float(value) for name, value in signals.items() if value}


@lru_cache(1_024)
def _stem_of(tool: str) -> str:
    verb = _WORD.search(_NAMESPACE_END.split(tool)[-1])
    return verb[0].lower()[:_STEM_LETTERS] if verb else ""


def _arguments(given: object) -> object:
    try:
        return read_trusted(given.encode()) if isinstance(given, str) else given or {}
    except (ValueError, RecursionError):
        return given
