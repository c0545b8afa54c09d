"""The broker's clock, which is the one that times every record."""

import time


class BrokerClock:
    """Never ahead of the broker's, whatever this machine's clock says, so no timer fires early."""

    def __init__(self, append_time: float) -> None:
        self.saw(append_time)

    def saw(self, append_time: float) -> None:
        """The broker has just acknowledged a record that it appended at this time."""
        self._offset = append_time - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset
