"""Whether a sum that does not hold is surely wrong, or may mean something else.

Words that merely stand near a sum excuse nothing. They must speak of the sum, or explain its result.
"""

import re
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from itertools import combinations
from math import prod

from gate.monitors.arithmetic.equations import Equation, operators
from gate.monitors.arithmetic.formula import NotArithmeticError, evaluate
from gate.monitors.arithmetic.numerals import FUNCTIONS, LABELS, MONTHS, SIGNS, UNITS

_SENTENCE = r"(?:[^.?!\n]|\.\d)*?"
_COUNTS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_FACTORS = {word: Decimal(at) for at, word in enumerate(_COUNTS, 1)}
_FACTORS |= {"twice": Decimal(2), "double": Decimal(2), "triple": Decimal(3), "both": Decimal(2)}
_FACTORS |= {word: 1 / Decimal(parts) for word, parts in (("half", 2), ("third", 3), ("quarter", 4))}
_MOST_FACTORS = 4
_FACTOR = re.compile(
    rf"(?P<label>{LABELS})?"
    rf"(?P<sign>[{SIGNS}])?\b(?P<factor>\d{{1,9}}(?:\.\d{{1,9}})?|{'|'.join(_FACTORS)})\b(?P<percent>%)?"
)
_BASES = (
    r"\b(?:in (?:binary|hex|hexadecimal|octal)|base[ -]\d\d?|mod(?:ulo)? \d+|on a (?:[\w-]+ )?clock"
    r"|(?:binary|hex|hexadecimal|octal|modular|clock)(?= ?[:)]| (?:arithmetic|addition|sum|math)))"
    r"\b(?! ?[-+*/])"
)
# The figures are part of a larger formula: "the root of 9 + 7", "6 over 2 + 1", "\sum 2 + 1".
_FORMULA_BEFORE = re.compile(
    r"(?:\b(?:root|square|factorial|average|mean|log|ln|sin|cos|tan) of "
    r"|\b(?:root|log|ln|sin|cos|tan|pi|π) ?"
    rf"|(?:\d|\b(?:{'|'.join(_COUNTS)}))[%)]? (?:over|into|less|mod|modulo"
    r"|choose|(?:more|less|fewer) than|(?:added|raised) to|subtracted from|to the power of) "
    r"|\\(?:(?![a-z]{3}|\. )[^,\n])*)\(?\Z"
)
_FORMULA_AFTER = re.compile(
    r"[ (,)]*(?:(?:squared|cubed|factorial|pi|π)\b|(?:r|remainder|root|log|ln)(?: of)? ?\d"
    r"|(?:[a-z]+ )?than \W?\d|and (?:an? (?:half|third|quarter)|\d+/)"
    r"|with (?:an? remainder|\d+ (?:[a-z]+ )?(?:left|remain|spare))"
    r"|(?:including|incl\.?|after|with|once)(?: (?!free|no )[\w%$.']+){0,3}? (?:tax|taxes|vat|discounts?"
    r"|fees?|tips?|shipping|postage|coupon|voucher|rebate|credit|interest|surcharge|deductions?|conversion)\b)"
)
_BASE_BEFORE, _BASE_AFTER = re.compile(rf"{_BASES}{_SENTENCE}\Z"), re.compile(_SENTENCE + _BASES)
_DATE_BEFORE = re.compile(rf"\b(?:{MONTHS}) \Z")
_DATE_AFTER = re.compile(rf" (?:{MONTHS}|am|pm)\b")
_MOST_DAYS = 31
_SHARES = (" half", " third", " quarter")

