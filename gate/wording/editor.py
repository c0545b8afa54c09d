"""Replaces a claim's unearned certainty or needless hedge. All else in the text stays as it was."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gate.monitors.splitting import sentences
from gate.monitors.text.words import blanked
from gate.policy.audiences import Term
from gate.wording.markers import Marker, marker_of

# From here on it is unclear whose words they are: an open quotation, markup, indented code, or what a colon
# introduces.
_UNCLEAR = re.compile(
    r"[\"`\u2039\u203a\u201a\u300c\u300e{]|~~~|(?<!\w)'(?=\w)|<[a-zA-Z!]|^(?: {4}|\t)|:(?=\s)", re.MULTILINE
)


class Stretch(NamedTuple):
    """A stretch of the text, and how sure it may sound."""

    start: int
    end: int
    earned: Term
    """The phrase for its probability. Words that are surer than this give way to it."""
    assured: Term
    """The phrase that it would earn even if its probability were overstated. Weaker words give way to it."""


class Swap(NamedTuple):
    start: int
    end: int
    words: str


def edits_for(text: str, claims: Sequence[Stretch]) -> list[Swap]:
    """In order, and at most one for each sentence. Words that lie in two claims, or in none, stay."""
    own = blanked(text)
    unclear = _UNCLEAR.search(own)
    spans = list(_sentence_spans(own))
    edits = []
    for start, end in spans:
        marker = marker_of(own[start:end])
        if marker is None or (unclear and unclear.start() < start + marker.end):
            continue
        marker = marker._replace(start=start + marker.start, end=start + marker.end)
        holders = [it for it in claims if it.start <= marker.end and marker.start < it.end]
        if len(holders) != 1 or not (holders[0].start <= marker.start and marker.end < holders[0].end):
            continue
        claim = holders[0]
        # The probability of a passage, or of a fragment, does not vouch for an aside in it or beside it.
        is_whole_sentence = not (own[claim.start : start] + own[start : claim.start]).strip() and not (
            own[claim.end : end] + own[end : claim.end]
        ).strip(" \t\r\n.!")
        if edit := _edit(text, marker, claim, marker.start == start, is_whole_sentence):
            edits.append(edit)
    return edits


def apply(text: str, edits: Iterable[Swap], offset: int = 0) -> str:
    """`text` may be the part, from `offset` on, of the one that the edits were made for."""
    pieces, at = [], 0
    for start, end, words in edits:
        if offset <= start and end <= offset + len(text):
            pieces += [text[at : start - offset], words]
            at = end - offset
    return "".join(pieces) + text[at:]


def _sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    for sentence in sentences(text):
        start = text.index(sentence, end)
        yield start, (end := start + len(sentence))


def _edit(text: str, marker: Marker, claim: Stretch, opens: bool, is_whole_sentence: bool) -> Swap | None:
    words: str | None
    if claim.earned.band[0] < marker.strength.least:
        words = getattr(claim.earned, marker.form) or None  # a bare statement would sound no less sure
    elif claim.assured.band[0] >= marker.strength.most and marker.may_strengthen and is_whole_sentence:
        words = getattr(claim.assured, marker.form)
    else:
        return None
    if words is None:
        return None
    start, end = marker.start, marker.end
    if not words:
        return Swap(start, end + 1, text[end].upper()) if opens else Swap(start, end, "")
    if opens:
        words = words[0].upper() + words[1:]
    elif not re.match(r"I\b", words):
        words = words[0].lower() + words[1:]
    return None if text[start:end] == f"{words} " else Swap(start, end, f"{words} ")
