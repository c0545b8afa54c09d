"""Who may write under which name, and with which keys."""

import base64
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from gate.messages.fields import Input, Instant, Name

KEY_PREFIX = "ed25519:"
_PUBLIC_KEY = re.compile(KEY_PREFIX + "[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")


class Validity(Input):
    starts: Instant | None = None
    """In force from this time on."""
    expires: Instant | None = None
    """No longer in force from this time on."""

    @model_validator(mode="after")
    def _starts_first(self) -> Self:
        if self.starts is not None and self.expires is not None and self.starts >= self.expires:
            raise ValueError("expires must be later than starts")
        return self

    def in_force(self, now: float) -> bool:
        return (self.starts is None or self.starts <= now) and (self.expires is None or now < self.expires)


def _public_key(text: str) -> str:
    if "PRIVATE" in text:
        raise ValueError("is a private key, which stays with its owner; use the output of `gate keys public`")
    if not _PUBLIC_KEY.fullmatch(text):
        raise ValueError(f"must be {KEY_PREFIX} and 32 bytes in base64, as `gate keys new` prints it")
    return text


class Key(Validity):
    public: Annotated[str, AfterValidator(_public_key)]
    """An Ed25519 public key, as `gate keys new` prints it."""

    @property
    def raw(self) -> bytes:
        return base64.b64decode(self.public.removeprefix(KEY_PREFIX))


def _keys(value: Any) -> Any:
    keys = [value] if isinstance(value, str | dict) else value
    if not isinstance(keys, list):
        return keys
    if not keys:
        raise ValueError(
            "is empty, which would let anyone use this name: to revoke its last key, replace that or let it "
            "expire, and to ask for no signature, leave `keys` out"
        )
    if len(keys) > 8:
        raise ValueError("holds more than 8 keys; remove those that have expired")
    return [{"public": key} if isinstance(key, str) else key for key in keys]


class Identity(Input):
    keys: Annotated[
        list[Key], BeforeValidator(_keys, json_schema_input_type=list[Key | str] | Key | str)
    ] = []
    """With any key here, messages under this name need a signature by one that is in force."""


def _named(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    if isinstance(value, dict):
        return {name: {} if entry is None else entry for name, entry in value.items()}
    return value


Roster = Annotated[
    dict[Name, Identity],
    BeforeValidator(_named, json_schema_input_type=dict[str, Identity | None] | list[str]),
]
"""Names with their keys, or a plain list of names."""
