"""Facts from what tools returned in the conversation.

Only a `tool` turn that answers a call can be one, so nothing that the model or the user wrote is. Whatever
leaves a doubt about which result is meant, or whether it still holds, makes the fact unknown.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gate.authority.conditions import Facts, Gap, values_at
from gate.authority.releases import Releases, Shown, spelling_of
from gate.messages.content import Action, ToolCall, Turn, read_arguments
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical, read_json
from gate.policy.conditions import Reference, steps_of
from gate.policy.model import Policy
from gate.policy.slow import Fact


class Unknown(Exception):
    """Its text says why, and copies no content."""


class Recalled(NamedTuple):
    facts: Facts
    why_unknown: dict[str, str]


@dataclass(slots=True)
class _Asked:
    turn: int
    id: str | None
    name: str
    arguments: dict[str, Any] | None
    """None where they cannot be read."""
    result: Turn | None = None
    answered_at: int = 0


def recall(policy: Policy, proposal: Proposal, releases: Releases, *, is_revised: bool = False) -> Recalled:
    recalled, action = Recalled({}, {}), proposal.action
    names = [it for it in policy.facts_for(action.name) if policy.facts[it].tools] if action else []
    if not (names and action):
        return recalled
    turns = proposal.conversation or []
    calls: list[_Asked] = []
    void: list[_Asked] = []
    for call in _before(action, turns, is_revised):
        (void if _changed_nothing(policy, call) else calls).append(call)
    for name in sorted(names, key=lambda it: bool(policy.facts[it].rests_on)):
        fact = policy.facts[name]
        try:
            wanted = wanted_values(fact, action.arguments or {}, recalled.facts)
            source = _latest(calls, fact.tools, wanted)
            value = _value(source, wanted)
            _check_conversation(source, calls, turns, wanted, policy.has_stake)
            earlier = [it for it in calls if it.turn <= source.turn]
            shown = [Shown(it.name, it.arguments or {}, it.name in fact.tools) for it in earlier]
            shown += [Shown(it.name, it.arguments or {}, True) for it in void]
            as_given = {str(it): wanted[key] for key, it in fact.same.items()}
            if releases.has_unseen(proposal, policy.has_stake, fact.tools, [wanted, as_given], shown):
                raise Unknown("the gate has released an action with a stake and the same values since")
            recalled.facts[name] = value
        except Unknown as why:
            recalled.facts[name], recalled.why_unknown[name] = None, str(why)
    return recalled


def wanted_values(fact: Fact, arguments: dict[str, Any], facts: Facts) -> dict[str, Any]:
    """The arguments that the tool's call must have had."""
    wanted = {}
    for name, origin in fact.same.items():
        within, path = (facts, origin.fact) if isinstance(origin, Reference) else (arguments, origin)
        (wanted[name],) = values_at(within, steps_of(path))
        if wanted[name] is None or type(wanted[name]) is Gap:
            raise Unknown(f"{path} is missing or unclear")
    return wanted


def _changed_nothing(policy: Policy, call: _Asked) -> bool:
    rule = policy.actions.get(call.name)
    return bool(rule and rule.atomic and policy.has_stake(call.name) and call.result and call.result.error)


def _paired(turns: list[Turn]) -> list[_Asked]:
    """Every call with its result. A result that answers no call stands as a call that cannot be read."""
    calls: list[_Asked] = []
    waiting: list[_Asked] = []
    results: list[tuple[int, Turn]] = []
    for at, turn in enumerate(turns):
        if turn.role == "tool":
            results.append((at, turn))
            continue
        if results:
            calls += _answer(waiting, results)
            waiting, results = [it for it in waiting if it.id and not it.result], []
        if turn.role == "assistant":
            made = [_Asked(at, it.id, it.name, _arguments(it)) for it in turn.tool_calls]
            calls += made
            waiting += made
    return calls + _answer(waiting, results)


