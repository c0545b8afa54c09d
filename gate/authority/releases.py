"""What the gate has released in each thread, for `after`. It keeps digests of the arguments, not values."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import msgspec

from gate.authority.request import Request
from gate.authority.spelling import as_seen
from gate.messages.jsontext import canonical
from gate.state import Kind, State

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


class _Thread(msgspec.Struct, array_like=True):
    calls: list[_Call] = []
    forgotten: list[str] = []
    """Actions with older calls whose arguments are gone. Past its bound it ends in "", for any."""
    forgotten_failures: list[str] = []


_RELEASED = Kind("released", _Thread)


class Releases:
    def __init__(self, state: State, retention: float) -> None:
        self._state, self._retention = state, retention

    def add(self, request: Request, action: str, now: float, *, has_failed: bool = False) -> None:
        agent, thread = request.agent, str(request.thread)
        known = _RELEASED.get(self._state, agent, thread) or _Thread()
        values = list(_values(request.arguments, request.resource).items())
        kept = values[:_MOST_ARGUMENTS]
        exact, loose = (b"".join(digest(*it) for it in kept) for digest in (_exact, _loose))
        call = _Call(action, exact, loose, len(kept) == len(values), has_failed)
        known.calls = [*(it for it in known.calls if (it.action, it.exact) != (action, exact)), call]
        if len(known.calls) > _MOST_CALLS:
            _forget(known, known.calls.pop(0))
        self._state.put(_RELEASED.key(agent, thread), known, now + self._retention)

    def has(
        self, request: Request, is_named: Callable[[str], bool], same: list[str], *, widely: bool
    ) -> bool | None:
        """`widely`, for a denial: values that differ only in their spelling may be the same."""
        values = _values(request.arguments, request.resource)
        if request.thread is None:
            return None
        known = _RELEASED.get(self._state, request.agent, request.thread) or _Thread()
        calls = [it for it in known.calls if is_named(it.action) and (widely or not it.has_failed)]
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


def _forget(known: _Thread, call: _Call) -> None:
    names = known.forgotten_failures if call.has_failed else known.forgotten
    if call.action not in names:
        names[_MOST_NAMES:] = [call.action if len(names) < _MOST_NAMES else ""]


def _values(arguments: dict[str, Any], resource: str | None) -> dict[str, Any]:
    return arguments if resource is None else {"resource": resource, **arguments}


def _exact(name: str, value: Any) -> bytes:
    return blake2b(canonical([name, value]), digest_size=12).digest()


def _loose(name: str, value: Any) -> bytes:
    text = value if isinstance(value, str) else canonical(value).decode().removesuffix(".0")
    return _exact(name.casefold(), as_seen(text[:_MOST_FOLDED])[0].strip("./ "))


def _each(digests: bytes) -> set[bytes]:
    return {digests[at : at + 12] for at in range(0, len(digests), 12)}
