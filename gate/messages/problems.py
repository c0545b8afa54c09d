"""Turns pydantic's errors into sentences that name the field and, for a misspelt one, the nearest name."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

_MOST_PROBLEMS = 20
_MOST_NAMED = 10
_WORDING = {
    "missing": "is required",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "string_pattern_mismatch": "holds a character that is not allowed, such as a control character",
}
_FROM_OPENAI = {
    "tool_call_id": "here a tool's turn has call_id",
    "function": 'here a call is {"id", "name", "arguments"}, without type or function',
}


class ExplainedError(Exception):
    """Its text names the cause for a person, so a command prints that and no traceback."""


def escaped(text: str) -> str:
    """On one line, and with nothing that could steer a terminal."""
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)


class Problem(NamedTuple):
    path: tuple[str | int, ...]
    text: str

    def __str__(self) -> str:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in self.path)
        return f"{place.removeprefix('.')}: {self.text}" if place else self.text


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence that offers the nearest known name, or nothing."""
    nearest = difflib.get_close_matches(name[:60].lower(), sorted(known), n=1, cutoff=0.6)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def some_of(items: Sequence[object]) -> str:
    rest = len(items) - _MOST_NAMED
    return ", ".join(str(it)[:60] for it in items[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def problems_of(error: ValidationError, model: type[BaseModel]) -> list[Problem]:
    problems = []
    for found in error.errors(include_url=False, include_input=False)[:_MOST_PROBLEMS]:
        path = found["loc"]
        if found["type"] == "extra_forbidden":
            known = _fields_at(model, path[:-1])
            elsewhere = "; data of your own belongs in metadata" if "metadata" in known else ""
            text = "unknown field" + (suggest(str(path[-1]), known) or elsewhere)
            if "conversation" in path and path[-1] in _FROM_OPENAI:
                text = f"is OpenAI's form; {_FROM_OPENAI[str(path[-1])]}"
        else:
            text = found["msg"].removeprefix("Value error, ").replace("Input should", "must")
            text = _WORDING.get(found["type"], text)
        problems.append(Problem(path, text))
    return problems


def _fields_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    for step in path:
        if field := model.model_fields.get(str(step)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