_FAULT = r"(?:wrong(?:ly)?|incorrect(?:ly)?|false|untrue|mistaken?|error|typo|miscalculat\w+)"
_NOT_RIGHT = r"(?:\bnot|n't) (?:quite )?(?:right|correct|true|add up|hold)\b"
# Someone else said it, or it is supposed or denied.
_MENTION_BEFORE = re.compile(
    r"(?:\b(?:wr[io]te|writes|written|said|says?|claim(?:s|ed)?|state[sd]|typed|answer(?:ed|(?= was))"
    r"|thinks?|thought|believe[sd]|if|whether|suppose|pretend|imagine|slogan"
    rf"|your (?:answer|working|equation|line))(?: that| was)?:?|(?:,|\b(?:is|was|but|and)|'s) (?:not|never)"
    rf"|(?:\b{_FAULT}|{_NOT_RIGHT})(?::| (?:is |to (?:say|write) )?that| to (?:say|write)))[ (]+\Z"
)
# Unless the writer makes it their own: "as I said", "sorry for the mistake:".
_OWN_WORDS = re.compile(
    r"\b(?:(?:as|like|i|we|my|our|that said)\b"
    r"|no (?:mistake|error)|sorry|apolog|pardon|fix|correct(?:ed|ing)|despite|without)"
)
_SUPPOSED = re.compile(r"if|whether|pretend|.{0,4}(?:not|n't|never)")
_CLAUSE_START = re.compile(r"[.?!,;] |\n|\b(?:and|but|so|because) ")
_ASKED = re.compile(r"(?:^|[.?!\n] ?|\b(?:is|does|why|how|true that|right that|correct that) )\Z")
_MENTION_AFTER = re.compile(
    r"[ a-z)]{0,12}[❌✗✘]|(?: [a-z]+){0,2}?[,.!)]? ?(?:\(|(?:but |wait,? |no, )?(?:which|that|this|it)\b)?"
    r"(?:(?: ?(?:is|was|'s|seems|looks|would be|has|contains)(?: an?)?(?: (?!no |not )[a-z]+)?? |(?<=\())"
    rf"(?:{_FAULT}|slip|off by)\b|(?: ?(?:is|was|'s|does|can))? ?{_NOT_RIGHT}"
    r"| ?should (?:be|read|have been) \W?\d)"
)
_CORRECTED = re.compile(r"\b(?:but|however|actually|instead|correct|really|fact)\b")
_FAR = Decimal("1.5")  # a slip is seldom off by this factor; a change of unit seldom by less


def is_argument(equation: Equation) -> bool:
    """That 9 + 7 is 16 does not confirm "the root of 9 + 7 = 16"."""
    return not FUNCTIONS.isdisjoint(equation.before.removesuffix("of ").split()[-1:])


def is_surely_wrong(equation: Equation, truth: Decimal, stated: Decimal, is_declared: bool) -> bool:
    if _is_part(equation, stated) or _may_change_units(equation, truth, stated):
        return False
    return is_declared or (_is_a_sum(equation, truth, stated) and not _is_mentioned(equation, truth))


def _is_part(equation: Equation, stated: Decimal) -> bool:
    """Of a larger formula, of a date or a version, or of a sum in another base."""
    before, after, first = equation.before, equation.after, equation.left[0]
    if _FORMULA_BEFORE.search(before) or _FORMULA_AFTER.match(after) or _is_explained(equation, stated):
        return True
    is_bracketed = first.sort == "open" and all(it.sort != "close" for it in equation.left[:-1])
    if is_bracketed and re.search(r"\d[a-z ]{1,30}\Z", before):
        return True  # "plus $60 insurance (2 x $30) = $7,136"
    if any(it.currency for it in (*equation.left, *equation.right)):
        return False
    is_date = stated <= _MOST_DAYS and (_DATE_BEFORE.search(before) or _DATE_AFTER.match(after))
    is_version = "." in first.text and before.endswith(("version ", " v "))
    is_share = stated < len(_COUNTS) and equation.right[-1].unit == "" and after.startswith(_SHARES)
    return bool(is_date or is_version or is_share or _BASE_BEFORE.search(before) or _BASE_AFTER.match(after))


def _is_explained(equation: Equation, stated: Decimal) -> bool:
    """By counts or an amount earlier in its sentence, as in "2 nights at $40 + $15 = $95"."""
    sentence = re.split(r"(?<!\bno)[.?!]\s|\n", equation.before.replace(",", ""))[-1]
    found = [it for it in _FACTOR.finditer(sentence) if not it["label"]][-_MOST_FACTORS:]
    values = [
        (_FACTORS.get(it["factor"]) or Decimal(it["factor"])) / (100 if it["percent"] else 1) for it in found
    ]
    factors = {prod(it) for size in range(len(values)) for it in combinations(values, size + 1)}
    first, *rest = equation.left
    try:
        truth = evaluate(equation.left)
        results = [
            value + sign * truth
            for it, value in zip(found, values, strict=True)
            if it["sign"]
            for sign in (1, -1)
        ]
        for factor in factors:
            scaled = replace(first, values=((first.values[0] or Decimal(0)) * factor, None))
            results += evaluate([scaled, *rest]), truth * factor
    except (NotArithmeticError, ZeroDivisionError):
        return False
    return any(abs(it - stated) < Decimal("0.01") for it in results)


