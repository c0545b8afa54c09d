"""How to reach Kafka, from flags or GATE_* variables. Every client, Faust's too, is configured from here."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from aiokafka.abc import AbstractTokenProvider
from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from gate.kafka.errors import StreamError
from gate.kafka.registry.settings import RegistrySettings, unknown_variables
from gate.kafka.tls import tls_context

Compression = Literal["none", "gzip", "snappy", "lz4", "zstd"]

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?")
_EXTENSION = re.compile(r"([A-Za-z]+) *= *([!-~][ -~]*)")


class _TokenFile(AbstractTokenProvider):  # type: ignore[misc]
    """Reads the file for each connection, so that whoever issues the token can rotate it."""

    def __init__(self, path: Path, extensions: str | None) -> None:
        self._path, self._extensions = path, _read_extensions(extensions) if extensions else {}

    async def token(self) -> str:
        return self._path.read_text().strip()

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _read_extensions(text: str) -> dict[str, str]:
    """The syntax of librdkafka's `sasl.oauthbearer.extensions`, with the characters of RFC 7628."""
    pairs = [_EXTENSION.fullmatch(pair.strip()) for pair in text.split(",")]
    extensions = {pair[1]: pair[2] for pair in pairs if pair and pair[1] != "auth"}
    if len(extensions) < len(pairs):
        raise ValueError(
            "must be NAME=VALUE pairs, with commas between; a name is letters, stands once, and is not auth"
        )
    return extensions


class Settings(BaseSettings, RegistrySettings):
    model_config = SettingsConfigDict(
        env_prefix="GATE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True, allow_inf_nan=False
    )

    bootstrap: str = "127.0.0.1:9092"
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]*$", max_length=200)] = "gate."
    group: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=220)] | None = None
    session_timeout_seconds: Annotated[float, Field(ge=1, le=1800)] = 8.0

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    tls_ca_file: FilePath | None = None
    tls_cert_file: FilePath | None = None
    tls_key_file: FilePath | None = None
    tls_key_password: SecretStr | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    sasl_token_file: FilePath | None = None
    sasl_extensions: str | None = None

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """The flags that are not None, over the variables, over the defaults."""
        if problems := unknown_variables(os.environ):
            raise StreamError("bad setting: " + "; ".join(problems))
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            problems = [
                "".join(f"GATE_{str(name).upper()}: " for name in problem["loc"][:1])
                + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise StreamError("bad setting: " + "; ".join(problems)) from None

    @field_validator("bootstrap")
    @classmethod
    def _lists_addresses(cls, text: str) -> str:
        addresses = [address.strip() for address in text.split(",")]
        for address in addresses:
            match = _ADDRESS.fullmatch(address)
            if match is None or not 0 < int(match[1] or 9092) < 65536:
                raise ValueError("must be HOST:PORT, or several with commas between them")
        return ",".join(addresses)

    @field_validator("sasl_extensions")
    @classmethod
    def _lists_extensions(cls, text: str | None) -> str | None:
        if text:
            _read_extensions(text)
        return text

    @model_validator(mode="after")
    def _security_is_complete(self) -> Self:
        # Credentials that the protocol ignores would leave an operator believing that they are in use.
        if not self._uses_tls and (self.tls_ca_file or self.tls_cert_file):
            raise ValueError("the GATE_TLS_* settings need GATE_SECURITY_PROTOCOL=SSL or SASL_SSL")
        if self.tls_key_file and not self.tls_cert_file:
            raise ValueError("GATE_TLS_KEY_FILE needs GATE_TLS_CERT_FILE")
        if self.sasl_extensions and not (self._uses_sasl and self.sasl_mechanism == "OAUTHBEARER"):
            raise ValueError("GATE_SASL_EXTENSIONS needs SASL with GATE_SASL_MECHANISM=OAUTHBEARER")
        if not self._uses_sasl:
            if self.sasl_username or self.sasl_password or self.sasl_token_file:
                raise ValueError(
                    "the GATE_SASL_* settings need GATE_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT"
                )
        elif self.sasl_mechanism == "OAUTHBEARER":
            if self.sasl_token_file is None:
                raise ValueError("OAUTHBEARER needs GATE_SASL_TOKEN_FILE")
        elif not (self.sasl_username and self.sasl_password):
            raise ValueError(f"{self.sasl_mechanism} needs GATE_SASL_USERNAME and GATE_SASL_PASSWORD")
        return self

    @property
    def _uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def _uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def group_id(self) -> str:
        return self.group or f"{self.prefix}worker"

    def topic(self, name: str) -> str:
        return self.prefix + name

    def client_arguments(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client. They hold secrets: never log them."""
        arguments: dict[str, Any] = {
            "bootstrap_servers": self.bootstrap.split(","),
            "security_protocol": self.security_protocol,
            "ssl_context": self._tls_context(),
        }
        if self._uses_sasl:
            arguments["sasl_mechanism"] = self.sasl_mechanism
            arguments["sasl_plain_username"] = self.sasl_username
            arguments["sasl_plain_password"] = _reveal(self.sasl_password)
            arguments["sasl_oauth_token_provider"] = self._token_provider()
        return arguments

    def faust_arguments(self) -> dict[str, Any]:
        """Keyword arguments for `faust.App`: the same brokers and credentials, and no topics of its own."""
        # Faust is slow to import, and most commands do without it.
        from faust.auth import OAuthCredentials, SASLCredentials, SSLCredentials

        tls, credentials = self._tls_context(), None
        if self._uses_sasl and self.sasl_mechanism == "OAUTHBEARER" and self.sasl_token_file:
            credentials = OAuthCredentials(oauth_cb=self._token_provider(), ssl_context=tls)
        elif self._uses_sasl:
            credentials = SASLCredentials(
                username=self.sasl_username,
                password=_reveal(self.sasl_password),
                mechanism=self.sasl_mechanism,
                ssl_context=tls,
            )
        elif tls is not None:
            credentials = SSLCredentials(tls)
        return {
            "broker": [f"kafka://{address}" for address in self.bootstrap.split(",")],
            "broker_credentials": credentials,
            "broker_session_timeout": self.session_timeout_seconds,
            "broker_heartbeat_interval": min(1.0, self.session_timeout_seconds / 4),
            "broker_request_timeout": max(90.0, 2 * self.session_timeout_seconds),
            "topic_disable_leader": True,
            "topic_allow_declare": False,
        }

    def _token_provider(self) -> _TokenFile | None:
        return _TokenFile(self.sasl_token_file, self.sasl_extensions) if self.sasl_token_file else None

    def _tls_context(self) -> ssl.SSLContext | None:
        if not self._uses_tls:
            return None
        files = self.tls_ca_file, self.tls_cert_file, self.tls_key_file
        return tls_context("GATE_TLS", *files, self.tls_key_password)


class WorkerSettings(Settings):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 6066
    slow_monitors: bool = True
    batch_size: Annotated[int, Field(ge=1, le=100_000)] = 1_000
    transaction_timeout_seconds: Annotated[float, Field(ge=1, le=900)] = 30.0
    compression: Compression = "gzip"
    internal_compression: Compression = "zstd"
    peer_wait_seconds: Annotated[float, Field(ge=0, le=3600)] = 30.0
    accept_state_loss: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"


def _reveal(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()
