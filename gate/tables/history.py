"""Reads labelled history: one past case a row, as the `Example` that a `calibrate` command carries."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from gate.messages.inputs import Example
from gate.messages.problems import problems_of, suggest
from gate.messages.turns import turns_of
from gate.tables.cells import (
    Numbers,
    is_absent,
    is_percentage,
    read_flag,
    read_id,
    read_json_cell,
    shown,
    without_overshoot,
)
from gate.tables.rows import Row, Table, plain, read_table
from gate.tables.text import TableError

_CONTENT = {
    "text": "text",
    "kind": "word",
    "consequence": "name",
    "confidence": "confidence",
    "logprobs": "list",
    "samples": "list",
    "evidence": "list",
    "claims": "list",
    "signals": "object",
    "action": "object",
}
COLUMNS = {
    **dict.fromkeys(("id", "agent", "model", "family"), "name"),
    **dict.fromkeys(("correct", "final_correct"), "flag"),
    **_CONTENT,
    "conversation": "turns",
    **dict.fromkeys(("draft", "repair"), "object"),
    "repair_route": "word",
    "repair_text": "text",
    "repair_confidence": "confidence",
}
"""Each column with the kind of its cells. `signals.NAME` is a column of numbers besides."""

_BY_PLAIN_NAME = {plain(name): name for name in COLUMNS}
_SIGNAL = re.compile(r"signals?\s*[._: ]\s*(\S.*)", re.IGNORECASE)
_PERCENT_UNIT = re.compile(r"\s*[(\[]?%[)\]]?$")
_IDENTIFYING = frozenset({"id", "agent", "model", "family", "correct", "final_correct"})
_MOST_PROBLEMS = 10


class PastCase(NamedTuple):
    row: int
    id: str | None
    agent: str | None
    example: dict[str, Any]
    """The fields of a valid `Example`."""


@dataclass
class History:
    table: Table
    """As in the file, with the columns that were not read."""
    cases: list[PastCase] = field(default_factory=list)
    unlabelled_rows: list[int] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)


def read_history(
    path: Path,
    renames: Mapping[str, str] | None = None,
    defaults: Mapping[str, str | None] | None = None,
    ignore: Iterable[str] = (),
    others: Collection[str] = (),
) -> History:
    """Raises TableError unless every row is good.

    `renames` maps a column of ours to its name in the file, and `defaults` to the value of its empty cells.
    `others` are the plain names of columns that the caller will read from the table.
    """
    given = {name: value for name, value in (defaults or {}).items() if value is not None}
    renamed = _renamed(renames or {})
    whole = read_table(path, lambda column: _meaning(column, renamed) is not None or plain(column) in others)
    unwanted = {*map(plain, ignore), *others}
    table = Table([column for column in whole.columns if plain(column) not in unwanted], whole.rows)
    meanings = {column: name for column in table.columns if (name := _meaning(column, renamed))}
    # Many tables have a conversation's id or title under this name.
    meanings = {
        column: name
        for column, name in meanings.items()
        if name != "conversation" or _has_lists(table, column)
    }
    history = History(whole, ignored_columns=[column for column in table.columns if column not in meanings])
    _check_columns(table, meanings, history.ignored_columns, renames or {})
    numeric = [column for column, name in meanings.items() if _kind(name) in ("confidence", "number")]
    numbers = Numbers(row.cells.get(column) for row in table.rows for column in numeric)
    problems = []
    for row in table.rows:
        try:
            case = _case(row.number, given | _values(row, meanings, numbers))
        except ValueError as error:
            problems.append(f"row {row.number}: {error}")
            continue
        if case is None:
            history.unlabelled_rows.append(row.number)
        else:
            history.cases.append(case)
    raise_problems(problems)
    if not history.cases:
        raise TableError("has no row with a label")
    return history


def repeated_ids(cases: Iterable[PastCase]) -> list[str]:
    """A problem for each row whose id an earlier row of its agent and model has."""
    first_rows: dict[tuple[str | None, str | None, str], int] = {}
    problems = []
    for case in cases:
        if case.id is not None:
            first = first_rows.setdefault((case.agent, case.example.get("model"), case.id), case.row)
            if first != case.row:
                problems.append(f"row {case.row}: repeats the id {case.id[:60]!r} of row {first}")
    if problems:
        problems[0] += "; keep one row for each case, or pass --ignore with the id's column if they differ"
    return problems


def raise_problems(problems: list[str]) -> None:
    if problems:
        rest = len(problems) - _MOST_PROBLEMS
        raise TableError(
            "\n".join([*problems[:_MOST_PROBLEMS], *([f"and {rest:,} more"] if rest > 0 else [])])
        )


def _renamed(renames: Mapping[str, str]) -> dict[str, str]:
    renamed = {}
    for ours, theirs in renames.items():
        if (name := _meaning(ours, {})) is None:
            raise TableError(f"{ours!r} is not a column that the gate reads{suggest(ours, COLUMNS)}")
        renamed[plain(theirs)] = name
    return renamed


def _meaning(column: str, renamed: Mapping[str, str]) -> str | None:
    if plain(column) in renamed:
        return renamed[plain(column)]
    signal = _SIGNAL.fullmatch(_PERCENT_UNIT.sub("", column.strip()))
    name = f"signals.{signal[1]}" if signal else _BY_PLAIN_NAME.get(plain(column))
    return None if name in renamed.values() else name


def _has_lists(table: Table, column: str) -> bool:
    return any(str(row.cells.get(column)).startswith("[") for row in table.rows)


def _kind(name: str) -> str:
    return COLUMNS.get(name, "number")


def _check_columns(
    table: Table, meanings: dict[str, str], ignored: list[str], renames: Mapping[str, str]
) -> None:
    """What is learned cannot be taken back, so a column that looks overlooked stops the reading."""
    if not table.rows:
        raise TableError("has no rows")
    found = set(meanings.values())
    listing = "its columns are " + ", ".join(map(shown, table.columns[:30]))
    for theirs in renames.values():
        if plain(theirs) not in map(plain, table.columns):
            raise TableError(f"has no column {theirs!r}; {listing}")
    missing = [
        plain(name)
        for name in COLUMNS
        if name not in found and name not in ("draft", "repair", "conversation")
    ]
    for column in ignored:
        if near := difflib.get_close_matches(plain(column)[:60], missing, n=1, cutoff=0.85):
            name = _BY_PLAIN_NAME[near[0]]
            raise TableError(
                f"the column {shown(column)} looks like {name!r}: pass --column {name}=NAME if it is, "
                "or else --ignore NAME"
            )
    if not found & {"correct", "final_correct", "claims"}:
        raise TableError(f"has no column 'correct'; {listing}. Name the label with --column correct=NAME")
    if found <= _IDENTIFYING | {"text"} and ignored:
        raise TableError(
            f"has no confidence or other signal; {listing}. "
            "Name one with --column confidence=NAME or --column signals.SIGNAL=NAME"
        )


def _values(row: Row, meanings: Mapping[str, str], numbers: Numbers) -> dict[str, Any]:
    values = {}
    for column, cell in row.cells.items():
        name = meanings.get(column)
        if name is None or (_kind(name) != "text" and is_absent(cell)):
            continue
        if name in values:
            raise ValueError(f"two columns give {name}")
        if column.rstrip(")] ").endswith("%") and not is_percentage(cell) and _kind(name) != "flag":
            cell = f"{cell}%"
        try:
            values[name] = _read(name, cell, numbers)
        except ValueError as error:
            raise ValueError(f"{column[:60]}: {error}") from None
    return values


def _read(name: str, cell: Any, numbers: Numbers) -> Any:
    match _kind(name):
        case "flag":
            return read_flag(cell)
        case "number":
            return without_overshoot(numbers.read(cell))
        case "confidence":
            return numbers.read_confidence(cell)
        case "list":
            return cell if name == "claims" and isinstance(cell, dict) else read_json_cell(cell, list)
        case "turns":
            return turns_of(read_json_cell(cell, list))
        case "object":
            fields = read_json_cell(cell, dict)
            return {key: it for key, it in fields.items() if it is not None} if name == "signals" else fields
    if isinstance(cell, list | dict):
        raise ValueError("must be text")
    text = str(cell).strip()
    if name == "id":
        return read_id(text)
    return text.casefold() if _kind(name) == "word" else text


def _case(number: int, values: dict[str, Any]) -> PastCase | None:
    example = _take(values, ("correct", "final_correct"))
    if isinstance(values.get("claims"), dict):  # labels by claim id; a list holds the claims themselves
        example["claims"] = values.pop("claims")
    if not example:
        return None
    example |= _take(values, ("model", "family", "conversation"))
    draft = example["draft"] = values.get("draft", {}) | _take(values, _CONTENT)
    if signals := _prefixed(values, "signals."):
        draft["signals"] = read_json_cell(draft.get("signals") or {}, dict) | signals
    if repair := values.get("repair", {}) | _prefixed(values, "repair_"):
        example["repair"] = repair
    try:
        Example.model_validate(example)
    except ValidationError as error:
        raise ValueError("; ".join(map(str, problems_of(error, Example)[:3]))) from None
    return PastCase(number, values.get("id"), values.get("agent"), example)


def _take(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def _prefixed(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
