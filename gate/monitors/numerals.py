"""Cuts a line into numbers, operators and words. Dates, times, versions and ids are not numbers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

Sort = Literal["number", "operator", "open", "close", "equals", "word", "opaque", "stop"]

_MOST_DIGITS = 40
_CURRENCY = "$€£¥₹"
_TOKEN = re.compile(
    r"(?P<opaque>\d{4}-\d\d-\d\d\w*|\d{1,2}/\d{1,2}/\d{4}\b|\d{1,2}(?::\d\d){1,2}|\d{3}-\d{3}-\d{4}|[<>!]=?)"
    rf"|(?P<number>(?P<before>[{_CURRENCY}] ?)?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3}){1,12}(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*|\.\d+)"
    rf"(?: ?(?P<after>%|percent\b|[{_CURRENCY}](?!\d))|(?P<scale> (?:thousand|million|billion|dozen)\b)"
    r"|(?P<tail>(?!x\d)[^\W\d]\w*|!(?= ?[-+*/=])))?)"
    r"|(?P<equals>==?|≈|(?:is )?(?:equals?(?: to)?|about|approximately|roughly)\b|is\b|makes\b|comes to\b)"
    r"|(?P<operator>\*\*|[-+*/^\u00d7\u00f7\u00b7\u2013]|x(?= ?[\d$€£(])|(?<=% )off?\b"
    r"|(?:plus|minus|times|multiplied by|divided by)\b)"
    r"|(?P<open>[(\[])|(?P<close>[)\]])|(?P<word>[^\W\d]\w*)|(?P<stop>\.\.\.|[.,;:?\"|#`])|(?P<other>\S)"
)
_SYMBOLS = {"plus": "+", "minus": "-", "\u2013": "-", "**": "^", "divided by": "/", "\u00f7": "/"}
_SYMBOLS |= dict.fromkeys(("x", "times", "multiplied by", "of", "\u00d7", "\u00b7"), "*")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "dozen": 12, "k": 10**3, "bn": 10**9}
_ENGLISH = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|0|[1-9]\d*|)(?:\.\d+)?")
_SWAP_SEPARATORS = str.maketrans(",.", ".,")


@dataclass(slots=True)
class Token:
    sort: Sort
    text: str
    start: int
    end: int
    values: tuple[Decimal | None, Decimal | None] = (None, None)
    """Read as 1,234.5 and as 1.234,5."""
    scale: int = 1
    currency: str = ""
    is_percent: bool = False
    unit: str = ""


def _value(digits: str) -> Decimal | None:
    return Decimal(digits.replace(",", "")) if _ENGLISH.fullmatch(digits) else None


def _number(match: re.Match[str]) -> Token:
    digits, after = match["digits"].replace(" ", "").replace("'", ""), match["after"] or ""
    suffix = (match["scale"] or match["tail"] or "").strip()
    token = Token("opaque", match[0], *match.span())
    if len(digits) > _MOST_DIGITS or (suffix and suffix not in _SCALES):
        return token
    value = _value(digits)
    token.values = value, value if digits.isdigit() else _value(digits.translate(_SWAP_SEPARATORS))
    if token.values != (None, None):
        token.sort, token.scale = "number", _SCALES.get(suffix, 1)
        token.is_percent = after in ("%", "percent")
        token.currency = (match["before"] or ("" if token.is_percent else after)).strip()
    return token


_SORTS: dict[str | None, Sort] = {
    "operator": "operator",
    "open": "open",
    "close": "close",
    "equals": "equals",
    "word": "word",
    "stop": "stop",
}


def tokens_of(line: str) -> list[Token]:
    """`line` is in lower case."""
    return [
        _number(match)
        if match.lastgroup == "number"
        else Token(_SORTS.get(match.lastgroup, "opaque"), _SYMBOLS.get(match[0], match[0]), *match.span())
        for match in _TOKEN.finditer(line)
    ]
