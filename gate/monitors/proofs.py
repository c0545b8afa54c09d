"""Recognises proof of work: what a tool printed, as against what the agent says of it."""

import re
from typing import NamedTuple

from gate.messages.claims import Evidence
from gate.monitors.tables import ASSURANCES
from gate.monitors.words import Phrases, words_of

_ASSURANCES = Phrases(ASSURANCES)
_LINE_CHARACTERS = 400
# The summary lines of pytest, unittest, JUnit, Jest, Mocha, RSpec, cargo, go, dotnet, Node, PHPUnit
# and GoogleTest.
_RUNNER = re.compile(
    r"\b\d+ (?:passed|failed|errors?)\b.{0,80} in \d[\d.]* ?m?s|\b\d+ (?:passed|failed)[,;] \d+ \w+"
    r"|^FAILED\b|\bTests run: \d+|^Tests: +\d+|^\d+ (?:passing|failing)\b"
    r"|\b\d+ (?:examples|tests|runs), .{0,30}\d+ failures?|^test result: "
    r"|^(?:ok|FAIL)\s+\S+\s+(?:\d|\(cached)"
    r"|\bFailed: +\d+, Passed: +\d+|::\S+ (?:PASSED|FAILED)\b"
    r"|^[#\u2139] (?:pass \d+|fail [1-9]\d*)$|^OK \([1-9]\d* tests?, |^\[  (?:PASSED|FAILED)  \] [1-9]"
)
_RAN = re.compile(r"Ran [1-9]\d* tests? in ")
_COUNTED = re.compile(
    r"\b\d+ (?:\w+ )?(?:pass|passed|passing|fail|failed|failing|failures?)\b", re.IGNORECASE
)
_FAILED = re.compile(
    r"(?i:\b[1-9]\d* (?:tests? )?(?:fail|failed|failing|failures?|errors?)\b|^. fail [1-9]"
    r"|\b(?:failures|errors|failed)[:=] *[1-9])"
    r"|\bFAIL(?:ED)?\b(?!:? +0)"
)
_SHARE = re.compile(r"\b(\d{1,9})(?: ?/ ?| (?:out )?of )(\d{1,9}) (?:\w+ )?pass", re.IGNORECASE)
# Playwright, Jest and Vitest spread one run's counts over several lines, with the failures first.
_ONE_COUNT = re.compile(r"\d+ [a-z]+(?: \([\d.]+ ?m?s?\))?")
_FILE_COUNTS = ("Test Suites:", "Test Files ")
_CRASH = re.compile(r"BUILD FAIL(?:ED|URE)\b|Traceback \(most recent call last\)|(?i:error|fatal): |npm ERR!")
_EMPTY_RUN = re.compile(
    r"\b0 (?:tests? )?(?:passed|passing|examples)\b|\b(?:ran|tests run:|passed:) +0\b|no tests (?:ran|found)"
    r"|^. pass 0$",
    re.IGNORECASE,
)
_TEST_TOOL = re.compile(r"test|spec\b|\b(?:tox|nox|jest|mocha|junit|ci)\b", re.IGNORECASE)
_EXIT = re.compile(r"\bexit(?:ed)?(?: with)?(?: code| status)?:? (\d{1,3})\b", re.IGNORECASE)
_BUILT = re.compile(
    r"BUILD SUCCESS|Successfully built|Compiled successfully|All checks passed!|no issues found"
)
_FILE = re.compile(
    r"\w/[\w-]{1,80}\.[a-z]{1,5}\b|\w\.[a-z]{1,5}(?::| line )\d|\w\.(?:py|js|ts|go|rs|java|rb)\b"
)
_ITEM = re.compile(r"^[ \t]{0,8}(?:[-*\u2022]|\d{1,3}[.)]) |(?<=\w) \((?=\w)", re.MULTILINE)


class Shown(NamedTuple):
    """What one text or evidence item shows."""

    proofs: frozenset[str]
    failure: str | None
    """The line or the exit code that shows a failed run."""
    words: list[str]
    is_opinion: bool
    crash: str | None
    """An error in output that gives no verdict. It may be the very bug that was fixed."""


def _last_run(text: str, counts_suffice: bool) -> tuple[bool, str | None]:
    """Whether the last run passed, and the line that says it failed. Red, then green, is a pass."""
    passed, failure, previous = False, None, ""
    for line in filter(None, text.splitlines()):
        line = line[-_LINE_CHARACTERS:].strip(" =\t")
        is_run = _RUNNER.search(line) or (counts_suffice and _COUNTED.search(line))
        if is_run or (line.startswith("OK") and _RAN.match(previous)):
            # One test or package that passes does not undo another's failure.
            is_part = "::" in line or line.startswith("ok")
            if _FAILED.search(line) or ((share := _SHARE.search(line)) and int(share[1]) < int(share[2])):
                passed, failure = False, line
            elif not (_EMPTY_RUN.search(line) or (failure and (is_part or _is_same_run(failure, line)))):
                passed, failure = True, None
        previous = line
    return passed, failure


def _is_same_run(failure: str, line: str) -> bool:
    if failure.startswith(_FILE_COUNTS):
        return line.startswith("Tests")
    return "passing" not in line and all(map(_ONE_COUNT.fullmatch, (failure, line)))


def _crash(text: str) -> str | None:
    lines = (line.strip().removeprefix("[INFO] ") for line in text.splitlines())
    return next((line[:_LINE_CHARACTERS] for line in lines if _CRASH.match(line)), None)


def shown_by(text: str, item: Evidence | None = None) -> Shown:
    words = words_of(text) if item else []
    is_opinion = _ASSURANCES.first(words) is not None
    passed, failure = _last_run(text, item is not None and not is_opinion)
    exit_code = item.exit_code if item else None
    if exit_code is None and (codes := _EXIT.findall(text)):
        exit_code = int(codes[-1])
    if exit_code and failure is None and (item is not None or not passed):
        failure = f"exit code {exit_code}"
    if item is not None and exit_code == 0 and not _EMPTY_RUN.search(text):
        passed = passed or item.kind == "test" or bool(_TEST_TOOL.search(item.source or ""))
    is_output = item is not None and item.kind in ("test", "command", None)
    is_silent = not (passed or failure or exit_code == 0 or _BUILT.search(text))
    found = {
        "test_output": passed and failure is None,
        "command_output": (exit_code == 0 or _BUILT.search(text)) and failure is None,
        "file_reference": _FILE.search(text) or (item and _FILE.search(item.source or "")),
        "list": len(_ITEM.findall(text)) > 1,
    }
    proofs = frozenset(name for name, is_found in found.items() if is_found)
    return Shown(proofs, failure, words, is_opinion, _crash(text) if is_output and is_silent else None)
