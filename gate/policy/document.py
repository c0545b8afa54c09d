"""Reads YAML or JSON strictly into plain JSON values, and remembers the line of each.

Only what JSON has is typed: numbers, true, false and null. All else is the text that was written, so `no`,
`010` and `1:30` never turn into false, 8 and 90.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from gate.messages import limits
from gate.messages.encoding import text_of
from gate.messages.jsontext import read_json, read_trusted
from gate.messages.problems import Problem, escaped

MOST_BYTES = 2 * 1024 * 1024
_DEEPEST = limits.NESTING - 2  # room for the control message around a policy
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"([-+]?)(?=\.?[0-9])(0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:_[0-9]{3})+)?(\.[0-9]*)?([eE][-+]?[0-9]+)?"
)
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_CURLY_QUOTES = tuple("\u2018\u2019\u201c\u201d\u201e")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")

Place = tuple[str | int, ...]


class Unparsable(ValueError):
    def __init__(self, line: int | None, text: str) -> None:
        super().__init__(text)
        self.line = line


@dataclass(frozen=True, slots=True)
class Document:
    name: str
    value: Any
    lines: dict[Place, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    """What is wrong with the text although it could be parsed, such as a key given twice."""

    def describe(self, problem: Problem) -> str:
        """`file:line: path (rule id): text`, safe to print on a terminal."""
        line = self.lines.get(())
        rule = ""
        for place, value in self._towards(problem.path):
            line = self.lines.get(place, line)
            if len(place) == 2 and isinstance(value, dict) and "id" in value:
                rule = f" (rule {str(value['id'])[: limits.NAME_CHARACTERS]})"
        path = str(Problem(problem.path, "")).removesuffix(": ")
        text = f"{path}{rule}: {problem.text}" if path else problem.text
        return escaped(f"{self.name}:{line}: {text}" if line else f"{self.name}: {text}")

    def value_at(self, path: Place) -> Any:
        """The value nearest to the path."""
        return [self.value, *(value for _, value in self._towards(path))][-1]

    def _towards(self, path: Place) -> Iterator[tuple[Place, Any]]:
        """Skips steps that the file does not have, such as the [0] of one item written without its list."""
        place: Place = ()
        value = self.value
        for step in path:
            steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
            if step in steps:
                place, value = (*place, step), value[step]
                yield place, value


def read_document(data: bytes, name: str) -> Document:
    """Raises Unparsable."""
    text = _text_of(data)
    try:
        value = read_json(text.encode())[0]
    except ValueError:
        builder = _Builder()
        return Document(name, builder.read(text), builder.lines, builder.problems)
    # YAML reads most JSON, which is enough to learn the lines.
    builder = _Builder()
    with suppress(Unparsable):
        builder.read(text.replace("\t", " "))
    return Document(name, value, builder.lines)


def _text_of(data: bytes) -> str:
    if len(data) > MOST_BYTES:
        raise Unparsable(None, f"has more than {MOST_BYTES:,} bytes")
    try:
        text = text_of(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unparsable(line, "is not valid Unicode; save the file as UTF-8") from None
    return re.sub("\r+\n|\r", "\n", text).removesuffix("\x1a")


class _Anchored(NamedTuple):
    value: Any
    size: int
    depth: int


class _Builder:
    """Builds from the parser's events, so that size and depth are bounded before anything is expanded."""

    def __init__(self) -> None:
        self.lines: dict[Place, int] = {}
        self.problems: list[Problem] = []
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0
        self._depth = 0
        self._events: Iterator[Any] = iter(())

    def read(self, text: str) -> Any:
        if found := _CONTROL.search(text):
            line = text.count("\n", 0, found.start()) + 1
            raise Unparsable(line, f"holds the control character U+{ord(found[0]):04X}; remove it")
        self._events = iter(yaml.parse(text, _LOADER))
        values: list[Any] = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    first = next(self._events)
                    if isinstance(first, yaml.ScalarEvent) and not first.value:
                        continue
                    if values:
                        raise Unparsable(_line(event), "a second document starts here; keep one to a file")
                    values.append(self._node(first, ()))
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text) from None
        if not values:
            raise Unparsable(None, "is empty")
        return values[0]

    def _node(self, event: Any, path: Place) -> Any:
        self.lines.setdefault(path, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if (anchored := self._anchors.get(event.anchor or "")) is None:
                raise Unparsable(
                    _line(event), f"*{event.anchor} has no anchor; if it is text, put it in quotes"
                )
            self._grow(event, anchored.size, len(path) + anchored.depth)
            return anchored.value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise Unparsable(_line(event), "tags are not read; if the ! belongs to text, put it in quotes")
        size, outer_depth, self._depth = self._size, self._depth, 0
        self._grow(event, 1 + len(getattr(event, "value", "")), len(path))
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, (*path, at)) for at, item in enumerate(self._children())]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._size - size, self._depth - len(path))
        self._depth = max(self._depth, outer_depth)
        return value

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._depth = max(self._depth, depth)
        if self._size > MOST_BYTES:
            raise Unparsable(_line(event), f"aliases expand to more than {MOST_BYTES:,} characters")
        if depth > _DEEPEST:
            raise Unparsable(_line(event), f"is nested more than {_DEEPEST} deep")

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, path: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise Unparsable(_line(key), "a key must be plain text; put it in quotes")
            place = (*path, key.value)
            self._grow(key, len(key.value), len(place))
            self._check_spelling(key, place)
            if key.value in entries:
                self.problems.append(Problem(place, f"is given twice, first on line {self.lines[place]}"))
            self.lines[place] = _line(key)
            entries[key.value] = self._node(next(self._events), place)
        merged = entries.pop("<<", [])
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise Unparsable(self.lines[(*path, "<<")], "<< takes a mapping or a list of mappings")
            entries = source | entries
        return entries

    def _scalar(self, event: Any, path: Place) -> Any:
        text: str = event.value
        if event.style or event.tag:
            return text
        self._check_spelling(event, path)
        if text in _WORDS:
            return _WORDS[text]
        if _NOT_FINITE.fullmatch(text):
            self.problems.append(Problem(path, "is NaN or infinite; give a finite number"))
        elif number := _NUMBER.fullmatch(text):
            sign, whole, fraction, exponent = number.groups("")
            as_json = (
                sign.strip("+") + (whole.replace("_", "") or "0") + (fraction and fraction.ljust(2, "0"))
            )
            with suppress(ValueError):
                if len(text) <= 100:
                    return read_trusted((as_json + exponent).encode())
            self.problems.append(Problem(path, "is too large a number; if it is text, put it in quotes"))
        return text

    def _check_spelling(self, event: Any, path: Place) -> None:
        """What word processors and web pages leave behind would quietly change a name or a pattern."""
        if event.style:
            return
        if event.value.startswith(_CURLY_QUOTES):
            self.problems.append(Problem(path, 'starts with a curly quote; use straight ones (")'))
        elif hidden := next((it for it in event.value if not it.isprintable() and it not in "\n\t"), None):
            self.problems.append(
                Problem(path, f"holds the invisible character U+{ord(hidden):04X}; retype it")
            )


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Unparsable:
    lines = text.split("\n")
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if re.match(r" *\t", lines[at]):
        return Unparsable(at + 1, "has a tab in its indentation; YAML needs spaces")
    # The parser may stumble some lines after the cause.
    for number, line in enumerate(lines[: at + 1], 1):
        if re.match(r"[^#\"']*\xa0", line):
            return Unparsable(number, "holds a no-break space (U+00A0); YAML needs plain spaces")
        if line.startswith("```"):
            return Unparsable(number, "is a Markdown fence; remove it")
        if line.lstrip().startswith(("//", "/*")):
            return Unparsable(number, "is a comment that neither JSON nor YAML has; start it with #")
    cause = f"cannot be read as YAML or JSON: {error.problem}"
    if error.context and error.context_mark:
        cause += f" ({error.context}, from line {error.context_mark.line + 1})"
    if "alias" in (error.context or ""):
        cause += "; put text that starts with * in quotes"
    return Unparsable(at + 1, cause)
