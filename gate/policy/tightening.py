"""Whether a new policy may take something away. Only the changes listed here are known not to.

So a key that is added to the policy counts as a restriction, until someone lists it.
"""

from collections.abc import Callable, Mapping
from operator import ge, le
from typing import Any

from pydantic import BaseModel

from gate.policy.identities import Identity
from gate.policy.load import ROSTERS
from gate.policy.model import Agent, Family, Policy
from gate.policy.routes import HumanRoute, Routes
from gate.policy.rules import ActionRule, Grant
from gate.policy.slow import Fact

Eases = Callable[[Any, Any], bool]
"""From a key's old and new values to whether the change is known to take nothing away."""


def takes_away(old: Policy, new: Policy) -> bool:
    """Whether `new` may stop or delay work that `old` lets through, whatever else it changes."""

    def level(before: str | None, after: str | None) -> bool:
        return new.consequences[after or new.highest_level] <= old.consequences[before or old.highest_level]

    # A level is compared even where its name stays, since the highest may now be another.
    families = [(old.family_of(it)[1], new.family_of(it)[1]) for it in (None, *old.families, *new.families)]
    actions = [(old.actions.get(name, ActionRule()), rule) for name, rule in new.actions.items()]
    return not (
        all(level(a.consequence, b.consequence) and _family(a, b) for a, b in families)
        and all(level(a.consequence, b.consequence) and _action(a, b) for a, b in actions)
        and _only(
            old,
            new,
            revision=_always,
            families=_always,
            actions=_each(_always),
            consequences=_each(ge),
            agents=_each(_agent),
            facts=_facts,
            grants=_grants,
            denials=lambda before, after: all(it in before for it in after),
            routes=_routes,
            limits=lambda before, after: _only(before, after, open_cases=le, early_outcomes=le),
            shadow=_always,
            max_message_age=lambda before, after: before is None or _higher_limit(before, after),
            **dict.fromkeys(ROSTERS, _roster),
        )
    )


def _only(old: BaseModel, new: BaseModel, /, **eases: Eases) -> bool:
    """Every key is unchanged, or changed in a way that `eases` knows."""
    pairs = ((name, getattr(old, name), getattr(new, name)) for name in type(old).model_fields)
    return all(a == b or (name in eases and eases[name](a, b)) for name, a, b in pairs)


def _each(eases: Eases) -> Eases:
    """For a table by name: every old entry stays."""
    return lambda old, new: all(name in new and eases(entry, new[name]) for name, entry in old.items())


def _always(_old: Any, _new: Any) -> bool:
    return True


def _higher_limit(old: float | None, new: float | None) -> bool:
    return new is None or (old is not None and new >= old)


def _lower_floor(old: float | None, new: float | None) -> bool:
    return (new or 0) <= (old or 0)


def _more_names(old: list[str] | None, new: list[str] | None) -> bool:
    """None stands for all."""
    return new is None or (old is not None and set(old) <= set(new))


def _keys(old: list[Any], new: list[Any]) -> bool:
    """A first key waits, like a first roster or `max_message_age`: older messages could not meet it."""
    return not new or all(key in new for key in old)


def _roster(old: Mapping[str, Identity] | None, new: Mapping[str, Identity] | None) -> bool:
    return old is None or new is None or _each(lambda a, b: _only(a, b, keys=_keys))(old, new)


def _agent(old: Agent, new: Agent) -> bool:
    return _only(
        old,
        new,
        keys=_keys,
        families=_more_names,
        models=_more_names,
        max_error=_higher_limit,
        min_accuracy=_lower_floor,
        shadow=_always,
        confidence_scale=_always,  # older messages were written on the old scale
    )


def _family(old: Family, new: Family) -> bool:
    return _only(
        old,
        new,
        consequence=_always,
        max_error=_higher_limit,
        min_accuracy=_lower_floor,
        breaker=le,
        requires_evidence=ge,
    )


def _action(old: ActionRule, new: ActionRule) -> bool:
    return _only(
        old, new, consequence=_always, irreversible=ge, approvals=ge, verify=lambda _, it: it is None
    )


def _facts(old: dict[str, Fact], new: dict[str, Fact]) -> bool:
    """A tool's result that becomes known can only help a rule to pass. A new lookup takes time."""
    is_kept = _each(lambda a, b: a == b or (bool(a.tools) and _only(a, b, actions=_more_names)))
    return is_kept(old, new) and all(it.tools for name, it in new.items() if name not in old)


def _routes(old: Routes, new: Routes) -> bool:
    def human(before: HumanRoute | None, after: HumanRoute | None) -> bool:
        return before is not None and after is not None and _only(before, after, capacity=le)

    return _only(old, new, human=human)


def _grants(old: list[Grant], new: list[Grant]) -> bool:
    """A grant that needs several approvals sets that number for what no grant covers, wherever it reaches."""
    before = {it.id: it for it in old}
    for grant in new:
        is_tier = (grant.approvals or 0) > 1
        reach: dict[str, Eases] = {} if is_tier else {"agent": _more_names, "action": _more_names}
        if (earlier := before.pop(grant.id, None)) is None:
            if is_tier:
                return False
        elif not _only(earlier, grant, max_amount=_higher_limit, approvals=_lower_floor, **reach):
            return False
    return not before
