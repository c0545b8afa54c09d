"""Reads one cell as a flag, a number or a list. Raises ValueError, saying why, and never guesses."""

import ast
import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from gate.messages import limits
from gate.messages.jsontext import read_json

_TRUE = {"true", "t", "yes", "y", "1", "1.0", "1,0", "1.00", "correct", "wahr", "vrai", "verdadero", "waar"}
_FALSE = {
    "false",
    "f",
    "no",
    "n",
    "0",
    "0.0",
    "0,0",
    "0.00",
    "incorrect",
    "falsch",
    "faux",
    "falso",
    "onwaar",
}
# As evaluation tools grade; C and I are Inspect's.
_TRUE |= {"pass", "passed", "success", "right", "c"}
_FALSE |= {"fail", "failed", "failure", "wrong", "i"}
_ROUNDING_ERROR = 1e-6  # a few steps of a 32-bit float
_ABSENT = {"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "\\n", "-", "\u2013", "\u2014"}
_STRING_OR_NAN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\b(NaN|nan)\b""")
_FULL_WIDTH = {ord(it) + 0xFEE0: it for it in "0123456789.,+-"}
_NUMBER = re.compile(r"([+-]?)([0-9.,]*[0-9][.,]?)(e[+-]?[0-9]{1,3})?")
_GROUP_SPACE = re.compile(r"(?<=[0-9])[ '\u2019\u00a0\u202f](?=[0-9]{3})")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")


def shown(cell: Any) -> str:
    text = repr(cell)
    return text if len(text) <= 60 else text[:57] + "..."


def is_absent(cell: Any) -> bool:
    """Whether this is how R, pandas, SQL or a spreadsheet writes a missing flag or number."""
    return isinstance(cell, str) and cell.strip().casefold() in _ABSENT


def read_id(cell: Any) -> str:
    """pandas writes whole numbers as 12.0 once their column has a gap."""
    return re.sub(r"^([0-9]+)[.,]0+$", r"\1", str(cell).strip())


def read_flag(cell: Any) -> bool:
    text = str(cell).strip().casefold()
    if text not in _TRUE and text not in _FALSE:
        raise ValueError(
            f"{shown(cell)} is neither true nor false; write true/false, yes/no, pass/fail or 1/0"
        )
    return text in _TRUE


def read_json_text(text: str) -> Any:
    """Python writes a missing number as NaN, which JSON does not have."""
    return read_json(_without_nan(text, "null").encode())[0]


def _without_nan(text: str, empty: str) -> str:
    has_any = "NaN" in text or "nan" in text
    return _STRING_OR_NAN.sub(lambda it: empty if it[1] else it[0], text) if has_any else text


def read_json_cell(cell: Any, kind: type[list[Any]] | type[dict[str, Any]]) -> Any:
    try:
        value = read_json_text(cell) if isinstance(cell, str) else cell
    except ValueError:
        value = _printed_by_python(_without_nan(cell, "None"))
    if not isinstance(value, kind):
        example = '["a", "b"] or [-0.1, -2.3]' if kind is list else '{"name": 0.5}'
        raise ValueError(
            f"{shown(cell)} must be JSON such as {example}, or its column left out with --ignore"
        )
    return value


def _printed_by_python(cell: str) -> Any:
    """How pandas writes a list or a dict. It must print back the same: Python joins ['a' 'b'] into one."""
    if len(cell) > limits.MESSAGE_BYTES:
        return None
    try:
        value = ast.literal_eval(cell)
        is_faithful = "".join(repr(value).split()) == "".join(cell.split())
        return read_json(json.dumps(value).encode())[0] if is_faithful else None
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def without_overshoot(value: float) -> float:
    """A cosine or a sum of probabilities can end a rounding error above the top of its scale."""
    return next((top for top in (1.0, 10.0, 100.0) if top < value <= top * (1 + _ROUNDING_ERROR)), value)


class Numbers:
    """Reads the numbers of one table. Whether 1,234 is about one or about a thousand, its other cells say."""

    def __init__(self, cells: Iterable[Any]) -> None:
        parts = (_split(cell) for cell in cells if isinstance(cell, str))
        self._marks = {mark for part in parts if part and (mark := _evident_mark(part[2]))}

    def read(self, cell: Any) -> float:
        """A percentage is read as its fraction."""
        if type(cell) in (int, float, Decimal) and abs(cell) < 1e300:
            return float(cell)
        if not isinstance(cell, str) or not (parts := _split(cell)):
            raise ValueError(f"{shown(cell)} is not a number")
        sign, digits, exponent = parts.groups("")
        mark = self._mark_in(digits)
        group = "," if mark == "." else "."
        whole, _, fraction = digits.partition(mark)
        if not re.fullmatch(rf"[0-9]*|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+", whole) or fraction.strip(
            "0123456789"
        ):
            raise ValueError(f"{shown(cell)} is not a number")
        exact = Decimal(f"{sign}{whole.replace(group, '')}.{fraction}{exponent}")
        value = float(exact / 100 if is_percentage(cell) else exact)
        if not math.isfinite(value):
            raise ValueError(f"{shown(cell)} is too large")
        return value

    def read_confidence(self, cell: Any) -> float | str:
        if isinstance(cell, str) and not re.search(r"\d", cell):
            return cell  # a word, which the agent's scale may explain
        value = self.read(cell)
        value = 0.0 if -_ROUNDING_ERROR <= value < 0 else without_overshoot(value)
        # A percentage stays one, since it means the same under every scale.
        return f"{value * 100:.15g}%" if is_percentage(cell) else value

    def _mark_in(self, digits: str) -> str:
        if not _EITHER_WAY.fullmatch(digits):
            return _evident_mark(digits) or "."
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if not self._marks and "." in digits:
            return "."
        raise ValueError(
            f"{digits!r} may have a decimal mark or a thousands separator; "
            f"write {digits.replace(',', '.')}0 or {re.sub('[.,]', '', digits)}"
        )


def is_percentage(cell: Any) -> bool:
    return isinstance(cell, str) and cell.rstrip().endswith("%")


def _split(cell: str) -> re.Match[str] | None:
    text = cell.translate(_FULL_WIDTH).strip().removesuffix("%").rstrip().lower().replace("\u2212", "-")
    return _NUMBER.fullmatch(_GROUP_SPACE.sub("", text)) if len(text) <= 100 else None


def _evident_mark(digits: str) -> str | None:
    marks = re.findall("[.,]", digits)
    if not marks or _EITHER_WAY.fullmatch(digits):
        return None
    last: str = marks[-1]
    if marks.count(last) > 1:  # only a thousands separator repeats
        return "," if last == "." else "."
    return last
