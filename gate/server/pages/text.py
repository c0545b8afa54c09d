"""Values on a page. An agent's text stays text, and nothing in it can hide or reorder the rest."""

import json
import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec
from markupsafe import Markup, escape

from gate.messages.fields import read_instant
from gate.messages.jsontext import encode

_NOT_PLAIN = re.compile(r"[^\n\t -~]")
# Letters, marks and symbols that draw nothing, though Python counts them as printable.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_SPELLED = re.compile(r"\[U\+((?!D[89A-F])[0-9A-F]{4}|(?:[1-9A-F]|10)[0-9A-F]{4})\]")  # no surrogates
_NOT_EXACT = re.compile(r"[^ -~]|\A | \Z")
_NOT_EXACT_IN_LINES = re.compile(r"[^\n\t -~]|[ \t](?=\n|\Z)")


def _is_unseen(character: str) -> bool:
    return not character.isprintable() or _BLANK.match(character) is not None


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def _badge(character: str) -> str:
    return f'<span class="unseen">{_code(character)}</span>'


def plain(value: Any) -> Any:
    """Applied to all that a template prints, so that no field can be forgotten."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return "" if value is None else value
    return _NOT_PLAIN.sub(lambda it: f"[{_code(it[0])}]" if _is_unseen(it[0]) else it[0], value)


def spelled_out(text: str) -> str:
    """For an edit box, which can hold no markup. `read_spelled` undoes it."""
    return str(plain(text.replace("[U+", "[U+005B]U+")))


def read_spelled(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        meant = chr(int(match[1], 16))
        return meant if meant == "[" or _is_unseen(meant) else match[0]

    return _SPELLED.sub(character, text)


def prose(text: str) -> Markup:
    escaped = str(escape(text))
    return Markup(_NOT_PLAIN.sub(lambda it: _badge(it[0]) if _is_unseen(it[0]) else it[0], escaped))


def exact(value: Any) -> Markup:
    """For an action: outer spaces are marked too, and letters beyond ASCII, which may be look-alikes."""
    return Markup(_NOT_EXACT.sub(_marked, str(escape(value))))


def exact_lines(text: str) -> Markup:
    """As `exact`, but tabs, line ends and indentation are left to show as what they are."""
    return Markup(_NOT_EXACT_IN_LINES.sub(_marked, str(escape(text))))


def _marked(match: re.Match[str]) -> str:
    if match[0] == " " or _is_unseen(match[0]):
        return _badge(match[0])
    return f'<span class="foreign" title="{_code(match[0])}">{match[0]}</span>'


def amount(value: float | Decimal) -> str:
    """Every digit, and no exponent."""
    return format(Decimal(str(value)), "f")


def compact_json(value: Any) -> str:
    return encode(value).decode()


def pretty_json(value: Any) -> str:
    """Unseen characters become escapes, so it reads back as the same value."""
    text = msgspec.json.format(encode(value), indent=2).decode()
    return _NOT_PLAIN.sub(lambda it: json.dumps(it[0])[1:-1] if _is_unseen(it[0]) else it[0], text)


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def figure(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def moment(instant: float | str | None) -> str:
    if instant is None:
        return "-"
    try:
        return datetime.fromtimestamp(read_instant(instant), UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    except (ValueError, OverflowError, OSError):  # an agent may date its evidence to the year 1
        return str(instant)


def time_left(instant: float | str) -> str:
    seconds = read_instant(instant) - time.time()
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        if seconds >= 2 * length:
            return f"{int(seconds // length):,} {unit}"
    return "no time"


def words(code: str) -> str:
    return code.replace("_", " ")


FILTERS = {
    it.__name__: it
    for it in (
        *(prose, exact, exact_lines, amount, compact_json, pretty_json),
        *(percent, figure, moment, time_left, words),
    )
}
