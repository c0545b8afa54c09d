r"""One spelling for the ways that sums are written: LaTeX, Markdown and Unicode.

>>> spelt_out(r"\(\frac{1}{2} \times \$40 = \boxed{20}\)").split()
['((1)/(2))', '*', '$40', '=', '20']
"""

import re

from gate.monitors.text.words import plain, unquoted

# NFKC would turn 3½ into 31/2, and 2³ into 23.
_RAISED = re.compile(r"[⁻⁰¹²³⁴-⁹]+|(?P<fraction>[¼-¾⅐-⅞])")
_DASH = re.compile(r"\u2014|(?<=[^\W\d]{2}) (?:\u2013|--) ")
_SUM_AS_CODE = re.compile(r"`([-+*/x^\d .,()$€£%]{3,200}=[-\d .,$€£%]{1,40})`")
_COMMANDS = {"times": "*", "cdot": "*", "ast": "*", "div": "÷", "approx": "≈", "sqrt": "√", "euro": "€"}
_COMMANDS |= {"pounds": "£", "dots": "...", "ldots": "...", "%": "%", "$": "$", "\\": "\n", "!": "", ",": " "}
_COMMANDS |= dict.fromkeys(("left", "right", "big", "bigl", "bigr", "displaystyle"), "")
_COMMANDS |= dict.fromkeys(("quad", "qquad", *"()[];: "), " ")
_COMMANDS |= dict.fromkeys(("rightarrow", "implies", "therefore"), ", ")
_SIGNS = str.maketrans("\u00d7\u00b7\u22c5\u2217\u2715\u2716\u2044\u2215\u2013{}", "******//-()")
_MOST_NESTING = 4

Rules = list[tuple[re.Pattern[str], str]]
_GROUPS: Rules = [
    (re.compile(r"\\(?:text(?:bf|rm|it)?|math(?:bf|rm|it)|mbox|boxed) ?\{([^{}]*+)\}"), r"\1"),
    (re.compile(r"(?<![\d^_])(\d++) ?\\[dt]?frac\{(\d++)\}\{(\d++)\}"), r"\1 \2/\3"),
    (re.compile(r"\\[dt]?frac ?\{([^{}]*+)\} ?\{([^{}]*+)\}"), r"((\1)/(\2))"),
    (re.compile(r"(\^|\\sqrt)\{([^{}]*+)\}"), r"\1(\2)"),
    (re.compile(r"\{([,.])\}|&(?==)|\\(?:begin|end)\{[a-z*]++\}"), r"\1"),
]
_PROSE: Rules = [
    (re.compile(r"</?(?:b|i|em|strong|p|li|td|span)>"), " "),
    (re.compile(r"[^\S\n]{2,}|[^\S\n ]"), " "),
    # A sum may go on in the next line.
    (re.compile(r"\n(?:(?<=[+=]\n)|(?<=[+=] \n)|(?=\s{0,3}[=≈])|(?<=\d\n)(?= ?\+))"), " "),
    (re.compile(r"\*\*(?:(?<![\d)] \*\*)(?<![\d)]\*\*)|(?! ?[\d(]))|__|\$\$"), ""),
    (re.compile(r"\$(?! ?\.?\d)(?<!\d\$)(?<!\d \$)"), ""),  # or it opens or closes LaTeX
    (re.compile(r"(?<![\d.,/])(\d{1,3}) (\d{1,2}/\d{1,2})(?![\d/])"), r"(\1+\2)"),
    (re.compile(r" @ ?(?=[$€£¥]\d)"), " * "),  # "4 tickets @ $25"
    (re.compile(r"(÷ ?| / |divided by )(\d++/\d++)"), r"\1(\2)"),
    # These scripts put no space beside a number.
    (re.compile(r"[\u0e01-\u0e3a\u0e40-\u0e4e\u3040-\u9fff\uac00-\ud7af]+"), r" \g<0> "),
]


def spelt_out(text: str, with_quotations: bool = True) -> str:
    """In lower case. What is not known stays as it is, and no sum beside it is judged."""
    if not text.isascii():
        text = _RAISED.sub(lambda it: f" {it[0]}" if it["fraction"] else f"^{it[0]}", text)
    text = _SUM_AS_CODE.sub(r"\1", _DASH.sub(", ", text))
    text = (plain(text) if with_quotations else unquoted(text)).lower().replace("\u2212", "-")
    if "\\" in text or "{" in text:
        for _ in range(_MOST_NESTING):
            text = _rewritten(text, _GROUPS)
        text = re.sub(r"\\(sqrt\[|[a-z]+|.)", lambda it: _COMMANDS.get(it[1], " \\ "), text)
    return _rewritten(text.translate(_SIGNS), _PROSE)


def _rewritten(text: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text
