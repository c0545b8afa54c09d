"""The proposals that a client would have sent for a conversation: its tool calls and its answers."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from gate.client.actions import action_of
from gate.client.conversation import fitted
from gate.messages.jsontext import encode
from gate.messages.turns import Turn, is_failure
from gate.transcripts.archive import Call, Passage, is_answer

ANSWER_FAMILY = "answer"
"""An answer has this family if the policy lists it, unless the log names another that the policy lists."""

_ROOM_BYTES = 4_096  # for the command that carries a labelled step


class Step(NamedTuple):
    turn: int
    order: int
    """Among all steps of the passage, from 0. It is the same in every passage of a line."""
    number: int | None
    """Among the thread's calls, or else its answers, from 1. None for a step of an earlier passage."""
    call: Turn | None = None
    logged: Call | None = None
    result: int | None = None
    """The turn that has what the tool returned."""


def steps_of(passage: Passage) -> Iterator[Step]:
    calls, answers, logged, order = passage.calls_before, passage.answers_before, iter(passage.calls), 0
    for at, turn in enumerate(passage.turns):
        is_new = at >= passage.start
        for call, result in zip(turn.get("tool_calls", ()), _results(passage.turns, at), strict=True):
            if not (it := next(logged)).is_hosted:
                calls, order = calls + is_new, order + 1
                yield Step(at, order - 1, calls if is_new else None, call, it, result)
        if is_answer(turn):
            answers, order = answers + is_new, order + 1
            yield Step(at, order - 1, answers if is_new else None)


def _results(turns: list[Turn], at: int) -> list[int | None]:
    """For each call of this turn. Without ids, results come in the order of their calls."""
    calls = turns[at].get("tool_calls", ())
    found: list[int | None] = [None] * len(calls)
    waiting = dict(enumerate(calls))
    while waiting and (at := at + 1) < len(turns) and turns[at]["role"] == "tool":
        id, name = turns[at].get("call_id"), turns[at].get("name")
        meant = (n for n, it in waiting.items() if id in (None, it.get("id")) and name in (None, it["name"]))
        if (position := next(meant, None)) is not None:
            found[position] = at
            del waiting[position]
    return found


def has_failed(passage: Passage, step: Step) -> bool:
    return step.result is not None and is_failure(passage.turns[step.result])


def action_in(call: Turn) -> dict[str, Any]:
    name, arguments = call["name"], call["arguments"] or {}
    is_read = isinstance(arguments, dict)
    return dict(action_of(name, arguments)) if is_read else {"name": name, "arguments": arguments}


def content_of(passage: Passage, step: Step) -> dict[str, Any]:
    """As with the adapters, the text beside a call goes with it."""
    text = passage.turns[step.turn].get("content", "")
    content: dict[str, Any] = {"text": text} if text.strip() else {}
    return content if step.call is None else content | {"action": action_in(step.call)}


def conversation_of(passage: Passage, step: Step, content: dict[str, Any]) -> list[Turn]:
    """What came before, cut to fit beside this content."""
    return fitted(passage.turns[: step.turn], content, len(encode(content)) + _ROOM_BYTES)


def names_of(passage: Passage, step: Step, families: Container[str]) -> dict[str, str]:
    family = passage.family
    if step.call is None and ANSWER_FAMILY in families and (family is None or family not in families):
        family = ANSWER_FAMILY
    return {name: it for name, it in (("model", passage.model), ("family", family)) if it}
