"""Where a user's file becomes text, in whichever form of Unicode it was saved."""

import io
import json
from collections.abc import Iterator
from typing import Any

_MARK_BYTES = 4


def text_of(data: bytes) -> str:
    """UTF-8, 16 or 32, as a code page can only be guessed. Raises UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data))


def utf8_lines(stream: "io.BufferedReader[Any]", most: int = -1) -> Iterator[bytes]:
    """Each line as it arrives. Damage to UTF-8 stays within its line; to UTF-16, it raises UnicodeError.

    Only the first bytes count, since a pipe cannot be read ahead.
    """
    encoding = json.detect_encoding(stream.peek(_MARK_BYTES)[:_MARK_BYTES])
    if encoding.startswith("utf-8"):
        return iter(lambda: stream.readline(most), b"")
    text = io.TextIOWrapper(stream, encoding)
    return iter(lambda: text.readline(most).encode(), b"")
