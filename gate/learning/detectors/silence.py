"""Notices that audits go unanswered: a gate that gets no outcomes cannot see drift.

Only audits that were asked for count, and a withdrawal needs more of them after the warning. So neither an
agent without audits nor an idle one is withdrawn.
"""

import msgspec

from gate.learning.alarms import Alarm, Notice
from gate.learning.status import Evidence
from gate.policy.learning import Silence
from gate.state import Kind, State


class Quiet(msgspec.Struct, array_like=True):
    last_outcome_at: float | None = None
    unanswered: int = 0
    warned_after: int | None = None
    """How many were unanswered at the warning."""
    due: float | None = None


SILENCE = Kind("learn.silence", Quiet)


class SilenceDetector:
    def __init__(self, state: State, settings: Silence) -> None:
        self._state, self._settings = state, settings

    def read(self, agent: str) -> Quiet:
        return SILENCE.get(self._state, agent) or Quiet()

    def asked(self, agent: str, now: float) -> None:
        quiet = self.read(agent)
        quiet.unanswered += 1
        if quiet.due is None and quiet.unanswered - (quiet.warned_after or 0) >= self._settings.audits:
            quiet.due = now + self._settings.wait
        self._state.put(SILENCE.key(agent), quiet, quiet.due)

    def answered(self, agent: str, now: float) -> None:
        self._state.put(SILENCE.key(agent), Quiet(now))

    def excuse(self, agent: str) -> None:
        """Start the count again, as an operator's reinstatement would otherwise be undone at once."""
        self._state.put(SILENCE.key(agent), Quiet(self.read(agent).last_outcome_at))

    def update(self, agent: str) -> list[Alarm | Notice]:
        """When the wait is over."""
        quiet = self.read(agent)
        evidence: Evidence = {"unanswered_audits": quiet.unanswered, "last_outcome_at": quiet.last_outcome_at}
        was_warned, quiet.warned_after, quiet.due = quiet.warned_after is not None, quiet.unanswered, None
        self._state.put(SILENCE.key(agent), quiet)
        if not was_warned:
            return [Notice("outcomes_silent", None, evidence)]
        return [Alarm("outcomes_silent", None, evidence)] if self._settings.withdraw else []
