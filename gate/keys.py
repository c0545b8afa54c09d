"""Private key files: unencrypted PKCS #8 in PEM, as OpenSSL writes them, readable by their owner alone."""

import errno
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_MOST_BYTES = 16_384


def create_key(path: Path) -> Ed25519PrivateKey:
    """Raises FileExistsError rather than replace a key."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(pem)
    return key


def read_key(path: Path | str) -> Ed25519PrivateKey:
    """Raises OSError, naming the file, if it cannot be read or holds no such key."""
    with Path(path).open("rb") as file:
        pem = file.read(_MOST_BYTES)
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        cause = "is not an unencrypted Ed25519 private key in PEM; `gate keys new` makes one"
        raise OSError(errno.EINVAL, cause, str(path))
    return key
