"""What the provider says of a person, and how asking it can fail."""

import re
from typing import NamedTuple

ID = re.compile(r"[!-~]{1,190}")


class Account(NamedTuple):
    id: str
    groups: frozenset[str]


class NotAdmitted(Exception):
    """The provider's word does not let this person in. The text says why, and may be shown to them."""


class ProviderDown(Exception):
    """Nothing can be checked for now. The text says why, and holds no secret."""
