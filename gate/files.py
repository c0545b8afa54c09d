"""Reads the policy file, which the core cannot do for itself."""

from os import PathLike
from pathlib import Path

from gate.policy.load import Edition, PolicyError, parse_policy


def read_policy(path: str | PathLike[str]) -> Edition:
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise PolicyError(f"{path}: cannot read the policy: {error.strerror}") from error
    return parse_policy(text, str(path))
