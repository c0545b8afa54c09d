"""Finds grants and denials that can never decide anything. It reports only what it can prove."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from gate.authority.matching import WideNames, names_match
from gate.authority.patterns import ResourcePattern
from gate.authority.spelling import Alphabet
from gate.authority.table import agents_named
from gate.messages.problems import Problem, suggest
from gate.policy.conditions import steps_of
from gate.policy.model import Policy
from gate.policy.rules import Denial, Grant

_OTHER_SYNTAX = "?[]{}()|^$,"  # of shells and regular expressions
_MEANT_AS_WILDCARD = re.compile(r"^\*\.?\w|\w[-_./ ]?\*$")
_FOR_FREE_TEXT = (
    ". For a shell line use runs; for other free text, one_of in a grant and contains in a denial"
)


class _Reach(NamedTuple):
    place: tuple[str, int]
    rule: Grant | Denial
    agents: frozenset[str]
    actions: frozenset[str]


def rule_warnings(policy: Policy, now: float) -> Iterator[Problem]:
    reaches = [_reach(policy, ("grants", at), rule) for at, rule in enumerate(policy.grants)]
    reaches += [_reach(policy, ("denials", at), rule) for at, rule in enumerate(policy.denials)]
    by_agent: dict[str, list[_Reach]] = defaultdict(list)
    for reach in reaches:
        for agent in reach.agents:
            by_agent[agent].append(reach)
    for reach in reaches:
        yield from _dead_parts(policy, reach, now)
        if reach.agents and reach.actions:
            yield from _shadows(reach, by_agent[min(reach.agents)])


def _reach(policy: Policy, place: tuple[str, int], rule: Grant | Denial) -> _Reach:
    actions = frozenset(name for name in policy.actions if names_match(rule.action, name))
    return _Reach(place, rule, frozenset(agents_named(policy, rule.agent)), actions)


def _dead_parts(policy: Policy, reach: _Reach, now: float) -> Iterator[Problem]:
    place, rule = reach.place, reach.rule
    for name in rule.agent or ():
        if not agents_named(policy, [name]):
            yield Problem((*place, "agent"), f"{name!r} is not a listed agent{suggest(name, policy.agents)}")
    for name in rule.action or ():
        if not any(names_match([name], action) for action in reach.actions):
            nearest = suggest(name, policy.actions)
            # Denying an unlisted action is useful, unless its name looks like a slip.
            if isinstance(rule, Grant) or nearest or "," in name:
                yield Problem((*place, "action"), f"{name!r} is not a listed action{nearest}")
    if rule.expires is not None and rule.expires <= now:
        when = datetime.fromtimestamp(max(rule.expires, 0), UTC)
        yield Problem((*place, "expires"), f"the rule expired at {when:%Y-%m-%dT%H:%M:%SZ}")
    yield from _dead_patterns(policy, reach)
    yield from _dead_lookups(policy, reach)
    yield from _dead_labels(policy, reach)
    if isinstance(rule, Denial) and rule.action is None and len(policy.actions) > 1:
        tested = "an amount" if rule.above_amount is not None else "its arguments" if rule.when else None
        if tested:
            yield Problem(place, f"names no action, so it also denies every action that lacks {tested}")
    if isinstance(rule, Grant) and any(budget.count == 0 for budget in rule.budget):
        yield Problem((*place, "budget"), "has a count of 0, so the grant releases nothing")


def _dead_patterns(policy: Policy, reach: _Reach) -> Iterator[Problem]:
    extras = sorted({policy.actions[name].extra_characters for name in reach.actions} or {""})
    for pattern in reach.rule.resource or ():
        if flaw := _flaw(pattern, extras):
            text = f"no resource can match {pattern!r}, as it {flaw}{_remedy(pattern, extras[0])}"
            yield Problem((*reach.place, "resource"), text)
    for at, condition in enumerate(reach.rule.when):
        place = (*reach.place, "when", at)
        for test in ("like", "unlike"):
            for pattern in getattr(condition, test) or ():
                if flaw := _flaw(pattern, extras):
                    text = f"{test} reads values as resources, so none can match {pattern!r}: it {flaw}"
                    yield Problem((*place, test), text + _remedy(pattern, extras[0]) + _FOR_FREE_TEXT)
        for test in ("equals", "one_of", "none_of", "contains"):
            values = getattr(condition, test)
            for value in values if isinstance(values, list) else [values]:
                if isinstance(value, str) and _MEANT_AS_WILDCARD.search(value):
                    text = f"{test} takes the * in {value!r} literally; for a pattern, use like or unlike"
                    yield Problem((*place, test), text)
                elif isinstance(value, str) and "." in value and value.partition(".")[0] in policy.facts:
                    text = (
                        f"{test} takes {value!r} as text; to compare with the fact, write {{fact: {value}}}"
                    )
                    yield Problem((*place, test), text)
        for pattern in (condition.runs or ()) if isinstance(reach.rule, Denial) else ():
            # Claude Code's settings once spelt "and any further words" this way.
            if pattern.endswith(":*") and (spaced := f"{pattern[:-2]} *") not in (condition.runs or ()):
                text = f"{pattern!r} needs that very colon in the line; for any further words, add {spaced!r}"
                yield Problem((*place, "runs"), text)


def _dead_lookups(policy: Policy, reach: _Reach) -> Iterator[Problem]:
    for at, after in enumerate(reach.rule.after):
        for name in after.action:
            if not any(names_match([name], action) for action in policy.actions):
                text = f"{name!r} is not a listed action{suggest(name, policy.actions)}"
                yield Problem((*reach.place, "after", at, "action"), text)
    for at, condition in enumerate(reach.rule.when):
        for keys, use in condition.references():
            name = str(steps_of(use.fact)[0])
            if lacking := sorted(it for it in reach.actions if name not in policy.facts_for(it)):
                text = f"{name} is never known for {lacking[0]!r}: add that to the fact's actions"
                yield Problem((*reach.place, "when", at, *keys, "fact"), text)
        if any(re.search(r"[|;&<>$`\"']", it) for it in condition.runs or ()):
            text = "each pattern is one command's words, without quotes, pipes or redirections"
            yield Problem((*reach.place, "when", at, "runs"), text)


def _flaw(pattern: str, extras: list[str]) -> str | None:
    flaws = [Alphabet(extra).flaw(pattern.replace("*", "x")) for extra in extras]
    return flaws[0] if all(flaws) else None


def _remedy(pattern: str, extra: str) -> str:
    foreign = "".join(sorted(it for it in set(pattern) - {"*"} if Alphabet(extra).is_foreign(it)))
    if not foreign:
        return ""
    admit = f"add {foreign!r} to the action's extra_characters"
    if set(foreign) & set(_OTHER_SYNTAX):
        return f". Only * and ** are wildcards: list each alternative, or if it is meant literally, {admit}"
    return f". To match it, {admit}"


def _dead_labels(policy: Policy, reach: _Reach) -> Iterator[Problem]:
    """Where every agent lists its models or families, a rule can meet no others."""
    agents = [policy.agents[name] for name in reach.agents]
    for label, field in (("model", "models"), ("family", "families")):
        lists = [getattr(agent, field) for agent in agents]
        if not lists or None in lists:
            continue
        names = sorted({name for listed in lists for name in listed})
        for pattern in getattr(reach.rule, label) or ():
            # A denial reads names widely, so only what it cannot meet that way either is reported.
            if not any(WideNames([pattern]).match(name) for name in names) or (
                isinstance(reach.rule, Grant) and not any(names_match([pattern], name) for name in names)
            ):
                text = f"{pattern!r} matches none of the agent's {field}{suggest(pattern, names)}"
                yield Problem((*reach.place, label), text)


def _shadows(reach: _Reach, neighbours: list[_Reach]) -> Iterator[Problem]:
    for other in neighbours:
        if other is reach or not _outranks(other, reach):
            continue
        if other.place > reach.place and _outranks(reach, other):
            continue  # of two equal rules, the later one is reported
        if isinstance(reach.rule, Denial):
            yield Problem(reach.place, f"adds nothing: the denial {other.rule.id!r} covers all of it")
        elif isinstance(other.rule, Denial):
            yield Problem(reach.place, f"never applies: the denial {other.rule.id!r} covers all of it")
        else:
            yield Problem(reach.place, f"limits nothing: the grant {other.rule.id!r} allows all that it does")
        return


def _outranks(outer: _Reach, inner: _Reach) -> bool:
    wide, narrow = outer.rule, inner.rule
    if not (outer.agents >= inner.agents and outer.actions >= inner.actions):
        return False
    if isinstance(wide, Grant):
        if not (isinstance(narrow, Grant) and _is_as_generous(wide, narrow)):
            return False
    elif isinstance(narrow, Denial):
        if not _holds_all(wide.action, narrow.action, _name_holds):
            return False
        if wide.above_amount is not None and (
            narrow.above_amount is None or narrow.above_amount < wide.above_amount
        ):
            return False
    elif wide.above_amount is not None:
        return False
    # The same condition is not the same test in a grant and a denial: every item, against any item.
    conditions = narrow.when if type(wide) is type(narrow) else []
    return (
        all(condition in conditions for condition in wide.when)
        and all(it in narrow.after for it in wide.after)
        and (wide.starts or -inf) <= (narrow.starts or -inf)
        and (inf if wide.expires is None else wide.expires) >= (narrow.expires or inf)
        and _holds_all(wide.resource, narrow.resource, _pattern_holds)
        and _holds_all(wide.purpose, narrow.purpose, _name_holds)
        and _holds_all(wide.model, narrow.model, _name_holds)
        and _holds_all(wide.family, narrow.family, _name_holds)
    )


def _is_as_generous(wide: Grant, narrow: Grant) -> bool:
    if wide.budget or wide.require_idempotency_key > narrow.require_idempotency_key:
        return False
    if wide.only_arguments not in (None, narrow.only_arguments):
        return False
    if wide.max_amount is not None and (narrow.max_amount is None or narrow.max_amount > wide.max_amount):
        return False
    return (wide.approvals or 0) <= (narrow.approvals or 0)


def _holds_all(wide: list[str] | None, narrow: list[str] | None, holds: Callable[[str, str], bool]) -> bool:
    if wide is None or narrow is None:
        return wide is None
    return all(any(holds(outer, inner) for outer in wide) for inner in narrow)


def _name_holds(outer: str, inner: str) -> bool:
    return names_match([outer], inner)


def _pattern_holds(outer: str, inner: str) -> bool:
    if outer in (inner, "*", "**"):
        return True
    if (inner == "*" or "**" in inner) and not (outer.endswith("/**") and outer.count("*") == 2):
        return False
    return ResourcePattern(outer).covers(inner)
