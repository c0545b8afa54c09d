"""How to reach a schema registry, and which outputs it frames."""

import re
from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field, FilePath, SecretStr, field_validator, model_validator

from gate.kafka.manifest import OUTPUTS

GROUP = "GATE_SCHEMA_REGISTRY"
TOKEN = re.compile(r"[!-~]+")

_Word = Annotated[str, Field(pattern=r"^[!-~]+$")]
_SCHEMA_ID = re.compile(r"[1-9][0-9]{0,9}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SERVICE_LINK = re.compile(rf"{GROUP}_(\w+_)?(SERVICE_HOST|SERVICE_PORT|PORT)(_\w+)?")
"""Kubernetes sets these by itself, beside a service named gate-schema-registry."""


class RegistrySettings(BaseModel):
    """A part of Kafka's settings."""

    schema_registry_url: SecretStr | None = None
    """It may hold a password."""
    schema_registry_user_info: SecretStr | None = None
    schema_registry_token: SecretStr | None = None
    schema_registry_token_file: FilePath | None = None
    schema_registry_logical_cluster: _Word | None = None
    schema_registry_identity_pool: _Word | None = None
    schema_registry_ca_file: FilePath | None = None
    schema_registry_cert_file: FilePath | None = None
    schema_registry_key_file: FilePath | None = None
    schema_registry_key_password: SecretStr | None = None
    schema_registry_auto_register: bool = True
    schema_registry_frame: str = "all"
    schema_registry_refused_ids: str = ""

    @field_validator("schema_registry_url")
    @classmethod
    def _lists_urls(cls, urls: SecretStr | None) -> SecretStr | None:
        if urls and not all(map(_is_url, _items(urls.get_secret_value()) or [""])):
            raise ValueError(
                "must be a URL such as https://registry:8081, or several with commas between them; "
                f"a password with punctuation goes in {GROUP}_USER_INFO"
            )
        return urls

    @field_validator("schema_registry_user_info")
    @classmethod
    def _has_a_password(cls, user_info: SecretStr | None) -> SecretStr | None:
        if user_info and ":" not in user_info.get_secret_value():
            raise ValueError("must be USER:PASSWORD")
        return user_info and SecretStr(user_info.get_secret_value().strip())

    @field_validator("schema_registry_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not TOKEN.fullmatch(token.get_secret_value().strip()):
            raise ValueError("must be the token alone, in ASCII")
        return token and SecretStr(token.get_secret_value().strip())

    @field_validator("schema_registry_frame")
    @classmethod
    def _lists_outputs(cls, text: str) -> str:
        if text not in ("all", "none") and not {*(_items(text) or [""])} <= {*OUTPUTS}:
            raise ValueError(f"must be all, none, or some of these with commas between: {', '.join(OUTPUTS)}")
        return text

    @field_validator("schema_registry_refused_ids")
    @classmethod
    def _lists_ids(cls, text: str) -> str:
        if not all(map(_SCHEMA_ID.fullmatch, _items(text))):
            raise ValueError("must be schema ids or GUIDs, with commas between them")
        return text

    @model_validator(mode="after")
    def _registry_is_complete(self) -> Self:
        # Credentials that are ignored would leave an operator believing that they are in use.
        if self.schema_registry_key_file and not self.schema_registry_cert_file:
            raise ValueError(f"{GROUP}_KEY_FILE needs {GROUP}_CERT_FILE")
        is_plain = any(url.startswith("http:") for url in self.registry_urls)
        if is_plain and (self.schema_registry_ca_file or self.schema_registry_cert_file):
            raise ValueError(f"{GROUP}_CA_FILE and {GROUP}_CERT_FILE need https in {GROUP}_URL")
        tokens = [self.schema_registry_token, self.schema_registry_token_file]
        if len(self._user_infos) + sum(map(bool, tokens)) > 1:
            raise ValueError(
                f"give one login: in {GROUP}_URL, {GROUP}_USER_INFO, {GROUP}_TOKEN or {GROUP}_TOKEN_FILE"
            )
        return self

    @property
    def registry_urls(self) -> list[str]:
        """Without their passwords, so they may be shown. There are none where there is no registry."""
        urls = map(urlsplit, self._urls_as_given)
        return [f"{it.scheme}://{it.netloc.rpartition('@')[2]}{it.path.rstrip('/')}" for it in urls]

    @property
    def registry_user_info(self) -> str | None:
        return next(iter(self._user_infos), None)

    @property
    def registry_secrets(self) -> list[str]:
        others = (self.schema_registry_token, self.schema_registry_key_password)
        return [it.partition(":")[2] for it in self._user_infos] + [
            it.get_secret_value() for it in others if it
        ]

    @property
    def framed_topics(self) -> list[str]:
        frame = self.schema_registry_frame if self.schema_registry_url else "none"
        return [topic for topic in OUTPUTS if frame == "all" or topic in _items(frame)]

    @property
    def refused_schemas(self) -> frozenset[str]:
        return frozenset(_items(self.schema_registry_refused_ids))

    @property
    def _urls_as_given(self) -> list[str]:
        return _items(self.schema_registry_url.get_secret_value()) if self.schema_registry_url else []

    @property
    def _user_infos(self) -> set[str]:
        urls = [it for it in map(urlsplit, self._urls_as_given) if it.username]
        found = {unquote(f"{it.username}:{it.password or ''}") for it in urls}
        given = self.schema_registry_user_info
        return found | ({given.get_secret_value()} if given else set())


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    """A complaint about each. With `FRAME` mistyped, every output would be framed, and that stays so."""
    known = [f"GATE_{name.upper()}" for name in RegistrySettings.model_fields]
    endings = ", ".join(name.removeprefix(f"{GROUP}_") for name in known)
    return [
        f"{name}: there is no such setting; {GROUP}_ is followed by one of {endings}"
        for name in sorted(name.upper() for name, value in environment.items() if value)
        if name.startswith(GROUP) and name not in known and not _SERVICE_LINK.fullmatch(name)
    ]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _is_url(text: str) -> bool:
    """An `@` after the host is what is left of a password with a slash, which must not be shown as a path."""
    try:
        url = urlsplit(text)
        has_address = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and not (url.query or url.fragment or "@" in url.path or re.search(r"\s", text))
