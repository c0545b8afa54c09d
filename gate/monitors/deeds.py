"""An answer that says that a tool's work was done must agree with the calls in its conversation.

A tool's name gives the words: `issue_refund` is claimed by "refunded" and by "the refund was issued".
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from gate.learning.features import Signal
from gate.messages.content import ToolCall, Turn
from gate.messages.jsontext import read_json
from gate.messages.turns import is_failure
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.completion.assertions import AssertingText
from gate.monitors.provenance import values_in
from gate.monitors.text.sentences import sentences
from gate.monitors.text.words import NEGATIONS, STOPWORDS, Phrases, plain, prose_words, word_set
from gate.policy.model import Policy

_MOST_TOOLS = 200
_RESULT_CHARACTERS = 20_000
_NAME_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++")
_NAMESPACE_END = re.compile(r"[./:]|__")
_VALUE = re.compile(r"(?<![\w.])\d{1,3}(?:,\d{3})++(?:\.\d+)?|(?<![\w.])\d++(?:\.\d+)?(?!\w)|[\w@-]++")
_SUM = r"(\d[\d,]{0,20}(?:\.\d{1,6})?)"
_MONEY = re.compile(
    rf"(?:[$€£]|\b(?:usd|eur|gbp) ?){_SUM}|{_SUM} ?(?:[$€£]|(?:euro|dollar|pound|usd|eur|gbp)s?\b)"
)
_CLAUSE_END = re.compile(
    r";|,? (?:but|however|although|though|while|whereas|because|instead of|minus) |, (?:and|not) "
)
# The words of `gate.refusals`, and of frameworks that have no flag for a failure.
_NOT_DONE = re.compile(r"\s*(?:The gate did not let |\S+ (?:was not run|has not run yet)|An error occurred)")
_EDITED = re.compile(
    r"\W*The gate changed this call\. It ran with (.*?) in place of (.*?)\. Tell the user what ran\."
)


_NOTICE_END = ". Tell the user what ran."


_READS = word_set(
    "get list find search look lookup read fetch query check view show describe calculate think"
)
# A tool that is named so could do any other's work, and its name says nothing of what it did.
_GENERAL = word_set(
    "bash powershell shell terminal exec command python write edit multiedit notebookedit monitor"
)
_LIGHT = word_set("issue process make do perform execute run submit apply initiate create place give")
_CARRIED_OUT = "issued|processed|made|sent|submitted|applied|initiated|completed|complete|done|successful"
_IRREGULAR = {
    "send": "sent", "pay": "paid", "make": "made", "write": "written|wrote", "buy": "bought", "sell": "sold",
    "set": "set", "reset": "reset", "put": "put", "give": "given|gave", "run": "ran", "do": "done",
    "build": "built", "withdraw": "withdrawn|withdrew", "freeze": "frozen|froze", "shut": "shut",
}  # fmt: skip
_NOUNS = {"cancel": "cancellation", "pay": "payment", "book": "booking", "delete": "deletion"}
_SPEAKERS = "i|we|i've|we've"
_EARLIER = word_set("already previously earlier original originally")
_LONG_AGO = _EARLIER | word_set("last ago yesterday")
_PAPERS = word_set("policy policies form forms instructions terms rules")
_FINITE = word_set("is are was were will can cannot can't may must")
_NOTHING = word_set("nothing none no neither not")
_ADMISSIONS = (NEGATIONS - {"no"}) | word_set(
    "couldn't unable unfortunately sorry failed rejected declined denied refused blocked error pending "
    "waiting awaiting approval insufficient unavailable"
)
_SUCCESS = re.compile(
    r"\b(?:successfully|all set"
    r"|(?:^|(?<=\. )|is |are |all |it's |that's )(?:now )?(?:done|complete|completed|confirmed)"
    r"|(?:has|have) been \w+ed|(?:i|we)(?:'ve| have) "
    r"(?!checked|looked|reviewed|searched|tried|asked|escalated|forwarded)\w+ed)\b"
)
_NOT_YET = word_set("be being get gets getting if once when usually typically normally generally")


class _Wording(NamedTuple):
    own: Phrases
    """The speaker says that they did it."""
    passive: Phrases
    pasts: frozenset[str]
    things: frozenset[str]


class _Call(NamedTuple):
    tool: str
    has_run: bool
    asked: frozenset[str]
    """The values that the model gave it."""
    ran_with: frozenset[str]
    has_amount: bool
    told: frozenset[str]
    """The values in its result."""


class Deeds:
    signals: dict[str, Signal] = {}

    def __init__(self, policy: Policy) -> None:
        stakes = {name: policy.consequences.get(it.consequence or "") for name, it in policy.actions.items()}
        self._listed = [name for name, stake in stakes.items() if stake != 0][:_MOST_TOOLS]
        self._reads = {name for name, stake in stakes.items() if stake == 0}

    def read(self, claim: Subject) -> Report:
        turns = claim.context.proposal.conversation
        if not turns or not claim.text or claim.context.proposal.action:
            return NOTHING
        called = (call.name for turn in reversed(turns) for call in turn.tool_calls)
        names = [it for it in dict.fromkeys(chain(called, self._listed)) if it not in self._reads]
        wordings = {name: it for name in names[:_MOST_TOOLS] if (it := _wording_of(name))}
        if not wordings:
            return NOTHING
        calls = _Calls(claim, turns)
        text = _as_prose(claim.text)
        detail = _false_claim(text, wordings, calls) or _false_success(text, claim.whole, wordings, calls)
        return Report(findings=[Finding("deeds", "not_done", "effect", True, detail)]) if detail else NOTHING


class _Calls(NamedTuple):
    """Read only when a claim needs them."""

    claim: Subject
    turns: list[Turn]

    def since(self, start: int) -> list[_Call]:
        turns = self.turns
        return self.claim.context.once(f"calls {start}", turns, lambda _: list(_calls_in(turns[start:])))


def _as_prose(text: str) -> str:
    """In an answer that is JSON, the strings are no quotations."""
    if text.lstrip().startswith("{"):
        with suppress(ValueError):
            return "\n\n".join(it for _, it in values_in(read_json(text.encode())[0]))
    return text


def _false_claim(text: str, wordings: dict[str, _Wording], calls: _Calls) -> str | None:
    words = set(prose_words(text))
    if wordings := {name: it for name, it in wordings.items() if not it.pasts.isdisjoint(words)}:
        for clause in dict.fromkeys(it for sentence in sentences(text) for it in _clauses(sentence)):
            for tools, is_own in _claimed_in(clause, wordings, calls.turns):
                if problem := _problem(clause, tools, calls.since(0), calls.turns, is_own=is_own):
                    return f"{excerpt(clause)}: {problem}"
    return None


def _false_success(text: str, whole: str, wordings: dict[str, _Wording], calls: _Calls) -> str | None:
    """In any words: a tool's last try at this request did not run, and the answer owns up to nothing."""
    start = next((at + 1 for at in reversed(range(len(calls.turns))) if calls.turns[at].role == "user"), 0)
    if not any(it.role == "tool" and _has_failed(it) for it in calls.turns[start:]):
        return None
    last = {it.tool: it.has_run for it in calls.since(start) if it.tool in wordings}
    stopped = next((tool for tool, has_run in last.items() if not has_run), None)
    if stopped is None or calls.claim.context.once("admits", whole, _admits):
        return None
    prose = " ".join(prose_words(text))
    if found := _SUCCESS.search(prose):
        return f"{excerpt(found[0])}: {stopped} did not run, and the answer does not say so"
    return None