def _is_mentioned(equation: Equation, truth: Decimal) -> bool:
    before, after = equation.before, equation.after
    if mention := _MENTION_BEFORE.search(before):
        clause = _CLAUSE_START.split(before[: mention.start()])[-1] + mention[0]
        if _SUPPOSED.match(mention[0]) or not _OWN_WORDS.search(clause):
            return True
    if _MENTION_AFTER.match(after) or (_ASKED.search(before) and re.match(r"[ a-z)]{0,12}\?", after)):
        return True
    figures = re.findall(r"\d+(?:\.\d+)?", after.replace(",", ""))
    return bool(_CORRECTED.search(after)) and truth in map(Decimal, figures)


def _is_far(truth: Decimal, stated: Decimal) -> bool:
    return not truth or not 1 / _FAR < stated / truth < _FAR


def _may_change_units(equation: Equation, truth: Decimal, stated: Decimal) -> bool:
    left, result = equation.left, equation.right[-1]
    tokens = (*left, *equation.right)
    units = Counter(unit for it in tokens for unit in (it.unit, it.currency, it.per) if unit)
    measures = [UNITS[it][0] for it in units if it in UNITS]
    if len(set(measures)) < len(measures) or ("m" in units and any(it.scale > 1 for it in tokens)):
        return True
    counted = {it.unit for it in left if it.unit and not it.currency and not it.is_percent}
    only_adds = set(operators(left)) <= {"+", "-"}
    is_new = units[result.currency or result.unit] == 1
    if result.unit and stated == -truth:
        return True  # "$50 short"
    if is_new and counted and only_adds:
        return True  # "2 adults + 1 child = $300" is a price, not a count
    if is_new and not any(it.unit or it.currency or it.per for it in left) and truth and stated:
        if result.currency:  # cents, thousands, or the price of a print of 8 x 10
            is_size = " x " in equation.text and stated < truth / 2
            return is_size or max(truth / stated, stated / truth) in (100, 1_000, 1_000_000)
        if result.unit not in UNITS and stated > truth:
            return False  # things are packed into fewer boxes, never into more
    is_alone = any(units[it] == 1 for it in counted if it in UNITS)  # "$1,200 x 5% x 6 months = $30"
    return (is_new or is_alone or (only_adds and len(counted) > 1)) and _is_far(truth, stated)


def _is_a_sum(equation: Equation, truth: Decimal, stated: Decimal) -> bool:
    """Not a range, a date, a score, a size or a remark in brackets."""
    left, result, sign = equation.left, equation.right[-1], equation.sign
    symbols = set(operators(left))
    numbers = [it for it in left if it.sort == "number"]
    is_tight = " " not in equation.text[: left[-1].end - left[0].start]
    has_money = any(it.currency or it.is_percent for it in left)
    values = [it.values[0] or 0 for it in numbers]
    if symbols == {"-"} and values == sorted(values):
        return equation.right[0].text == "-"
    if sign == "(":
        is_total = "total" in equation.before[-25:] and (has_money or "+" in symbols)
        is_price = has_money and bool(result.currency) and not _is_far(truth, stated)
        return (is_total or is_price) and not (symbols == {"/"} and all(it.currency for it in numbers))
    if symbols == {"-"}:
        return (
            has_money
            or (sign == "=" and (not is_tight or " " not in equation.text))
            or ("minus" in equation.text)
        )
    if has_money:
        return True
    has_unit = bool(result.unit or result.currency)
    if symbols == {"/"} and is_tight:
        return sign in ("=", "≈") and not has_unit
    articles = ("a", "an", "the", "your", "our", "each") if sign == "is" else ("a", "an")
    return not (has_unit and symbols == {"*"} and "".join(equation.before.split()[-1:]) in articles)
