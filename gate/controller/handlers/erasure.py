"""Ends a subject's open cases and forgets their content. Ids, keys, budgets and what was learned stay."""

import msgspec

from gate.authority.shell.reach import reach_of
from gate.authority.shell.syntax import read_line
from gate.controller import accounting, lapsing
from gate.controller.case import Case
from gate.controller.context import FILED, Context, current_version
from gate.controller.dispatch import dispatch, forget_content
from gate.controller.handlers import effects
from gate.controller.lifecycle import OPEN, Phase
from gate.controller.pricing import Choice
from gate.messages.inputs import Control
from gate.messages.jsontext import subject_digest
from gate.messages.known_turns import KNOWN_TURNS
from gate.messages.outputs import without_content
from gate.state import ERASURE_KIND, Kind, parts_of

_CASES_PER_STEP = 500


class Erasure(msgspec.Struct, array_like=True):
    """Kept for the retention, for a console that was not running."""

    at: float
    id: str | int
    operator: str
    is_done: bool = False


ERASURE = Kind(ERASURE_KIND, Erasure)


def on_erase(ctx: Context, control: Control) -> str:
    """Returns the subject's digest."""
    assert control.subject is not None
    subject = subject_digest(control.subject)
    for forget in (KNOWN_TURNS.clear, read_line.cache_clear, reach_of.cache_clear):
        forget()
    _go_on(ctx, subject, Erasure(ctx.now, control.id, control.operator))
    return subject


def on_timer(ctx: Context, key: str) -> None:
    erasure = ctx.state.get(key, Erasure)
    if erasure is None or erasure.is_done:
        ctx.state.delete(key)
    else:
        _go_on(ctx, parts_of(key)[1], erasure)


def _go_on(ctx: Context, subject: str, erasure: Erasure) -> None:
    """What is left is due at once, so it is done before the next message is read."""
    keys = ctx.state.keys(FILED, subject)
    for key in keys[:_CASES_PER_STEP]:
        case = ctx.case(*parts_of(key)[2:])
        assert case is not None, "a case is filed only while it is kept"
        _erase(ctx, case)
    erasure.is_done = len(keys) <= _CASES_PER_STEP
    ctx.state.put(ERASURE.key(subject), erasure, ctx.now + ctx.policy.retention * erasure.is_done)


def _erase(ctx: Context, case: Case) -> None:
    if case.phase in OPEN:
        proposal = current_version(case)
        ctx.workload.end(case, ctx.now, None)
        accounting.take_back(ctx, case)
        case.claims, case.findings, case.consulting, case.facts, case.trace = [], [], {}, {}, None
        case.proposal = without_content(case.id, case.agent)
        dispatch(ctx, case, proposal, Choice("declined", "abstain", "erased"))
    elif case.phase is Phase.RELEASED and not case.needs_confirmation:
        lapsing.on_erasure(ctx, case)
        forget_content(case)
        ctx.save(case)
    else:  # nobody could check the effect of an action that is no longer known
        effects.give_up(ctx, case)