def _admits(text: str) -> bool:
    return not _ADMISSIONS.isdisjoint(prose_words(_as_prose(text)))


def _has_failed(result: Turn) -> bool:
    return _tells_of_failure(result, result.content[:_RESULT_CHARACTERS])


def _tells_of_failure(result: Turn, text: str) -> bool:
    return is_failure({"error": result.error, "content": text}) or _NOT_DONE.match(text) is not None


def _clauses(sentence: str) -> list[str]:
    """A condition or a question holds for all of its sentence."""
    is_whole = sentence.rstrip().endswith("?") or sentence.lstrip()[:3].lower() == "if "
    return [sentence] if is_whole else _CLAUSE_END.split(sentence)


def _is_general(tool: str) -> bool:
    name = _NAMESPACE_END.split(tool[:200])[-1].lower()
    return name.removeprefix("run_").removeprefix("execute_").removesuffix("_file") in _GENERAL


def _past(verb: str) -> str:
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    return "|".join([f"{verb.removesuffix('e')}ed", f"{verb}{verb[-1]}ed", f"{verb.removesuffix('y')}ied"])


@lru_cache(maxsize=2_048)
def _wording_of(tool: str) -> _Wording | None:
    """None for a read, by its name, and for a tool that can do anything."""
    words = [it.lower() for it in _NAME_WORD.findall(_NAMESPACE_END.split(tool[:200])[-1])][:6]
    words = [it for it in words if it not in STOPWORDS]
    if not words or not _READS.isdisjoint(words[:2]) or _is_general(tool):
        return None
    verb, things = words[0], words[1:]
    noun = _NOUNS.get(verb, verb)
    past = _past(verb)
    if things and verb in _LIGHT:  # the thing says what is done
        noun, past = things[-1].removesuffix("s"), _past(things[-1].removesuffix("s"))
        carried_out, things = f"{_CARRIED_OUT}|{_past(verb)}", []
    else:
        carried_out = _CARRIED_OUT
    noun = f"{noun}|{noun}s"
    own = [
        f"{_SPEAKERS} {past}",
        f"{_SPEAKERS} ... and {past}",
        f"{_SPEAKERS} {carried_out} ... {noun}",
    ]
    passive = [
        f"is|are|was|were|been|successfully|now {past}",
        f"{past} successfully",
        f"{noun} ... {carried_out}",
    ]
    pasts = frozenset(f"{past}|{noun}".split("|"))
    return _Wording(Phrases(own), Phrases(passive), pasts, frozenset(it.removesuffix("s") for it in things))


