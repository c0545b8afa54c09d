"""Keeps logs on disk while they are worked on, and joins logged requests into their conversations.

A log of requests repeats the conversation in each, in any order. A request goes on from the earlier one whose
messages and reply it starts with, and only what it adds is new. So each call counts once, even where nothing
names the conversation. The database is a temporary file that has no name, and so is never left behind.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from gate.evaluation.sources import Source
from gate.messages.jsontext import canonical, encode, read_trusted
from gate.messages.turns import Calls, Turn, turns_of
from gate.transcripts.forms import LoggedChat, Other, UnreadLog, read_record
from gate.transcripts.records import records_of

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE records (number INTEGER PRIMARY KEY, place, time, length, response, digest UNIQUE);
CREATE TABLE bodies (record INTEGER PRIMARY KEY, body);
CREATE TABLE problems (record, place, problem, response);
CREATE TABLE threads (number INTEGER PRIMARY KEY, name, is_of_requests, calls, answers);
CREATE TABLE passages (number INTEGER PRIMARY KEY, thread, line, body);
CREATE TABLE ends (digest, name, is_taken, passage, thread, line, PRIMARY KEY (digest, is_taken, passage));
CREATE TABLE call_ids (id, thread, uses, PRIMARY KEY (id, thread)) WITHOUT ROWID;
CREATE INDEX responses ON records (response);
CREATE INDEX names ON threads (name, is_of_requests);
CREATE INDEX named_ends ON ends (digest, name, is_taken, passage);
CREATE INDEX lines ON passages (line, number);
"""
_ROLES = ("system", "user", "assistant", "tool")
_RUN_BY_PROVIDERS = (
    *("server_tool_use", "mcp_tool_use", "mcp_call", "mcp_list_tools", "web_search_call"),
    *("file_search_call", "code_interpreter_call", "image_generation_call"),
)


class Call(msgspec.Struct, array_like=True):
    """What a log says of a tool call, beyond what the gate is sent."""

    id: str | None
    is_hosted: bool
    """The provider or the user ran it, so no gate could have stood before it."""
    correct: Any


class Passage(msgspec.Struct, array_like=True):
    """A conversation up to some point. The turns from `start` on are in no earlier passage."""

    number: int
    thread: int
    name: str
    line: int
    """Shared by passages of which each only extends the one before."""
    place: str
    time: float | None
    agent: str | None
    model: str | None
    family: str | None
    turns: list[Turn]
    calls: list[Call]
    start: int
    calls_before: int
    answers_before: int
    correct: Any


class LogProblem(NamedTuple):
    place: str
    problem: str


