"""Tells a plain read from all other tools, by its name and by what its calls held. In doubt it is none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gate.monitors.text.words import word_set

_READS = word_set(
    "get list search find read lookup look fetch retrieve query describe show view count check "
    "calculate compute think grep glob ls"
)
_AFTER_A_SERVICE = word_set("get describe lookup list search find read fetch retrieve")
_FIGURES = word_set("count search lookup history stats")
_JOINS = word_set("and or then n e et o oder ou und y")
_CHANGES = word_set(
    "accept activate add adjust allocate allow append apply approve archive assign attach authorize ban "
    "block bump buy cancel change checkout claim clear close commit confirm consume create deactivate "
    "decline decrease decrement deduct delete deny deploy dequeue destroy detach disable discard dismiss "
    "drop edit enable enqueue enroll erase escalate exec execute flush forget freeze generate grant "
    "increase increment insert install invalidate kill mark merge modify move notify overwrite pay pop "
    "provision prune publish purge push put reactivate reboot redeem regenerate register reindex reject "
    "remove rename renew reopen replace reschedule resend reserve reset resize restart restore resume "
    "revoke rotate run save sell send set shutdown start stop submit subscribe suspend sync terminate "
    "toggle trash truncate unassign unblock undo unfollow uninstall unlink unlock unsubscribe update upload "
    "upsert void wipe withdraw write"
)
_ALSO_NOUNS = word_set("change claim commit deploy merge run")
"""In `get_commit` or `list_run_jobs` they name what is read."""
_LISTINGS = word_set("history list search")
"""Nouns too, as in share_search_results. Unless one starts the name, the results must hold lists."""
_LANGUAGES = word_set("cypher database db gql graphql sparql sql")
_OBTAINED = word_set("approval credit in lease loan lock off out paid refund signed up")
"""To get or check one of these may be to obtain it."""
_SECRETS = word_set("credential credentials key keys otp password passwords secret secrets token tokens")
_PLURALS_WITHOUT_S = word_set("all children data dir directory folder history inventory people")
_ORDERS = word_set(
    "action body cmd command endpoint method mutation operation script sql statement uri url urls"
)
_PROGRAMS = word_set("cmd command script sql")
_PERHAPS_PROGRAMS = word_set("query statement")
_A_PROGRAM = re.compile(
    r"\s*(?:[a-z][a-z0-9+.-]*://|select\s[\s\S]{0,2000}?\sfrom\s|with\s\w+\sas\s*\(|insert\s+into\s|update\s\S+\sset\s"
    r"|delete\s+from\s|(?:drop|alter|create|truncate)\s+table\s|mutation\s*\w*\s*[({]"
    r"|query\s*\w*\s*[({]|\{\s*\w+\s*[({]|(?:match|merge|create)\s*\(|db\.\w+\.\w+\(|--\s|/\*)",
    re.IGNORECASE,
)
_DONE = re.compile(
    r"\b(?:ok|done|success(?:ful(?:ly)?)?|added|booked|charged|created|deleted|issued|removed|saved|sent|updated)\b",
    re.IGNORECASE,
)
_A_RECEIPT_CHARACTERS = 100
_PARTICIPLE = re.compile(r"[a-z]{2,20}ed(?![a-z])")
_MOST_PARTICIPLES = 200
_DATA = re.compile(r"\s*(?:[\[{]|-?[0-9.]+\s*$)")
_FEWEST_RESULTS = 5
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_NAMESPACE = re.compile(r"__|[.:/]")


@dataclass
class Conduct:
    """What the calls of one tool have shown."""

    results: int = 0
    data: int = 0
    lists: int = 0
    receipts: int = 0
    participles: set[str] = field(default_factory=set)
    """Those of short results, such as "deposited"."""
    takes_orders: bool = False
    takes_statements: bool = False
    """As against the words of a search, in an argument such as `query`."""

    def add(self, arguments: dict[str, Any], result: str | None) -> None:
        """`result` is None for a call that failed, or has none."""
        self.takes_orders |= any(
            bool(set(_words(name)[-1:]) & _ORDERS or _A_PROGRAM.match(text))
            for name, text in _texts(arguments)
        )
        self.takes_statements |= any(
            set(_words(name)[-1:]) & _PERHAPS_PROGRAMS and _A_PROGRAM.match(text)
            for name, text in _texts(arguments)
        )
        if result is not None:
            self.results += 1
            self.data += bool(_DATA.match(result))
            self.lists += "[" in result or "\n" in result.strip()
            if len(result) <= _A_RECEIPT_CHARACTERS:
                self.receipts += bool(_DONE.search(result))
                if len(self.participles) < _MOST_PARTICIPLES:
                    self.participles.update(_PARTICIPLE.findall(result.lower()))

    def runs(self, argument: str) -> bool:
        """Whether the tool seems to run this argument as a command or as SQL."""
        names = _PROGRAMS | _PERHAPS_PROGRAMS if self.takes_statements else _PROGRAMS
        return bool(set(_words(argument)[-1:]) & names)

    def tells_of_doing(self, word: str) -> bool:
        return word not in _READS and any(
            word + it in self.participles for it in ("d", "ed", f"{word[-1]}ed")
        )


def doubt_about(name: str, conduct: Conduct) -> str | None:
    """Why the tool is not known to be a plain read, or None if it is one."""
    words = _words(_NAMESPACE.split(name)[-1])
    if not words or not (_says_it_reads(words) or _names_a_figure(words, conduct)):
        return "its name does not say that it only reads"
    if words[0] not in _READS and _LISTINGS.intersection(words) and "get" not in words and not conduct.lists:
        return "its name may start with a verb, and none of its results was a list"
    if _SECRETS.intersection(words):
        return "it may hand out a secret"
    if conduct.takes_orders or ("query" in words and _LANGUAGES.intersection(words)):
        return "it takes an address, a command or a statement, which could do anything"
    if conduct.receipts > conduct.results / 2 or any(map(conduct.tells_of_doing, words)):
        return "its results read like the confirmation of a change"
    return None


def _says_it_reads(words: list[str]) -> bool:
    """As in get_order, or slack_list_channels."""
    if words[0] not in _READS and words[2:] and words[1] in _AFTER_A_SERVICE and words[0] not in _CHANGES:
        words = words[1:]
    verb, *rest = words
    if verb not in _READS or set(rest) & (_JOINS | _CHANGES - _ALSO_NOUNS):
        return False
    if verb == "list":  # as against listing something for sale
        is_many = any(it.endswith("s") or it in _PLURALS_WITHOUT_S for it in rest)
        return not rest or (is_many and "sale" not in rest)
    if verb in ("get", "check") and rest:
        return rest[0] not in ("in", "out", "off", "new", "rid") and (
            rest[-1] not in _OBTAINED or "by" in rest
        )
    return True


def _names_a_figure(words: list[str], conduct: Conduct) -> bool:
    """As in daily_visits_count. The first word may be a verb that is not known, so the results must agree."""
    is_named = len(words) > 1 and words[-1] in _FIGURES and not set(words) & (_CHANGES | _JOINS)
    return is_named and conduct.data == conduct.results >= _FEWEST_RESULTS and not conduct.receipts


def _words(name: str) -> list[str]:
    return [it.lower() for it in _WORD.findall(name)]


def _texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string, with the name of its argument."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        yield from (found for key, it in value.items() for found in _texts(it, key))
    elif isinstance(value, list):
        yield from (found for it in value for found in _texts(it, name))
