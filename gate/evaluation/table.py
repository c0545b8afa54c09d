"""Reads a table of past cases: labelled history, and beside it the result under each repair."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from math import gcd
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from gate.evaluation.sources import Source
from gate.messages.inputs import Content
from gate.messages.problems import problems_of, some_of
from gate.messages.receipts import REPAIR_ROUTES
from gate.messages.unicode import normalized
from gate.policy.load import Edition
from gate.tables.cells import Numbers, is_absent, is_percentage, read_flag
from gate.tables.history import PastCase, raise_problems, read_history, repeated_ids
from gate.tables.rows import Row, Table, plain
from gate.tables.text import MOST_BYTES, TableError

REPAIR_COLUMNS = {
    plain(f"{route}_{part}"): (route, part)
    for route in REPAIR_ROUTES
    for part in ("correct", "confidence", "changed", "text")
}
NO_TEXT, OTHER_TEXT = "draft", "revision"
"""Stand-ins, since a table often keeps only the scores."""

_TELLS_CASES_APART = re.compile(r"(?i:(?:\b|_)(?:id|uuid|index|text|question|prompt|input))$|[a-z]I[dD]$")
_FEWEST_TO_TELL = 20  # that so many counts share a factor is no chance


class Repair(NamedTuple):
    correct: bool
    result: dict[str, Any]
    """What the worker's result would have said."""


@dataclass
class PastCases:
    cases: list[PastCase]
    repairs: dict[str, dict[int, Repair]] = field(default_factory=dict)
    """By route and row. A route is here only if every case has its result."""
    notes: list[str] = field(default_factory=list)


def read_table(
    source: Source, agent: str | None, given: Edition | None, renames: dict[str, str], ignore: list[str]
) -> PastCases:
    """The rows of `agent`, if one is named, who also gets those that name none."""
    listed = list(given.policy.agents) if given else []
    with source.on_disk(MOST_BYTES) as path:
        default = agent or (listed[0] if len(listed) == 1 else "agent")
        past = read_cases(path, renames, ignore, default, [*listed, agent] if agent else listed)
    past.cases = [it for it in past.cases if agent in (None, it.agent)]
    if not past.cases:
        raise TableError(f"has no row of the agent {agent!r}")
    if given and "agent" not in listed and past.cases[0].agent == "agent":
        raise TableError(f"names no agent; say with --agent which of {', '.join(listed[:10])} it is")
    return past


def read_cases(
    path: Path,
    renames: Mapping[str, str],
    ignore: Iterable[str] = (),
    agent: str = "agent",
    agents: Collection[str] = (),
) -> PastCases:
    """Raises TableError unless every row is good. `agents` are spelt as they must stay."""
    ours = {
        plain(theirs): REPAIR_COLUMNS[plain(it)]
        for it, theirs in renames.items()
        if plain(it) in REPAIR_COLUMNS
    }
    others = {name: theirs for name, theirs in renames.items() if plain(name) not in REPAIR_COLUMNS}
    unwanted = {*map(plain, ignore), *map(plain, others.values())}
    columns = {
        name: it for name, it in REPAIR_COLUMNS.items() if it not in ours.values() and name not in unwanted
    } | ours
    history = read_history(path, others, None, ignore, columns)
    past = PastCases([it for it in history.cases if "correct" in it.example or it.example.get("claims")])
    if not past.cases:
        raise TableError("has no row that says whether the draft was correct")
    labelled = {it.row for it in past.cases}
    skipped = sorted([*history.unlabelled_rows, *(it.row for it in history.cases if it.row not in labelled)])
    if skipped:
        past.notes.append(
            f"Rows without a label are left out, and may differ from the rest: {some_of(skipped)}."
        )
    _note_gaps(past)
    _unify_names(past, agents)
    nameless = [case.row for case in past.cases if case.agent is None]
    if 0 < len(nameless) < len(past.cases):
        past.notes.append(f"Rows without an agent count as {agent!r}: {some_of(nameless)}.")
    past.cases = [case._replace(agent=case.agent or agent) for case in past.cases]
    raise_problems(repeated_ids(past.cases))
    table = history.table
    _note_copies(past, table)
    if history.ignored_columns:
        past.notes.append(f"Ignored the columns {some_of(history.ignored_columns)}.")
    for name, theirs in renames.items():
        if plain(name) in REPAIR_COLUMNS and plain(theirs) not in map(plain, table.columns):
            raise TableError(f"has no column {theirs!r}")
    _read_repairs(past, {it: columns[plain(it)] for it in table.columns if plain(it) in columns}, table.rows)
    return past


def _note_gaps(past: PastCases) -> None:
    """An empty cell in a column that other rows fill is often an accident."""
    for column in ("confidence", "family", "model", "consequence"):
        fields = {column, "claims"} if column == "confidence" else {column}
        empty = [it.row for it in past.cases if not fields & {*it.example, *it.example["draft"]}]
        if 0 < len(empty) < len(past.cases):
            past.notes.append(f"Rows without a {column} are decided without one: {some_of(empty)}.")


