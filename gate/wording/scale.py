"""From a calibrated probability to an audience's phrase."""

from collections.abc import Sequence

from gate.policy.audiences import Term


def term_for(audience: Sequence[Term], p: float) -> Term:
    """Monotone, since the policy holds an audience's thresholds and bands to one order."""
    return next((term for term in audience if p >= term.threshold), audience[-1])
