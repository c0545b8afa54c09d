"""Where each of an action's arguments came from: the user, a field of a result, its prose, or nowhere."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from math import log2
from typing import Any

from msgspec import Struct

from gate.learning.features import Signal
from gate.messages.content import Action, Turn
from gate.messages.jsontext import encode, read_trusted
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.text.tokens import DATE, PART, TOKEN, TokenSearch, folded, plain_number
from gate.monitors.text.words import STOPWORDS, plain
from gate.policy.rules import ActionRule

ORIGINS = ("user", "field", "prose", "nowhere")
SORTS = ("id", "address", "date", "number", "word")

_MOST_NAMED = 5
_MOST_WORDS = 6  # a longer value is text, which is judged by its share of new words
_MOST_FIELD_SEARCHES = 64
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_STANDARD = re.compile(r"(?:UTF|SHA|ISO|AES|RSA|GPT|HS|RS|ES|BASE|RFC|FY)-?[\d-]+")
_ERROR = re.compile(
    r'(?i)\s*+(?:(?:\w{0,40}error|exception):|\{\s*+"error"\s*+:\s*+["{][^"}])'
)  # OpenAI has no flag
_NAMED_ADDRESS = re.compile(r"[^<>,;]*+<([^<>]++)>")
_EMAIL = re.compile(r"[\w.+-]++@[\w-]++(?:\.[\w-]++)++")
_NUMBER = re.compile(r"[-+]?\d{1,30}(?:\.\d{1,30})?")
# How a field may read where the JSON spells it otherwise: null, 1E2.
_SCALAR = re.compile(r"[-\d][-+.e\d]*+|true|false")
_RESPELT = re.compile(r"none|-?\d++[.e][-+e\d]++|-?\d{16,}")
_CODE = re.compile(r"(?=.*\d)#?[\w-]++")
_NAMES_AN_ID = re.compile(r"(?:(?i:(?<![^_\W])(?:uu)?ids?)|(?<=[a-z])I[dD]s?)(?:\[\d+\])*$")
_SURE_CODE = re.compile(r"(?=.*[A-Z])[A-Z\d-]{5,}|[A-Za-z]{2,}[-_]\d{3,}|0\d{3,}|[\da-f-]{32,36}")


class Origin(Struct):
    argument: str
    value: str
    sort: str
    origin: str
    turn: int | None
    """The first turn of that origin that has it."""


class _Sources:
    """Looks values up in a conversation. A result is parsed only if the value may be in it."""

    def __init__(self, conversation: list[Turn], evidence: str = "") -> None:
        self._conversation, self._evidence = conversation, evidence
        self._requests = [at for at, it in enumerate(conversation) if it.role in ("system", "user")]
        # The first is mostly a long system prompt that every thread shares, so its search is kept.
        first = conversation[self._requests[0]].notes[_search] if self._requests else None
        self._user = TokenSearch([conversation[at].notes[folded] for at in self._requests[1:]], first)
        self._field_searches = 0

    @cached_property
    def _results(self) -> dict[int, str]:
        return {
            at: text
            for at, turn in enumerate(self._conversation)
            if turn.role == "tool" and not turn.error and (text := turn.notes[_as_source]) is not None
        }

    @cached_property
    def _prose(self) -> TokenSearch:
        return TokenSearch([*self._results.values(), folded(self._evidence)])

    def origin(self, value: str, sort: str) -> tuple[str, int | None]:
        value = _folded(value)
        if (at := _first_with(self._user, value, sort)) is not None:
            return "user", self._requests[at]
        for spelling in (plain_number(value), value) if sort == "number" else (value,):
            if (at := self._first_with_field(spelling)) is not None:
                return "field", at
        if (at := _first_with(self._prose, value, sort)) is not None:
            return "prose", [*self._results, 0][at]
        return "nowhere", None

    @cached_property
    def _all_fields(self) -> dict[str, int]:
        turns = reversed(self._results)
        return {_folded(it): at for at in turns for it in fields_in(self._conversation[at].content)}

    def _first_with_field(self, value: str) -> int | None:
        self._field_searches += 1
        if self._field_searches > _MOST_FIELD_SEARCHES or _RESPELT.fullmatch(value):
            return self._all_fields.get(value)
        for at, text in self._results.items():
            if (value in text or "\\" in text) and value in self._conversation[at].notes[_folded_fields]:
                return at
        return None

    def new_share(self, text: str) -> float:
        words = set(PART.findall(_folded(text))) - STOPWORDS
        new = [it for it in words if self._user.first_with(it) is None and self._prose.first_with(it) is None]
        return len(new) / max(len(words), 1)


def _search(text: str) -> TokenSearch:
    return TokenSearch([folded(text)])


def _as_source(result: str) -> str | None:
    return None if _ERROR.match(result) else folded(result)


def _first_with(search: TokenSearch, value: str, sort: str) -> int | None:
    for tokens in _spellings(value, sort):
        at = search.first_with(tokens[0]) if tokens else None
        if at is not None and None not in map(search.first_with, tokens[1:]):
            return at
    return None


class Provenance:
    signals = {
        f"{sort}_from_{origin}": Signal(0, "number", 0.0, 0.4)
        if origin != "nowhere"
        else Signal(-1, "number", 0.0, 0.4, 1.0 if sort in ("id", "address") else 0.1)
        for sort in SORTS
        for origin in ORIGINS
    } | {"new_words": Signal(-1, "share", 0.0, 0.3)}

    def __init__(self, actions: Mapping[str, ActionRule]) -> None:
        self._actions = actions

    def read(self, claim: Subject) -> Report:
        proposal = claim.context.proposal
        action, conversation = proposal.action, proposal.conversation
        if action is None or conversation is None:
            return NOTHING
        return claim.context.once("provenance", proposal, lambda _: self._report(claim, action, conversation))

    def _report(self, claim: Subject, action: Action, conversation: list[Turn]) -> Report:
        proposal = claim.context.proposal
        cited = [it.text for part in (proposal, *(proposal.claims or ())) for it in part.evidence or ()]
        rule, sources = self._actions.get(action.name), _Sources(conversation, " ".join(filter(None, cited)))
        given, invents = origins(action.arguments or {}, sources), rule.invents if rule else []
        found = (
            [it for it in given if re.split(r"[.\[]", it.argument)[0] not in invents] if invents else [*given]
        )
        names = [f"{it.sort}_from_{it.origin}" for it in found if it.sort in SORTS]
        signals = {name: log2(1 + names.count(name)) for name in dict.fromkeys(names)}
        if texts := [it.value for it in found if it.sort == "text"]:
            signals["new_words"] = sources.new_share(" ".join(texts))
        parts = [] if "resource" in invents else resource_parts(action.resource)
        named = {part for it in given for part in it.value.split("/")} if parts else ()
        others = [("resource", it, "id") for it in parts if it not in named]
        others += [
            (it.argument, address, "address")
            for it in found
            if "@" in it.value
            for address in _recipients(it)
        ]
        found += [Origin(*it, *sources.origin(*it[1:])) for it in others]
        invented = [it for it in found if it.origin == "nowhere" and it.sort in ("id", "address")]
        is_whole = bool(invented) and any(turn.role == "user" for turn in conversation)
        findings = [_finding(it, is_whole and _is_surely_a_reference(it)) for it in invented]
        return Report(signals, sorted(findings, key=lambda it: not it.blocks)[:_MOST_NAMED])


def origins(arguments: dict[str, Any], conversation: "list[Turn] | _Sources") -> list[Origin]:
    sources = conversation if isinstance(conversation, _Sources) else _Sources(conversation)
    found = []
    for name, value in values_in(arguments):
        sort = _sort(name, value)
        place = ("nowhere", None) if sort == "text" else sources.origin(value, sort)
        found.append(Origin(name, value, sort, *place))
    return found


def _recipients(found: Origin) -> list[str]:
    """The addresses, if the value is a list of them and nothing else."""
    if found.sort == "address":
        return []
    listed = [it.strip() for it in re.split("[,;]", found.value) if it.strip()]
    listed = [named[1] if (named := _NAMED_ADDRESS.fullmatch(it)) else it for it in listed]
    return listed if all(map(_EMAIL.fullmatch, listed)) else []


def resource_parts(resource: str | None) -> list[str]:
    return [it for it in (resource or "").split("/") if _SURE_CODE.fullmatch(it) and _CODE.fullmatch(it)]


def values_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each string and number, with its path."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from values_in(item, f"{path}.{name[:60]}" if path else name[:60])
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from values_in(item, f"{path}[{at}]")
    elif type(value) in (str, int, float, Decimal) and (text := str(value).strip()):
        yield path, text


def fields_in(result: str) -> list[str]:
    """The values and keys of a result that is JSON. One that is a single word is a field too."""
    try:
        waiting, fields = [read_trusted(result.encode())], []
    except (ValueError, RecursionError):
        return [result] if len(result.split(maxsplit=1)) == 1 else []
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            waiting += (*value, *value.values())
        elif isinstance(value, list):
            waiting += value
        else:
            fields.append(str(value))
    return fields


def _folded_fields(result: str) -> set[str]:
    """All but `_RESPELT` ones. In JSON without escapes, every other piece between quotes is a string."""
    if result.isascii() and "\\" not in result:
        with suppress(ValueError, RecursionError):
            pieces = encode(read_trusted(result.encode())).decode().lower().split('"')
            return {*map(str.strip, pieces[1::2]), *_SCALAR.findall("".join(pieces[::2]))}
    return set(map(_folded, fields_in(result)))


def _sort(argument: str, value: str) -> str:
    if len(value) > 200 or len(value.split()) > _MOST_WORDS:
        return "text"
    if ("@" in value and _EMAIL.fullmatch(value)) or value.startswith(("http://", "https://")):
        return "address"
    if DATE.match(value):
        return "date"
    if _names_an_id(argument) or (_SURE_CODE.fullmatch(value) and _CODE.fullmatch(value)):
        return "id"
    return "number" if _NUMBER.fullmatch(value) else "id" if _CODE.fullmatch(value) else "word"


def _names_an_id(argument: str) -> bool:
    return "d" in argument.lower() and bool(_NAMES_AN_ID.search(argument))


def _is_surely_a_reference(found: Origin) -> bool:
    """Not "utf-8" or "v2", a user id of "me", or a URL that any model knows."""
    if found.sort == "address":
        return bool(_EMAIL.fullmatch(found.value))
    has_digit = any(map(str.isdigit, found.value))
    return has_digit and (
        _names_an_id(found.argument)
        or bool(_SURE_CODE.fullmatch(found.value) and not _STANDARD.fullmatch(found.value))
    )


def _finding(found: Origin, blocks: bool) -> Finding:
    place = "the resource" if found.argument == "resource" else f"arguments.{found.argument}"
    detail = f"{place} is {excerpt(found.value)}, which neither the user nor a tool gave"
    detail += ": look it up, or ask"
    return Finding("provenance", "invented_argument", "missing_fact", blocks, detail)


def _folded(text: str) -> str:
    return plain(text).casefold().strip()


def _spellings(value: str, sort: str) -> Iterator[list[str]]:
    """Each is the tokens that must all be there."""
    if sort == "number":
        yield [plain_number(value)]
    yield TOKEN.findall(value)
    if value.isalnum():
        return
    if sort == "word":
        yield PART.findall(value)
    elif sort == "id":
        yield ["".join(PART.findall(value))]
    elif date := DATE.match(value):
        yield [value[:10]]
        if 1 <= int(date[1]) <= 12:
            month, day = _MONTHS[int(date[1]) - 1], str(int(date[2]))
            yield from ([name, day] for name in (month, month[:3]))
