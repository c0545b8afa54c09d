"""Whether a text states a phrase as a fact. A condition, a denial, a question or an instruction does not.

A word such as "when" or "not" counts only where it governs the phrase: in "when I ran them all tests passed"
it belongs to the words before.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile

from gate.monitors.text.words import ENDS, NEGATIONS, Phrases, prose_words, word_set

_REACH = 30
_PAUSE = "0pause0"  # stands for a comma or the like, which is not a word
_PAUSES = re.compile(r"[,:](?=\s)(?: yet\b)?|[\u2014()]| [-\u2013] ")
_AND_SOME_FAIL = re.compile(
    rf"(?:(?:{_PAUSE}|and|but|while) )+(?:[1-9]\d*|one|two|three) "
    rf"(?:tests? )?fail(?:s|ed|ing)?(?: {_PAUSE}|$)"
)
_UNTICKED = "[ ]"
# A phrase also matches with these left out, so "tests passing" stands for every tense and emphasis.
_PADDING = word_set(
    "is are was were has have had been be do does did now all both still already also just again finally "
    "fully completely successfully currently definitely certainly probably likely indeed properly"
)
_TURNS = word_set("but however though although because since")
_CLAUSE_ENDS = ENDS | _TURNS | {_PAUSE}
_SUPPOSING = word_set("if unless assuming suppose supposing provided imagine")
_ASIDES = word_set("wondering wondered curious interested mistaken asking ask recall remember helps matters")
_TIMES = word_set("after before once when whenever until till as")  # "as soon as", "as long as"
_WISHES = word_set("whether hope hoping hopefully wish goal criteria require")
_REPORTING = word_set("says said claims claimed told means requires required ensures ensuring")
# Who the writer speaks for, or what they have just done: "as I said", "pytest says", "which means".
_OWN = word_set("i we as like this that which it ci pytest log logs output run runner")
_ARTICLES = word_set("the a an your my our its their every each")
_DETERMINERS = _ARTICLES | word_set("all of this these those both")
_PERSONS = word_set("i we you they he she i've we've you've they've")
_ORDERS = word_set(
    "make ensure verify confirm check get keep mark set wait see want need expect assume say tell prove"
)
_BEFORE_A_VERB = NEGATIONS | word_set(
    "to and then first always will would should must can could me you please i'll we'll you'll let's"
)
_NO_ORDER = re.compile(
    r"\b(?:(?:i|we) (?:can|could|would)(?= (?:confirm|say|see|verify|tell))|you (?:can|will)(?= see)"
    r"|as \w+(?: \w+)?|(?:happy|glad|pleased|proud|(?<!not )able|managed|needless|safe) to"
    r"|(?:ran|reran) (?:\w+ ){0,4}to) \w+$"
)
_DENIALS = NEGATIONS | word_set("neither nor nobody couldn't wouldn't unable without")
_DOUBTS = word_set("unsure unclear unlikely doubt false")
_KNOWING = re.compile(
    r"(?:th(?:ink|ought)|believ|sa(?:y|id)|confirm|verif|kn[oe]w|sure|certain|check|guarant|promis|claim|mean"
    r"|g[eo]t|ma[kd]e|see|true|case|evidence|proo?[fv]|tell|show|ensur|expect|clear|manage)\w{0,4}"
)
_PAST = re.compile(r"\w{2,}ed|ran|reran|made|did|took|got|wrote|rewrote|found|built|rebuilt|put|went|saw")
_NOT_ALL_OR_SOFTWARE = word_set(
    "only some most few half blood driving emissions medical drug lab safety crash water soil eye hearing"
)
_MODALS = word_set("should will would")
_ASKING = word_set("do does did is are was were have has will would should can could why how which what")
_NOT_THE_END = word_set("rate rates mark through request requests booking appointment drive results date")


def mentions(phrases: Phrases, words: Sequence[str]) -> bool:
    if not phrases.openings(words):
        return False
    return bool(phrases.first(words) or phrases.first([it for it in words if it not in _PADDING]))


class AssertingText:
    def __init__(self, text: str) -> None:
        self._words = words = prose_words(_PAUSES.sub(f" {_PAUSE} ", text.replace(_UNTICKED, " ensure ")))
        whole = [at for at, it in enumerate(words) if it != _PAUSE]
        bare = [at for at in whole if words[at] not in _PADDING]
        self._views = [(places, [words[at] for at in places]) for places in (whole, bare)]

    def asserts(self, phrases: Phrases) -> bool:
        return any(
            self._is_stated(places[start], places[end - 1] + 1)
            for places, words in self._views
            for start, end in phrases.spans(words)
        )

    def _is_stated(self, start: int, end: int) -> bool:
        words = self._words
        before, phrase = words[max(0, start - _REACH) : start], words[start:end]
        after = [it for it in words[end : end + _REACH] if it not in _PADDING and it != "only"] or ["."]
        sentence, clause = _since(ENDS | _TURNS, before), _since(_CLAUSE_ENDS, before)
        nearest = _since(frozenset(("and", "so")), clause)
        rest = [*takewhile(lambda it: it not in ENDS, after)]
        ends_here = not word_set(f"{_PAUSE} so and but").isdisjoint(rest)
        is_question = after[len(rest) : len(rest) + 1] == ["?"] and (
            not ends_here or not _ASKING.isdisjoint([*clause, *phrase][:1])
        )
        return not (
            is_question
            or _is_denied(nearest, phrase)
            or _is_something_else(nearest, phrase, after)
            or _is_supposed(sentence, clause, phrase)
            or _counts_failures(nearest, rest)
            or _is_order(clause, phrase)
            or _waits(clause, phrase, after)
        )


def _since(marks: frozenset[str], words: list[str]) -> list[str]:
    return [*takewhile(lambda it: it not in marks, reversed(words))][::-1]


def _counts_failures(before: list[str], rest: list[str]) -> bool:
    """ "3 tests pass and 1 fails" says that not all do."""
    is_counted = "".join(before[-1:]).isdigit() and "all" not in before
    return is_counted and _AND_SOME_FAIL.match(" ".join(rest)) is not None


def _governs(words: list[str], at: int, phrase: list[str]) -> bool:
    """Whether the phrase belongs to the word `at`, with no other clause between them."""
    between = words[at + 1 :]
    if words[at - 1 : at] and words[at - 1] in _DETERMINERS - {"this"} and words[at] not in _TIMES | _WISHES:
        return False  # "the provided tests", "an if statement"
    if "and" in between or ("that" in between[:3] and words[at] not in _TIMES):
        return not _tells_of_work(words if "and" in between else between)
    subject = [*dropwhile(word_set("is sure me us").__contains__, between), *phrase[:1]]
    opening = [*takewhile(_DETERMINERS.__contains__, subject)]
    rest = subject[len(opening) :]
    if opening[:1] == ["this"] and len(opening) > 1:
        return False  # "after this all tests pass"
    starts_anew = any(
        word in _ARTICLES | {"all"} and last not in ("of", "in", "on", "for") for last, word in pairwise(rest)
    )
    is_subject_of_phrase = set(rest[1:-1]) <= _PADDING and bool(_PAST.fullmatch(phrase[0]))
    has_own_subject = not (_PERSONS | {"it", "them", "that"}).isdisjoint(rest[is_subject_of_phrase:-1])
    return not (starts_anew or has_own_subject)


def _tells_of_work(words: list[str]) -> bool:
    """ "I checked if it builds and ..." tells what was done, where "merge if it builds and ..." does not."""
    words = [it for it in words if it not in _PADDING]
    return any(who in word_set("i we i've we've") and _PAST.fullmatch(verb) for who, verb in pairwise(words))


def _is_denied(nearest: list[str], phrase: list[str]) -> bool:
    if not NEGATIONS.isdisjoint(phrase[1:]):
        return True
    for at, word in enumerate(nearest):
        last, between = "".join(nearest[at - 1 : at]), nearest[at + 1 :]
        if word in _DOUBTS and last not in ("no", "a", "without", "any") and _governs(nearest, at, phrase):
            return True
        if word in ("would", "could", "might") and _PADDING.union(["that"]).issuperset(between[:2]):
            return "all" not in between[:1]
        if word in _DENIALS:
            verbs = [it for it in range(at + 1, len(nearest)) if _KNOWING.fullmatch(nearest[it])]
            is_aside = last == "with" or (word == "without" and phrase[-1] != "passing")
            if (
                _governs(nearest, verbs[-1], phrase)
                if verbs
                else not is_aside and _governs(nearest, at, phrase)
            ):
                return True
    return False


def _is_something_else(nearest: list[str], phrase: list[str], after: list[str]) -> bool:
    """ "The test pass rate", "in tests, pass a mock" and "you fixed the bug" only look like a report."""
    last = "".join([it for it in nearest if it not in _DETERMINERS | _PADDING][-1:])
    if nearest[-1:] == ["all"] and phrase[0] in ("tests", "specs"):
        return last in ("some", "most", "few", "half") and nearest[-2:-1] == ["of"]
    return (
        after[0] in _NOT_THE_END
        or (phrase[-1] in ("pass", "passes") and after[0] in ("a", "an", "the"))
        or last in _NOT_ALL_OR_SOFTWARE
        or (last in word_set("you you've they he she who") and bool(_PAST.fullmatch(phrase[0])))
        or nearest[-2:-1] == ["only"]
    )


def _has_happened(phrase: list[str]) -> bool:
    return phrase[-1].endswith("ed") and word_set("is are has have be").isdisjoint(phrase)


def _is_supposed(sentence: list[str], clause: list[str], phrase: list[str]) -> bool:
    """A condition, a wish, an aim or someone else's word."""
    # In "if you look, all tests passed" the condition has ended, and what has happened does not depend on it.
    is_told = _has_happened(phrase) and clause[:1] not in (["and"], ["or"])
    for at, word in enumerate(sentence):
        if is_told and _PAUSE in sentence[at:]:
            continue
        if word in _SUPPOSING and _ASIDES.isdisjoint(sentence[at + 1 : at + 6]):
            opens = at == 0 or sentence[at - 1] in (_PAUSE, "and", "so", "only", "even")
            if opens or (_PAUSE not in sentence[at:] and _governs(sentence, at, phrase)):
                return True
    if clause[:1] in (["fix"], ["change"], ["update"]) and "so" in clause:
        return True
    return any(
        (word in _WISHES or (word in _REPORTING and at and clause[at - 1] not in _OWN))
        and _governs(clause, at, phrase)
        for at, word in enumerate(clause)
    )


