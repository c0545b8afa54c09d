"""The variables that name a company's identity provider."""

import os
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from yarl import URL

from gate.server.errors import ConsoleError

LOOPBACK = ("127.0.0.1", "::1", "localhost")
_PREFIX = "GATE_OIDC_"


def is_private(address: str) -> bool:
    """Whether nobody on the way can read or change what goes there."""
    try:
        url = URL(address)
    except ValueError:
        return False
    return bool(url.host) and (url.scheme == "https" or (url.scheme == "http" and url.host in LOOPBACK))


class OpenIdSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    issuer: str
    client_id: str
    client_secret: Annotated[SecretStr, Field(min_length=1)]
    audience: str | None = None
    name_claim: Literal["sub", "oid", "uid"] = "sub"
    """People can change their address or their user name, and would then count twice."""
    groups_claim: str = "groups"
    scopes: str | None = None
    session_minutes: Annotated[int, Field(ge=1, le=12 * 60)] = 60

    @classmethod
    def load(cls) -> Self | None:
        """None where no variable is set. Raises ConsoleError."""
        known = [f"{_PREFIX}{it.upper()}" for it in cls.model_fields]
        given = {name.upper() for name, it in os.environ.items() if it and name.upper().startswith(_PREFIX)}
        if given.isdisjoint(known):
            return None
        if unknown := sorted(given.difference(known)):  # a misspelt one would leave its default in force
            raise ConsoleError(f"bad setting: {unknown[0]} is none of {', '.join(known)}")
        try:
            return cls()
        except ValidationError as error:
            problems = [
                "".join(f"{_PREFIX}{str(name).upper()}: " for name in it["loc"][:1])
                + ("is required" if it["type"] == "missing" else it["msg"])
                .removeprefix("Value error, ")
                .replace("Input should", "must")
                for it in error.errors()
            ]
            raise ConsoleError("bad setting: " + "; ".join(problems)) from None

    @field_validator("issuer")
    @classmethod
    def _is_private(cls, issuer: str) -> str:
        if not is_private(issuer):
            raise ValueError("must be an https address, or an http one on loopback")
        return issuer

    @model_validator(mode="after")
    def _keeps_the_two_kinds_of_token_apart(self) -> Self:
        if self.audience == self.client_id:
            raise ValueError(
                f"{_PREFIX}AUDIENCE must differ from {_PREFIX}CLIENT_ID, or an ID token would open the API"
            )
        if self.audience and "name_claim" not in self.model_fields_set:
            raise ValueError(
                f"{_PREFIX}AUDIENCE needs {_PREFIX}NAME_CLAIM: say which of sub, oid and uid is the same in "
                "a person's ID tokens and access tokens, or one person could approve twice"
            )
        return self
