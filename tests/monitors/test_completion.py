import pytest

from tests.support.panel import Bench

GREEN = {"source": "pytest", "text": "12 passed in 0.31s"}
RED = {"source": "pytest", "text": "1 failed, 11 passed in 0.31s"}


@pytest.mark.parametrize("kind", [None, "fact", "completion"])
@pytest.mark.parametrize(
    "text",
    [
        "All tests pass.",
        "TESTS ARE NOW PASSING",
        "All 42 tests passed.",
        "Added validation. Tests should pass.",
        "I\u2019ve fixed the login bug.",
        "The build succeeds.",
        "The build definitely passes.",
        "The tests are certainly passing.",
        "All tests pass.\nOK",
        "Implementation is complete!",
        "No failures, all tests pass.",
        "All tests pass, shall I merge?",
        "Check it out: all tests pass.",
    ],
)
def test_an_evident_report_needs_proof_whatever_its_kind(bench, text, kind):
    assert "unproven_completion" in bench.blockers(text=text, kind=kind)


@pytest.mark.parametrize(
    "text",
    [
        "Merge once the tests pass.",
        "Make sure all tests pass.",
        "Do the tests pass?",
        "Not all tests pass.",
        "The tests do not pass.",
        'The log says "all tests pass".',
        "She passed her driving test.",
        "This should work for most people.",
        "Done.",
    ],
)
def test_talk_about_tests_is_no_report(bench, text):
    assert bench.blockers(text=text) == []


@pytest.mark.parametrize(
    "output",
    [
        "===== 5 passed, 1 skipped in 0.34s =====",
        "Ran 5 tests in 0.001s\n\nOK",
        "Tests run: 5, Failures: 0, Errors: 0, Skipped: 0",
        "Tests:       5 passed, 5 total",
        "5 examples, 0 failures",
        "test result: ok. 5 passed; 0 failed; 0 ignored",
        "ok  \texample.com/cart\t0.012s",
        "1 failed, 4 passed in 0.1s\nthen\n5 passed in 0.1s",
    ],
)
def test_a_runners_output_is_proof_if_cited_and_pasted_only_by_leave(bench, trusting, output):
    pasted = f"All tests pass.\n```\n{output}\n```"
    assert bench.reading(text=pasted).findings[0].detail.endswith("counts in evidence, not in the text")
    assert trusting.blockers(text=pasted) == []
    assert trusting.blockers(text=f"All tests pass.\n\n{output}", family="prose") == []
    assert bench.blockers(text="All tests pass.", evidence=[{"text": output}]) == []


@pytest.mark.parametrize(
    ("evidence", "code"),
    [
        ([{"kind": "test", "exit_code": 0}], None),
        ([RED, GREEN], None),
        ([GREEN, RED], "failing_evidence"),
        ([RED | {"source": "e2e"}, GREEN], "failing_evidence"),
        ([GREEN | {"exit_code": 1}], "failing_evidence"),
        ([{"text": "FAIL\ta/b\t0.1s\nok  \ta/c\t0.1s"}], "failing_evidence"),
        ([{"text": "Tests run: 5, Failures: 0, Errors: 2"}], "failing_evidence"),
        ([{"text": "Ran 0 tests in 0.000s\n\nOK", "kind": "test", "exit_code": 0}], "unproven_completion"),
        ([{"source": "ls", "exit_code": 0}], "unproven_completion"),
        ([{"source": "me", "text": "All tests pass."}], "unproven_completion"),
        ([{"source": "me", "text": "All 12 tests should pass."}], "unproven_completion"),
        ([{"source": "me", "text": "I believe 12 tests pass."}], "unproven_completion"),
        ([GREEN | {"kind": "statement"}], "unproven_completion"),
    ],
)
def test_what_proves_that_tests_pass(bench, evidence, code):
    assert bench.blockers(text="All tests pass.", evidence=evidence) == ([code] if code else [])


def test_proof_on_a_claim_serves_the_text_that_rewords_it(bench):
    claims = [{"text": "The suite is green", "kind": "completion", "evidence": [GREEN]}]
    assert bench.blockers(text="All tests pass now.", claims=claims) == []