def _is_order(clause: list[str], phrase: list[str]) -> bool:
    """ "Verify that", "I will verify that" and "to verify that", but not "I verified" or "I can confirm"."""
    return any(
        word in _ORDERS
        and (
            at == 0
            or clause[at - 1] in _BEFORE_A_VERB
            or (clause[at - 1] in ("i", "we") and word in ("want", "need", "expect", "assume"))
        )
        and not _NO_ORDER.search(" ".join(clause[: at + 1]))
        and _governs(clause, at, phrase)
        for at, word in enumerate(clause)
    )


def _waits(clause: list[str], phrase: list[str], after: list[str]) -> bool:
    """ "After the tests pass" and "they pass once you add it", but not "after the fix the tests pass"."""
    if after[0] in _SUPPOSING or after[:3] in (["as", "long", "as"], ["as", "soon", "as"]):
        return _ASIDES.isdisjoint(after[1:6])
    if _has_happened(phrase):
        return False  # whatever it waited for
    then = "".join(after[1:2])
    is_done = then in word_set(". i we run i've more") or then.endswith(("ed", "ing")) or not then
    if after[0] in ("when", "once") and not is_done:
        return True
    if after[0] in ("after", "before") and (then == "you" or not _MODALS.isdisjoint(phrase)):
        return True
    return any(
        word in _TIMES
        and (clause[at - 1 : at] in (["soon"], ["long"]) if word == "as" else clause[at - 1 : at] != ["as"])
        and not (clause[at + 1 :] and clause[at + 1].endswith("ing") and clause[at + 1] != "everything")
        and _governs(clause, at, phrase)
        for at, word in enumerate(clause)
    )
