"""Narrows a repeated failure down to the step that causes it, so that no record stalls a partition."""

from collections.abc import Hashable, Sequence

_STRIKES_TO_QUARANTINE = 2
_STRIKES_TO_LEAVE_UNREAD = 4


class Suspects:
    """A step is one input record, or some timers. This outlives the failures that it counts."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._steps_alone = 0
        self._suspect: Hashable = None
        self._strikes = 0
        self.error = ""

    def failed(self, steps: Sequence[Hashable], error: BaseException) -> None:
        """One of these steps is at fault."""
        if len(steps) != 1:
            self._steps_alone = len(steps)
            return
        self._strikes = self._strikes + 1 if steps[0] == self._suspect else 1
        self._suspect = steps[0]
        self.error = f"{type(error).__name__}: {error}"[:500]

    def committed(self, steps: Sequence[Hashable]) -> None:
        self._steps_alone = max(0, self._steps_alone - len(steps))
        if self._suspect in steps:
            self.clear()

    def goes_alone(self, step: Hashable) -> bool:
        return self._steps_alone > 0 or step == self._suspect

    def is_poison(self, step: Hashable) -> bool:
        return step == self._suspect and self._strikes >= _STRIKES_TO_QUARANTINE

    @property
    def quarantine_fails_too(self) -> bool:
        return self._strikes >= _STRIKES_TO_LEAVE_UNREAD
