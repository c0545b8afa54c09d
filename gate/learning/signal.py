"""How a monitor describes one of its signals to the calibrator."""

from typing import Literal, NamedTuple

CONFIDENCE = "confidence"
"""The name of the stated confidence, as a probability, among a claim's signals."""


class Signal(NamedTuple):
    sign: Literal[-1, 0, 1]
    """1 where higher values suggest that the claim is right, -1 where wrong, 0 where nobody knows."""
    shape: Literal["probability", "share", "number"] = "share"
    """A `probability` may crowd against 0 or 1 and is read as log-odds. The others are read linearly."""
    neutral: float = 0.5
    """The value that says nothing either way. An absent signal counts as this."""
    spread: float = 0.5
    """A typical distance from `neutral`. Not used for a `probability`."""
