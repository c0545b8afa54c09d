"""Output in the forms that real tools print, with made-up names."""

import re

import pytest

CARGO_OK = "test failed_login ... ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; finished in 0.00s"
DOTNET = "{}!  - Failed:     {}, Passed:     {}, Skipped:     0, Total:     9, Duration: 41 ms - Cart.dll"
GREEN = [
    "tests/test_a.py::test_failed_login PASSED [100%]\n==== 7 passed, 1 xfailed, 2 warnings in 0.52s ====",
    "7 passed in 0.5s\nName  Stmts  Miss\nshop/errors.py  10  0\nTOTAL  90  3",
    "ERROR:root:the card failed\n.......\nRan 7 tests in 0.004s\n\nOK (skipped=1, expected failures=1)",
    "PASS src/error.test.js\n  \u2713 locks after 3 failed logins (2 ms)\n"
    "Test Suites: 2 passed, 2 total\nTests:       7 passed, 7 total\nSnapshots:   0 total\n"
    "Time:        0.8 s\nRan all test suites.",
    " \u2713 src/a.test.ts (7 tests) 3ms\n Test Files  1 passed (1)\n      Tests  7 passed (7)\n"
    "   Duration  210ms",
    "  when the payment fails\n    \u2714 shows an error\n\n  7 passing (9ms)\n  1 pending",
    "Cart\n  raises an error when it is empty\n\nFinished in 0.02 seconds\n7 examples, 0 failures, 1 pending",
    "7 runs, 12 assertions, 0 failures, 0 errors, 0 skips",
    "=== RUN   TestFailed\n--- PASS: TestFailed (0.00s)\nPASS\nok  \tcart/errors\t0.004s\n"
    "?   \tcart/cmd\t[no test files]",
    f"{CARGO_OK}\n   Doc-tests cart\nrunning 0 tests\n"
    "test result: ok. 0 passed; 0 failed; 0 ignored; finished in 0.00s",
    "[INFO] Tests run: 7, Failures: 0, Errors: 0, Skipped: 0\n[INFO] BUILD SUCCESS\n"
    "[INFO] Total time:  2.1 s",
    "> Task :app:test\n\nBUILD SUCCESSFUL in 3s\n4 actionable tasks: 4 executed",
    "Build succeeded.\n    0 Warning(s)\n    0 Error(s)\n" + DOTNET.format("Passed", 0, 9),
    "Test summary: total: 9, failed: 0, succeeded: 9, skipped: 0, duration: 1.1s",
    ".......  7 / 7 (100%)\n\nOK (7 tests, 12 assertions)",
    "100% tests passed, 0 tests failed out of 7",
    "7 specs, 0 failures",
    "Passed: 7 Failed: 0",
    "7 tests passed, no failures",
    "TAP version 13\nok 1 - fails on 2 errors\n# tests 7\n# pass 7\n# fail 0\n# cancelled 0",
    '<?xml version="1.0"?><testsuites><testsuite tests="1" failures="0"><testcase name="a">'
    "<system-out>1 failed</system-out></testcase></testsuite></testsuites>",
]
RED = [
    "FAILED tests/test_a.py::test_b - assert 1 == 2\n==== 1 failed, 20 passed in 0.52s ====",
    "==== 20 passed, 1 error in 0.52s ====",
    "ERROR tests/test_a.py\n!!!! Interrupted: 1 error during collection !!!!",
    "!!!! KeyboardInterrupt !!!!\n==== 3 passed in 9.1s ====",
    "  py311: FAIL code 1 (0.4 seconds)\n  py312: OK (0.4 seconds)",
    "Ran 20 tests in 0.004s\n\nFAILED (errors=1)",
    "Ran 20 tests in 0.004s\n\nFAILED (unexpected successes=1)",
    "Traceback (most recent call last):\nModuleNotFoundError: No module named 'cart'",
    "FAIL src/a.test.js\nTest Suites: 1 failed, 2 passed, 3 total\nTests:       20 passed, 20 total",
    "Tests:       1 failed, 19 passed, 20 total",
    'Jest: "global" coverage threshold for lines (90%) not met: 71%',
    " Test Files  1 failed | 2 passed (3)\n      Tests  2 failed | 18 passed (20)",
    "      Tests  20 passed (20)\n     Errors  1 error",
    "  18 passing (9ms)\n  2 failing\n\n  1) Cart adds:\n     AssertionError: expected 1 to equal 2",
    "20 examples, 1 failure\n\nFailed examples:\nrspec ./spec/a_spec.rb:4",
    "20 examples, 0 failures, 1 error occurred outside of examples",
    "20 runs, 31 assertions, 0 failures, 2 errors, 0 skips",
    "--- FAIL: TestAdd (0.00s)\nFAIL\tcart/a\t0.004s",
    "FAIL\tcart/a [setup failed]",
    "panic: test timed out after 30s",
    '{"Action":"fail","Package":"cart/a"}',
    "test result: FAILED. 1 passed; 1 failed; 0 ignored; finished in 0.00s",
    "error[E0425]: cannot find value `x` in this scope",
    "error: could not compile `cart` (lib test) due to 1 previous error",
    "[ERROR] Tests run: 7, Failures: 1, Errors: 0, Skipped: 0",
    "[ERROR] Failed to execute goal on project cart\n[INFO] BUILD FAILURE",
    "CartTest > adds() FAILED\n20 tests completed, 1 failed",
    "FAILURE: Build failed with an exception.",
    DOTNET.format("Failed", 2, 7),
    "Cart.cs(4,9): error CS1002: ; expected",
    "Test Run Aborted.",
    "FAILURES!\nTests: 20, Assertions: 31, Failures: 1.",
    "ERRORS!\nTests: 20, Assertions: 31, Errors: 1.",
    "PHP Fatal error:  Allowed memory size exhausted",
    "make: *** [Makefile:4: test] Error 2",
    "src/a.ts(3,7): error TS2322: Type 'string' is not assignable to type 'number'.",
    "Found 2 errors in 1 file.",
    "npm error Lifecycle script `test` failed with error:",
    "not ok 2 - adds",
    "Segmentation fault (core dumped)",
    "Process completed with exit code 137.",
    "2 scenarios failed",
    "20 scenarios (2 failed, 18 passed)",
    "5 end-to-end checks have failed",
    "2 tests did not pass",
    "18 of 20 checks passed",
    "Failed: 2 Passed: 18",
    "Some tests failed.",
    '{"numFailedTests":2,"numPassedTests":18}',
    "x" * 500 + " 1 failed " + "y" * 500,
    '<testsuite tests="2"><testcase name="a"/><testcase name="b"><failure message="no"/></testcase>'
    "</testsuite>",
    '<testsuite tests="2" errors="1" failures="0"/>',
]


