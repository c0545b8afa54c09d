"""Reads the policy file, which the core cannot do for itself."""

from os import PathLike
from pathlib import Path

from gate.policy.document import MOST_BYTES
from gate.policy.load import Edition, PolicyError, parse_policy


def read_policy(path: str | PathLike[str]) -> Edition:
    try:
        with Path(path).open("rb") as file:
            text = file.read(MOST_BYTES + 1)  # one more, so that the parser sees it is too long
    except OSError as error:
        raise PolicyError(f"{path}: cannot read the policy: {error.strerror}") from error
    return parse_policy(text, str(path))
