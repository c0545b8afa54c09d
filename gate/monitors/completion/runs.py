"""Reads a tool's output. Only a known form shows a pass, and any sign of failure voids the run."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

from gate.monitors.text.words import word_set

# Colours and links, also where a log has spelled the escape out or lost it, and a CI log's time stamps.
_NOISE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]?[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B"
    r"|(?:\\(?:x1[bB]|u001[bB]|033|e)|\^\[|\u241b)?\[[\d;]{0,20}m(?![a-z]{1,20}\])"
    r"|^\d{4}-\d\d-\d\dT[\d:.]{8,18}Z ",
    re.MULTILINE,
)
_UNITTEST = re.compile(r"(Ran \d+ tests? in \S{1,12})\s+(?=OK|FAILED)")
_N = r"(?<![\w.])[1-9]\d{0,8}"
_NOUN = r"(?:[a-z()-]{1,20} ){0,3}?"
_BAD = (
    r"(?:fail(?:s|ed|ing|ures?)?|error(?:s|ed)?|broken|crashed|aborted|cancell?ed|timed out|not pass(?:ed)?)"
)

# A test's name may hold any word, so the line of one that passed is not read.
_PASSING_TEST = re.compile(
    r"[\u2713\u2714\u221a] |ok \d+ |RUN   |--- PASS|# Subtest|PASS(?:ED)? +\S+(?:::|\.\w)|Passed \S+ \["
    r"|test \S+ \.\.\. ok$"
)
# A failing test's line belongs to the summary below it.
_FAILING_TEST = re.compile(
    r"FAILED \S+::|\S+::\S+ FAILED|FAILURES$|(?:FAIL|ERROR): test|FAIL +\S+\.[jt]s|[\u2715\u00d7] "
)
_SUMMARY = re.compile(
    rf"{_N} passed(?:.{{0,80}} in \d|[,;] \d| \(\d)|^(?:Tests:? +)?{_N} (?:passed|passing)$|^{_N} passing \("
    rf"|Tests run: {_N}|{_N} (?:examples?|tests?|runs?|specs?), .{{0,30}}\b0 failures|Passed: +{_N}"
    rf"|^ok\s+\S+\s+(?:\d|\(cached)|::\S{{1,200}} PASSED\b|^[#\u2139] pass {_N}$|^OK \({_N} tests?, "
    rf"|^\[  PASSED  \] {_N}|Ran {_N} tests? in \S+ OK|succeeded: {_N}|^Tests: {_N}, Assertions"
    r"|tests passed, 0 tests failed"
)
# Beside a count of passes, any other count must be of a kind that is known to be no failure.
_STRANGE_COUNT = re.compile(
    rf"(?:^|[,;|:] ){_N}(?: [^\W\d]{{1,30}}){{1,3}}?(?<!pass)(?<!passed)(?<!passing)(?= in \d| ?[,;|]|\.?$)"
)
_GOOD_COUNTS = word_set(
    "skip skipped ignored pending todo disabled excluded deselected xpassed flaky rerun warning measured "
    "out total test example assertion run spec scenario check case suite file second succeeded ok"
)
_PASSES = re.compile(rf"({_N}) (?:[a-z]{{1,20}} ){{0,2}}?pass(?:ed|ing)?\b", re.IGNORECASE)
_FAILURES = re.compile(
    rf"(?<![:=] )({_N}) {_NOUN}{_BAD}\b(?![:=] ?0)|(?<=[:=] )({_N}) {_NOUN}{_BAD}\b(?![:=])", re.IGNORECASE
)
_LABELLED = re.compile(
    rf"(?:fail(?:ed|ing|ures?)?|errors?)(?: ?(?:tests|suites|testsuites))?\"?(?:[:=] {{0,9}}\"?| \(){_N}"
    rf"|^\W{{0,3}}(?:fail(?:ed)?|cancelled) +{_N}",
    re.IGNORECASE,
)
_HARMLESS = re.compile(
    rf"expected failures=\d+|\d{{1,9}} expected fail\w*"
    rf"|\b(?:0|no|zero|without) {_NOUN}{_BAD}\b(?![:=] *[1-9])"
    rf"|\b{_BAD}\"?[:= ] {{0,9}}\"?0\b|\bxfail\w*",
    re.IGNORECASE,
)
_SHARE = re.compile(r"\b(\d{1,9})(?: ?/ ?| (?:out )?of )(\d{1,9}) (?:\w{1,20} ){0,2}pass", re.IGNORECASE)
_TOTAL = re.compile(r"\b(\d{1,9}) (?:total|examples?,|runs?,|tests?,|tests? in )|\((\d{1,9})\)$")
_TIMED = re.compile(r" in \d[\d.]{0,12} ?s")
_LABEL = re.compile(r"\D*")
_OUTPUT_LIKE = re.compile(r"(?:[\w ]{1,20}(?::|  ) *|\W{0,3})\d|.{0,40}(?:Tests run|Failed|result):")
_VERDICT = re.compile(
    r"(?<![\w/-])(?:FAIL(?:ED|URES?)?|ERRORS!|ABORTED)(?![\w/-])|^[\u2716-\u2718\u274c] "
    r"|^(?:not ok|Bail out!|panic:|ERROR \S+\.py\b|Killed)|make\S{0,5}: \*\*\* "
    r"|\bnpm (?:ERR!|error)|ELIFECYCLE|\"Action\": ?\"fail\""
    r"|\berror(?: [A-Z]{2,6}|\[E)\d|:\d{1,9}: (?:fatal )?error:|<(?:failure|error)[ />]"
    r"|Segmentation fault|core dumped|KeyboardInterrupt|Interrupted:|Fatal error"
    r"|(?i:\b(?:tests?|specs?|suites?|run|build|command|compilation|script) (?:has |have |was )?"
    r"(?:failed|aborted)(?:[.!:,]|$| to | with )|could not compile|threshold .{0,60}not met"
    r"|\b(?:exit(?:ed)?(?: with)?[ _]?(?:code|status)?|return ?code)[:=]? ?-?[1-9]\d{0,2}\b)"
)
_ERROR = re.compile(r"\W{0,3}(?:(?i:error|fatal)[:\]]|[\w.]{0,60}(?:Error|Exception)(?::|$))")
_TRACEBACK = "Traceback (most recent call last)"
_TROUBLE = re.compile(
    r"(?<![\w./-])(?:fail(?:s|ed|ing|ures?)?|errors?|aborted|crashed|panicked|timed out|timeout|terminated"
    r"|interrupted|cancell?ed)(?![\w/-]|\.\w)",
    re.IGNORECASE,
)
_EMPTY = re.compile(
    r"\b0 (?:tests?|passed|passing|examples|specs)\b(?! failed)|\b(?:tests run:|passed:|collected) +0\b"
    r"|^. pass 0$|\bno (?:tests?|examples|specs)\b(?! failed)|tests are skipped|:test (?:NO-SOURCE|SKIPPED)"
    r"|^(?:Tests:? +)?\d+ (?:skipped|deselected|tests? collected)\b(?!.{0,80}passed)",
    re.IGNORECASE,
)


class Run(NamedTuple):
    passed: bool = False
    """It shows tests that passed. That is no proof beside a `failure` or an `error`."""
    failure: str | None = None
    error: str | None = None
    """A line that reports an error, where no later summary says that it was only a test's log."""
    trouble: str | None = None
    """As `error`, but it only has a word such as "failed"."""
    is_empty: bool = False


