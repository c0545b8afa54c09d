"""What the provider says of a person, and how asking it can fail."""

from typing import NamedTuple


class Account(NamedTuple):
    id: str
    groups: frozenset[str]


class NotAdmitted(Exception):
    """The provider's word does not let this person in. The text says why, and may be shown to them."""


class ProviderDown(Exception):
    """Nothing can be checked for now. The text says why, and holds no secret."""
