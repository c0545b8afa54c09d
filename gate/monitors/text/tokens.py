"""The ids, words and figures of a text, and a quick way to ask a long text for a few of them.

`tokens_in` is the definition. No token holds a space or a quotation mark, so `TokenSearch` can look for a
token's characters, and apply the definition only to the piece around each hit.
"""

import re
from bisect import bisect_right
from itertools import accumulate

from gate.monitors.text.words import plain

TOKEN = re.compile(r"\w++(?:[-.@+:/]++\w++)*+")
PART = re.compile(r"[^\W_]++")
DATE = re.compile(r"\d{4}-(\d\d)-(\d\d)(?![\d-])")

_ASCII_TOKEN = re.compile(TOKEN.pattern, re.ASCII)  # some scripts put no space around an id
_FIGURE = re.compile(r"\d{1,3}(?:,\d{3})++(?:\.\d++)?|\d++(?:\.\d++)?")
_THOUSANDS = re.compile(r"(\d{4,})(\.\d+)?")
_PIECE_END = re.compile(r'[^ "]*+')
_MOST_CHARACTERS = 200
# What each step costs, in characters that could have been cut into tokens instead.
_HIT_COST, _PIECE_COST, _SCANNED_FOR_ONE = 4, 40, 200


def folded(text: str) -> str:
    """In JSON, "\\\\nK7" is K7 after a line break, so a text with a backslash is given both ways."""
    text = plain(text).casefold()
    return text + " " + re.sub(r"\\[nrt]", " ", text) if "\\" in text else text


def plain_number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").lstrip("+-").partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


def tokens_in(text: str) -> set[str]:
    """`text` is folded."""
    tokens = {
        *TOKEN.findall(text),
        *PART.findall(text),
        *_ASCII_TOKEN.findall("" if text.isascii() else text),
    }
    for token in [it for it in tokens if not it.isalnum()]:
        tokens.update(re.split("[:/]+", token), token.split("."), [token[:10]] if DATE.match(token) else ())
    return tokens.union(map(plain_number, _FIGURE.findall(text))) - {""}


class TokenSearch:
    """Once searching has cost as much as cutting all the texts into tokens, it does that, to stay linear."""

    def __init__(self, texts: list[str], first: "TokenSearch | None" = None) -> None:
        """`first` is the search of one text that comes before these."""
        self._first, self._texts, self._joined = first, texts, " ".join(texts)
        self._ends = [*accumulate([len(it) + 1 for it in texts])]
        self._allowance = len(self._joined)
        self._index: dict[str, int] | None = None

    def first_with(self, token: str) -> int | None:
        """The position of the first text that has it."""
        if self._first is None:
            return self._among_own(token)
        if self._first._among_own(token) is not None:
            return 0
        return None if (at := self._among_own(token)) is None else at + 1

    def _among_own(self, token: str) -> int | None:
        if self._allowance < 0 or len(token) > _MOST_CHARACTERS:
            if self._index is None:
                texts = reversed([*enumerate(self._texts)])
                self._index = {it: at for at, text in texts for it in tokens_in(text)}
            return self._index.get(token)
        place = self._find(token, token) if token else None
        if token[:4].isdecimal() and (number := _THOUSANDS.fullmatch(token)):
            grouped = re.sub(r"\B(?=(?:\d{3})+$)", ",", number[1]) + (number[2] or "")
            if (other := self._find(grouped, token)) is not None:
                place = other if place is None else min(place, other)
        return place and bisect_right(self._ends, place)

    def _find(self, spelling: str, token: str) -> int | None:
        text, is_word, end = self._joined, token.isalnum() and spelling == token, 0
        self._allowance -= len(text) // _SCANNED_FOR_ONE + len(self._texts)
        while (start := text.find(spelling, end)) >= 0:
            self._allowance -= _HIT_COST
            before, after = text[start - 1 : start], text[start + len(spelling) : start + len(spelling) + 1]
            if is_word and not (before.isalnum() or after.isalnum()):
                return start
            if _joins(before, token[0]) or _joins(after, token[-1]):
                end = start + 1
                continue
            first = text.rfind(" ", 0, start) + 1
            first = text.rfind('"', first, start) + 1 or first
            end = max(_PIECE_END.match(text, start).end(), start + 1)  # type: ignore[union-attr]
            self._allowance -= _PIECE_COST + end - first
            if token in tokens_in(text[first:end]):
                return start
        return None


def _joins(neighbour: str, edge: str) -> bool:
    """Only a figure can start or end inside a run of ASCII letters and digits."""
    return neighbour.isascii() and neighbour.isalnum() and not edge.isdecimal()
