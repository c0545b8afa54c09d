"""Tells one conversation that went wrong from an agent that changed.

The steps of a thread fail together: a real agent that picks the wrong record makes twenty wrong calls about
it. Bets on each would count one event twenty times. The thread's breaker deals with such a run.
"""

from zlib import crc32

import msgspec

from gate.learning.trace import Trace
from gate.state import Kind, State

_MOST_ERRORS = 2
_LONGEST = 100  # labels. A thread with more is no episode: it is the agent's traffic
_MOST_THREADS = 64


class _Threads(msgspec.Struct, array_like=True):
    counts: list[tuple[int, int, int]] = []
    """Mark, errors and labels of each thread since its first error, with the latest last."""


_THREADS = Kind("learn.bursts", _Threads)


def mark_of(thread: str | None) -> int:
    """Enough to tell recent threads apart, and too little to name one."""
    return 0 if thread is None else crc32(thread.encode()) % 2**24 + 1


def is_repeat(state: State, trace: Trace, wrong: bool) -> bool:
    """Counts the label. The answer rests on earlier labels only, so the bets that remain stay fair."""
    if not trace.thread:
        return False
    counts = (_THREADS.get(state, trace.scope.agent) or _Threads()).counts
    errors, labels = next((it[1:] for it in counts if it[0] == trace.thread), (0, 0))
    if wrong or errors:
        others = [it for it in counts if it[0] != trace.thread][1 - _MOST_THREADS :]
        counted = _Threads([*others, (trace.thread, errors + wrong, labels + 1)])
        state.put(_THREADS.key(trace.scope.agent), counted)
    return errors >= _MOST_ERRORS and labels < _LONGEST
