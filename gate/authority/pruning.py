"""The part of a fact that rules read. The rest may hold much about a person, and is not kept."""

from typing import Any

from gate.authority.conditions import Facts
from gate.policy.conditions import EVERY
from gate.policy.model import Policy


def tested(policy: Policy, facts: Facts) -> Facts:
    return {
        name: _pruned(it, [rest for first, *rest in policy.tested_facts if first == name])
        for name, it in facts.items()
    }


def _pruned(value: Any, paths: list[list[Any]]) -> Any:
    """Lists keep their length, and keys in another case stay, as both bear on a ruling."""
    if [] in paths:
        return value
    if isinstance(value, list):
        return [
            _pruned(it, [rest for step, *rest in paths if step in (at, EVERY)]) for at, it in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value if paths else None
    within = {
        key: [
            rest
            for step, *rest in paths
            if isinstance(step, str) and step.casefold() == key.casefold().strip()
        ]
        for key in value
    }
    return {key: _pruned(value[key], rest) for key, rest in within.items() if rest}