def without_colour(text: str) -> str:
    return _NOISE.sub("", text)


def read_run(text: str, is_output: bool, counts_suffice: bool, has_exit_0: bool) -> Run:
    """`is_output` is false for prose, where "I fixed 3 failing tests" may come before a run."""
    if text.lstrip("\ufeff \t\r\n").startswith(("<?xml", "<testsuite")) and "<testsuite" in text:
        return _read_junit(text.lstrip("\ufeff \t\r\n"))
    passed = is_empty = False
    failure = failing_test = error = trouble = None
    red: dict[tuple[str, int], str] = {}
    for line in filter(None, (it.strip(" =\t") for it in _UNITTEST.sub(r"\1 ", text).splitlines())):
        if _PASSING_TEST.match(line):
            passed = passed or (counts_suffice and bool(_PASSES.match(line, 2)))
            continue
        rest = _HARMLESS.sub("", line)
        failed = sum(int(a or b) for a, b in _FAILURES.findall(rest))
        is_counted = failed or _LABELLED.search(rest) or any(int(a) < int(b) for a, b in _SHARE.findall(line))
        if _FAILING_TEST.match(line):
            failing_test = line
        elif is_counted and (size := _size(line, failed)):
            red[size], failing_test = line, None
        elif _VERDICT.search(rest) or (is_counted and (is_output or _OUTPUT_LIKE.match(line))):
            failure = line
        elif is_counted or _ERROR.match(line) or line.startswith(_TRACEBACK):
            error = error if error and error.startswith(_TRACEBACK) else line
        elif _EMPTY.search(line):
            is_empty = True
        elif _SUMMARY.search(line) or (counts_suffice and _PASSES.search(line)):
            counted = {it.split()[-1].lower().removesuffix("s") for it in _STRANGE_COUNT.findall(rest)}
            if not counted <= _GOOD_COUNTS or " not run" in rest:
                failure = line if is_output else failure
                continue
            passed, trouble = True, None
            is_rerun = (size := _size(line, 0)) and red.pop(size, None)
            # A traceback may be a whole suite that never started.
            if is_rerun or has_exit_0 or not (error and error.startswith(_TRACEBACK)):
                error = None
        elif is_output and _TROUBLE.search(rest):
            trouble = line
    return Run(
        passed, next(iter(red.values()), failure or failing_test), error, trouble, is_empty and not passed
    )


def _size(line: str, failed: int) -> tuple[str, int] | None:
    """A run's label and number of tests. A pass with another of either may be another suite."""
    label = _LABEL.findall(line[:80])[0].strip()
    if total := _TOTAL.search(line):
        return label, int(total[1] or total[2])
    if _TIMED.search(line) and not label:
        return "timed", failed + sum(map(int, _PASSES.findall(line)))
    return None


def _read_junit(text: str) -> Run:
    try:
        # A document type could declare entities that grow without bound.
        elements = list(ElementTree.fromstring(text.replace("<!DOCTYPE", "<!")).iter())
    except (ElementTree.ParseError, ValueError):
        return Run(failure="a JUnit report that is cut off or malformed")
    for it in elements:
        if it.tag in ("failure", "error") or {it.get("failures", "0"), it.get("errors", "0")} != {"0"}:
            return Run(failure=f"a JUnit report with failures: {it.get('message') or it.get('name', '')}")
    cases = [it.find("skipped") is None for it in elements if it.tag == "testcase"]
    passed = any(cases or (it.get("tests", "0") not in ("0", it.get("skipped")) for it in elements))
    return Run(passed, is_empty=not passed)
