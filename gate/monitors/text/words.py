"""Words and phrases. Matching is on words, not by regex, so no policy can make it slower than linear."""

import re
from collections.abc import Iterable, Sequence

from gate.messages.unicode import normalized


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ENDS = frozenset(".?")
STOPWORDS = word_set(
    "a an and are as at be been but by can do does for from had has have he her his i if in into is it its "
    "me my of on or our she so than that the their them then there these they this to us was we were which "
    "will with would you your"
)

NEGATIONS = word_set(
    "not no never none cannot can't don't doesn't didn't won't isn't aren't wasn't weren't haven't hasn't"
)

_GAP_WORDS = 4
_APOSTROPHES = "\u2019\u2018\u02bc\u2032\u00b4\uff07"
_PLAIN = str.maketrans(
    dict.fromkeys(_APOSTROPHES, "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff", None)  # invisible, and would split a word
    | dict.fromkeys("\ufdfa\ufdfb", "\ufdf2")  # ligatures that would unfold to whole phrases
    | {"\u2212": "-", "\u3002": "."}
)
_UNUSUAL = re.compile(f"[{''.join(map(chr, _PLAIN))}]")  # `translate` is slow on all the others
_SAME_LENGTH = {code: it for code, it in _PLAIN.items() if it is not None}
_FILLER = "\ufffc"  # neither a letter, a space nor punctuation
_BACKTICK_APOSTROPHE = re.compile(r"(?<=[a-zA-Z])`(?=(?:m|s|t|d|ve|ll|re)\b)")
_MARKED = re.compile(r"[`\"'>~]")
# Each alternative stops at the next mark of its own kind, so the scan stays linear.
_QUOTED = re.compile(
    r"```.*?```|~~~.*?~~~|`[^`\n]+`|(?<!\d)\"[^\"\n]*\"|^[ ]{0,3}>[^\n]*"
    r"|(?<![\w'])'(?=\w)(?:[^'\n]|(?<=\w)'(?=\w)){1,200}'(?!\w)",
    re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(r"[a-z]++(?= )|[^\W_]+(?:['._][^\W_]+)*|[.?]")
_RUNS = bytes(it if bytes([it]).isalnum() else 32 for it in range(256)).lower()
_HARD_BREAK = re.compile(r"[!;]|\n(?=[ \t]{0,8}[-*#\n\dA-Z])")


def plain(text: str) -> str:
    """One spelling for apostrophes, quotation marks and wide letters."""
    return text if text.isascii() else normalized(_UNUSUAL.sub(lambda it: it[0].translate(_PLAIN), text))


def unquoted(text: str) -> str:
    """The author's own words: quotations and code are left out."""
    text = plain(text)
    if not _MARKED.search(text):
        return text
    return _QUOTED.sub(" ", _BACKTICK_APOSTROPHE.sub("'", text))


def blanked(text: str) -> str:
    """As `unquoted`, but each character keeps its place: quotations and code turn into a filler."""
    text = text.translate(_SAME_LENGTH)
    return _QUOTED.sub(lambda quoted: _FILLER * len(quoted[0]), text)


def words_of(text: str) -> list[str]:
    return _TOKEN.findall(_HARD_BREAK.sub(" . ", plain(text)).lower())


def prose_words(text: str) -> list[str]:
    if text.isascii() and text.isalnum():
        return [text.lower()]
    return _TOKEN.findall(_HARD_BREAK.sub(" . ", unquoted(text)).lower())


def _runs(text: str) -> list[bytes]:
    """Of ASCII letters and digits, in lower case."""
    return text.encode(errors="replace").translate(_RUNS).split()


Slots = tuple[frozenset[str] | None, ...]  # None is a gap


def _slots(phrase: str) -> Slots:
    slots: list[frozenset[str] | None] = []
    for part in phrase.split():
        if part == "...":
            slots.append(None)
        elif "|" in part:
            slots.append(frozenset(" ".join(words_of(word)) for word in part.split("|")))
        else:
            slots += [frozenset([word]) for word in words_of(part) if word not in ENDS]
    return tuple(slots)


def _end_of(slots: Slots, words: Sequence[str], at: int) -> int:
    """Where a match that starts at `at` ends, or 0."""
    for index, slot in enumerate(slots):
        if slot is None:
            rest = slots[index + 1 :]
            for start in range(at, min(at + _GAP_WORDS + 1, len(words))):
                if words[start] in ENDS:
                    break
                if end := _end_of(rest, words, start):
                    return end
            return 0
        if at >= len(words) or words[at] not in slot:
            return 0
        at += 1
    return at


class Phrases:
    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_first: dict[str, list[Slots]] = {}
        for slots in filter(None, map(_slots, phrases)):
            for word in sorted(slots[0] or ()):
                self._by_first.setdefault(word, []).append(slots)
        self._firsts = frozenset(self._by_first)
        self._lasts = {
            word: frozenset(last for slots in phrases for last in slots[-1] or ())
            for word, phrases in self._by_first.items()
        }
        self._last_runs: dict[bytes, set[bytes]] = {}
        for word, lasts in self._lasts.items():
            for first in _runs(word)[:1]:
                self._last_runs.setdefault(first, set()).update(run for it in lasts for run in _runs(it)[:1])

    def may_occur_in(self, text: str) -> bool:
        """False only if none does. It costs a third of cutting the text into words."""
        if not (text := plain(text)).isascii():
            return True
        runs = _runs(text)
        return any(not self._last_runs[it].isdisjoint(runs) for it in self._last_runs.keys() & runs)

    def openings(self, words: Sequence[str]) -> list[str]:
        """What may begin a match. Most texts have a phrase's first, such as "I", and lack its last."""
        return [it for it in self._firsts.intersection(words) if not self._lasts[it].isdisjoint(words)]

    def spans(self, words: Sequence[str]) -> list[tuple[int, int]]:
        """The matches from left to right, none overlapping."""
        if not (firsts := set(self.openings(words))):
            return []
        spans, end = [], 0
        for start in [at for at, word in enumerate(words) if word in firsts]:
            for slots in self._by_first[words[start]] if start >= end else ():
                if found := _end_of(slots, words, start):
                    spans.append((start, end := found))
                    break
        return spans

    def first(self, words: Sequence[str]) -> str | None:
        if self._firsts.isdisjoint(words) or not (spans := self.spans(words)):
            return None
        return " ".join(words[slice(*spans[0])])
