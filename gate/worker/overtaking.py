"""Lets a command that takes something away pass a backlog, and keeps `control` meaning what its order says.

What gives something back waits for its turn, so it never reaches work that was sent before it.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from gate.authority.signatures import Signatures
from gate.controller.core import Core
from gate.kafka.changelog import Checkpoint, Early
from gate.kafka.manifest import FORWARDED
from gate.messages.decode import Inbound, Refusal, decode
from gate.messages.inputs import Control
from gate.messages.jsontext import digest_of, encode, read_trusted
from gate.policy.load import PolicyError, policy_from
from gate.policy.model import Policy
from gate.policy.tightening import takes_away
from gate.worker.feed import Event, Feed, Place

_BACKLOG_RECORDS = 2_000
_PATIENCE_SECONDS = 2.0
_MOST_EARLY_BYTES = 256 * 1024  # they are in every checkpoint
_EARLY_OVERHEAD_BYTES = 40
_SCOPE = ("operator", "command", "agent", "model", "family", "route")

Move = Literal["read", "forward", "apply"]


@dataclass(slots=True)
class _Reading:
    """A waiting command, as the policy `under` sees it."""

    under: Policy
    inbound: Inbound
    policy: Policy | None = None
    """For a `set_policy` by an operator, the one in force after it."""
    is_urgent: bool = False


class Overtaking:
    def __init__(self, core: Core, feed: Feed, checkpoint: Checkpoint, owns: Callable[[str], bool]) -> None:
        self._core, self._feed, self._owns = core, feed, owns
        offsets = feed.offsets()
        self.forwarded = {it for it in checkpoint.forwarded_early if it >= offsets["control"]}
        self.applied = {
            (it.source, it.offset): it for it in checkpoint.applied_early if it.offset >= offsets[it.source]
        }
        self._readings: dict[Place, _Reading] = {}

    def moves(self) -> Iterator[tuple[Move, Event]]:
        """What to do before any other work. Each must be done before the next is asked for."""
        waiting_since = self._feed.commands_since
        if waiting_since is None or (
            time.monotonic() - waiting_since < _PATIENCE_SECONDS
            and sum(self._feed.lags().values()) < _BACKLOG_RECORDS
        ):
            return
        policy = None
        while policy is not self._core.policy:
            policy = self._core.policy
            yield from self._moves_under(policy)

    def read(self, event: Event) -> None:
        policy, inbound = self._core.policy, event.inbound()
        reading = self._readings[event.place] = _Reading(policy, inbound)
        command = inbound.message
        if not isinstance(command, Control) or not _admits(policy, inbound, event):
            return
        if command.command == "withdraw":
            # One that the core would refuse may rest on a policy that is still waiting.
            reading.is_urgent = (command.agent is None or command.agent in policy.agents) and (
                command.family in (None, policy.family_of(command.family)[0])
            )
        elif command.command == "set_policy":
            try:
                new = policy_from(
                    self._core.earlier_policy(command) if command.policy is None else command.policy
                ).policy
            except (PolicyError, Refusal):
                new = policy  # it has to be refused before a later one passes, which might make it valid
            reading.policy = new if new.revision > policy.revision else policy
            reading.is_urgent = takes_away(policy, reading.policy)

    def vouched_for(self, event: Event) -> Inbound:
        """For the core to trust: `read` has checked its sender and its date, by the time of its arrival."""
        inbound = self._readings[event.place].inbound
        return replace(
            inbound, message=inbound.message and inbound.message.model_copy(update={"sent_at": None})
        )

    def note_applied(self, event: Event, inbound: Inbound | None) -> None:
        command, withdrawal = inbound and inbound.message, b""
        if isinstance(command, Control) and command.command == "withdraw":
            withdrawal = encode({name: it for name in _SCOPE if (it := getattr(command, name)) is not None})
        self.applied[event.place] = Early(event.source, event.offset, withdrawal)

    def reached(self, event: Event) -> None:
        """The command has had its turn."""
        self._readings.pop(event.place, None)
        self.applied.pop(event.place, None)
        if event.source != FORWARDED:
            self.forwarded.discard(event.offset)

    def undone_by(self, inbound: Inbound) -> Iterator[Inbound]:
        """Copies of the withdrawals that passed this reinstatement, and that it must not end."""
        command = inbound.message
        if type(command) is not Control or command.command != "reinstate":
            return
        for early in self.applied.values():
            fields = read_trusted(early.withdrawal) if early.withdrawal else None
            if fields and (command.agent is None or fields.get("agent", command.agent) == command.agent):
                name = digest_of(encode([early.source, early.offset, inbound.origin, command.id]))
                note = f"repeats a withdrawal that was sent after {command.id} and handled before it"
                copy = decode("control", encode({**fields, "id": f"again-{name}", "note": note}))
                copy.origin = inbound.origin
                yield copy

    def _moves_under(self, policy: Policy) -> Iterator[tuple[Move, Event]]:
        room = _MOST_EARLY_BYTES - sum(map(_size, self.applied.values()))
        to_forward: list[Event] = []
        policies: list[tuple[Event, Policy]] = []
        for event in sorted(self._feed.commands.values()):
            if event.place in self.applied:
                continue
            if event.place in self._feed.unreadable_commands:
                return
            if event.place not in self._readings or self._readings[event.place].under is not policy:
                yield "read", event
                if event.place in self.applied:  # it was set aside
                    continue
            reading = self._readings[event.place]
            if event.source != FORWARDED and event.offset not in self.forwarded:
                to_forward.append(event)
            is_urgent = reading.is_urgent and (
                reading.policy is None or _follows(policy, policies, reading.policy, reading.inbound, event)
            )
            if reading.policy is not None:
                policies.append((event, reading.policy))
            if not is_urgent:
                continue
            # The commands before it go too, so that every partition gets them in their order.
            yield from (("forward", it) for it in to_forward)
            to_forward.clear()
            agent = reading.inbound.agent
            if room <= 0 or event.place in self.applied or not (agent is None or self._owns(agent)):
                continue
            if reading.policy is not None:
                yield from (("apply", it) for it, _ in policies if it.place not in self.applied)
                if self._core.policy is not policy:
                    return
            else:
                yield "apply", event
                room -= _size(self.applied[event.place])


def _follows(
    in_force: Policy, waiting: list[tuple[Event, Policy]], new: Policy, inbound: Inbound, event: Event
) -> bool:
    """Whether `new` would be accepted after the waiting policies, which then have to pass with it."""
    before = [in_force, *(policy for _, policy in waiting)]
    return all(_keeps_modes(it, new) and it.revision < new.revision for it in before) and all(
        _admits(it, inbound, event) for it in before[1:]
    )


def _admits(policy: Policy, inbound: Inbound, event: Event) -> bool:
    """By the command's own time, which the core's clock has not reached."""
    try:
        signatures = Signatures(policy)
        is_signed = signatures.check(inbound, event.time)
        signatures.check_age(inbound.message.sent_at if inbound.message else None, is_signed, event.time)
    except Refusal:
        return False
    return True


def _size(early: Early) -> int:
    return len(early.withdrawal) + _EARLY_OVERHEAD_BYTES


def _keeps_modes(old: Policy, new: Policy) -> bool:
    """Work must meet the mode, live or shadow, in which its sender believed the gate to be."""
    return all(
        old.is_in_shadow(name) == new.is_in_shadow(name) for name in old.agents.keys() & new.agents.keys()
    )
