"""Reads a table of past cases: labelled history, and beside it the result under each repair."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from pydantic import ValidationError

from gate.messages.inputs import Content
from gate.messages.outputs import REPAIR_ROUTES
from gate.messages.problems import problems_of, some_of
from gate.tables.cells import Numbers, is_absent, is_percentage, read_flag
from gate.tables.history import COLUMNS, PastCase, raise_problems, read_history
from gate.tables.rows import Row, plain, read_table
from gate.tables.text import TableError

REPAIR_COLUMNS = {
    plain(f"{route}_{part}"): (route, part)
    for route in REPAIR_ROUTES
    for part in ("correct", "confidence", "changed", "text")
}
NO_TEXT, OTHER_TEXT = "draft", "revision"
"""Stand-ins, since a table often keeps only the scores."""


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


def read_cases(
    path: Path, renames: Mapping[str, str], ignore: Iterable[str] = (), agent: str = "agent"
) -> PastCases:
    """Raises TableError unless every row is good."""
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
    history = read_history(path, others, {"agent": agent}, [*ignore, *columns])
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
    _unify_names(past)
    if history.ignored_columns:
        past.notes.append(f"Ignored the columns {some_of(history.ignored_columns)}.")
    known = {*columns, *map(plain, COLUMNS), *unwanted}
    table = read_table(path, lambda column: plain(column) in known)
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


def _unify_names(past: PastCases) -> None:
    """A family typed in two ways would be judged as two, each on part of the evidence."""
    for column in ("family", "model"):
        named = [case for case in past.cases if column in case.example]
        usual: dict[str, str] = {}
        spelt: dict[str, str] = {}
        for name, _ in Counter(case.example[column] for case in named).most_common():
            composed = normalize("NFC", name)
            spelt[name] = usual.setdefault(normalize("NFKC", name).casefold().rstrip("."), composed)
            if spelt[name] != composed:
                past.notes.append(f"The {column} {name!r} is read as {spelt[name]!r}.")
        for case in named:
            case.example[column] = spelt[case.example[column]]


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
    if isinstance(cell, str) and not any(map(str.isdigit, cell)):
        return cell  # a word, which the agent's scale may explain
    if "%" in column and not is_percentage(cell):
        cell = f"{cell}%"
    value = numbers.read(cell)
    return f"{value * 100:.15g}%" if is_percentage(cell) else value
