"""Finds the table in a file: its dialect, its header and its rows. Cells stay as they were written."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gate.tables.cells import read_json_text
from gate.tables.text import MOST_BYTES, TableError, read_text

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
_WRAPPERS = ("results", "data", "rows", "records", "items", "scores", "feedback")
_ENVELOPE = ("id", "name", "status", "success", "source", "error", "metadata", "model", "agent")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}\']')
_LINE_END = re.compile(r"\r\n?|\n")  # not str.splitlines: JSON strings may hold U+2028


class Row(NamedTuple):
    number: int
    """As a spreadsheet counts rows, or an editor the lines of JSON Lines."""
    cells: dict[str, Any]
    """By column, without the empty ones. Text from CSV; any value from JSON."""


class Table(NamedTuple):
    columns: list[str]
    rows: list[Row]


def plain(column: str) -> str:
    """A column's name without the case, spaces and punctuation in which spellings differ."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", column).casefold())


def read_table(path: Path, is_known: Callable[[str], bool]) -> Table:
    """The header is the row near the top with the most columns that the caller knows."""
    text = read_text(path)
    if not text.strip():
        raise TableError("is empty")
    is_json = _JSON_START.match(text) or path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    return _read_json(text, is_known) if is_json else _read_csv(text, is_known)


def _read_json(text: str, is_known: Callable[[str], bool]) -> Table:
    rows = []
    for number, value in _json_values(text, is_known):
        if not isinstance(value, dict):
            raise TableError(f"row {number}: must be a JSON object")
        rows.append(Row(number, {name: cell for name, cell in value.items() if cell not in (None, "")}))
    return Table(list(dict.fromkeys(name for row in rows for name in row.cells)), rows)


def _json_values(text: str, is_known: Callable[[str], bool]) -> Iterator[tuple[int, Any]]:
    is_document = re.match(r"\s*(\[|\{[ \t]*[\r\n])", text)
    if is_document or not _LINE_END.search(text.strip()):
        try:
            whole = read_json_text(text)
        except ValueError as error:
            if is_document:
                raise TableError(
                    f"is not one JSON document: {error}. For several, `jq -c .` makes JSON Lines"
                ) from None
        else:
            yield from enumerate(_rows_within(whole, is_known), 1)
            return
    for number, line in enumerate(_LINE_END.split(text), 1):
        if line.lstrip().startswith(("```", "//", "#")):
            raise TableError(f"row {number}: is a comment or a code fence, and JSON Lines has neither")
        if line.strip():
            try:
                yield number, read_json_text(line.strip())
            except ValueError as error:
                raise TableError(f"row {number}: is not one whole JSON object: {error}") from None


def _rows_within(document: Any, is_known: Callable[[str], bool]) -> list[Any]:
    """Tools and their APIs wrap the rows in an object or two."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        lists = [name for name, it in document.items() if isinstance(it, list) and it and type(it[0]) is dict]
        wrapped = [it for it in _WRAPPERS if it in lists or isinstance(document.get(it), dict)]
        is_row = any(is_known(it) and plain(it) not in _ENVELOPE for it in document)
        if len(wrapped) == 1 and not is_row:
            return _rows_within(document[wrapped[0]], is_known)
        if (wrapped or lists) and not is_row:
            raise TableError(
                "is one JSON document, and it is not clear which of its lists has the rows; "
                "write them as JSON Lines, as with `jq -c '.NAME[]'`"
            )
    return [document]


def _read_csv(text: str, is_known: Callable[[str], bool]) -> Table:
    csv.field_size_limit(MOST_BYTES)
    delimiter, header_number, header = _find_header(text, is_known)
    columns = [name for name in header if name]
    for name in columns:
        if is_known(name) and columns.count(name) > 1:
            raise TableError(f"row {header_number}: two columns are named {name!r}")
    width = max(at for at, name in enumerate(header, 1) if name)
    rows = []
    for number, cells in islice(_records(text, delimiter), header_number, None):
        if not any(cells) or cells == header:  # joined files repeat their header
            continue
        if any(cells[width:]):
            raise TableError(
                f"row {number}: has more cells than the header's {width}; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        rows.append(
            Row(number, {name: cell for name, cell in zip(header, cells, strict=False) if name and cell})
        )
    return Table(columns, rows)


def _find_header(text: str, is_known: Callable[[str], bool]) -> tuple[str, int, list[str]]:
    best, best_score = None, 0
    for delimiter in _DELIMITERS:
        try:
            for number, cells in islice(_records(text, delimiter), _MOST_TITLE_ROWS):
                if (score := len(set(filter(is_known, cells)))) > best_score:
                    best, best_score = (delimiter, number, cells), score
        except TableError:
            continue  # the wrong delimiter; with the right one, reading the rows reports it
    if best is None:
        first = _LINE_END.split(text.lstrip(), maxsplit=1)[0]
        raise TableError(f"has no header with a known column in its first rows; it starts {first[:120]!r}")
    return best


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    has_run_out = False

    def lines() -> Iterator[str]:
        nonlocal has_run_out
        yield from io.StringIO(text, newline="")
        has_run_out = True

    # Strict mode would refuse a space after a closing quote; an open quote shows as reading past the end.
    for number, cells in enumerate(csv.reader(lines(), delimiter=delimiter, skipinitialspace=True), 1):
        if has_run_out:
            raise TableError(f"row {number}: a quote is opened and never closed")
        yield number, [cell.strip() for cell in cells]
