"""The ids that the gate gives to cases and to their decisions."""

import hashlib
import re
from typing import NamedTuple, Self

_DECISION_ID = re.compile(r"[0-9a-f]{32}-[0-9a-f]{8}-[1-9][0-9]{0,8}")


def ref_of(agent: str, proposal_id: str | int) -> str:
    return hashlib.blake2b(f"{agent}\x1f{proposal_id}".encode(), digest_size=16).hexdigest()


class DecisionId(NamedTuple):
    ref: str
    """Its case's, so that a result finds the case without an index."""
    draft: str
    """The end of the draft's digest, since a proposal's id may be used again after the retention."""
    step: int
    """1 for a case's first decision."""

    @staticmethod
    def spell(ref: str, draft_digest: str, step: int) -> str:
        return f"{ref}-{draft_digest[-8:]}-{step}"

    @classmethod
    def split(cls, text: str) -> Self:
        """Of any text. What it lacks is empty, and so names no case, draft or step."""
        head, _, step = text.rpartition("-")
        is_step = step.isdecimal() and len(step) < 10
        return cls(text.partition("-")[0], head.partition("-")[2], int(step) if is_step else 0)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        if not _DECISION_ID.fullmatch(text):
            raise ValueError(f"{text[:60]!r} is not the id of a decision")
        return cls.split(text)

    @property
    def stem(self) -> str:
        """What all the decisions on one draft share."""
        return f"{self.ref}-{self.draft}" if self.draft else self.ref

    def is_of(self, digest: str) -> bool:
        """Whether the draft has this digest."""
        return digest[-8:] == self.draft

    def __str__(self) -> str:
        return self.spell(*self)
