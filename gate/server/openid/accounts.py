"""What the provider says of a person, and how asking it can fail."""

import re
from typing import NamedTuple

ID = re.compile(r"[!-~]{1,190}")


class Account(NamedTuple):
    id: str
    groups: frozenset[str]
    claims: frozenset[str] = frozenset()
    """The names of those that came, to show where the groups may be."""


class NotAdmitted(Exception):
    """The provider's word does not let this person in. The text says why, and may be shown to them."""

    def __init__(self, why: str, details: str = "") -> None:
        super().__init__(why)
        self.details = details
        """For the log alone: what whoever runs the gate needs to mend it."""


class ProviderDown(Exception):
    """Nothing can be checked for now. The text says why, and holds no secret."""
