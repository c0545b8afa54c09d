"""Notices that audits go unanswered: a gate that gets no outcomes cannot see drift.

Only audits that were asked for count, and a withdrawal needs more of them after the warning. So neither an
agent without audits nor an idle one is withdrawn.
"""

import msgspec

from gate.learning.alarms import Alarm, Notice
from gate.learning.status import Evidence
from gate.policy.learning import Silence
from gate.state import Kind, State


class UnansweredAudits(msgspec.Struct, array_like=True):
    last_outcome_at: float | None = None
    unanswered: int = 0
    warned_after: int | None = None
    """How many were unanswered at the warning."""
    due: float | None = None


SILENCE = Kind("learn.silence", UnansweredAudits)


class SilenceDetector:
    def __init__(self, state: State, settings: Silence) -> None:
        self._state, self._settings = state, settings

    def read(self, agent: str) -> UnansweredAudits:
        return SILENCE.get(self._state, agent) or UnansweredAudits()

    def asked(self, agent: str, now: float) -> None:
        waiting = self.read(agent)
        waiting.unanswered += 1
        if waiting.due is None and waiting.unanswered - (waiting.warned_after or 0) >= self._settings.audits:
            waiting.due = now + self._settings.wait
        self._state.put(SILENCE.key(agent), waiting, waiting.due)

    def answered(self, agent: str, now: float) -> None:
        self._state.put(SILENCE.key(agent), UnansweredAudits(now))

    def excuse(self, agent: str) -> None:
        """Start the count again, as an operator's reinstatement would otherwise be undone at once."""
        self._state.put(SILENCE.key(agent), UnansweredAudits(self.read(agent).last_outcome_at))

    def update(self, agent: str) -> list[Alarm | Notice]:
        """When the wait is over."""
        waiting = self.read(agent)
        evidence: Evidence = {
            "unanswered_audits": waiting.unanswered,
            "last_outcome_at": waiting.last_outcome_at,
        }
        was_warned, waiting.warned_after, waiting.due = (
            waiting.warned_after is not None,
            waiting.unanswered,
            None,
        )
        self._state.put(SILENCE.key(agent), waiting)
        if not was_warned:
            return [Notice("outcomes_silent", None, evidence)]
        return [Alarm("outcomes_silent", None, evidence)] if self._settings.withdraw else []
