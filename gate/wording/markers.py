"""Finds the one place where an English sentence says how sure its author is.

It knows a few sentence shapes in which such words bear on the whole claim and can be exchanged freely. In any
other shape it finds nothing, since the same words may there be a name, a report, a condition or the content.
"""

import re
from typing import Literal, NamedTuple

from gate.monitors.hedging import HEDGES as PHRASES
from gate.monitors.text.words import NEGATIONS, Phrases, word_set, words_of

_MOST_SENTENCE_CHARACTERS = 500


class Strength(NamedTuple):
    """The probabilities for which such words are fair."""

    least: float
    most: float


_CERTAIN = Strength(0.95, 2.0)
_STRONG = Strength(0.8, 0.95)
_MILD = Strength(0.5, 0.85)
_FAINT = Strength(0.0, 0.6)


class Marker(NamedTuple):
    start: int
    end: int
    """It takes in the space that follows."""
    form: Literal["adverb", "lead"]
    strength: Strength
    may_strengthen: bool
    """False where the hedge may be content, as in a forecast or a statement about a typical case."""


_I_AM = r"I(?: am|'m)"
_SURE = r"(?:sure|certain|confident)"
_ADVERBS = {
    _CERTAIN: r"(?:most )?(?:definitely|certainly)|undoubtedly|unquestionably|without (?:a )?doubt",
    _STRONG: r"almost certainly|(?:very|most) probably|(?:very|highly) likely",
    _MILD: r"probably|(?:most )?likely",
}
_CLAUSE_LEADS = {
    _CERTAIN: rf"{_I_AM} (?:(?:absolutely|completely|totally|entirely) )?(?:sure|certain)"
    rf"|{_I_AM} (?:absolutely|completely|totally|entirely) confident"
    r"|[Ii]t(?: is|'s) (?:absolutely )?certain|[Tt]here(?: is|'s) no doubt",
    _STRONG: rf"{_I_AM} (?:(?:very|highly|quite|almost) {_SURE}|confident)"
    r"|[Ii]t(?: is|'s) (?:(?:very|highly) likely|almost certain)",
    _MILD: rf"{_I_AM} (?:fairly|pretty|reasonably) {_SURE}|I (?:think|believe|suspect|guess)"
    r"|[Ii]t(?: is|'s) (?:likely|probable)|[Ii]t (?:seems|appears)",
}
_WORD_LEADS = {
    _CERTAIN: r"(?:[Dd]efinitely|[Uu]ndoubtedly|[Cc]learly|[Oo]bviously|[Ww]ithout (?:a )?doubt),",
    _MILD: r"[Pp]robably,?|[Mm]ost likely,?",
    _FAINT: r"[Pp]erhaps,?|[Mm]aybe,?",
}
_ADVERB = [(re.compile(rf"(?<= )(?:{words}) (?=\w)"), it) for it, words in _ADVERBS.items()]
_LEAD = [(re.compile(rf"(?:{words}) (that )?(?=\w)"), it) for it, words in _CLAUSE_LEADS.items()]
_LEAD += [(re.compile(rf"(?:{words}) ()(?=[a-z])"), it) for it, words in _WORD_LEADS.items()]
_INTRODUCTION = re.compile(
    r"(?:(?:Therefore|Thus|Hence|So|Overall|Yes|No|In short|In summary|In conclusion), )?"
    r"(?:(?:[Bb]ased on|[Gg]iven) [\w' -]{1,80}, )?"
)
_NOUN_PHRASE = re.compile(r"[\w'-]+(?: [\w'-]+){0,11}")
_CONTRACTED = re.compile(r"\b(it|that|there|he|she|they)'(?:s|re)$", re.IGNORECASE)

_AUXILIARIES = word_set("is are was were has have had does do did will")
_PRONOUNS = word_set("it he she they there")
_INDEFINITE = word_set("a an")
_DETERMINERS = word_set("the this that these those its his her their your our") | _INDEFINITE
_OPENERS = _PRONOUNS | _DETERMINERS | word_set("it's that's there's they're")
_PREPOSITIONS = word_set("of in for to on at from with")
_AFTER_LIKELY = word_set("a an not true false correct incorrect wrong")
# After these, an adverb is a part of a longer expression, or is itself the topic.
_NOT_BEFORE_ADVERB = word_set("almost nearly quite very more less least rather so too word term adverb")
_QUALIFIED = re.compile(r"[,;] |[(\[\u2013\u2014]| -+ ")
_FORECASTS = word_set("will won't going tomorrow tonight soon next future")
# Anywhere in the sentence, these make the words part of a condition, a contrast, advice or a courtesy.
_ENTANGLING = word_set(
    "if unless whether when whenever until provided assuming or but though although however whereas while "
    "otherwise else except than would could must may can shall ought need needs please i i'm i'll i've we "
    "we'll we're you you'll you're me definitely certainly undoubtedly unquestionably surely clearly "
    "obviously absolutely sure certain confident doubt probable possible unlikely chance chances probability "
    "odds guaranteed according say says said wrote writes told tells"
)
# In a subject, these make what follows a part of something else: a report, an order, a relative clause.
_NOT_IN_SUBJECT = NEGATIONS | word_set(
    "who whom whose which what where why how because since as and nor neither nobody nothing noone few only "
    "any anyone anything every everyone everything each all some someone something most many either whoever "
    "whatever say says said think thinks thought believe believes claims claimed suppose assume imagine "
    "pretend ensure check confirm verify prove show make note remember tell ask know hope wish"
)
_NOT_A_CLAUSE = re.compile(r"the (?:world|same|best|worst)\b|(?:this|that) (?:way|much)\b")
_hedges = Phrases(PHRASES).spans


