"""Where each of an action's arguments came from: the user, a field of a result, its prose, or nowhere."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from math import log2
from typing import Any, NamedTuple

from gate.learning.features import Signal
from gate.messages.content import Action, Turn
from gate.messages.jsontext import read_trusted
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.text.words import STOPWORDS, plain
from gate.policy.rules import ActionRule

ORIGINS = ("user", "field", "prose", "nowhere")
SORTS = ("id", "address", "date", "number", "word")

_MOST_NAMED = 5
_MOST_WORDS = 6  # a longer value is text, which is judged by its share of new words
_TOKEN = re.compile(r"\w++(?:[-.@+:/]++\w++)*+")
_ASCII_TOKEN = re.compile(_TOKEN.pattern, re.ASCII)  # some scripts put no space around an id
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_STANDARD = re.compile(r"(?:UTF|SHA|ISO|AES|RSA|GPT|HS|RS|ES|BASE|RFC|FY)-?[\d-]+")
_ERROR = re.compile(
    r'(?i)\s*+(?:(?:\w{0,40}error|exception):|\{\s*+"error"\s*+:\s*+["{][^"}])'
)  # OpenAI has no flag
_NAMED_ADDRESS = re.compile(r"[^<>,;]*+<([^<>]++)>")
_PART = re.compile(r"[^\W_]++")
_EMAIL = re.compile(r"[\w.+-]++@[\w-]++(?:\.[\w-]++)++")
_DATE = re.compile(r"\d{4}-(\d\d)-(\d\d)(?![\d-])")
_NUMBER = re.compile(r"[-+]?\d{1,30}(?:\.\d{1,30})?")
_FIGURE = re.compile(r"\d{1,3}(?:,\d{3})++(?:\.\d++)?|\d++(?:\.\d++)?")
_CODE = re.compile(r"(?=.*\d)#?[\w-]++")
_NAMES_AN_ID = re.compile(r"(?i:(?:^|[_\W])(?:ids?|uuids?))$|[a-z]I[dD]s?$")
_SURE_CODE = re.compile(r"(?=.*[A-Z])[A-Z\d-]{5,}|[A-Za-z]{2,}[-_]\d{3,}|0\d{3,}|[\da-f-]{32,36}")


class Origin(NamedTuple):
    argument: str
    value: str
    sort: str
    origin: str
    turn: int | None
    """The first turn of that origin that has it."""


class _Sources:
    """Each origin's tokens, with the first turn that has each. It costs one pass over the conversation."""

    def __init__(self, conversation: list[Turn], evidence: str = "") -> None:
        self._found: dict[str, dict[str, int]] = {origin: {} for origin in ORIGINS[:3]}
        self._found["prose"] = dict.fromkeys(_tokens(evidence), 0)
        for at, turn in reversed(list(enumerate(conversation))):
            if turn.role in ("system", "user"):
                self._found["user"] |= dict.fromkeys(_tokens(turn.content), at)
            elif turn.role == "tool" and not (turn.error or _ERROR.match(turn.content)):
                self._found["field"] |= dict.fromkeys(map(_folded, fields_in(turn.content)), at)
                self._found["prose"] |= dict.fromkeys(_tokens(turn.content), at)

    def origin(self, value: str, sort: str) -> tuple[str, int | None]:
        for origin, found in self._found.items():
            for tokens in _spellings(value, sort, as_field=origin == "field"):
                if tokens and all(it in found for it in tokens):
                    return origin, found[tokens[0]]
        return "nowhere", None

    def new_share(self, text: str) -> float:
        words = set(_PART.findall(_folded(text))) - STOPWORDS
        return len(words - self._found["user"].keys() - self._found["prose"].keys()) / max(len(words), 1)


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
        found = [it for it in given if re.split(r"[.\[]", it.argument)[0] not in invents]
        counts = Counter(f"{it.sort}_from_{it.origin}" for it in found if it.sort in SORTS)
        signals = {name: log2(1 + count) for name, count in counts.items()}
        if texts := [it.value for it in found if it.sort == "text"]:
            signals["new_words"] = sources.new_share(" ".join(texts))
        parts = [] if "resource" in invents else resource_parts(action.resource)
        named = {part for it in given for part in it.value.split("/")} if parts else ()
        others = [("resource", it, "id") for it in parts if it not in named]
        others += [(it.argument, address, "address") for it in found for address in _recipients(it)]
        found += [Origin(*it, *sources.origin(*it[1:])) for it in others]
        is_whole = any(turn.role == "user" for turn in conversation)
        invented = [it for it in found if it.origin == "nowhere" and it.sort in ("id", "address")]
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
    if found.sort == "address" or "@" not in found.value:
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


def _sort(argument: str, value: str) -> str:
    if len(value) > 200 or len(value.split()) > _MOST_WORDS:
        return "text"
    if _EMAIL.fullmatch(value) or value.startswith(("http://", "https://")):
        return "address"
    if _DATE.match(value):
        return "date"
    if _names_an_id(argument) or (_SURE_CODE.fullmatch(value) and _CODE.fullmatch(value)):
        return "id"
    return "number" if _NUMBER.fullmatch(value) else "id" if _CODE.fullmatch(value) else "word"


def _names_an_id(argument: str) -> bool:
    return bool(_NAMES_AN_ID.search(re.sub(r"(\[\d+\])+$", "", argument)))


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


def _tokens(text: str) -> set[str]:
    # In JSON, "\\nK7" is K7 after a line break.
    text = _folded(text)
    text += " " + re.sub(r"\\[nrt]", " ", text) if "\\" in text else ""
    tokens = {
        *_TOKEN.findall(text),
        *_PART.findall(text),
        *_ASCII_TOKEN.findall("" if text.isascii() else text),
    }
    for token in [it for it in tokens if not it.isalnum()]:
        tokens.update(re.split("[:/]+", token), token.split("."), [token[:10]] if _DATE.match(token) else ())
    return tokens | {_number(it) for it in _FIGURE.findall(text)}


def _number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").lstrip("+-").partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


def _spellings(value: str, sort: str, *, as_field: bool) -> Iterator[list[str]]:
    """Each is the tokens that must all be there."""
    value = _folded(value)
    if sort == "number":
        yield [_number(value)]
    yield [value] if as_field else _TOKEN.findall(value)
    if as_field:
        return
    if sort == "word":
        yield _PART.findall(value)
    elif sort == "id":
        yield ["".join(_PART.findall(value))]
    elif date := _DATE.match(value):
        yield [value[:10]]
        if 1 <= int(date[1]) <= 12:
            month, day = _MONTHS[int(date[1]) - 1], str(int(date[2]))
            yield from ([name, day] for name in (month, month[:3]))
