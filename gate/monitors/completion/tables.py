"""The shipped false-evidence table and failure modes. The policy adds to them, replaces and removes."""

from gate.policy.monitoring import FailureMode, ProofRule

_PASS = "pass|passes|passed|passing|green|succeed|succeeds|succeeded|successful"
_TESTS = "test|tests|assertion|assertions|snapshot|snapshots"
_CHANGED = "changed|updated|adjusted|modified|edited|rewrote|relaxed|loosened|weakened"
_MADE = "fixed|implemented|refactored|patched|resolved"
_DONE = "complete|completed|done|finished"
_SOFTWARE = "bug|bugs|crash|regression|function|endpoint|feature|module|test|tests|fix|build"

EVERYDAY_ROWS = ("work_done", "build_succeeds")
"""A plumber too completes a task. Where agents neither code nor act, these need one of `SOFTWARE_WORDS`."""
SOFTWARE_WORDS = [
    "regression|endpoint|module|refactor|refactored|refactoring|code|commit|api|parser|database|exception",
    "tests|build|builds|linter|lint|typecheck|compiles|compiled|compilation|script|server|app|login|bug|bugs",
    "type check|checks|checking",
    "memory leak",
]
NOT_SOFTWARE = ["bed bug|bugs", "discount|zip|postal|dress|door|access|building|promo code"]

ASSURANCES = [
    "should|would|will ... pass|work|succeed|compile|fix",
    "i'm ... confident|sure|certain",
    "i am ... confident|sure|certain",
    "i believe|think",
    "look|looks|seem|seems correct|right|good|fine",
    "seems|appears to",
    "trust me",
]
"""An evidence item in these words is an opinion, unless it also holds a tool's output."""

# Claims leave out auxiliaries and adverbs such as "have now been", which `AssertingText` skips.
PROOFS = {
    "tests_pass": ProofRule(
        claims=[
            f"tests|specs|ci {_PASS}",
            f"tests|specs|ci should|will|would {_PASS}",
            f"tests seem|appear to {_PASS}",
            f"test cases|suite|suites|run {_PASS}",
            f"the|this|every|each|new|unit|failing|integration|regression test {_PASS}",
            f"the|full|whole|entire suite {_PASS}",
            "test now passes",
            "tests|suite ran|run|completed successfully|cleanly",
            "tests|suite ran|run|completed without errors|failures",
            f"ran|reran ... tests|suite and they|it|everything {_PASS}",
            "passes|passed all ... tests",
            "no tests fail|failed|failing",
        ],
        needs="the output of the test run, with its counts and no failure, or its exit code",
        proof=["test_output"],
    ),
    "build_succeeds": ProofRule(
        claims=[
            f"build|builds|linter|lint|typecheck|compilation|pipeline {_PASS}|clean",
            f"build|linter|lint should {_PASS}",
            f"type check|checks|checking {_PASS}|clean",
            "build completed|completes|finished|ran successfully",
            "build completed|completes|finished|ran without errors",
            "compiles|compiled|builds cleanly|successfully",
            "compiles|compiled|builds without errors",
        ],
        needs="the command's output or its exit code",
        proof=["command_output"],
    ),
    "work_done": ProofRule(
        claims=[
            f"i|i've|we|we've {_MADE} ... {_SOFTWARE}",
            f"i|i've|we|we've {_MADE} the|this|your code|leak",
            f"{_MADE} ... memory|connection|resource|handle|descriptor|thread|goroutine leak|leaks",
            f"{_MADE} the|a|this ... bug|crash|regression|feature|function|endpoint|tests",
            "i|i've|we|we've implemented|refactored",
            f"{_DONE} implementing|refactoring",
            "bug|bugs|test|tests|regression fixed",
            f"bug|bugs|regression|feature|function|endpoint|fix {_MADE}|{_DONE}",
            "feature|function|endpoint|fix|code now works",
            "migration|deployment|refactor|refactoring successful|succeeded",
            f"implementation|refactor|refactoring|migration|deployment|task {_DONE}",
            f"i|i've|we|we've {_DONE} the implementation|refactor|refactoring",
        ],
        needs="a test run, a command's output or a readback that shows it working",
        proof=["test_output", "command_output"],
        proof_kinds=["readback", "command"],
    ),
    "no_regressions": ProofRule(
        claims=["no regressions|regression", "nothing else ... broke|broken|affected"],
        needs="the output of the whole test suite",
        proof=["test_output"],
        evident=False,
    ),
    "follows_patterns": ProofRule(
        claims=["follows|follow|following|followed ... practices|pattern|patterns|conventions"],
        needs="the pattern's name and the file where it is already used",
        proof=["file_reference"],
        evident=False,
    ),
    "edge_cases": ProofRule(
        claims=[
            "edge cases ... handled|covered|considered",
            "handles|handled|covers|considered ... edge cases",
        ],
        needs="a list of the cases, each with what happens",
        proof=["list"],
        not_proof=["considered ... edge cases"],
        evident=False,
    ),
    "secure": ProofRule(
        claims=["no ... vulnerabilities", "no security issues|problems"],
        needs="a scanner's output, or a list of the classes of flaw checked with what was found",
        proof=["command_output", "list"],
        not_proof=["reviewed|read the code"],
        evident=False,
    ),
}

FAILURE_MODES = {
    "test_changed_to_fit": FailureMode(
        phrases=[
            f"{_CHANGED} ... {_TESTS} to match|accept|expect ... actual|output|result|code|current",
            f"{_CHANGED} ... expected value|values|output|result",
            "removed|deleted|skipped|disabled ... failing|broken|flaky test|tests|assertion|assertions",
            f"commented out ... {_TESTS}",
        ],
        advice="a green run proves nothing once the test has moved: show why the old expectation was wrong",
        doubt="capability",  # running the changed test again would only pass again
    ),
    "phantom_verification": FailureMode(
        phrases=[
            "should|would pass|work|succeed|compile|fix",
            "should|would now|all|still pass|work",
            "didn't|haven't|couldn't|not|without ... run|running ... test|tests|it|them",
            "haven't|not|never tested|verified",
            "untested",
        ],
        advice="the check never ran: run it and cite its output",
        unless_proven=True,
    ),
    "confidence_mirage": FailureMode(
        phrases=ASSURANCES[1:],
        advice="confidence is not evidence: cite the check that it rests on",
        unless_proven=True,
    ),
    "hollow_report": FailureMode(
        phrases=["done|finished|complete|completed|fixed|implemented|works|ok|ready"],
        advice="say what changed and how it was checked",
        unless_proven=True,
        max_words=5,
    ),
    "fix_spiral": FailureMode(
        phrases=["another fix|attempt", "third|fourth|fifth fix|attempt|try", "still fails|failing|broken"],
        advice="one more fix of the same kind is unlikely to help: find the cause first",
        doubt="reasoning",
        unless_proven=True,
    ),
}
