"""The stated confidence, read under the agent's declared scale."""

from collections.abc import Mapping

from gate.learning.signal import CONFIDENCE, Signal
from gate.messages.confidence import UNIT_SCALE, Scale, read_confidence
from gate.monitors.base import NOTHING, Report, Subject


class Confidence:
    signals = {CONFIDENCE: Signal(1, "probability")}

    def __init__(self, scales: Mapping[str, Scale]) -> None:
        self._scales = scales

    def read(self, claim: Subject) -> Report:
        if (stated := claim.fields.confidence) is None:
            return NOTHING
        scale = self._scales.get(claim.context.proposal.agent, UNIT_SCALE)
        return Report({CONFIDENCE: read_confidence(stated, scale)})
