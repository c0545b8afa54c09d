"""The erasures and open work of a stored state, for a reader that did not see them being emitted."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gate.controller.advance import valid_approvals
from gate.controller.case import Case
from gate.controller.context import Context, current_version
from gate.controller.dispatch import decision_record
from gate.controller.handlers.control import policy_in_force
from gate.controller.handlers.erasure import ERASURE, Erasure
from gate.controller.lifecycle import Phase
from gate.controller.packing import CASE
from gate.controller.pricing import Choice
from gate.controller.receipts import write_receipt
from gate.controller.weighing import weigh
from gate.messages.inputs import Proposal
from gate.messages.receipts import LISTING
from gate.messages.record import Record
from gate.policy.load import Edition
from gate.state import State, Store, parts_of, unpacked


def count_cases(store: Store, subject: str) -> int:
    """Those with this digest of a subject, with or without their content. It scans every case."""
    keys = store.keys(CASE.key(""))
    return sum(unpacked(it, store.read(it) or b"", Case).subject == subject for it in keys)


def listing(edition: Edition, store: Store, plugins: Mapping[str, Any], now: float) -> Iterator[Record]:
    """The receipts of both, and each decision that awaits an answer. It scans every case, and writes nothing.

    A release without a result has only its id: another program may have run it, so it is not offered again.

    A case does not store its reason or its losses, so they are worked out again under the policy in force,
    and the receipt's `trigger` is `listing`.
    """
    ctx = _context(edition, store, plugins, now)
    for key in store.keys(ERASURE.key("")):
        erasure = unpacked(key, store.read(key) or b"", Erasure)
        ctx.now, about = erasure.at, {"command": "erase", "subject": parts_of(key)[1]}
        ctx.control_receipt("", id=erasure.id, operator=erasure.operator, **about)
        yield from ctx.out.take_records()
    ctx.now = now
    for key in store.keys(CASE.key("")):
        case = unpacked(key, store.read(key) or b"", Case)  # not through `state`, which would cache them all
        if case.phase is Phase.RELEASED and not case.shadow:
            ctx.out.about(case, "answer", {"decision_id": case.release_id, "subject": case.subject})
            yield from ctx.out.take_records()
        if case.waiting is None:
            continue
        proposal, ruling, route = current_version(case), None, case.waiting.route
        reason = "asked_earlier" if case.phase is Phase.REPAIRING else "effect_unknown"
        choice = Choice(route, case.waiting.operation, reason, checked=case.waiting.claims)
        if case.phase is Phase.REVIEWING and case.trace:
            ruling = ctx.rule(case, proposal)
            fresh = weigh(ctx, case, case.claims, proposal, ruling, case.trace.scope)
            choice.options = fresh.options
            choice.reason, choice.detail = (
                (fresh.reason, fresh.detail) if fresh.route == "human" else ("asked_earlier", None)
            )
        case.approvals = valid_approvals(ctx, case)
        lapses = {name: it.at + it.lifetime for name, it in case.approvals.items()}
        ctx.out.about(case, route, decision_record(case, choice, ruling) | {"lapses": lapses})
        write_receipt(ctx, case, proposal, choice, ruling)
        yield from ctx.out.take_records()


def receipts_of_releases(
    edition: Edition,
    store: Store,
    plugins: Mapping[str, Any],
    releases: Iterable[tuple[Case, dict[str, Any], float]],
) -> Iterator[Record]:
    """For decisions whose own receipts were not kept, each with its case and time. These have no losses."""
    ctx = _context(edition, store, plugins, 0.0)
    for case, release, ctx.now in releases:
        choice = Choice("answer", release["operation"], release["reason"])
        write_receipt(ctx, case, Proposal.model_validate(release["proposal"]), choice, None)
        yield from ctx.out.take_records()


def _context(edition: Edition, store: Store, plugins: Mapping[str, Any], now: float) -> Context:
    state = State(store)  # never drained
    ctx = Context(policy_in_force(state, edition), state, plugins, lambda agent: True)
    ctx.now, ctx.wall, ctx.trigger = now, now, LISTING
    return ctx
