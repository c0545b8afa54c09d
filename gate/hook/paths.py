"""The names under which rules see a path."""

import os
import re
import unicodedata


def absolute(path: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))


def names_of(path: str) -> list[str]:
    """As it is spelt, and where it leads. With `..` after a link, a program may take either way."""
    spelt = os.path.normpath(path)
    return list(dict.fromkeys([spelt, os.path.realpath(spelt), os.path.realpath(path)]))


def canonical(path: str) -> str:
    """A spelling that rules can match. What no resource may hold is written as `=` and its bytes in hex."""
    segments = []
    for segment in path.lstrip("/").split("/"):
        odd = r"[%*\\=\x00-\x1f\x7f]|^ |[. ]$"
        if not (segment.isascii() or (segment.isprintable() and unicodedata.is_normalized("NFKC", segment))):
            odd += r"|[^ -~]"
        segments.append(re.sub(odd, lambda it: "=" + it[0].encode(errors="surrogatepass").hex("="), segment))
    return "/" + ("/".join(segments) or "=2f")  # a resource has no empty segment, so the root has a name
