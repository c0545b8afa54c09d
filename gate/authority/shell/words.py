"""One word of a shell line, as far as it can be known without the shell's variables and files."""

import re
from typing import NamedTuple

from gate.policy.globs import Glob

_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_EXPANSION = re.compile(r"`|\$[\w{(\[@*#?$!-]")
_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')
_QUOTED = "\0"


class Word(NamedTuple):
    text: str
    is_exact: bool = True
    """Otherwise it stands for any number of words, in each of which `*` is any text."""

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    def may_be(self, pattern: str) -> bool:
        if self.is_exact:
            return Glob(pattern).matches(self.text)
        if "*" not in pattern:
            return Glob(self.text).matches(pattern)
        ours, theirs = self.text.split("*"), pattern.split("*")
        return (ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])) and (
            ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1])
        )


UNKNOWN = Word("*", is_exact=False)


def read_word(source: str) -> Word:
    text, bare, at = "", "", 0  # `bare` is as long as `text`, with all that was quoted masked
    while at < len(source):
        if not (piece := _PIECE.match(source, at)):
            return UNKNOWN
        single, double, escaped, plain = piece.groups()
        at = piece.end()
        if _EXPANSION.search(plain or _ESCAPE.sub(" ", double or "")) or escaped == "\n":
            return UNKNOWN
        if plain and (re.search(r"[()<>\s]", plain) or (plain[-1] == "$" and at < len(source))):
            return UNKNOWN
        if double and "\\\n" in double and "$" in double:
            return UNKNOWN
        part = plain or single or escaped or _ESCAPE.sub(lambda it: it[1] or "", double or "")
        text, bare = text + part, bare + (plain or _QUOTED * len(part))
    return _with_wildcards(text, bare)


def _with_wildcards(text: str, bare: str) -> Word:
    braced = bare.partition("{")[2].rpartition("}")[0]
    if "," in braced or ".." in braced or re.match(r"~[^/]", bare):
        return UNKNOWN
    if 0 <= (start := bare.find("[")) < (end := bare.rfind("]")):
        if "/" in text[start:end]:
            return UNKNOWN
        text, bare = (f"{it[:start]}*{it[end + 1 :]}" for it in (text, bare))
    if "*" not in bare and "?" not in bare:
        return Word(text)
    text = text.replace("?", "*")
    return (
        UNKNOWN if re.search(r"(?:^|/)\.\.?\*[*.]*(?:/|$)", text) else Word(text, False)
    )  # `.*` may be `..`
