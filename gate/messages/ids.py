"""The ids that the gate gives to cases and to their decisions."""

import hashlib
import re
from typing import NamedTuple, Self

_DECISION_ID = re.compile(r"([0-9a-f]{32})-([0-9a-f]{8})-([1-9][0-9]{0,8})")


def ref_of(agent: str, proposal_id: str | int) -> str:
    return hashlib.blake2b(f"{agent}\x1f{proposal_id}".encode(), digest_size=16).hexdigest()


class DecisionId(NamedTuple):
    ref: str
    """Its case's, so that a result finds the case without an index."""
    draft: str
    """The end of the draft's digest, since a proposal's id may be used again after the retention."""
    step: int
    """1 for a case's first decision."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        if not (match := _DECISION_ID.fullmatch(text)):
            raise ValueError(f"{text[:60]!r} is not the id of a decision")
        return cls(match[1], match[2], int(match[3]))

    def is_of(self, digest: str) -> bool:
        """Whether the draft has this digest."""
        return digest.endswith(self.draft)

    def __str__(self) -> str:
        return f"{self.ref}-{self.draft}-{self.step}"
