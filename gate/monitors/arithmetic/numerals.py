"""Cuts text into numbers with their units, operators and words. Dates, times and ids are not numbers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, cast

from gate.monitors.text.words import NEGATIONS, STOPWORDS, word_set

Sort = Literal["number", "operator", "open", "close", "equals", "word", "opaque", "stop"]

SIGNS = "$¢-¥\u20a0-\u20bf"
EQUALS = (
    r"==?|≈|\b(?:(?:is )?(?:equals?(?: to)?|about|approximately|roughly)|is|makes|gives|totals|comes to)\b"
)
FUNCTIONS = word_set(
    "root half third quarter twice double triple square squared cubed factorial log ln sin cos tan pi π "
    "mod modulo average mean r remainder"
)
NUMBER_WORDS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|dozen|hundred|thousand|million|billion"
    "|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
LABELS = r"(?:#|\b(?:no\.?|number|order|invoice|room|step|option|item|line|day|case)) ?"
"""After one of these, digits name a thing."""
_CODES = (
    "aed ars aud bdt brl cad chf clp cny cop czk dkk egp hkd huf idr ils isk kes krw mxn myr ngn nok nzd php "
    "pkr pln qar rmb ron rub sar sek sgd thb try twd uah vnd zar"
)
_CURRENCIES = {"usd": "$", "us$": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£", "jpy": "¥"}
_CURRENCIES |= {"inr": "₹", "rs": "₹", "rupee": "₹"} | {it: it for it in _CODES.split()}
# Each unit's measure, and its size where that is beyond dispute.
UNITS = {
    name: (measure, int(size or 0))
    for measure, units in {
        "time": "second,sec,s:1 minute,min:60 hour,hr,h:3600 day,week,month,year:",
        "length": "mm:1 cm:10 m,meter,metre:1000 km,kilometer,kilometre:1000000 "
        "inch,inche,foot,feet,ft,yard,mile:",
        "mass": "mg:1 g,gram:1000 kg,kilogram:1000000 lb,pound,oz,ounce,ton,tonne:",
        "volume": "ml:1 l,liter,litre:1000 cup,gallon,pint:",
        "data": "bit,byte,kb,mb,gb,tb,kib,mib,gib:",
        "money": f"cent,pence,{','.join(_CURRENCIES.values())}:",
    }.items()
    for names, size in (it.split(":") for it in units.split())
    for name in names.split(",")
}

_MOST_DIGITS = 40
_MOST_UNIT_WORDS = 4
_NOT_UNITS = FUNCTIONS | NEGATIONS | {"and", "or", "so", "then", "but", "if", "when", "to", "from", "with"}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "k": 10**3, "lakh": 10**5, "million": 10**6}
SCALES |= {"crore": 10**7, "billion": 10**9, "bn": 10**9, "trillion": 10**12, "万": 10**4, "亿": 10**8}
_PREFIXES = "|".join(filter(str.isalpha, _CURRENCIES))
_TOKEN = re.compile(
    r"(?P<opaque>\d{4}-\d\d-\d\d\w*|\d{1,2}/\d{1,2}/\d{4}\b|\d{1,2}(?::\d\d){1,2}|\d{3}-\d{3}-\d{4}|[<>!]=?"
    r"|(?<=\d) ?:(?=\d)|(?<=\d) :(?= \d))"
    rf"|(?P<number>(?P<before>(?:(?:\b(?:us|[acrs]|hk|nz))?[{SIGNS}]|\b(?:{_PREFIXES})(?: ?\$)?|rs\.) ?)?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3}){1,12}(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*|\.\d+)"
    rf"(?: ?(?P<after>%|per ?cent\b|[{SIGNS}](?!\d))|(?P<scale> (?:{'|'.join(SCALES)})\b)"
    rf"|(?P<tail>(?!x ?[\d{SIGNS}])[^\W\d]\w*|!(?= ?[-+*/=])))?)"
    rf"|(?P<equals>{EQUALS})"
    rf"|(?P<operator>\*\*|[-+*/^÷√]|x(?= ?[\d{SIGNS}(])|(?<=% )off?\b|(?<=\d/\d )of\b"
    r"|(?:plus|minus|times|multiplied by|divided by|sqrt)\b)"
    r"|(?P<open>[(\[])|(?P<close>[)\]])|(?P<word>[^\W\d]\w*)|(?P<stop>\.\.\.|[.,;:?\"|#`•])|\S"
)
_SYMBOLS = {"plus": "+", "minus": "-", "**": "^", "divided by": "/", "÷": "/", "sqrt": "√"}
_SYMBOLS |= dict.fromkeys(("x", "times", "multiplied by", "of"), "*")
_ENGLISH = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|0|(?!0)\d+|)(?:\.\d+)?")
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
    per: str = ""


def _value(digits: str) -> Decimal | None:
    return Decimal(digits.replace(",", "")) if _ENGLISH.fullmatch(digits) else None


def _singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 2 else word


def _number(match: re.Match[str]) -> Token:
    digits, after = match["digits"].replace(" ", "").replace("'", ""), match["after"] or ""
    suffix = _singular((match["scale"] or match["tail"] or "").strip())
    token = Token("opaque", match[0], *match.span())
    if len(digits) > _MOST_DIGITS or (suffix and suffix not in SCALES and suffix not in UNITS):
        return token
    value = _value(digits)
    token.values = value, value if digits.isdigit() else _value(digits.translate(_SWAP_SEPARATORS))
    if token.values != (None, None):
        token.sort, token.scale = "number", SCALES.get(suffix, 1)
        token.unit = suffix if suffix in UNITS else ""
        token.is_percent = after.startswith(("%", "per"))
        currency = (match["before"] or ("" if token.is_percent else after)).strip(". ")
        token.currency = _CURRENCIES.get(currency[:3], currency)
    return token


def tokens_of(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    """`text` is spelt out."""
    return [
        _number(match)
        if match.lastgroup == "number"
        else Token(cast("Sort", match.lastgroup or "opaque"), _SYMBOLS.get(match[0], match[0]), *match.span())
        for match in _TOKEN.finditer(text, start, len(text) if end is None else end)
    ]


def with_units(tokens: list[Token]) -> list[Token]:
    """Notes the words after each number, and drops them from "3 nights x 40 euros/night = 120"."""
    kept: list[Token] = []
    at = 0
    while at < len(tokens):
        kept.append(token := tokens[at])
        at += 1
        if token.sort != "number":
            continue
        words: list[str] = []
        for it in (following := tokens[at : at + _MOST_UNIT_WORDS + 1])[:_MOST_UNIT_WORDS]:
            if it.sort == "word" and it.text not in _NOT_UNITS:
                words.append(_singular(it.text))
            elif (
                it.text == "/"
                and (words or token.currency or token.unit)
                and [it.sort for it in following[len(words) + 1 :][:1]] == ["word"]
            ):
                words.append("per")
            else:
                break
        if not words:
            continue
        if words[0] in _CURRENCIES:
            token.currency = _CURRENCIES[words[0]]
        elif len(words[0]) == 1 and words[0] < "\u2e80" and words[0] not in UNITS and words[0] != "a":
            continue  # a variable, as in "2 y + 3"
        elif words[0] not in ("per", "each") and following[0].text not in STOPWORDS:
            token.unit = token.unit or words[0]
        token.per = words[-1] if words[-2:-1] in (["per"], ["a"], ["an"]) else ""
        goes_on = following[len(words) :] and following[len(words)].sort in ("operator", "equals", "close")
        if goes_on or any(it.text == "/" for it in following[: len(words)]):
            at += len(words)
    return kept