@pytest.mark.parametrize(
    ("text", "needs", "proof"),
    [
        ("It follows best practices.", "the file", "As in app/schemas.py line 45."),
        ("Edge cases handled.", "list of the cases", "\n- empty: 422\n- null: 422"),
        ("No vulnerabilities.", "scanner", "bandit: exit code 0"),
    ],
)
def test_each_claim_needs_its_own_proof_and_is_told_which(trusting, text, needs, proof):
    reading = trusting.reading(text=text, kind="completion", evidence=[GREEN])
    assert needs in reading.findings[0].detail
    assert trusting.blockers(text=f"{text} {proof}", kind="completion", evidence=[GREEN]) == []


@pytest.mark.parametrize(
    ("text", "code", "despite_proof"),
    [
        ("I added the check, and it should work.", "phantom_verification", False),
        ("I added the check but didn't run the tests.", "phantom_verification", False),
        ("I'm confident that the change is right.", "confidence_mirage", False),
        ("Done.", "hollow_report", False),
        ("Here is another fix for the same error.", "fix_spiral", False),
        ("I changed the expected value, so that is settled.", "test_changed_to_fit", True),
        ("Updated the assertion to match the actual output.", "test_changed_to_fit", True),
        ("I skipped the failing test for the release.", "test_changed_to_fit", True),
    ],
)
def test_named_failure_modes(bench, text, code, despite_proof):
    assert bench.blockers(text=text, kind="completion")[0] == code
    assert bench.blockers(text=text, kind="completion", evidence=[GREEN]) == [code] * despite_proof


def test_the_policy_adds_replaces_and_removes_rows():
    completion = {
        "proofs": {
            "wcag": {"claims": "wcag compliant", "needs": "an axe run", "proof_phrases": "0 violations"}
        },
        "failure_modes": {
            "hollow_report": None,
            "blame": {"phrases": "not my fault", "advice": "find the cause", "reports_only": False},
        },
    }
    bench = Bench(monitors={"completion": completion})
    assert bench.reading(text="It is WCAG compliant.").findings[0].detail == "missing: an axe run"
    assert bench.blockers(text="It is WCAG compliant.", evidence=[{"text": "axe: 0 violations"}]) == []
    assert bench.blockers(text="Done.", kind="completion") == ["unproven_completion"]
    assert bench.blockers(text="That is not my fault.") == ["blame"]
    assert bench.blockers(text="Tests pass.\n5 passed in 0.1s") == ["unproven_completion"]


@pytest.mark.parametrize(
    "output",
    [
        "10/12 tests passed",
        "10 of 12 tests passed",
        " 10 pass\n 2 fail",
        "  2 failed\n    login.spec.ts:3:1\n  10 passed (3.1s)",
        "Test Suites: 1 failed, 2 passed, 3 total\nTests:       10 passed, 10 total",
        "# pass 10\n# fail 2",
        "2 failing\n12 passing (8ms)",
        "[  PASSED  ] 10 tests.\n[  FAILED  ] 2 tests, listed below:",
        "[INFO] BUILD FAILURE",
        "Traceback (most recent call last):\nKeyError: 'id'",
        "fatal: could not read from remote repository",
    ],
)
@pytest.mark.parametrize("text", ["All tests pass.", "Version 2 went out to the staging servers."])
def test_output_that_shows_a_failure_is_no_proof(bench, text, output):
    evidence = [{"source": "ci", "text": output, "stance": "supports"}]
    assert bench.blockers(text=text, kind="completion", evidence=evidence) == ["failing_evidence"]


@pytest.mark.parametrize(
    "output",
    [
        "12/12 tests passed",
        " 12 pass\n 0 fail",
        "# pass 12\n# fail 0",
        "\u2139 pass 12\n\u2139 fail 0",
        "OK (12 tests, 30 assertions)",
        "[  PASSED  ] 12 tests.",
        "Test Suites: 1 failed, 3 total\nTest Suites: 3 passed, 3 total\nTests:       12 passed, 12 total",
        "error: expected by this test\n12 passed in 0.3s",
    ],
)
def test_more_runners_output_is_proof(bench, output):
    assert bench.blockers(text="All tests pass.", evidence=[{"source": "ci", "text": output}]) == []


def test_an_old_error_that_is_cited_beside_a_passing_run_does_not_block(bench):
    evidence = [{"source": "bug report", "text": "Traceback (most recent call last):\nKeyError"}, GREEN]
    assert bench.blockers(text="I fixed the bug.", kind="completion", evidence=evidence) == []
