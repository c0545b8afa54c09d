"""A call that is made again, by any process, finds its proposal. One release still serves one run.

The proposal's id comes from the call, and its content holds a random word, so the gate answers a second
sender with `id_reused`. A release that came at once went to the first sender. One that had to wait may have
several takers, and goes to whichever first reports `started`.
"""

import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gate.client.endings import GRACE_SECONDS, resumed
from gate.client.exchange import Exchange, as_json
from gate.client.messages import Decision, Declined, Pending
from gate.client.workers import result_for
from gate.messages.ids import DecisionId
from gate.messages.inputs import RESUMABLE
from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.messages.refusals import RefusalCode
from gate.transport.errors import ClientError, NoEnding, Refused, Undecided

_REMEMBERED_CALLS = 10_000
_MOST_SPENT = 100
_START_SECONDS = 60.0


class SameCall(NamedTuple):
    id: str
    patience: float | None
    """After this many seconds the wait ends with `Pending`."""
    may_repeat: bool
    """Whether a call that another client has started is proposed anew, in place of being refused."""


@dataclass
class _Attempts:
    """The numbers of one call's proposals. A client gives out each ending once."""

    unused: int = 0
    left_open: list[tuple[int, bool]] = field(default_factory=list)

    def take(self) -> tuple[int, bool | None]:
        """And whether this client proposed it, if it is known to have been proposed."""
        if self.left_open:
            return self.left_open.pop(0)
        self.unused += 1
        return self.unused - 1, None


class Resumer:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._calls: OrderedDict[str, _Attempts] = OrderedDict()

    async def is_possible(self) -> bool:
        """On Kafka the ACLs may keep the gate's answers from this client."""
        self._exchange.require_open()
        transport = self._exchange.transport
        return await transport.may_follow("receipts") and await transport.may_follow("dead-letter")

    async def decide(
        self,
        call: SameCall,
        fields: dict[str, Any],
        worker: str,
        seconds: float | None,
        propose: Callable[[dict[str, Any]], Awaitable[Decision]],
    ) -> Decision:
        identity = read_trusted(as_json([call.id, fields.get("thread"), fields["action"]]))
        stem = f"call-{digest_of(canonical(identity))[-32:]}"
        attempts = self._calls[stem] = self._calls.pop(stem, _Attempts())
        if len(self._calls) > _REMEMBERED_CALLS:
            self._calls.popitem(last=False)
        for _ in range(_MOST_SPENT):
            number, was_ours = attempts.take()
            id, decision = f"{stem}-{number}", None
            is_known, is_ours = was_ours is not None, was_ours is not False
            try:
                if not (is_known or await self._exchange.transport.knows(fields["agent"], id)):
                    metadata = {**fields["metadata"], RESUMABLE: uuid.uuid4().hex}
                    decision = await _unless_taken(propose(fields | {"id": id, "metadata": metadata}))
                is_ours &= is_known or decision is not None
                if decision is None:
                    decision = await self._found(fields["agent"], id, seconds, call.patience)
                    if decision.reason == "cancelled" and not is_known:  # its process was stopped
                        continue
            except NoEnding as error:
                if error.may_have_been_released and not call.may_repeat:
                    raise ClientError(f"this very call may have taken effect before: {error}") from error
                continue
            except Pending:
                attempts.left_open.append((number, is_ours))
                raise
            if not decision.is_released or await self._may_run(decision, worker, is_ours=is_ours):
                return decision
            if not call.may_repeat:
                raise Declined(
                    f"this very call was released before, as {id}, and may have taken effect. "
                    "Check that before you repeat it",
                    decision,
                )
        raise ClientError(f"this very call has been proposed {_MOST_SPENT} times")

    async def _found(self, agent: str, id: str, seconds: float | None, patience: float | None) -> Decision:
        longest = seconds and seconds + GRACE_SECONDS
        try:
            return await resumed(self._exchange, agent, id, longest if patience is None else patience)
        except Undecided:
            if patience is None:
                raise
            raise Pending.of(id) from None

    async def _may_run(self, release: Decision, worker: str, *, is_ours: bool) -> bool:
        if DecisionId.split(release.decision_id).step == 1:
            return is_ours
        mark = {"id": f"start-{release.decision_id}", "taker": uuid.uuid4().hex}
        start = result_for(self._exchange, worker, release, "started", mark)
        try:
            await self._exchange.confirm(start, _START_SECONDS)
        except Refused as error:
            if error.code != RefusalCode.ID_REUSED:
                raise
            return False
        return True


async def _unless_taken(proposing: Awaitable[Decision]) -> Decision | None:
    try:
        return await proposing
    except Refused as error:
        if error.code != RefusalCode.ID_REUSED:
            raise
        return None
