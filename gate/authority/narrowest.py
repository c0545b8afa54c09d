"""The narrowest grants that cover a set of calls of one action. Its memory does not grow with the calls."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from gate.authority.conditions import Gap, leaves_of, values_at
from gate.authority.spelling import Alphabet
from gate.messages import limits
from gate.messages.content import Action
from gate.messages.jsontext import canonical, read_trusted
from gate.policy.conditions import steps_of

MOST_CHOICES = 20
MOST_GRANTS = 8
_MOST_PATHS = 100
_MOST_SHAPES = 200
_DEEPEST = 4
_THREADS_PER_CHOICE = 2
_THREADS_TO_CLOSE = 10
"""For each choice. With fewer, the next conversation may well bring a new one."""
_HIGHEST_ROUNDED = 10**15
_ODD_SHARE = 0.05
_KEY = re.compile(r"[^.\[\]*\s]+")
_AN_ID = re.compile(
    r"(?i:(?:\b|_)(?:ids?|name|number|no|code|zip|phone|year|time|timestamp))(?:\[\*])?$|[a-z](?:Ids?|Name)$"
)
_MONEY = re.compile(r"amount|price|cost|cents|fee(?![a-z])", re.IGNORECASE)
_A_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_STAND_INS: dict[type, Any] = {str: "", bool: True, int: 0, float: 0, Decimal: 0}
_PLAIN = Alphabet()

Fields = dict[str, Any]


class Narrowest(NamedTuple):
    grants: list[Fields]
    """Their `resource`, `max_amount` and `when`: one grant for each set of arguments that came together."""
    free: list[str]
    """The arguments that were seen and that no grant bounds."""


@dataclass
class _Values:
    kinds: Counter[type] = field(default_factory=Counter)
    low: Any = None
    high: Any = None
    choices: dict[str | bool, set[str]] | None = field(default_factory=dict)
    """With the first threads that had each. None where they are too many, or too long."""

    def add(self, value: Any, thread: str) -> None:
        self.kinds[type(_STAND_INS.get(type(value)))] += 1
        if type(value) in (int, float, Decimal):
            self.low = value if self.low is None else min(self.low, value)
            self.high = value if self.high is None else max(self.high, value)
        elif self.choices is not None and type(value) in (str, bool):
            if len(threads := self.choices.setdefault(value, set())) < MOST_CHOICES * _THREADS_TO_CLOSE:
                threads.add(thread)
            if len(self.choices) > MOST_CHOICES or len(str(value)) > limits.RESOURCE_CHARACTERS:
                self.choices = None

    @property
    def kind(self) -> type:
        return self.kinds.most_common(1)[0][0]

    def tests(self, path: str, is_exact: bool) -> Fields | None:
        if not is_exact and _AN_ID.search(path):
            return None
        if self.kind is int:
            if is_exact:
                return {"min": self.low, "max": self.high}
            is_money = _MONEY.search(path.rpartition(".")[2])
            return {"min": min(self.low, 0), "max": self.high if is_money else _rounded_up(self.high)}
        choices = {it: threads for it, threads in (self.choices or {}).items() if type(it) is self.kind}
        if not is_exact and not (_is_closed(choices) if self.kind is str else len(choices) == 1):
            return None
        return {"one_of": sorted(choices)} if choices else None


def _rounded_up(number: Any) -> Any:
    """To 1, 2 or 5 times a power of ten, since the highest of a few values is soon passed."""
    if not 1 <= number <= _HIGHEST_ROUNDED:
        return number
    unit = 10 ** (len(str(int(number))) - 1)
    return next(it * unit for it in (1, 2, 5, 10) if it * unit >= number)


def _is_closed(choices: dict[Any, set[str]]) -> bool:
    """Words that many conversations share, such as currencies, as against names, dates and free text."""
    counts = [len(it) for it in choices.values()]
    return (
        all(it >= _THREADS_PER_CHOICE for it in counts)
        and sum(counts) >= _THREADS_TO_CLOSE * (len(counts) + 1)
        and not any(_A_TIME.match(it) for it in choices)
    )


class Seen:
    def __init__(self) -> None:
        self.calls = 0
        self._values: dict[str, _Values] = {}
        self._resources = _Values()
        self._shapes: Counter[bytes] = Counter()
        self._highest_amount: Decimal | None = None
        self._empty_lists: set[str] = set()
        self._unnamed = False

    def add(self, action: Action, thread: str) -> None:
        self.calls += 1
        arguments = self._shape("", action.arguments or {}, thread, 0)
        shape = canonical([arguments, action.amount is not None, action.resource is not None])
        if shape in self._shapes or len(self._shapes) < _MOST_SHAPES:
            self._shapes[shape] += 1
        if action.amount is not None:
            self._highest_amount = max(self._highest_amount or action.amount, action.amount)
        if action.resource is not None:
            self._resources.add(action.resource, thread)

    @property
    def argument_names(self) -> list[str] | None:
        """For `only_arguments`. None where some cannot be named."""
        paths = {path for it in self._shapes for path, _ in leaves_of(read_trusted(it)[0])}
        spelt = {"".join("[*]" if type(it) is int else f".{it}" for it in path)[1:] for path in paths}
        return None if self._unnamed else sorted({it.removesuffix("[*]") for it in spelt})

    def narrowest(self, *, is_exact: bool) -> Narrowest:
        """Exact: only the very words that were seen, and numbers between those seen.

        Otherwise it is meant for calls to come: ids and words that vary are free, numbers other than
        money are rounded up, and a rare call of another shape is left ungranted.

        Calls beyond the limits are never covered.
        """
        shapes: list[Any] = [(*read_trusted(it), count) for it, count in self._shapes.most_common()]
        bounded, free = {}, ["arguments that no condition can name"] * self._unnamed
        for path, values in self._values.items():
            if path == "amount" and self._highest_amount is not None:
                continue
            tests = values.tests(path, is_exact)
            odd = sum(count for it, *_, count in shapes if _condition(it, path, values.kind, {}) is None)
            if tests and odd <= (0 if is_exact else _ODD_SHARE * self.calls):
                bounded[path] = values.kind, tests
            else:
                free.append(path)
        free += [it for it in sorted(self._empty_lists) if not any(f"{it}[" in to for to in self._values)]
        resources = self._resource_names(is_exact)
        grants: list[Fields] = []
        for arguments, has_amount, has_resource, _ in shapes:
            when = [_condition(arguments, path, *it) for path, it in bounded.items()]
            if self._highest_amount is not None and not has_amount:
                when.append(None if "amount" in arguments else {"argument": "amount", "present": False})
            grant: Fields = {"resource": resources} if resources and has_resource else {}
            grant |= {"max_amount": self._highest_amount} if has_amount else {}
            grant |= {"when": [it for at, it in enumerate(when) if it not in when[:at]]} if when else {}
            if None not in when and grant not in grants:
                grants.append(grant)
        # A grant without `resource` or `max_amount` holds for any.
        if self._resources.kinds and not (resources and all(it[2] for it in shapes)):
            free.append("the resource")
        if is_exact and self._highest_amount is not None and not all(it[1] for it in shapes):
            free.append("the amount")
        return Narrowest(grants[:MOST_GRANTS], list(dict.fromkeys(free)))

    def _resource_names(self, is_exact: bool) -> list[str] | None:
        """None of them is a pattern, since no plain resource holds a `*`."""
        tests = self._resources.tests("", is_exact) if self._resources.kinds else None
        return tests["one_of"] if tests and not any(map(_PLAIN.flaw, tests["one_of"])) else None

    def _shape(self, path: str, value: Any, thread: str, depth: int) -> Any:
        """Notes the values, and returns what is left without them."""
        if type(value) is dict and depth < _DEEPEST:
            return dict(self._members(path, value, thread, depth))
        if type(value) is list and depth < _DEEPEST:
            items = {canonical(self._shape(f"{path}[*]", it, thread, depth + 1)) for it in value}
            if not value and len(self._empty_lists) < _MOST_PATHS:
                self._empty_lists.add(path)
            return [read_trusted(it) for it in sorted(items)]
        self._values.setdefault(path, _Values()).add(value, thread)
        return _STAND_INS.get(type(value))

    def _members(self, path: str, fields: Fields, thread: str, depth: int) -> Iterator[tuple[str, Any]]:
        for key, value in fields.items():
            inner = f"{path}.{key}" if path else key
            has_room = len(self._values) < _MOST_PATHS or any(it.startswith(inner) for it in self._values)
            if _KEY.fullmatch(key) and len(inner) <= limits.NAME_CHARACTERS - 3 * _DEEPEST and has_room:
                yield key, self._shape(inner, value, thread, depth + 1)
            else:
                self._unnamed = True


def _condition(shape: Fields, path: str, kind: type, tests: Fields) -> Fields | None:
    """What a call of this shape meets. None where its value is null, or of another kind."""
    outer = path.partition("[")[0]
    if values_at(shape, steps_of(outer)) == [Gap.ABSENT]:
        return {"argument": outer, "present": False}
    is_met = all(type(it) is kind for it in values_at(shape, steps_of(path)))
    return {"argument": path, **tests} if is_met else None
