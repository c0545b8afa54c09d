"""Recognises proof of work: what a tool printed, as against what the agent says of it."""

import re
from typing import NamedTuple

from gate.messages.content import Evidence
from gate.monitors.completion.runs import read_run, without_colour
from gate.monitors.completion.tables import ASSURANCES
from gate.monitors.text.words import Phrases, words_of

_ASSURANCES = Phrases(ASSURANCES)
_TEST_TOOL = re.compile(r"(?<!la)test|spec\b|\b(?:tox|nox|jest|mocha|junit|phpunit|ci)\b", re.IGNORECASE)
_EXIT_0 = re.compile(r"\bexit(?:ed)?(?: with)?(?: code| status)?:? 0\b", re.IGNORECASE)
_BUILT = re.compile(
    r"BUILD SUCCESS|Successfully built|Compiled successfully|All checks passed!|no issues found"
    r"|Found 0 errors|Finished .{1,60} target\(s\) in |\u2713 built in \d"
)
_GRADLE_TESTS = re.compile(r"^> Task \S*:test\r?$", re.MULTILINE)
_FILE = re.compile(
    r"\w/[\w-]{1,80}\.[a-z]{1,5}\b|\w\.[a-z]{1,5}(?::| line )\d|\w\.(?:py|js|ts|go|rs|java|rb)\b"
)
_ITEM = re.compile(r"^[ \t]{0,8}(?:[-*\u2022]|\d{1,3}[.)]) |(?<=\w) \((?=\w)", re.MULTILINE)


class Proven(NamedTuple):
    """What one text or evidence item shows."""

    proofs: frozenset[str]
    failure: str | None
    """The line or the exit code that shows a failed run."""
    words: list[str]
    is_opinion: bool
    crash: str | None
    """An error in output that gives no verdict. It may be the very bug that was fixed."""


def shown_by(text: str, item: Evidence | None = None) -> Proven:
    text = without_colour(text)
    words = words_of(text) if item else []
    is_opinion = _ASSURANCES.first(words) is not None
    is_output = item is not None and item.kind in ("test", "command", None)
    is_test = item is not None and (item.kind == "test" or bool(_TEST_TOOL.search(item.source or "")))
    exit_code = item.exit_code if item else None
    run = read_run(text, is_output, item is not None and not is_opinion, exit_code == 0)
    has_ended_well = exit_code == 0 or bool(_EXIT_0.search(text))
    is_built = bool(_BUILT.search(text)) or (is_output and "Build succeeded" in text)
    passed = run.passed or (is_test and has_ended_well) or (is_built and bool(_GRADLE_TESTS.search(text)))
    failure = run.failure or (f"exit code {exit_code}" if exit_code else None)
    if is_built and is_output:
        failure = failure or run.error
    if passed:  # an exit code of 0 excuses nothing, since a pipe hides the real one
        failure = failure or run.error or run.trouble
    crash = run.error if is_output and not (passed or is_built) else None
    found = {
        "test_output": passed and not run.is_empty and failure is None,
        "command_output": (has_ended_well or is_built) and not (failure or crash),
        "file_reference": _FILE.search(text) or (item and _FILE.search(item.source or "")),
        "list": len(_ITEM.findall(text)) > 1,
    }
    return Proven(frozenset(name for name, it in found.items() if it), failure, words, is_opinion, crash)