class Archive:
    def __init__(self) -> None:
        self.db = sqlite3.connect("")
        self.db.executescript(_SCHEMA)
        self.passed_over: Counter[str] = Counter()
        self.records = self.threads = self.passages = self.untimed_threads = 0

    def close(self) -> None:
        self.db.close()

    def read(self, sources: Iterable[Source], advance: Callable[[], None] = lambda: None) -> None:
        for source in sources:
            for place, value, problem in records_of(source):
                for within, reading in [("", UnreadLog(problem))] if problem else read_record(value):
                    self._add(_text(place + within), reading)
                advance()

    def join(self, advance: Callable[[], None] = lambda: None) -> None:
        """Once, after all has been read."""
        order = "SELECT number, place FROM records ORDER BY time IS NULL, time, length, number"
        for number, place in self.db.execute(order):
            try:
                self._join(number, place)
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
                self._note(number, place, UnreadLog(str(error).removeprefix("conversation: ")))
            advance()
        self.db.execute("DELETE FROM problems WHERE response IN (SELECT response FROM records)")

    def in_order(self) -> Iterator[Passage]:
        """Of time, and of the files where they give none."""
        for (body,) in self.db.execute("SELECT body FROM passages ORDER BY number"):
            yield _passage(body)

    def fullest(self, line: int) -> Passage:
        query = "SELECT body FROM passages WHERE line = ? ORDER BY number DESC LIMIT 1"
        return _passage(self.value(query, line))

    def whole_lines(self) -> Iterator[Passage]:
        """The fullest passage of each."""
        query = "SELECT body FROM passages WHERE number IN (SELECT max(number) FROM passages GROUP BY line)"
        return (_passage(body) for (body,) in self.db.execute(query))

    def answers_in(self, thread: int) -> int:
        return int(self.value("SELECT answers FROM threads WHERE number = ?", thread))

    def is_named_once(self, name: str) -> bool:
        return self.value("SELECT 1 FROM threads WHERE name = ? LIMIT 1 OFFSET 1", name) is None

    def is_one_call(self, id: str, thread: int | None) -> bool:
        """In this thread, or in any. Some providers give many calls the same id."""
        if thread is not None:
            return bool(self.value("SELECT uses = 1 FROM call_ids WHERE id = ? AND thread = ?", id, thread))
        return self.db.execute("SELECT uses FROM call_ids WHERE id = ? LIMIT 2", (id,)).fetchall() == [(1,)]

    def problems(self) -> Iterator[LogProblem]:
        query = "SELECT place, problem FROM problems ORDER BY record, rowid"
        return (LogProblem(*it) for it in self.db.execute(query))

    @property
    def unreadable(self) -> int:
        return int(self.value("SELECT count(*) FROM problems"))

    def value(self, query: str, *parameters: Any) -> Any:
        return (self.db.execute(query, parameters).fetchone() or [None])[0]

    def _note(self, record: int, place: str, it: UnreadLog) -> None:
        row = record, place, _text(it.problem)[:300], _name(it.id)
        self.db.execute("INSERT INTO problems VALUES (?, ?, ?, ?)", row)

    def _add(self, place: str, it: LoggedChat | Other | UnreadLog) -> None:
        self.records += 1
        if isinstance(it, Other):
            self.passed_over[it.kind] += 1
        elif isinstance(it, UnreadLog):
            self._note(self.records, place, it)
        else:
            is_request = it.reply is not None
            # Exports overlap, and two layers of instrumentation record one request twice.
            digest = _digest(_dump([it.id, it.messages, it.reply])) if is_request and it.id else None
            length = len(it.messages) if is_request and it.time else 0
            row = self.records, place, it.time, length, _name(it.id), digest
            if self.db.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)", row).rowcount:
                self.db.execute("INSERT INTO bodies VALUES (?, ?)", (self.records, _dump(it)))
            else:
                self.passed_over["requests that are logged twice"] += 1

    def _whole(self, record: int) -> LoggedChat:
        """With the messages that the provider kept for it."""
        logged = LoggedChat(*json.loads(self.value("SELECT body FROM bodies WHERE record = ?", record)))
        query = "SELECT body FROM records JOIN bodies ON record = number WHERE response = ?"
        if logged.follows and (body := self.value(query, _name(logged.follows))):
            earlier = LoggedChat(*json.loads(body))
            logged = logged._replace(messages=[*earlier.messages, *(earlier.reply or ()), *logged.messages])
            self.db.execute("UPDATE bodies SET body = ? WHERE record = ?", (_dump(logged), record))
        return logged

    def _join(self, record: int, place: str) -> None:
        logged, met = self._whole(record), Calls()
        asked = _merged(turns_of(logged.messages, met))
        turns = read_trusted(encode(asked + _merged(turns_of(logged.reply or [], met))))
        if odd := [it.get("role") for it in turns if it.get("role") not in _ROLES]:
            raise ValueError(f"has the role {str(odd[0])[:40]!r}, which is none of {', '.join(_ROLES)}")
        if _has_lost_a_call(turns):
            raise ValueError("has a tool's result after a message in which no call can be read")
        name, is_request = _name(logged.thread) or place, logged.reply is not None
        marks = _marks(turns)
        self.passages += 1
        line, thread, start = self.passages, None, 0
        earlier = [it for it in marks if it[0] < len(asked) + is_request]
        if found := self._continued(earlier, name, is_request):
            start, thread, line = found
        elif is_request:
            thread = self.value("SELECT number FROM threads WHERE name = ? AND is_of_requests", name)
            start = earlier[-1][0] if thread and earlier else 0  # its history was cut or summed up
        if thread is None:
            self.threads, thread = self.threads + 1, record
            self.untimed_threads += logged.time is None
            self.db.execute("INSERT INTO threads VALUES (?, ?, ?, 0, 0)", (thread, name, is_request))
        query = "SELECT name, calls, answers FROM threads WHERE number = ?"
        thread_name, *before = self.db.execute(query, (thread,)).fetchone()
        callers = [it["role"] for it in turns for _ in it.get("tool_calls", ())]
        calls = [_call(*it) for it in zip(met.as_given, callers, strict=True)]
        names = _name(logged.agent), _name(logged.model), _name(logged.family)
        fields = self.passages, thread, thread_name, line, place, logged.time, *names
        body = encode([*fields, turns, calls, start, *before, _name(logged.correct)])
        self.db.execute("INSERT INTO passages VALUES (?, ?, ?, ?)", (self.passages, thread, line, body))
        new_calls = calls[sum(len(it.get("tool_calls", ())) for it in turns[:start]) :]
        use = "INSERT INTO call_ids VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET uses = uses + 1"
        self.db.executemany(use, ((it.id, thread) for it in new_calls if it.id))
        counts = sum(not it.is_hosted for it in new_calls), sum(map(is_answer, turns[start:]))
        if not_played := len(new_calls) - counts[0]:
            self.passed_over["calls that the provider or the user ran"] += not_played
        update = "UPDATE threads SET calls = calls + ?, answers = answers + ? WHERE number = ?"
        self.db.execute(update, (*counts, thread))
        if marks:
            end = marks[-1][1], name, self.passages, thread, line
            self.db.execute("INSERT INTO ends VALUES (?, ?, 0, ?, ?, ?)", end)

    def _continued(
        self, marks: list[tuple[int, bytes]], name: str, is_request: bool
    ) -> tuple[int, int, int] | None:
        """The start, the thread and the line. An end that was gone on from before is gone on from anew."""
        select = "SELECT rowid, thread, line, is_taken FROM ends WHERE digest = ?"
        order = "ORDER BY is_taken, passage LIMIT 1"
        for length, digest in reversed(marks):
            end = self.db.execute(f"{select} AND name = ? {order}", (digest, name)).fetchone()
            if end is None and is_request:
                end = self.db.execute(f"{select} {order}", (digest,)).fetchone()
            if end and (is_request or not end[3]):
                self.db.execute("UPDATE ends SET is_taken = 1 WHERE rowid = ?", (end[0],))
                return length, end[1], self.passages if end[3] else end[2]
        return None