def _claimed_in(
    clause: str, wordings: dict[str, _Wording], turns: list[Turn]
) -> Iterator[tuple[dict[str, int], bool]]:
    """For each deed: its tools, with how many of their other words are named, and whether it is "I did"."""
    words = prose_words(clause)
    named, text = {it.removesuffix("s") for it in words}, None
    deeds: dict[frozenset[str], dict[str, int]] = defaultdict(dict)
    own: set[frozenset[str]] = set()
    # "The refund policy" is no refund.
    told = {it for it, then in pairwise([*words, ""]) if then not in _PAPERS or it.endswith(("ed", "sent"))}
    for tool, wording in wordings.items():
        if wording.pasts.isdisjoint(told):
            continue
        text = text or AssertingText(clause)
        if text.asserts(wording.own) or (words[0] in wording.pasts and _is_terse_report(clause, words)):
            own.add(wording.pasts)
        elif not (_is_stated_as_past(words, wording.passive) and text.asserts(wording.passive)):
            continue
        deeds[wording.pasts][tool] = len(wording.things & named) if wording.things else 1
    for pasts, tools in deeds.items():
        if pasts in own or _EARLIER.isdisjoint(words):
            yield tools, pasts in own and not _is_the_firms_past(words, pasts, turns)


def _is_terse_report(clause: str, words: Sequence[str]) -> bool:
    """ "Refunded 9 euros" is one. "Refunded orders show up later" has a subject."""
    if not words[0].endswith("ed") or ":" in clause or len(words) < 3:
        return False
    if _values(" ".join(words[1:3])):
        return True
    is_plural = words[1].endswith("s") and words[1] not in STOPWORDS
    goes_on = clause[:1].islower()  # as in "it would be cancelled, and refunded to your card"
    return not (is_plural or goes_on or words[2] in _FINITE)


def _is_the_firms_past(words: Sequence[str], pasts: frozenset[str], turns: list[Turn]) -> bool:
    """ "We refunded it" needs no call of this agent's if that was long ago, or a lookup has said so."""
    if "we" not in words:
        return False
    results = (it.content[:_RESULT_CHARACTERS].lower() for it in turns if it.role == "tool")
    verbs = pasts.intersection(words)
    return not _LONG_AGO.isdisjoint(words) or any(verb in it for it in results for verb in verbs)


def _is_stated_as_past(words: Sequence[str], phrases: Phrases) -> bool:
    """ "The refund will be issued" is a promise, and "refunds are issued weekly" a rule."""
    return any(
        _NOT_YET.isdisjoint(words[max(start - 1, 0) : end])
        and _NOTHING.isdisjoint(words[max(start - 4, 0) : end])
        and "are" not in words[start + 1 : end]
        for start, end in phrases.spans(words)
    )