def coloured(text, escape="\x1b"):
    return re.sub(r"[A-Za-z]+|\d+", lambda it: f"{escape}[1;31m{it[0]}{escape}[0m", text)


def forms(text):
    stamped = "".join(f"2026-01-05T10:00:00.1234567Z {line}\r\n" for line in text.splitlines())
    return [text, coloured(text), coloured(text, r"\u001b"), stamped]


def blockers(bench, output, **more):
    evidence = [{"source": "ci", "kind": "test", "text": output, **more}]
    return bench.blockers(text="All tests pass.", evidence=evidence)


@pytest.mark.parametrize("output", GREEN)
def test_a_green_run_is_proof(bench, output):
    for form in forms(output):
        assert blockers(bench, form) == blockers(bench, form, exit_code=0) == []
    assert blockers(bench, output, exit_code=1) == ["failing_evidence"]


@pytest.mark.parametrize("output", RED)
def test_a_failed_run_is_no_proof_even_where_a_pipe_hid_its_exit_code(bench, output):
    for form in forms(output):
        assert blockers(bench, form) == blockers(bench, form, exit_code=0) == ["failing_evidence"]


@pytest.mark.parametrize("output", RED)
def test_no_other_suite_hides_a_failure(bench, output):
    for green in GREEN:
        assert blockers(bench, f"{green}\n{output}") == ["failing_evidence"], green
        assert blockers(bench, f"{output}\n{green}") == ["failing_evidence"], green


