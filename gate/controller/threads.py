"""The latest proposals of each thread, so that one outcome can judge a whole episode."""

import msgspec

from gate.controller.case import Case
from gate.controller.context import Context
from gate.state import Kind, State, parts_of

MOST_CASES = 50
_REF_BYTES = 16
_PAGES = 5
_PAGE_BYTES = MOST_CASES // _PAGES * _REF_BYTES


class _Members(msgspec.Struct, array_like=True):
    refs: bytes = b""
    pages: int = 0
    """How many pages of earlier refs have been put aside, so that a proposal does not rewrite them all."""


MEMBERS = Kind("members", _Members)
_PAGE = Kind("members-page", _Members)


def add(ctx: Context, case: Case) -> None:
    if case.thread is None:
        return
    known = MEMBERS.get(ctx.state, case.agent, case.thread) or _Members()
    refs, pages = known.refs + bytes.fromhex(case.ref), known.pages
    while len(refs) > _PAGE_BYTES:
        ctx.state.put(_PAGE.key(case.agent, case.thread, str(pages % _PAGES)), _Members(refs[:_PAGE_BYTES]))
        refs, pages = refs[_PAGE_BYTES:], pages + 1
    ctx.state.put(MEMBERS.key(case.agent, case.thread), _Members(refs, pages), ctx.now + ctx.policy.retention)


def cases(ctx: Context, agent: str, thread: str) -> list[Case]:
    known = MEMBERS.get(ctx.state, agent, thread) or _Members()
    pages = (_PAGE.get(ctx.state, agent, thread, str(it % _PAGES)) for it in range(known.pages)[-_PAGES:])
    refs = b"".join(it.refs for it in (*pages, known) if it)[-MOST_CASES * _REF_BYTES :]
    found = (ctx.case(agent, refs[at : at + _REF_BYTES].hex()) for at in range(0, len(refs), _REF_BYTES))
    return [it for it in found if it]


def expire(state: State, key: str) -> None:
    known = state.get(key, _Members) or _Members()
    for page in range(min(known.pages, _PAGES)):
        state.delete(_PAGE.key(*parts_of(key)[1:], str(page)))
    state.delete(key)
