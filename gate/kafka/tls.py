"""A TLS client's context, from the files that a group of variables names."""

import ssl
from pathlib import Path

from pydantic import SecretStr

from gate.kafka.errors import StreamError


def tls_context(
    group: str,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    password: SecretStr | None,
) -> ssl.SSLContext:
    """`group` is how the variables' names begin, for the messages."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise StreamError(f"cannot read {group}_CA_FILE as PEM certificates: {error}") from None
    if cert_file:
        try:
            # An empty password, as None would make OpenSSL prompt for one.
            context.load_cert_chain(cert_file, key_file, password.get_secret_value() if password else "")
        except OSError as error:
            raise StreamError(
                f"cannot use {group}_CERT_FILE; check that it is PEM, that {group}_KEY_FILE is its key, "
                f"and {group}_KEY_PASSWORD: {error}"
            ) from None
    return context
