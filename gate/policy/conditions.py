"""Conditions on an action's arguments and on facts, as the policy states them."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from gate.messages import limits
from gate.messages.fields import Input
from gate.policy.fields import Seconds, listed
from gate.policy.moments import moment_of, zone_of

EVERY = None
"""The step `[*]` of a path."""
Step = str | int | None

_KEY = r"[^.\[\]*\s]+"
_INDEX = r"\[(?:\*|[0-9]{1,6})\]"
_PATH = re.compile(rf"{_KEY}(?:{_INDEX})*(?:\.{_KEY}(?:{_INDEX})*)*")


def steps_of(path: str) -> tuple[Step, ...]:
    return tuple(
        EVERY if step == "[*]" else int(step[1:-1]) if step[0] == "[" else step
        for step in re.findall(f"{_INDEX}|{_KEY}", path)
    )


def _path(path: str) -> str:
    if len(path) > limits.NAME_CHARACTERS or not _PATH.fullmatch(path):
        raise ValueError(
            "must be a path into the arguments, such as currency, card.country or items[*].price"
        )
    return path


def _pattern(pattern: str) -> str:
    if not pattern.isprintable() or pattern != pattern.strip() or "%" in pattern or "\\" in pattern:
        raise ValueError("holds %, a backslash, a control character or outer spaces, which no resource may")
    segments = (
        pattern.replace("://", "/", 1).replace("//", "/", ":///" in pattern).removeprefix("/").split("/")
    )
    if any(not segment or segment.endswith(".") for segment in segments):
        raise ValueError("has a segment that is empty or ends in a dot; write order/** for all below order")
    if any("**" in segment and segment != "**" for segment in segments):
        raise ValueError("** must stand alone between slashes, as in docs/**/*.md")
    return pattern


def _number(value: Any) -> Decimal:
    if type(value) not in (int, float, Decimal) or not (number := Decimal(str(value))).is_finite():
        raise ValueError("must be a finite number, without quotes")
    return number


def _scalar(value: Any) -> str | bool | Decimal:
    if type(value) in (int, float, Decimal):
        return _number(value)
    if isinstance(value, str | bool):
        return value
    raise ValueError("must be a string, a number, true or false")


Path = Annotated[str, AfterValidator(_path)]
_Text = Annotated[str, Field(min_length=1, max_length=limits.RESOURCE_CHARACTERS)]
_ONE_OR_MORE = BeforeValidator(listed, json_schema_input_type=list[str] | str)
Texts = Annotated[list[_Text], Field(min_length=1), _ONE_OR_MORE]
Patterns = Annotated[list[Annotated[_Text, AfterValidator(_pattern)]], Field(min_length=1), _ONE_OR_MORE]
Number = Annotated[Decimal, PlainValidator(_number), WithJsonSchema({"type": "number"})]
Scalar = Annotated[
    str | bool | Decimal, PlainValidator(_scalar), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
_SCALARS = TypeAdapter(Annotated[list[Scalar], Field(min_length=1)])


class Reference(Input):
    """A fact's value, where a test would have a value of its own."""

    fact: Path
    """The fact's name and a path into it, such as `order.total`."""
    take: Literal["count", "sum", "keys"] | None = None
    """In place of the value: how many items the list has, their sum, or the keys of the object."""
    times: Number | None = None
    """Multiplies the number."""

    @property
    def is_list(self) -> bool:
        return self.take == "keys" or (self.take is None and "[*]" in self.fact)

    @model_validator(mode="after")
    def _multiplies_a_number(self) -> Self:
        if self.times is not None and self.is_list:
            raise ValueError("times needs one number; for a list, add take: count or take: sum")
        return self


def or_fact(read: Callable[[Any], Any], written: Any) -> PlainValidator:
    """Not a union, whose errors would speak of both of its sides."""
    return PlainValidator(
        lambda value: Reference.model_validate(value) if isinstance(value, dict) else read(value),
        json_schema_input_type=written | Reference,
    )


