"""Every transition of a case, in one table.

A proposal ends exactly once because RELEASE and DECLINE lead only out of the open phases, and nothing leads
back into them.
"""

from enum import StrEnum


class Phase(StrEnum):
    NEW = "new"
    SCORING = "scoring"  # waits for facts or slow monitors
    REPAIRING = "repairing"  # waits for a worker
    REVIEWING = "reviewing"  # waits for people
    RELEASED = "released"  # on `answer`, or made in shadow mode; its effect is not reported yet
    READING_BACK = "reading_back"  # a worker checks whether the released action took effect
    RESOLVING = "resolving"  # a person does
    CLOSED = "closed"  # only outcomes matter now


class Move(StrEnum):
    CONSULT = "consult"
    REPAIR = "repair"
    ESCALATE = "escalate"
    RELEASE = "release"
    DECLINE = "decline"
    OBSERVE = "observe"  # shadow mode: whatever the first decision is, the agent has gone ahead
    READ_BACK = "read_back"
    REFER = "refer"
    SETTLE = "settle"


_ROUTED = {
    Move.REPAIR: Phase.REPAIRING,
    Move.ESCALATE: Phase.REVIEWING,
    Move.RELEASE: Phase.RELEASED,
    Move.DECLINE: Phase.CLOSED,
}

TRANSITIONS: dict[Phase, dict[Move, Phase]] = {
    Phase.NEW: {**_ROUTED, Move.CONSULT: Phase.SCORING, Move.OBSERVE: Phase.RELEASED},
    Phase.SCORING: {**_ROUTED, Move.CONSULT: Phase.SCORING, Move.OBSERVE: Phase.RELEASED},
    Phase.REPAIRING: {**_ROUTED, Move.CONSULT: Phase.SCORING},
    Phase.REVIEWING: {**_ROUTED, Move.CONSULT: Phase.SCORING},
    Phase.RELEASED: {
        Move.READ_BACK: Phase.READING_BACK,
        Move.REFER: Phase.RESOLVING,
        Move.SETTLE: Phase.CLOSED,
    },
    Phase.READING_BACK: {Move.REFER: Phase.RESOLVING, Move.SETTLE: Phase.CLOSED},
    Phase.RESOLVING: {Move.SETTLE: Phase.CLOSED},
    Phase.CLOSED: {},
}

OPEN = frozenset({Phase.SCORING, Phase.REPAIRING, Phase.REVIEWING})
"""Accepted, and not yet on `answer` or `declined`."""

AWAITS_EFFECT = frozenset({Phase.RELEASED, Phase.READING_BACK, Phase.RESOLVING})


def after(phase: Phase, move: Move) -> Phase:
    try:
        return TRANSITIONS[phase][move]
    except KeyError:
        # Our mistake, not a sender's: it must stop the event rather than become a dead letter.
        raise RuntimeError(f"a case that is {phase} cannot {move}") from None