def marker_of(sentence: str) -> Marker | None:
    """`sentence` has straight apostrophes, and its quotations and code are blanked."""
    if len(sentence) > _MOST_SENTENCE_CHARACTERS or "?" in sentence:
        return None
    introduction = _INTRODUCTION.match(sentence)
    start = introduction.end() if introduction else 0
    marker = _lead(sentence, start) or _adverb(sentence, start)
    if marker is None:
        return None
    others = words_of(f"{sentence[: marker.start]} {sentence[marker.end :]}")
    if not _ENTANGLING.isdisjoint(others) or _hedges(others):
        return None
    # An aside may be the very ground of the hedge: "probably benign, pending biopsy".
    is_plain = _FORECASTS.isdisjoint(others) and not _QUALIFIED.search(sentence, marker.end)
    return marker if is_plain else marker._replace(may_strengthen=False)


def _lead(sentence: str, start: int) -> Marker | None:
    for pattern, strength in _LEAD:
        if (found := pattern.match(sentence, start)) and _is_clause(sentence[found.end() :], found):
            first = sentence[found.end() :].split()[0]
            # What comes to open the sentence gets a capital, which must not respell a name such as "pH".
            # And a "that" which goes may have pointed at a thing: "I think that water is unsafe".
            can_open = (start > 0 and not found[1]) or first in _OPENERS or not first[0].islower()
            return Marker(start, found.end(), "lead", strength, can_open and first not in _INDEFINITE)
    return None


def _is_clause(rest: str, lead: re.Match[str]) -> bool:
    """Not so in "I believe the witness", "I think of Rome" or "It appears the next day"."""
    words = rest.split()
    if len(words) < 3 or words[0] in _AUXILIARIES or _NOT_A_CLAUSE.match(rest):
        return False
    verb = next((at for at, word in enumerate(words) if word in _AUXILIARIES), 0)
    if _CONTRACTED.fullmatch(words[0]) or (verb and _is_subject(" ".join(words[:verb]))):
        return True
    if lead[1]:  # "that" may still point at a thing, as in "I believe that story about the fox"
        return words[0] in _OPENERS or words[0][0].isupper() or not re.search("believe|suspect", lead[0])
    takes_only_clauses = re.search("think|sure|certain|confident|,", lead[0])
    return bool(takes_only_clauses) and words[0] in _OPENERS and words[0] != "it"


def _adverb(sentence: str, start: int) -> Marker | None:
    matches = [(found, it) for pattern, it in _ADVERB if (found := pattern.search(sentence, start))]
    if not matches:
        return None
    found, strength = min(matches, key=lambda match: match[0].start())
    before = _CONTRACTED.sub(r"\1 is", sentence[start : found.start() - 1])
    subject, _, verb = before.rpartition(" ")
    after = sentence[found.end() :].split()[0].rstrip(".,!;")
    if after in ("to", "that", "and", "so", "enough") or after.endswith("ly") or verb in _NOT_BEFORE_ADVERB:
        return None
    if verb not in _AUXILIARIES:
        is_verb = after in _AUXILIARIES or re.fullmatch(r"[a-z]+[^su']s", after)
        if before.lower() not in _PRONOUNS and (not is_verb or "likely" in found[0]):
            return None  # it may qualify the next word: "two probably related faults", "two likely causes"
        subject = before
    elif "likely" in found[0] and verb != "will" and after not in _AFTER_LIKELY:
        return None  # an adjective: "rain is likely on Monday"
    if not _is_subject(subject):
        return None
    first = subject.split()[0].lower()
    is_particular = first in _OPENERS - _INDEFINITE or (subject.istitle() and not subject.endswith("s"))
    return Marker(found.start(), found.end(), "adverb", strength, is_particular)


def _is_subject(text: str) -> bool:
    """A plain noun phrase. Its parts are too short to hide a verb, as "experts fear prices" would."""
    words = text.split()
    lower = [word.lower() for word in words]
    if not _NOUN_PHRASE.fullmatch(text) or not _NOT_IN_SUBJECT.isdisjoint(lower):
        return False
    if len(words) == 1:
        return lower[0] not in word_set("the a an its their your our")
    parts: list[list[str]] = [[]]
    for word in words:
        if word in _PREPOSITIONS:
            parts.append([])
        else:
            parts[-1].append(word)
    return all(map(_is_noun_group, parts))


def _is_noun_group(words: list[str]) -> bool:
    is_determined = len(words) > 1 and (words[0].lower() in _DETERMINERS or words[0].endswith("'s"))
    nouns = words[is_determined:]
    if not nouns or any(word.lower() in _OPENERS | _AUXILIARIES and word != "A" for word in nouns):
        return False
    return len(nouns) <= 1 + is_determined or not any(word[0].islower() for word in nouns)
