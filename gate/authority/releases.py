"""What the gate has released in each thread, for `after`. It keeps digests of the arguments, not values.

It is kept whether or not a rule asks, so that a later policy's denial holds in a thread that is under way.
Each call is an entry of its own, so a release writes that call and a byte for each of the others.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from gate.authority.request import Request
from gate.authority.spelling import as_seen
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical
from gate.state import Kind, State, parts_of

_MOST_CALLS = 200
_MOST_ARGUMENTS = 16
_MOST_NAMES = 200
_MOST_FOLDED = 1_000


class _Call(msgspec.Struct, array_like=True):
    action: str
    exact: bytes
    loose: bytes
    """Each is a run of digests, one for each argument with its value."""
    is_whole: bool
    has_failed: bool = False
    """It then counts only for denials."""
    turn: int = 0
    repeats: int = 0
    """How often the very same call was released before."""


class Shown(NamedTuple):
    """A call in the conversation that does not outdate a fact."""

    action: str
    arguments: dict[str, Any]
    may_follow_the_read: bool


class _Thread(msgspec.Struct, array_like=True):
    calls: list[_Call] = []
    """As format 2 stored them, oldest first. The next release gives each its own entry."""
    forgotten: list[str] = []
    """Actions with older calls whose arguments are gone. Past its bound it ends in "", for any."""
    forgotten_failures: list[str] = []
    tags: bytes = b""
    """One for each numbered entry, so that a repeat of a call is found without reading them all."""
    turns: int = 0


_RELEASED = Kind("released", _Thread)
_CALL = Kind("released-call", _Call)


class Releases:
    def __init__(self, state: State, retention: float) -> None:
        self._state, self._retention = state, retention
        state.on_timer(_RELEASED, self._expire)

    def add(self, request: Request, action: str, now: float, *, has_failed: bool = False) -> None:
        agent, thread = request.agent, str(request.thread)
        known = _RELEASED.get(self._state, agent, thread) or _Thread()
        values = _values(request.arguments, request.resource)
        call = _Call(action, b"", b"", len(values) <= _MOST_ARGUMENTS, has_failed)
        for name, value in islice(values.items(), _MOST_ARGUMENTS):
            call.exact += _exact(name, value)
            call.loose += _loose(name, value)
        earlier, known.calls = known.calls, []
        for it in (*earlier, call):
            self._store(agent, thread, known, it)
        self._state.put(_RELEASED.key(agent, thread), known, now + self._retention)

    def _store(self, agent: str, thread: str, known: _Thread, call: _Call) -> None:
        """In place of the same call, or else in a new entry, or else in place of the oldest call."""
        tag, count = bytes([crc32(call.action.encode() + call.exact) % 256]), len(known.tags)
        at = -1
        while (at := known.tags.find(tag, at + 1)) >= 0:
            [earlier] = self._read(agent, thread, [at])
            if (earlier.action, earlier.exact) == (call.action, call.exact):
                call.repeats = earlier.repeats + (not call.has_failed)
                break
        else:
            at = count
        if at >= _MOST_CALLS:
            at, oldest = min(enumerate(self._read(agent, thread, range(count))), key=lambda it: it[1].turn)
            _forget(known, oldest)
        known.tags = known.tags[:at] + tag + known.tags[at + 1 :]
        call.turn = known.turns = known.turns + 1
        self._state.put(_CALL.key(agent, thread, str(at)), call)

    def _read(self, agent: str, thread: str, numbers: Iterable[int]) -> Iterator[_Call]:
        for number in numbers:
            call = _CALL.get(self._state, agent, thread, str(number))
            assert call is not None, "a call is kept as long as its thread"
            yield call

    def _expire(self, key: str, now: float) -> None:
        known = self._state.get(key, _Thread) or _Thread()
        for number in range(len(known.tags)):
            self._state.delete(_CALL.key(*parts_of(key)[1:], str(number)))
        self._state.delete(key)

    def has(
        self, request: Request, is_named: Callable[[str], bool], same: list[str], *, widely: bool
    ) -> bool | None:
        """`widely`, for a denial: values that differ only in their spelling may be the same."""
        values = _values(request.arguments, request.resource)
        if request.thread is None:
            return None
        known = _RELEASED.get(self._state, request.agent, request.thread) or _Thread()
        kept = [*known.calls, *self._read(request.agent, request.thread, range(len(known.tags)))]
        calls = [it for it in kept if is_named(it.action) and (widely or not it.has_failed)]
        names = known.forgotten + (known.forgotten_failures if widely else [])
        forgotten = [it for it in names if not it or is_named(it)]
        if not (calls or forgotten):
            return False
        if not same:
            return True if calls or any(forgotten) else None
        if any(values.get(name) is None for name in same):
            return None
        exact, loose = ({digest(name, values[name]) for name in same} for digest in (_exact, _loose))
        if any(exact <= _each(it.exact) for it in calls):
            return True
        is_near = widely and any(loose <= _each(it.loose) for it in calls)
        return None if forgotten or is_near or not all(it.is_whole for it in calls) else False

    def has_unseen(
        self,
        proposal: Proposal,
        has_stake: Callable[[str], bool],
        tools: list[str],
        values: list[dict[str, Any]],
        shown: list[Shown],
    ) -> bool:
        """Whether an action with a stake and these values may have been released since a tool returned them.

        A conversation lacks what was released beside its proposal, or while that waited. If the tool's call
        came through the gate, and is shown as often as it came, the order of releases tells. If not, each
        must be among the calls `shown` before it. `values` has them under each set of names by which they go.
        """
        if proposal.thread is None:
            return False
        agent, thread = proposal.agent, str(proposal.thread)
        known = _RELEASED.get(self._state, agent, thread) or _Thread()
        wanted = [{_loose(*it) for it in named.items()} for named in values]
        kept = [*known.calls, *self._read(agent, thread, range(len(known.tags)))]
        calls = [it for it in kept if any(each <= _each(it.loose) for each in wanted) or not it.is_whole]
        writes = [it for it in calls if has_stake(it.action)]
        reads = [it for it in calls if it.action in tools and not (has_stake(it.action) or it.has_failed)]
        if turns := [it.turn for it in reads if _is_shown(it, shown)]:
            writes = [it for it in writes if it.turn > max(turns)]
            shown = [it for it in shown if it.may_follow_the_read]
        elif any(not it or has_stake(it) for it in known.forgotten):
            return True
        return not all(_is_shown(it, shown) for it in writes)


def _is_shown(call: _Call, shown: list[Shown]) -> bool:
    """As often as it was released."""
    return sum(_is_call(call, it) for it in shown) > call.repeats


def _is_call(call: _Call, shown: Shown) -> bool:
    if call.action != shown.action:
        return False
    return not call.is_whole or {_exact(*it) for it in shown.arguments.items()} <= _each(call.exact)


def _forget(known: _Thread, call: _Call) -> None:
    names = known.forgotten_failures if call.has_failed else known.forgotten
    if call.action not in names:
        names[_MOST_NAMES:] = [call.action if len(names) < _MOST_NAMES else ""]


def _values(arguments: dict[str, Any], resource: str | None) -> dict[str, Any]:
    return arguments if resource is None else {"resource": resource, **arguments}


def _exact(name: str, value: Any) -> bytes:
    return blake2b(canonical([name, value]), digest_size=12).digest()


def _loose(name: str, value: Any) -> bytes:
    return _exact(name.casefold(), spelling_of(value))


def spelling_of(value: Any) -> str:
    """The same for values that an executor may take for the same."""
    text = value if isinstance(value, str) else canonical(value).decode().removesuffix(".0")
    return as_seen(text[:_MOST_FOLDED])[0].strip("./ ")


def _each(digests: bytes) -> set[bytes]:
    return {digests[at : at + 12] for at in range(0, len(digests), 12)}
