"""The JSON records of a log, one at a time: from JSON Lines, a JSON document, or CSV with JSON in cells."""

import codecs
import csv
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import ijson

from gate.evaluation.receipts import EvidenceError
from gate.evaluation.sources import MOST_LINE_BYTES, Source

PIECE_BYTES = 64 * 1024
"""For a `Source`, so that an export on one long line is not held whole."""

_ARRAY_OF_RECORDS = re.compile(rb'\s*\[\s*(?!\s|\{\s*"(?:role|content)")')
_DOCUMENT = re.compile(rb"\s*[\[{][ \t]*[\r\n]")
_CSV_HEADER = re.compile(rb'(?![\[{])(?=.*(?:^|,)"?(?:messages|input)"?(?:,|\s*$)).*,')


class Found(NamedTuple):
    place: str
    value: Any
    problem: str | None = None


def records_of(source: Source) -> Iterator[Found]:
    """A record that cannot be read is found too, with its problem."""
    try:
        yield from records_in(source.name, source.lines())
    except EvidenceError as error:
        yield Found(f"{source.name}: the rest", None, str(error).removeprefix(f"{source.name}: "))


def records_in(name: str, lines: Iterator[tuple[int, bytes]]) -> Iterator[Found]:
    pieces: Iterator[bytes] = (piece for _, piece in lines)
    head = [next(pieces, b"").removeprefix(codecs.BOM_UTF8)]
    while len(b"".join(head).strip()) < 16 and (piece := next(pieces, None)) is not None:
        head.append(piece)
    start, pieces = b"".join(head), chain(head, pieces)
    if not start.strip():
        yield Found(name, None, "is empty")
    elif _ARRAY_OF_RECORDS.match(start):
        yield from _document(name, pieces, "item")
    elif _DOCUMENT.match(start):
        yield from _document(name, pieces, "")
    elif _CSV_HEADER.match(start.lstrip().partition(b"\n")[0]):
        yield from _rows(name, _lines(pieces))
    else:
        yield from _json_lines(name, _lines(pieces))


def _lines(pieces: Iterator[bytes]) -> Iterator[bytes | None]:
    """None for one that is too long."""
    held, size = [], 0
    for piece in chain(pieces, [b"\n"]):
        if (size := size + len(piece)) <= MOST_LINE_BYTES:
            held.append(piece)
        if piece.endswith(b"\n"):
            yield b"".join(held).removeprefix(codecs.BOM_UTF8) if size <= MOST_LINE_BYTES else None
            held, size = [], 0


def _json_lines(name: str, lines: Iterator[bytes | None]) -> Iterator[Found]:
    for number, line in enumerate(lines, 1):
        place = f"{name}: line {number}"
        if line is None:
            yield Found(place, None, f"is longer than {MOST_LINE_BYTES >> 20} MiB")
        elif line.strip(b" \t\r\n\x1a"):
            try:
                found = Found(place, json.loads(line.decode()))
            except UnicodeError:
                found = Found(place, None, "is not UTF-8; save the file as UTF-8")
            except (ValueError, RecursionError) as error:
                found = Found(place, None, _not_json(line, error))
            yield found


def _not_json(line: bytes, error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"is not one whole JSON value: {error}"
    if error.pos >= len(line.decode().rstrip()):
        return "is not one whole JSON value: it breaks off"
    return f"is not one whole JSON value: {error.msg.removesuffix(' at')} at column {error.colno}"


class _LogReader:
    """The pieces as a file, which ends where a record grows too long."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self.size = pieces, 0

    def read(self, wanted: int) -> bytes:
        piece = next(self._pieces, b"") if wanted else b""
        self.size += len(piece)
        if self.size > MOST_LINE_BYTES:
            raise ValueError(f"a record is longer than {MOST_LINE_BYTES >> 20} MiB; write JSON Lines")
        return piece.removeprefix(codecs.BOM_UTF8)


def _document(name: str, pieces: Iterator[bytes], prefix: str) -> Iterator[Found]:
    reader, number = _LogReader(pieces), 0
    try:
        for number, value in enumerate(ijson.items(reader, prefix, multiple_values=True), 1):
            reader.size = 0
            yield Found(f"{name}: record {number}", value)
    except (ijson.JSONError, ValueError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        problem = f"is not valid JSON: {cause.splitlines()[0]}"
        yield Found(f"{name}: record {number + 1} and all after it", None, problem)


def _rows(name: str, lines: Iterator[bytes | None]) -> Iterator[Found]:
    def texts() -> Iterator[str]:
        for line in lines:
            if line is None:
                raise csv.Error(f"a line is longer than {MOST_LINE_BYTES >> 20} MiB")
            yield line.decode()

    csv.field_size_limit(MOST_LINE_BYTES)
    number = 1
    try:
        for number, row in enumerate(csv.DictReader(texts(), strict=True), 2):
            problem = "has more cells than the header" if None in row else None
            yield Found(f"{name}: row {number}", {key: it for key, it in row.items() if it}, problem)
    except (csv.Error, UnicodeError) as error:
        yield Found(f"{name}: row {number + 1} and all after it", None, f"is not CSV in UTF-8: {error}")
