"""Tests an action's arguments and facts in three-valued logic.

None means that the gate cannot tell: the value is missing, has the wrong type, or is spelt so that an
executor might read it either way. A grant needs True, and only False escapes a denial. A shell line that
cannot be told goes to a person instead.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, DecimalException, Inexact
from enum import Enum, auto
from functools import partial, reduce
from typing import Any

from gate.authority.patterns import ResourcePattern
from gate.authority.shell.denials import runs_any
from gate.authority.shell.grants import runs_only
from gate.authority.spelling import Alphabet, as_seen, folded, is_legible
from gate.authority.times import Time, compare, time_of
from gate.policy.conditions import EVERY, TIME_TESTS, Condition, Reference, Step, steps_of
from gate.policy.moments import FromNow, moment_of, zone_of

Truth = bool | None
Facts = dict[str, Any]
"""By name. None is one that is unknown."""
_Test = Callable[[Any, Alphabet], Truth]
_Relation = Callable[[Any, Any], bool]
_RELATIONS: dict[str, _Relation] = {
    **dict.fromkeys(("min", "since"), operator.ge),
    **dict.fromkeys(("max", "until"), operator.le),
    **dict.fromkeys(("above", "after"), operator.gt),
    **dict.fromkeys(("below", "before"), operator.lt),
}
_EXACT = Context(prec=300, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[Inexact])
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


def leaves_of(value: Any, path: tuple[Step, ...] = ()) -> Iterator[tuple[tuple[Step, ...], Any]]:
    """Each value that holds no other, with its path."""
    if type(value) in (dict, list) and (value or not path):
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from leaves_of(item, (*path, step))
    else:
        yield path, value


def lies_under(path: Sequence[Step], others: Iterable[Sequence[Step]]) -> bool:
    return any(
        len(other) <= len(path)
        and all(a == b or (b is EVERY and type(a) is int) for a, b in zip(path, other, strict=False))
        for other in others
    )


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


def _value_of(operand: Any, facts: Facts) -> Any:
    """What a test compares with: the policy's own value, or a fact's. None or a Gap is unknown."""
    if not isinstance(operand, Reference):
        return operand
    steps = steps_of(operand.fact)
    values = values_at(facts, steps)
    value = values if EVERY in steps else values[0]
    if operand.take == "keys":
        return [key for it in values for key in (it if type(it) is dict else [Gap.NO_LIST])]
    if operand.take and (type(value) is not list or Gap.NO_LIST in value):
        return None
    try:
        if operand.take == "count":
            value = None if any(type(it) is Gap for it in value) else len(value)
        elif operand.take == "sum":
            numbers = [it for it in map(_as_number, value) if it is not None]
            value = reduce(_EXACT.add, numbers, Decimal(0)) if len(numbers) == len(value) else None
        if operand.times is None:
            return value
        return None if (number := _as_number(value)) is None else _EXACT.multiply(number, operand.times)
    except DecimalException:
        return None


def _bounded(holds: _Relation, limit: Any) -> _Test:
    bound = _as_number(limit)
    return lambda value, _: None if bound is None or (it := _as_number(value)) is None else holds(it, bound)


def _has_only_a_ceiling_on_an_amount(condition: Condition) -> bool:
    """As in "at most the order's total". A refund of -100 is below any total, and may be run as a charge."""
    if not condition.argument or not condition.limits.keys() <= {"max", "below"}:
        return False
    is_named = str(steps_of(condition.argument)[-1]).casefold() == "amount"
    return any(is_named or isinstance(it, Reference) for it in condition.limits.values())


def _unknown_if_negative(value: Any, _: Alphabet) -> Truth:
    return None if (number := _as_number(value)) is None or number < 0 else True


def _equal_to(wanted: Any) -> _Test:
    """Lists are equal item by item, and objects key by key."""
    if type(wanted) not in (list, dict):
        return _listed_in([wanted])

    def test(value: Any, alphabet: Alphabet) -> Truth:
        if type(value) is not type(wanted):
            return None
        if type(value) is dict:
            if value.keys() != wanted.keys():
                return None  # a key that is left out may have a default
            return _all_of(_equal_to(it)(value[key], alphabet) for key, it in wanted.items())
        if Gap.NO_LIST in value or Gap.NO_LIST in wanted:
            return None
        return len(value) == len(wanted) and _all_of(
            _equal_to(it)(item, alphabet) for it, item in zip(wanted, value, strict=True)
        )

    return test


def _listed_in(options: Any) -> _Test:
    if type(options) is not list:
        return lambda *_: None
    if not options:
        return lambda *_: False
    plain = [it if type(it) in (str, bool) else _as_number(it) for it in options]
    among = _among([it for it in plain if it is not None])
    # An item that cannot be read may be the very one.
    return (lambda value, alphabet: among(value, alphabet) or None) if None in plain else among


def _not_listed_in(options: Any) -> _Test:
    return _opposite(_listed_in(options))


def _timed(holds: _Relation, moment: Time | None, zone: tzinfo | None) -> _Test:
    return lambda value, _: compare(holds, time_of(value), moment, zone)


def _recent(seconds: float, now: float, zone: tzinfo | None) -> _Test:
    def test(value: Any, _: Alphabet) -> Truth:
        time = time_of(value)
        if compare(operator.gt, time, now, zone):
            return None  # a past event that lies in the future: some clock is wrong
        return compare(operator.ge, time, now - seconds, zone)

    return test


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


_COMPARISONS: dict[str, Callable[[Any], _Test]] = {
    **{name: partial(_bounded, _RELATIONS[name]) for name in ("min", "max", "above", "below")},
    "equals": _equal_to,
    "one_of": _listed_in,
    "none_of": _not_listed_in,
}


class Check:
    """One condition, ready to run. Over a list, a grant needs every item to pass and a denial needs one."""

    def __init__(self, condition: Condition, *, denies: bool) -> None:
        self._is_of_fact = condition.fact is not None
        self.place = f"the fact {condition.fact}" if condition.fact else f"arguments.{condition.argument}"
        compared = dict.fromkeys(it.fact for keys, it in condition.references() if keys)
        self.place += f" (compared with the fact {' and '.join(compared)})" if compared else ""
        self._compared = [str(steps_of(it)[0]) for it in compared]
        self._steps = steps_of(condition.fact or condition.argument or "")
        self._count = condition.count.limits if condition.count else None
        if self._count is not None and EVERY not in self._steps:
            self._steps += (EVERY,)
        self._combine = _any_of if denies else _all_of
        self._present = condition.present
        self._runs = condition.runs if denies else None
        self._within, self._zone = condition.within, zone_of(condition.zone) if condition.zone else None
        self._moments = [
            (_RELATIONS[name], it if isinstance(it, Reference) else moment_of(it))
            for name in TIME_TESTS
            if (it := getattr(condition, name)) is not None
        ]
        operands = {name: it for name in _COMPARISONS if (it := getattr(condition, name)) is not None}
        is_of_lists = EVERY in self._steps and isinstance(it := condition.equals, Reference) and it.is_list
        self._whole_list = operands.pop("equals") if is_of_lists else None
        self._references = {name: it for name, it in operands.items() if isinstance(it, Reference)}
        self._tests = [
            _COMPARISONS[name](it) for name, it in operands.items() if name not in self._references
        ]
        if not denies and _has_only_a_ceiling_on_an_amount(condition):
            self._tests.append(_unknown_if_negative)
        if condition.like:
            self._tests.append(partial(_like, [*map(ResourcePattern, condition.like)]))
        if condition.unlike:
            self._tests.append(_opposite(partial(_like, [*map(ResourcePattern, condition.unlike)])))
        if condition.contains:
            self._tests.append(partial(_contains, condition.contains))
        if condition.runs:
            self._tests.append(partial(_runs, runs_any if denies else runs_only, condition.runs))

    def truth(self, arguments: dict[str, Any], facts: Facts, alphabet: Alphabet, now: float) -> Truth:
        if self._is_of_fact and facts.get(str(self._steps[0])) is None:
            return None
        values = values_at(facts if self._is_of_fact else arguments, self._steps)
        if not values and any(facts.get(name) is None for name in self._compared):
            return None  # an empty list passes every test, but is no way round a fact
        tests = self._tests_at(facts, now)
        truths = [self._passes(value, tests, alphabet) for value in values]
        if self._whole_list:
            is_equal = _equal_to(_value_of(self._whole_list, facts))(values, alphabet)
            return _all_of([is_equal, self._combine(truths) if tests else True])
        if self._count is None:
            return self._combine(truths)
        if any(value is Gap.NO_LIST for value in values):
            return None
        counts = truths.count(True), len(truths) - truths.count(False)  # the least and the most
        bounds = (_COMPARISONS[name](_value_of(it, facts)) for name, it in self._count.items())
        answers = ({test(count, alphabet) for count in counts} for test in bounds)
        return _all_of(it.pop() if len(it) == 1 else None for it in answers)

    def _tests_at(self, facts: Facts, now: float) -> list[_Test]:
        if not (self._references or self._moments or self._within):
            return self._tests
        tests = self._tests + [
            _COMPARISONS[name](_value_of(it, facts)) for name, it in self._references.items()
        ]
        for holds, it in self._moments:
            if isinstance(it, Reference):
                tests.append(_timed(holds, time_of(_value_of(it, facts)), self._zone))
            else:
                tests.append(_timed(holds, now + it.seconds if isinstance(it, FromNow) else it, self._zone))
        return [*tests, _recent(self._within, now, self._zone)] if self._within else tests

    def is_for_a_person(self, arguments: dict[str, Any], facts: Facts) -> bool:
        """Whether all its values are there, and one is a shell line that may or may not be denied."""
        if not self._runs or (self._is_of_fact and facts.get(str(self._steps[0])) is None):
            return False
        lines = values_at(facts if self._is_of_fact else arguments, self._steps)
        return all(type(it) is str for it in lines) and any(runs_any(self._runs, it) is None for it in lines)

    def _passes(self, value: Any, tests: list[_Test], alphabet: Alphabet) -> Truth:
        if value is Gap.ABSENT and self._present is not None:
            return not self._present
        # A null is absent to some executors and a value to others.
        if type(value) is Gap or value is None:
            return None
        return self._present is not False and _all_of(test(value, alphabet) for test in tests)
