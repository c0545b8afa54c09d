"""The breaker: counts failures in a thread, across proposal ids, until something in it is seen to succeed.

Work without a stake counts neither way, or one good read would clear the failures of the writes around it.
"""

import msgspec

from gate.controller.case import Case
from gate.controller.context import Context
from gate.state import Kind


class _Failures(msgspec.Struct, array_like=True):
    failures: int


_THREAD = Kind("thread", _Failures)


def failures(ctx: Context, case: Case) -> int:
    if case.thread is None:
        return 0
    thread = _THREAD.get(ctx.state, case.agent, case.thread)
    return thread.failures if thread else 0


def is_tripped(ctx: Context, case: Case) -> bool:
    return case.thread is not None and failures(ctx, case) >= ctx.policy.family_of(case.family)[1].breaker


def count_failure(ctx: Context, case: Case, *, is_new_attempt: bool = False) -> None:
    """A rejection and a wrong outcome of one proposal are one failure; each failed repair is another."""
    if case.thread is not None and ctx.has_stake(case) and (is_new_attempt or not case.counted_failure):
        case.counted_failure = True
        thread = _Failures(failures(ctx, case) + 1)
        ctx.state.put(_THREAD.key(case.agent, case.thread), thread, ctx.now + ctx.policy.retention)


def count_success(ctx: Context, case: Case) -> None:
    if case.thread is not None and ctx.has_stake(case) and failures(ctx, case):
        ctx.state.delete(_THREAD.key(case.agent, case.thread))
