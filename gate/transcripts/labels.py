"""Which logged calls and answers were right: from a table, or from `correct` in the log itself."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gate.evaluation.receipts import EvidenceError
from gate.messages.problems import some_of
from gate.tables.cells import is_absent, read_flag, read_id
from gate.tables.history import raise_problems
from gate.tables.rows import plain, read_table
from gate.tables.text import TableError
from gate.transcripts.archive import Archive, Passage, is_answer
from gate.transcripts.steps import Step

_COLUMNS = {
    "thread": ("thread", "threadid", "conversationid", "sessionid", "traceid", "id"),
    "call": ("call", "callid", "toolcallid"),
    "answer": ("answer",),
    "correct": ("correct",),
}
_KNOWN = {name for names in _COLUMNS.values() for name in names}

Key = tuple[str | None, str, str | None]
"""The thread, `call` or `answer`, and which one. None is any thread, or the last answer."""


class LabelFile:
    def __init__(self, path: Path | None = None) -> None:
        self._labels: dict[Key, tuple[int, bool]] = {}
        self._used: set[Key] = set()
        self._unclear = 0
        if path is not None:
            try:
                self._read(path)
            except TableError as error:
                raise EvidenceError(f"{path}: {error}") from None

    def _read(self, path: Path) -> None:
        table = read_table(path, lambda column: plain(column) in _KNOWN)
        if "correct" not in map(plain, table.columns):
            raise TableError(f"has no column 'correct'; its columns are {', '.join(table.columns)[:200]}")
        problems = []
        for number, cells in table.rows:
            try:
                self._add(number, {plain(name): it for name, it in cells.items() if not is_absent(it)})
            except ValueError as error:
                problems.append(f"row {number}: {error}")
        raise_problems(problems)
        if not self._labels:
            raise TableError("has no row with a label")

    def of(self, archive: Archive, passage: Passage, step: Step) -> bool | None:
        """A row of the table comes first. A conversation's own `correct` judges its last answer."""
        if self._labels and (label := self._from_table(archive, passage, step)) is not None:
            return label
        given = step.logged.correct if step.logged else passage.correct
        if given is None or (step.logged is None and any(map(is_answer, passage.turns[step.turn + 1 :]))):
            return None
        try:
            return read_flag(given)
        except ValueError:
            self._unclear += 1
            return None

    def notes(self) -> Iterator[str]:
        """Once all steps have been asked about."""
        if unused := [row for key, (row, _) in self._labels.items() if key not in self._used]:
            yield (
                "Rows of the labels match no call or answer, or give an id that several "
                f"share: {some_of(unused)}."
            )
        if self._unclear:
            yield f"{self._unclear:,} values of `correct` in the logs are not used: give true or false."

    def _from_table(self, archive: Archive, passage: Passage, step: Step) -> bool | None:
        """A name that several conversations or calls share labels none of them."""
        keys: list[Key] = []
        if archive.is_named_once(name := passage.name):
            kind = "answer" if step.logged is None else "call"
            keys.append((name, kind, str(step.number)))
            if step.logged is None and step.number == archive.answers_in(passage.thread):
                keys.append((name, kind, None))
            elif step.logged and step.logged.id and archive.is_one_call(step.logged.id, passage.thread):
                keys.append((name, kind, step.logged.id))
        if step.logged and step.logged.id and archive.is_one_call(step.logged.id, None):
            keys.append((None, "call", step.logged.id))
        found = [it for it in keys if it in self._labels]
        self._used.update(found)
        return all(self._labels[it][1] for it in found) if found else None

    def _add(self, number: int, cells: dict[str, Any]) -> None:
        thread, call, answer, correct = (
            next((read_id(cells[it]) for it in names if it in cells), None) for names in _COLUMNS.values()
        )
        if correct is None:
            return
        call, answer = (
            str(int(it)) if it and it.isdecimal() and len(it) < 10 else it for it in (call, answer)
        )
        if thread is None and (call is None or call.isdigit()):
            raise ValueError("names no thread")
        if call is not None and answer is not None:
            raise ValueError("names a call and an answer; give each a row")
        if "0" in (call, answer):
            raise ValueError("calls and answers are counted from 1")
        if answer is not None and not answer.isdigit():
            raise ValueError("answer must be a number: 1 is the conversation's first")
        key, label = (thread, "answer" if call is None else "call", call or answer), read_flag(correct)
        if (earlier := self._labels.setdefault(key, (number, label)))[1] != label:
            raise ValueError(f"contradicts row {earlier[0]}")