def _checked_by(read: Callable[[Any], object]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        read(value)
        return value

    return check


_Limit = Annotated[Decimal | Reference, or_fact(_number, float)]
_Option = Annotated[str | bool | Decimal | Reference, or_fact(_scalar, str | float | bool)]
_Options = Annotated[
    list[str | bool | Decimal] | Reference, or_fact(_SCALARS.validate_python, list[str | float | bool])
]
_Moment = Annotated[str | Reference, or_fact(_checked_by(moment_of), str)]
TIME_TESTS = ("before", "after", "since", "until")


class Bounds(Input):
    min: _Limit | None = None
    """At least this."""
    max: _Limit | None = None
    """At most this."""
    above: _Limit | None = None
    """More than this."""
    below: _Limit | None = None
    """Less than this."""

    @property
    def limits(self) -> dict[str, Decimal | Reference]:
        return {name: it for name in Bounds.model_fields if (it := getattr(self, name)) is not None}

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        for name, it in self.limits.items():
            if isinstance(it, Reference) and it.is_list:
                raise ValueError(f"{name} needs one number; for a list, add take: count or take: sum")
        fixed = {name: it for name, it in self.limits.items() if isinstance(it, Decimal)}
        for low, high in product(fixed.keys() & {"min", "above"}, fixed.keys() & {"max", "below"}):
            if fixed[low] > fixed[high] or (fixed[low] == fixed[high] and (low, high) != ("min", "max")):
                raise ValueError("no number lies within these bounds")
        return self


class Condition(Bounds):
    """Tests on one argument or one field of a fact, all of which must hold."""

    argument: Path | None = None
    """Such as `currency`, `card.country`, `legs[0].date` or `items[*].price`."""
    fact: Path | None = None
    """In place of `argument`: the fact's name, then a path into it, such as `booking.cabin`."""
    equals: _Option | None = None
    """Is exactly this value."""
    one_of: _Options | None = None
    """Is one of these values."""
    none_of: _Options | None = None
    """Is none of these values."""
    like: Patterns | None = None
    """Matches one of these resource patterns."""
    unlike: Patterns | None = None
    """Matches none of these resource patterns."""
    contains: Texts | None = None
    """Holds one of these pieces of text."""
    runs: Texts | None = None
    """Is a shell line whose commands match these, such as `git diff *`: all in a grant, any in a denial."""
    present: bool | None = None
    """With `true`, the value must be there. With `false`, it must not be."""
    count: Bounds | None = None
    """Bounds on how many items of a list pass the other tests."""
    within: Seconds | None = None
    """Is a time that lies at most this long in the past."""
    before: _Moment | None = None
    """Is a time earlier than this: `now`, `now - 30d`, a date, a time or a fact."""
    after: _Moment | None = None
    """Is a time later than this."""
    since: _Moment | None = None
    """Is this time or a later one."""
    until: _Moment | None = None
    """Is this time or an earlier one."""
    zone: Annotated[str, AfterValidator(_checked_by(zone_of))] | None = None
    """Of dates and times that state none, such as `Europe/Paris`. Where absent, it may be any."""

    def references(self) -> Iterator[tuple[tuple[str, ...], Reference]]:
        """Every use of a fact, with the keys under which it stands."""
        if self.fact:
            yield (), Reference(fact=self.fact)
        for keys, tests in (((), self), (("count",), self.count or ())):
            yield from (((*keys, name), it) for name, it in tests if isinstance(it, Reference))

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        tests = [
            name for name, value in self if value is not None and name not in ("argument", "fact", "zone")
        ]
        if (self.argument is None) == (self.fact is None):
            raise ValueError("needs either argument or fact")
        if not tests:
            raise ValueError("needs a test, such as equals, one_of, like, max, present or count")
        if self.present is False and set(tests) - {"present", "count"}:
            raise ValueError("present: false cannot go with a test of the value")
        if self.count is not None and not self.count.limits:
            raise ValueError("count needs one of min, max, above and below")
        if self.zone and not {"within", *TIME_TESTS} & set(tests):
            raise ValueError("zone needs a test of a time: within, before, after, since or until")
        for name in TIME_TESTS:
            if isinstance(it := getattr(self, name), Reference) and (it.is_list or it.take or it.times):
                raise ValueError(f"{name} needs a fact that is one time")
        if self.count and isinstance(self.equals, Reference) and self.equals.is_list:
            raise ValueError("equals compares whole lists, so it cannot go with count; use one_of")
        return self
