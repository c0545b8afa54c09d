"""Tests an action's arguments and facts in three-valued logic.

None means that the gate cannot tell: the value is missing, has the wrong type, or is spelt so that an
executor might read it either way. A grant needs True, and only False escapes a denial. A shell line that
cannot be told goes to a person instead.
"""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from enum import Enum, auto
from functools import partial
from typing import Any

from gate.authority.patterns import ResourcePattern
from gate.authority.shell.denials import runs_any
from gate.authority.shell.grants import runs_only
from gate.authority.spelling import Alphabet, as_seen, folded, is_legible
from gate.policy.conditions import EVERY, Bounds, Condition, Step, steps_of

Truth = bool | None
Facts = dict[str, dict[str, Any] | None]
"""By name. None is a lookup that failed."""
_Test = Callable[[Any, Alphabet], Truth]
_ONE_STROKE = str.maketrans("i1|0", "lllo")


class Gap(Enum):
    ABSENT = auto()
    UNCLEAR = auto()
    NO_LIST = auto()
    """Stands for any number of items, of which nothing is known."""


def _all_of(truths: Iterable[Truth]) -> Truth:
    result: Truth = True
    for truth in truths:
        if truth is False:
            return False
        if truth is None:
            result = None
    return result


def _any_of(truths: Iterable[Truth]) -> Truth:
    return _negated(_all_of(map(_negated, truths)))


def _negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def values_at(arguments: dict[str, Any], steps: Sequence[Step]) -> list[Any]:
    """The values at the end of a path, with a Gap for each that cannot be reached."""
    values: list[Any] = [arguments]
    for step in steps:
        if step is EVERY:
            values = [item for value in values for item in (value if type(value) is list else [Gap.NO_LIST])]
        else:
            values = [_child(value, step) for value in values]
    return values


def _child(value: Any, step: str | int) -> Any:
    if type(value) is Gap:
        return value
    if isinstance(step, int):
        if type(value) is not list:
            return Gap.UNCLEAR
        return value[step] if step < len(value) else Gap.ABSENT
    if type(value) is not dict:
        return Gap.UNCLEAR
    # Some decoders, Go's among them, match keys without regard to case.
    wanted = step.casefold()
    if any(key != step and key.casefold().strip() == wanted for key in value):
        return Gap.UNCLEAR
    return value.get(step, Gap.ABSENT)


def _as_number(value: Any) -> Decimal | None:
    return Decimal(str(value)) if type(value) in (int, float, Decimal) else None


def _within(bounds: Bounds, value: Any, _: Alphabet) -> Truth:
    number = _as_number(value)
    return None if number is None else bounds.clears_floor(number) and bounds.clears_ceiling(number)


def _among(options: Sequence[str | bool | Decimal]) -> _Test:
    texts = {option for option in options if isinstance(option, str)}
    near = {folded(text) for text in texts}
    flags = {option for option in options if isinstance(option, bool)}
    numbers = {option for option in options if isinstance(option, Decimal)}

    def test(value: Any, alphabet: Alphabet) -> Truth:
        if type(value) is str and texts:
            if value in texts:
                return True
            # Beside a number or a flag, "0" or "true" may well be read as one.
            is_distinct = not (numbers or flags) and alphabet.is_plain(value) and folded(value) not in near
            return False if is_distinct else None
        if type(value) is bool:
            return value in flags if flags else None
        number = _as_number(value)
        return number in numbers if numbers and number is not None else None

    return test


def _like(patterns: list[ResourcePattern], value: Any, alphabet: Alphabet) -> Truth:
    if type(value) is not str or alphabet.flaw(value):
        return None
    if any(pattern.covers(value) for pattern in patterns):
        return True
    return None if any(pattern.touches(value) for pattern in patterns) else False


def _contains(pieces: list[str], value: Any, _: Alphabet) -> Truth:
    if type(value) is not str:
        return None
    if any(piece in value for piece in pieces):
        return True
    if not is_legible(value):
        return None
    # Unicode's tables take a capital I and a 1 for an l.
    shapes = {} if value.isascii() else _ONE_STROKE
    texts = [folded(value), *(it.translate(shapes) for it in as_seen(value))]
    forms = [
        form for it in pieces for form in (folded(it), *(seen.translate(shapes) for seen in as_seen(it)))
    ]
    return None if any(form in text for form in filter(None, forms) for text in texts) else False


def _runs(read: Callable[[list[str], str], Truth], patterns: list[str], value: Any, _: Alphabet) -> Truth:
    return read(patterns, value) if type(value) is str else None


def _opposite(test: _Test) -> _Test:
    return lambda value, alphabet: _negated(test(value, alphabet))


class Check:
    """One condition, ready to run. Over a list, a grant needs every item to pass and a denial needs one."""

    def __init__(self, condition: Condition, *, denies: bool) -> None:
        self._is_of_fact = condition.fact is not None
        self.place = f"the fact {condition.fact}" if condition.fact else f"arguments.{condition.argument}"
        self._steps = steps_of(condition.fact or condition.argument or "")
        self._count = condition.count
        if self._count is not None and EVERY not in self._steps:
            self._steps += (EVERY,)
        self._combine = _any_of if denies else _all_of
        self._present = condition.present
        self._runs = condition.runs if denies else None
        self._tests: list[_Test] = []
        if condition.is_bounded:
            self._tests.append(partial(_within, condition))
        if condition.equals is not None:
            self._tests.append(_among([condition.equals]))
        if condition.one_of:
            self._tests.append(_among(condition.one_of))
        if condition.none_of:
            self._tests.append(_opposite(_among(condition.none_of)))
        if condition.like:
            self._tests.append(partial(_like, [*map(ResourcePattern, condition.like)]))
        if condition.unlike:
            self._tests.append(_opposite(partial(_like, [*map(ResourcePattern, condition.unlike)])))
        if condition.contains:
            self._tests.append(partial(_contains, condition.contains))
        if condition.runs:
            self._tests.append(partial(_runs, runs_any if denies else runs_only, condition.runs))

    def truth(self, arguments: dict[str, Any], facts: Facts, alphabet: Alphabet) -> Truth:
        if self._is_of_fact and facts.get(str(self._steps[0])) is None:
            return None
        values = values_at(facts if self._is_of_fact else arguments, self._steps)
        truths = [self._passes(value, alphabet) for value in values]
        if self._count is None:
            return self._combine(truths)
        if any(value is Gap.NO_LIST for value in values):
            return None
        least = truths.count(True)
        most = least + truths.count(None)
        if self._count.clears_floor(least) and self._count.clears_ceiling(most):
            return True
        return None if self._count.clears_floor(most) and self._count.clears_ceiling(least) else False

    def is_for_a_person(self, arguments: dict[str, Any], facts: Facts) -> bool:
        """Whether all its values are there, and one is a shell line that may or may not be denied."""
        if not self._runs or (self._is_of_fact and facts.get(str(self._steps[0])) is None):
            return False
        lines = values_at(facts if self._is_of_fact else arguments, self._steps)
        return all(type(it) is str for it in lines) and any(runs_any(self._runs, it) is None for it in lines)

    def _passes(self, value: Any, alphabet: Alphabet) -> Truth:
        if value is Gap.ABSENT and self._present is not None:
            return not self._present
        # A null is absent to some executors and a value to others.
        if type(value) is Gap or value is None:
            return None
        return self._present is not False and _all_of(test(value, alphabet) for test in self._tests)