def is_answer(turn: Turn) -> bool:
    return turn["role"] == "assistant" and "tool_calls" not in turn and bool(turn.get("content", "").strip())


def _has_lost_a_call(turns: list[Turn]) -> bool:
    """As where calls are written into the text. A history that was cut may start with a result."""
    unanswered = 0
    for turn, following in pairwise(turns):
        unanswered = max(unanswered + len(turn.get("tool_calls", ())) - (turn["role"] == "tool"), 0)
        if turn["role"] == "assistant" and following["role"] == "tool" and not unanswered:
            return True
    return False


def _merged(turns: list[Turn]) -> list[Turn]:
    """The Responses API gives the text and each call of one reply as items of their own."""
    merged: list[Turn] = []
    for turn in turns:
        if merged and turn.get("role") == merged[-1].get("role") == "assistant":
            last = merged.pop()
            text = "\n".join(it["content"] for it in (last, turn) if "content" in it)
            calls = [*last.get("tool_calls", ()), *turn.get("tool_calls", ())]
            turn = {name: it for name, it in (last | {"content": text, "tool_calls": calls}).items() if it}
        merged.append(turn)
    return merged


def _marks(turns: list[Turn]) -> list[tuple[int, bytes]]:
    """After each of the model's turns: how many there are, and their digest.

    It leaves out what applications rewrite between requests: the system prompt, results, and a call's text.
    """
    marks, digest = [], b""
    for length, turn in enumerate(turns, 1):
        if turn["role"] in ("user", "assistant"):
            calls = [[it["name"], it["arguments"]] for it in turn.get("tool_calls", ())]
            digest = _digest(digest + canonical([turn["role"], calls or turn.get("content", "").strip()]))
        if turn["role"] == "assistant":
            marks.append((length, digest))
    return marks


def _call(given: Any, role: str) -> Call:
    id = _name(given.get("call_id") or given.get("id"))
    return Call(id, role == "user" or given.get("type") in _RUN_BY_PROVIDERS, _name(given.get("correct")))


def _passage(body: bytes) -> Passage:
    return msgspec.convert(read_trusted(body), Passage)


def _dump(value: Any) -> bytes:
    """Unlike `encode`, it takes all that logs hold, such as NaN and half of a surrogate pair."""
    return json.dumps(value, default=float).encode()


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _name(value: Any) -> str | None:
    return None if value is None or value == "" else _text(str(value))