def _answer(waiting: list[_Asked], results: list[tuple[int, Turn]]) -> list[_Asked]:
    """By id, and else in order, provided that there are as many results as calls. Returns the strays."""
    groups: dict[tuple[str | None, str | None], list[tuple[int, Turn]]] = {}
    for at, turn in results:
        groups.setdefault((turn.call_id, turn.name or None), []).append((at, turn))
    strays = []
    for (call_id, name), group in sorted(groups.items(), key=lambda it: [part is None for part in it[0]]):
        meant = [
            it for it in waiting if not it.result and call_id in (None, it.id) and name in (None, it.name)
        ]
        if len(meant) == len(group):
            for call, (at, turn) in zip(meant, group, strict=True):
                call.result, call.answered_at = turn, at
        elif name and len(meant) < len(group):
            strays.append(_Asked(group[-1][0], None, name, None))
    return strays


def _arguments(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = read_arguments(call.arguments)
    except ValueError:
        return None
    return arguments if type(arguments) is dict else None


def _before(action: Action, turns: list[Turn], is_revised: bool) -> list[_Asked]:
    """The conversation may end in the message that makes this very call, and others after it."""
    calls, heard = _paired(turns), max((at for at, it in enumerate(turns) if it.role == "user"), default=-1)
    made = [at for at, it in enumerate(calls) if it.name == action.name and not it.result and it.turn > heard]
    last_batch = max(calling := {it.turn for it in calls}, default=0)
    while last_batch - 1 in calling:  # some forms give each call a turn of its own
        last_batch -= 1
    made = [at for at in made if calls[at].turn >= last_batch and calls[at].arguments is not None]
    own = [at for at in made if calls[at].arguments == (action.arguments or {})] or made * is_revised
    return [it for at, it in enumerate(calls) if at < own[-1] or it.result] if own else calls


def _latest(calls: list[_Asked], tools: list[str], wanted: dict[str, Any]) -> _Asked:
    for call in reversed(calls):
        if call.name not in tools or not _may_have(call, wanted):
            continue
        if call.arguments is None:
            raise Unknown(f"the arguments of the latest call of {call.name} cannot be read")
        given = [values_at(call.arguments, [name])[0] for name in wanted]
        if all(type(it) is not Gap for it in given) and canonical(given) == canonical([*wanted.values()]):
            return call
    values = f" with the same {' and '.join(wanted)}" if wanted else ""
    raise Unknown(f"the conversation has no call of {' or '.join(tools)}{values}")


def _value(call: _Asked, wanted: dict[str, Any]) -> Any:
    if call.result is None:
        raise Unknown(f"the latest call of {call.name} has no result that is surely its own")
    if call.result.error:
        raise Unknown(f"the latest call of {call.name} failed")
    value = call.result.notes[_json_of]
    if value is None or call.result.cut:
        raise Unknown(f"the result of {call.name} is not whole JSON")
    if type(value) is dict and _reports_a_failure(value):
        raise Unknown(f"the latest call of {call.name} failed")
    if type(value) is dict and any(
        spelling_of(value.get(k, it)) != spelling_of(it) for k, it in wanted.items()
    ):
        raise Unknown(f"the result of {call.name} is about something else")
    return value


def _reports_a_failure(result: dict[str, Any]) -> bool:
    """A `status` of "failed" is left alone, since it is as often the record's own."""
    return (
        any(map(result.get, ("error", "errors", "is_error", "isError")))
        or any(result.get(it) is False for it in ("ok", "success"))
        or result.get("status") == "error"
    )


def _json_of(text: str) -> Any:
    try:
        return read_json(text.encode())[0]
    except ValueError:
        return None


def _check_conversation(
    source: _Asked,
    calls: list[_Asked],
    turns: list[Turn],
    wanted: dict[str, Any],
    has_stake: Callable[[str], bool],
) -> None:
    if any(it.cut for it in turns[source.turn + 1 :]):
        raise Unknown(f"some of the conversation after {source.name} was left out")
    for call in calls:
        # One that was made earlier and had not returned may have taken effect after the tool looked.
        has_ended = 0 < call.answered_at < source.turn or (not call.result and call.turn < source.turn - 1)
        if call is not source and not has_ended and has_stake(call.name) and _may_have(call, wanted):
            raise Unknown(f"an action with a stake has had the same values since {source.name}")


def _may_have(call: _Asked, wanted: dict[str, Any]) -> bool:
    """Under any name and in any spelling, since another tool may call an order's id something else."""
    if call.arguments is None:
        return True
    return {*map(spelling_of, _leaves(wanted))} <= {*map(spelling_of, _leaves(call.arguments))}


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _leaves(item)
    else:
        yield value