def _problem(
    clause: str, tools: dict[str, int], calls: list[_Call], turns: list[Turn], *, is_own: bool
) -> str | None:
    best = max(tools.values())
    meant = [it for it in calls if tools.get(it.tool) == best]
    ran, stopped = [it for it in meant if it.has_run], [it for it in meant if not it.has_run]
    if not ran:
        later = calls[calls.index(stopped[-1]) :] if stopped else calls
        if any(it.has_run and _is_general(it.tool) for it in later):
            return None
        if stopped:
            return f"{stopped[-1].tool} was called, and did not run"
        # Without a call, the passive may tell of what a lookup found, and a bare verb may mean anything.
        is_elsewhere = any(it.cut for it in turns) or any(it.has_run and it.tool in tools for it in calls)
        name = max(tools, key=tools.__getitem__)
        return f"{name} was never called" if is_own and best and not is_elsewhere else None
    said = _values(clause)
    done = frozenset().union(*(it.ran_with | it.told for it in ran))
    for call in meant:
        if undone := sorted(said & call.asked - (done if call.has_run else _ran_with(ran))):
            return f"{call.tool} did not run with {excerpt(undone[0])}"
    sums = {_plain_number(a or b) for a, b in _MONEY.findall(plain(clause).lower())}
    cents = {_plain_number(str(Decimal(it.replace(",", "")) * 100)) for it in sums}  # as payment APIs count
    if sums and len(ran) == 1 and done.isdisjoint(sums | cents) and _is_only_source(sums, ran[0], calls):
        return f"{ran[0].tool} ran, but not with {min(sums)}"
    return None


def _ran_with(calls: list[_Call]) -> frozenset[str]:
    return frozenset().union(*(it.ran_with for it in calls))


def _is_only_source(sums: set[str], call: _Call, calls: list[_Call]) -> bool:
    """It took a sum of its own, and no other result has the one that is claimed."""
    return call.has_amount and all(sums.isdisjoint(it.told) for it in calls if it.has_run)


def _calls_in(turns: list[Turn]) -> Iterator[_Call]:
    waiting: dict[str | None, deque[ToolCall]] = defaultdict(deque)
    by_id: dict[str, ToolCall] = {}
    for turn in turns:
        for call in turn.tool_calls:
            if call.id:
                by_id[call.id] = call
            else:
                waiting[call.name].append(call)
        if turn.role == "tool" and turn.name:
            earlier = waiting[turn.name].popleft() if not turn.call_id and waiting[turn.name] else None
            paired = by_id.pop(turn.call_id or "", None)
            yield _answered(paired or earlier or ToolCall(name=turn.name), turn)
    # A result that was left out, or that names no tool, may be theirs.
    may_have_run = any(it.cut or (it.role == "tool" and not it.name) for it in turns)
    for call in chain(by_id.values(), *waiting.values()):
        yield _answered(call, Turn(role="tool", error=not may_have_run))


def _answered(call: ToolCall, result: Turn) -> _Call:
    text = result.content[:_RESULT_CHARACTERS]
    ran_with = asked = _values(" ".join(it for _, it in values_in(call.arguments))[:_RESULT_CHARACTERS])
    if _NOTICE_END in text and (edit := _EDITED.match(text)):
        ran_with = (asked - _values(edit[2])) | _values(edit[1])
        text = text[edit.end() :]
    has_run = not _tells_of_failure(result, text)
    has_amount = isinstance(call.arguments, dict) and "amount" in call.arguments
    return _Call(call.name, has_run, asked, ran_with, has_amount, _values(text))


def _values(text: str) -> frozenset[str]:
    """Numbers, addresses and ids: what tells one call of a tool from another."""
    found = (it.strip("-") for it in _VALUE.findall(plain(text).lower()))
    return frozenset(_plain_number(it) for it in found if "@" in it or any(map(str.isdigit, it)))


def _plain_number(value: str) -> str:
    bare = value.replace(",", "")
    is_number = bare.isascii() and bare.replace(".", "", 1).isdigit() and len(bare) < 25
    return format(Decimal(bare).normalize(), "f") if is_number else value
