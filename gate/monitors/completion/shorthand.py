"""Puts a checklist's shorthand, such as "Tests: \u2705 2/2", into the words that the tables know."""

import re

_TICK = "[\u2705\u2713\u2714\u2611\U0001f7e2]\ufe0f?"
_GAP = r"[ \t*_:|(\[\u2013\u2014-]{0,8}"
_SUBJECT = (
    r"(?:(?:all|unit|integration|e2e|\d{1,6}) ){0,3}"
    r"(?P<subject>tests|specs|test suite|pytest|ci|build|lint|linter|typecheck|type checks?)"
)
_ALL_OF_THEM = r"(?P<count>[1-9]\d{0,5}) ?/ ?(?P=count)(?!\d)"
# The subject opens its line, cell or sentence: "Added tests" with a tick says that they were written.
_OPENING = r"(?:^|(?<=[|.!,;]))[ \t#*_\u2022-]{0,8}"
_ENDING = r"(?=[ \t*_)]{0,4}(?:$|[|.!;\r]))"
_RESULT = (
    rf"{_TICK}(?!{_GAP}(?:add|writ|creat|updat|skip|not ))"
    rf"|{_ALL_OF_THEM}{_GAP}(?:{_TICK}|pass|green|ok\b|{_ENDING})"
    rf"|[1-9]\d{{0,5}} pass(?:ed|ing)(?!.{{0,80}}[1-9]\d{{0,5}} (?:fail|error))|ok{_ENDING}"
)
_FORMS = [
    re.compile(it, re.IGNORECASE | re.MULTILINE)
    for it in (
        rf"{_OPENING}{_SUBJECT}{_GAP}(?:{_RESULT})",
        rf"{_TICK}{_GAP}(?:{_ALL_OF_THEM} )?{_SUBJECT}(?:{_GAP}\d{{1,6}}(?:/\d{{1,6}})?)?{_ENDING}",
        rf"{_OPENING}(?:{_TICK} ?)?{_ALL_OF_THEM} (?P<subject>)pass(?:ed|ing){_ENDING}",
    )
]
_MAY_BE_SHORTHAND = re.compile(r"[\u2705\u2713\u2714\u2611\U0001f7e2/:|]")
_NAMES = re.compile(r"test|spec|ci\b|build|lint|check|pass")


def spelt_out(text: str) -> str:
    if not (_MAY_BE_SHORTHAND.search(text) and _NAMES.search(text.lower())):
        return text
    for form in _FORMS:
        text = form.sub(_in_words, text)
    return text


def _in_words(found: re.Match[str]) -> str:
    subject = found["subject"].lower().replace("pytest", "") or "tests"
    return f". {subject} passed. "
