"""The difference between two policies, in words. It compares what they mean, and not how they are written."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from gate.messages.jsontext import encode
from gate.messages.outputs import timestamp
from gate.policy.conditions import Bounds, Condition, Reference
from gate.policy.model import Policy
from gate.policy.rules import Budget, Denial, Grant

_TESTS = {
    "min": "is at least",
    "max": "is at most",
    "above": "is above",
    "below": "is below",
    "equals": "is",
    "one_of": "is one of",
    "none_of": "is none of",
    "contains": "contains one of",
    "like": "matches one of",
    "unlike": "matches none of",
    "runs": "runs",
    "before": "is before",
    "after": "is after",
    "since": "is not before",
    "until": "is not after",
}
_ENTRIES = {"agents": "agent", "actions": "action", "families": "family", "facts": "fact"}
_ENTRIES |= {"consequences": "level", "audiences": "audience"}
_DURATIONS = ("timeout", "duration", "approval_ttl", "confirm_within", "max_age", "max_message_age")
_DURATIONS_OF_STORAGE = ("retention", "content_retention")
_TRIED: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("consequences", "facts", "repairs", "unit", "shadow", "audit_rate", "audit_seed")),
    **dict.fromkeys(("content_retention", "audiences")),
    "agents": ("families", "models", "review_capacity", "shadow"),
    "families": ("consequence", "gap_cost", "repairs", "audience"),
    "routes": ("cost", "error", "capacity"),
    "actions": (
        *("consequence", "irreversible", "approvals", "verify", "atomic"),
        *("amount_from", "resource_from", "extra_characters"),
    ),
}
"""What past decisions can be made again under, or what cannot bear on a first route. None is every key."""


class PolicyChange(NamedTuple):
    words: str
    untried: list[str]
    """The keys in it whose effect past decisions cannot show."""


def changes_between(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    for section in ("denials", "grants"):
        yield from (PolicyChange(it, []) for it in _rules(getattr(old, section), getattr(new, section)))
    for name in Policy.model_fields:
        if name not in ("revision", "grants", "denials"):
            yield from _changes((name,), getattr(old, name), getattr(new, name))


def rule_in_words(rule: Grant | Denial) -> str:
    verb = "may call" if isinstance(rule, Grant) else "must not call"
    parts = [f"{_either(rule.agent or ['any agent'])} {verb} {_either(rule.action or ['any action'])}"]
    for label in ("resource", "purpose", "model", "family"):
        if names := getattr(rule, label):
            parts.append(f"with the {label} {_either(names)}")
    if isinstance(rule, Grant):
        parts += [f"for at most {rule.max_amount}"] * (rule.max_amount is not None)
    elif rule.above_amount is not None:
        parts.append(f"for more than {rule.above_amount}")
    if rule.when:
        parts.append(f"when {' and '.join(map(_condition, rule.when))}")
    for it in rule.after:
        parts.append(
            f"after {_either(it.action)}" + f" with the same {' and '.join(it.same)}" * bool(it.same)
        )
    if isinstance(rule, Grant):
        if (names := rule.only_arguments) is not None:
            parts.append(f"with no arguments but {', '.join(names)}" if names else "without arguments")
        parts += map(_budget, rule.budget)
        parts += [f"once {rule.approvals} of your reviewers approve"] * bool(rule.approvals)
        parts += ["with an idempotency key"] * rule.require_idempotency_key
    ends = (("from", rule.starts), ("until", rule.expires))
    return ", ".join([*parts, *(f"{word} {timestamp(it)}" for word, it in ends if it is not None)])


def _rules(old: Sequence[Grant | Denial], new: Sequence[Grant | Denial]) -> Iterator[str]:
    before, after = ({it.id: it for it in rules} for rules in (old, new))
    for name, rule in (before | after).items():
        subject = f"The {type(rule).__name__.lower()} {name}"
        if name not in before or name not in after:
            yield f"{subject} is {'added' if name in after else 'removed'}: {rule_in_words(rule)}."
        elif before[name] != rule:
            yield f"{subject} said: {rule_in_words(before[name])}."
            yield f"{subject} now says: {rule_in_words(rule)}."
    if [it for it in before if it in after] != [it for it in after if it in before]:
        yield f"The {type(new[0]).__name__.lower()}s are tried in another order."


def _changes(path: tuple[str, ...], old: Any, new: Any) -> Iterator[PolicyChange]:
    if old == new:
        return
    if type(old) is type(new) and isinstance(old, BaseModel | dict):
        before, after = _members(old), _members(new)
        for name in before | after:
            yield from _changes((*path, name), before.get(name), after.get(name))
        return
    place, entry = ".".join(path), len(path) == 2 and _ENTRIES.get(path[0])
    if place == "audit_seed":
        words = "audit_seed changes."
    elif entry and None in (old, new):
        settings = _shown(path, old if new is None else new)
        words = f"The {entry} {path[1]} is {'removed' if new is None else 'added'}"
        words += "." if settings == "{}" else f": {settings}."
    else:
        words = f"{place} changes from {_shown(path, old)} to {_shown(path, new)}."
    is_entry = len(path) == 2 and isinstance(new, BaseModel)
    keys = [] if len(path) == 2 and new is None and path[0] in _TRIED else [path]
    keys = [(*path, it) for it in _plain(new)] if is_entry and path[0] in _TRIED else keys
    yield PolicyChange(words, [".".join(it) for it in keys if not _is_tried(it)])


def _is_tried(path: tuple[str, ...]) -> bool:
    keys = _TRIED.get(path[0], ())
    return keys is None or (len(path) > 2 and path[2] in keys)


def _members(value: BaseModel | dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {it.alias or name: getattr(value, name) for name, it in type(value).model_fields.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        given = [
            (name, it) for name, it in type(value).model_fields.items() if name in value.model_fields_set
        ]
        return {it.alias or name: _plain(getattr(value, name)) for name, it in given}
    if isinstance(value, dict):
        return {name: _plain(it) for name, it in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _shown(path: tuple[str, ...], value: Any) -> str:
    if value is None:
        return "none"
    if path[-1] in (*_DURATIONS, *_DURATIONS_OF_STORAGE) and isinstance(value, int | float):
        return _duration(value) if path[0] != "consequences" else f"{value:g}"
    return encode(_plain(value)).decode()


def _duration(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3_600), ("m", 60))
    unit, size = next((it for it in units if seconds % it[1] == 0), ("s", 1))
    return f"{seconds / size:.10g}{unit}"


def _either(names: Sequence[str]) -> str:
    return " or ".join(names)


def _budget(budget: Budget) -> str:
    limits = [f"{budget.count} calls"] * (budget.count is not None)
    limits += [f"an amount of {budget.amount}"] * (budget.amount is not None)
    return f"up to {' and '.join(limits)} in {_duration(budget.per)} for each {budget.each}"


def _condition(condition: Condition) -> str:
    tests = _tests(condition)
    if condition.within:
        tests.insert(0, f"lies within the last {_duration(condition.within)}")
    if condition.present is not None:
        tests.append("is there" if condition.present else "is absent")
    subject = condition.argument or f"the fact {condition.fact}"
    subject += f" (in the zone {condition.zone})" if condition.zone else ""
    if condition.count:
        each = f" each of which {' and '.join(tests)}" if tests else ""
        return f"the number of {subject}{each} {' and '.join(_tests(condition.count))}"
    return f"{subject} {' and '.join(tests)}"


def _tests(tests: Bounds) -> list[str]:
    given = ((name, it) for name in _TESTS if (it := getattr(tests, name, None)) is not None)
    return [
        f"is {_operand(it[0])}"
        if name == "one_of" and type(it) is list and len(it) == 1
        else f"{_TESTS[name]} {_operand(it)}"
        for name, it in given
    ]


def _operand(value: Any) -> str:
    if not isinstance(value, Reference):
        return encode(value).decode()
    times = "" if value.times is None else f"{value.times} times "
    return f"{times}{f'the {value.take} of ' if value.take else ''}the fact {value.fact}"
