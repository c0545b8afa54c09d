"""An action's arguments as a person reads them: a command, a change to a file, or lines of text.

The form is a guess from the names, so every argument is still shown whole, and under its own name.
"""

import difflib
from collections.abc import Iterator
from typing import Any, NamedTuple

from gate.messages.jsontext import encode, read_trusted

_COMMANDS = ("command", "cmd", "script")
_REPLACEMENTS = (
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("oldText", "newText"),
    ("old_text", "new_text"),
)
_PATCH_STARTS = ("diff --git ", "--- ", "*** Begin Patch")
_MOST_COMPARED_LINES = 500  # comparing them takes quadratic time, at best
_MOST_LINES = 2_000
_MOST_PARTS = 200


class Line(NamedTuple):
    mark: str
    """`removed`, `added` or nothing."""
    text: str


class Argument(NamedTuple):
    name: str
    form: str
    """`command`, `diff` and `text` have lines, and `json` a value."""
    lines: list[Line]
    value: Any = None


def shown(arguments: dict[str, Any]) -> list[Argument]:
    """Plain values come first, so that a long text cannot push the name of its file out of sight."""
    is_short = encode(arguments).count(b"\\n") <= _MOST_LINES  # known before any are compared
    parts = list(_members(arguments, "")) if is_short else []
    if not 0 < len(parts) <= _MOST_PARTS or sum(len(it.lines) for it in parts) > _MOST_LINES:
        parts = [_whole(name, value) for name, value in arguments.items()]
    return sorted(parts, key=lambda it: {"command": 0, "json": 1}.get(it.form, 2))


def diff(old: str, new: str) -> list[Line]:
    before, after = (it.split("\n") if it else [] for it in (old, new))
    if len(before) + len(after) > _MOST_COMPARED_LINES:
        return [Line("removed", old), Line("added", new)]
    lines = []
    for step, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        lines += [Line("" if step == "equal" else "removed", it) for it in before[start:end]]
        lines += [Line("added", it) for it in after[new_start:new_end] if step != "equal"]
    return lines


def lines_changed(old: str | None, new: str | None) -> list[Line]:
    """Between two values in JSON, if they are texts and one has several lines."""
    before, after = (read_trusted(it.encode()) if it else None for it in (old, new))
    is_text = isinstance(before, str) and isinstance(after, str) and "\n" in before + after
    return diff(str(before), str(after)) if is_text else []


def _members(fields: dict[str, Any], path: str) -> Iterator[Argument]:
    rest = dict(fields)
    for old, new in _REPLACEMENTS:
        if isinstance(rest.get(old), str) and isinstance(rest.get(new), str):
            yield Argument(f"{path}{old} → {new}", "diff", diff(rest.pop(old), rest.pop(new)))
    for name, value in rest.items():
        yield from _value(f"{path}{name}", value, is_command=name in _COMMANDS)


def _value(name: str, value: Any, *, is_command: bool = False) -> Iterator[Argument]:
    if isinstance(value, str) and value and is_command:
        yield Argument(name, "command", [Line("", it) for it in value.split("\n")])
    elif isinstance(value, str) and "\n" in value:
        marks = {"-": "removed", "+": "added"} if value.startswith(_PATCH_STARTS) else {}
        yield Argument(name, "text", [Line(marks.get(it[:1], ""), it) for it in value.split("\n")])
    else:
        parts = list(_inside(name, value))
        yield from parts if any(it.form != "json" for it in parts) else [Argument(name, "json", [], value)]


def _inside(name: str, value: Any) -> Iterator[Argument]:
    if isinstance(value, dict):
        yield from _members(value, f"{name}.")
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _value(f"{name}[{at}]", item)


def _whole(name: str, value: Any) -> Argument:
    """For what is too long to get an element for each line."""
    is_text = isinstance(value, str) and "\n" in value
    return Argument(name, "text", [Line("", value)]) if is_text else Argument(name, "json", [], value)