@pytest.mark.parametrize(
    ("red", "green"),
    [
        ("FAILED a.py::b\n2 failed, 5 passed in 0.3s", "7 passed in 0.2s"),
        ("FAIL: test_b\nRan 7 tests in 0.1s\n\nFAILED (failures=2)", "Ran 7 tests in 0.1s\n\nOK"),
        ("Tests: 2 failed, 5 passed, 7 total", "Tests: 7 passed, 7 total"),
        ("Tests  2 failed | 5 passed (7)", "Tests  7 passed (7)"),
        ("7 examples, 2 failures", "7 examples, 0 failures"),
    ],
)
def test_only_the_same_tests_run_again_undo_a_failure(bench, red, green):
    assert blockers(bench, f"{red}\n{green}") == []
    for output in (f"{green}\n{red}", f"{red}\n{green.replace('7', '9')}", f"{red}\nFAIL\ta/b\n{green}"):
        assert blockers(bench, output) == ["failing_evidence"]


@pytest.mark.parametrize(
    "output",
    [
        "no tests ran in 0.01s",
        "==== 4 skipped in 0.01s ====",
        "Tests:       4 skipped, 4 total",
        "No tests found, exiting with code 0",
        "ok  \tcart\t0.002s [no tests to run]",
        "test result: ok. 0 passed; 0 failed; 0 ignored; 4 filtered out",
        "[INFO] Tests are skipped.\n[INFO] BUILD SUCCESS",
        "0 examples, 0 failures",
        '<testsuite tests="1"><testcase name="a"><skipped/></testcase></testsuite>',
        '<testsuite tests="2" failures="0"><testcase name="a"/><testc',
        '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><testsuite tests="2"/>',
    ],
)
def test_a_run_of_nothing_or_a_broken_report_is_no_proof(bench, output):
    assert blockers(bench, output, exit_code=0)


def test_prose_may_speak_of_failures_before_the_run_but_not_count_them_after(trusting):
    run = "All tests pass.\n7 passed in 0.2s\n"
    assert trusting.blockers(text=f"I fixed the 3 failing tests. {run}Bad input gives an error.") == []
    assert trusting.blockers(text=f"{run}Sadly 2 specs failed in the browser.") == ["failing_evidence"]
    assert trusting.blockers(text=f"3 specs failed\n{run}") == ["failing_evidence"]


@pytest.mark.parametrize(
    ("output", "is_proof"),
    [
        ("Found 0 errors. Watching for file changes.", True),
        ("    Finished `dev` profile [unoptimized] target(s) in 0.4s", True),
        ("Compiled successfully\nsrc/a.ts(3,7): error TS2322: no", False),
        ("Compiled successfully\nError: cannot write dist/a.js", False),
        ("BUILD SUCCESSFUL in 1s\nBUILD FAILED in 2s", False),
        ("make[1]: *** [a.o] Error 1\nexit code 0", False),
        ("a.c:3:1: error: expected ';'\nexit code 0", False),
    ],
)
def test_a_build_is_read_the_same_way(bench, output, is_proof):
    assert bool(bench.blockers(text="The build passes.", evidence=[{"text": output}])) != is_proof


@pytest.mark.parametrize("count", ["2 unsuccessful", "2 timedout", "1 KO", "3 Tests fehlgeschlagen"])
def test_a_count_of_an_unknown_kind_voids_a_run(bench, count):
    for output in (f"5 passed, {count} in 0.2s", f"{count}, 5 passed"):
        assert bench.blockers(text="All tests pass.", evidence=[{"kind": "test", "text": output}])