def _unify_names(past: PastCases, agents: Collection[str]) -> None:
    """A name typed in two ways would be judged as two, each on part of the evidence."""
    for column in ("family", "model"):
        named = [case for case in past.cases if column in case.example]
        spelt = _usual_spellings(past, column, [case.example[column] for case in named])
        for case in named:
            case.example[column] = spelt[case.example[column]]
    spelt = _usual_spellings(past, "agent", [case.agent for case in past.cases if case.agent], agents)
    past.cases = [case._replace(agent=spelt.get(case.agent or "")) for case in past.cases]


def _usual_spellings(
    past: PastCases, column: str, names: list[str], fixed: Collection[str] = ()
) -> dict[str, str]:
    """The most common spelling wins, unless the user has fixed one."""

    def loose(name: str) -> str:
        return " ".join(normalized(name).casefold().split()).rstrip(".")

    usual = {loose(name): name for name in fixed}
    spelt = {name: name for name in fixed}
    for name, _ in Counter(names).most_common():
        if name not in spelt:
            composed = normalized(name, "NFC")
            spelt[name] = usual.setdefault(loose(name), composed)
            if spelt[name] != composed:
                past.notes.append(f"The {column} {name!r} is read as {spelt[name]!r}.")
    alike: dict[str, str] = {}
    for name in sorted({spelt[name] for name in names}):
        if plain(name) and (other := alike.setdefault(plain(name), name)) != name:
            past.notes.append(f"The {column} {name!r} is judged apart from {other!r}, which looks like it.")
    return spelt


def _note_copies(past: PastCases, table: Table) -> None:
    """Without an id, equal rows may be different cases, so they can only be pointed out."""
    unnamed = {case.row for case in past.cases if case.id is None}
    counts = Counter(repr(row.cells) for row in table.rows if row.number in unnamed)
    is_multiplied = len(counts) >= _FEWEST_TO_TELL and gcd(*counts.values()) > 1
    is_telling = any(_TELLS_CASES_APART.search(column) for column in table.columns)
    if (copies := len(unnamed) - len(counts)) and (is_multiplied or is_telling):
        past.notes.append(
            f"{copies:,} rows repeat an earlier row in every cell, and each counts as a case. If they are "
            "copies, the verdict is too sure: remove them, or name the id with --column id=NAME."
        )


def _read_repairs(past: PastCases, columns: dict[str, tuple[str, str]], rows: list[Row]) -> None:
    numeric = [column for column, (_, part) in columns.items() if part == "confidence"]
    numbers = Numbers(row.cells.get(column) for row in rows for column in numeric)
    cells_of, problems = {row.number: row.cells for row in rows}, []
    found: dict[str, dict[int, Repair]] = {route: {} for route, _ in columns.values()}
    for case in past.cases:
        try:
            for route, repair in _repairs_of(case, cells_of[case.row], columns, numbers).items():
                found.setdefault(route, {})[case.row] = repair
        except ValueError as error:
            problems.append(f"row {case.row}: {error}")
    raise_problems(problems)
    for route, repairs in sorted(found.items()):
        if missing := [case.row for case in past.cases if case.row not in repairs]:
            past.notes.append(
                f"The route {route} is left out: {route}_correct is missing in {len(missing):,} rows, "
                f"first in row {missing[0]}, and the repaired cases may not be typical."
            )
        else:
            past.repairs[route] = repairs


def _repairs_of(
    case: PastCase, cells: dict[str, Any], columns: dict[str, tuple[str, str]], numbers: Numbers
) -> dict[str, Repair]:
    parts: dict[str, dict[str, Any]] = {}
    if (logged := case.example.get("repair")) and "final_correct" in case.example:
        content = {name: value for name, value in logged.items() if name != "route"}
        parts[logged["route"]] = {**content, "correct": case.example["final_correct"]}
    for column, (route, part) in columns.items():
        if column in cells and (part == "text" or not is_absent(cells[column])):
            try:
                parts.setdefault(route, {})[part] = _read(column, part, cells[column], numbers)
            except ValueError as error:
                raise ValueError(f"{column[:60]}: {error}") from None
    repairs = {}
    for route, result in parts.items():
        correct, changed = result.pop("correct", None), result.pop("changed", None)
        draft = case.example["draft"].get("text")
        if "text" in result and draft is None:
            raise ValueError(f"{route}_text needs the draft's text to compare with; or give {route}_changed")
        if changed is not None and "text" not in result:
            result["text"] = OTHER_TEXT if changed else draft or NO_TEXT
        try:
            Content.model_validate(result)
        except ValidationError as error:
            raise ValueError(f"{route}_{problems_of(error, Content)[0]}") from None
        if correct is not None:
            repairs[route] = Repair(correct, result)
    return repairs


def _read(column: str, part: str, cell: Any, numbers: Numbers) -> Any:
    if part == "text":
        return str(cell)
    if part != "confidence":
        return read_flag(cell)
    if "%" in column and not is_percentage(cell) and any(map(str.isdigit, str(cell))):
        cell = f"{cell}%"
    return numbers.read_confidence(cell)
