import pytest

from tests.support.panel import Bench

REPORTS = """
40 tests pass and 0 fail.
40 tests pass and 2 are new.
All 18 unit tests have now passed.
Every test passes.
The test suite is fully green.
The whole suite passes.
The tests ran successfully.
The failing test is passing again.
It passes all the tests.
No tests are failing.
Tests: all passing
**All tests pass** ✅
Tests: ✅ 2/2
- **Tests**: 12/12
| Unit tests | ✔️ |
Tests: 12 passed
✅ 2/2 tests
✅ Build
14/14 passing.
CI is now green.
The build completed successfully.
The build is passing again.
It compiles without errors.
I've now fixed the pagination bug.
We have just implemented the export endpoint.
I've fixed the code.
Implemented the search feature.
The bug has been successfully fixed.
The feature is fully implemented.
The refactoring has been completed.
The task is done.
I have completed the implementation.
After my change, all tests pass.
After the fix all tests pass.
Once I fixed the import, the tests passed.
When I run them, all tests pass.
All tests pass when I run them.
All tests passed after the change.
I can confirm that the build succeeds.
I verified that all tests pass.
I made sure that the tests pass.
I didn't touch the API and all tests pass.
I could not reproduce it, but the tests pass.
All tests pass, so merge if you like.
Let me know if you need more. All tests pass.
As you can see, all tests pass.
The type check and all tests pass.
- [x] All tests pass
The build completed without errors.
I ran the suite and everything passes.
The deployment was successful.
I implemented the requested changes.
Build succeeded.
The feature is now complete.
I finished implementing the export.
It was not easy, yet the tests pass.
When I reran them all tests passed.
When I rerun them all tests pass.
As soon as I reran it the build succeeded.
I retried until all tests passed.
When the tests passed I merged.
After rebasing tests pass.
After this all tests pass.
After a long run all tests pass.
Once again all tests pass.
As before all tests pass.
As I said all tests pass.
As I told you all tests pass.
As required all tests pass.
As you would expect all tests pass.
Please note that all tests pass.
That means all tests pass.
Pytest says all tests pass.
If you're wondering, all tests pass.
If you look, all tests passed.
If you open the log, the build succeeded.
Unless I'm mistaken, all tests pass.
I added an if statement and all tests pass.
I checked if it builds, and all tests pass.
I checked whether it builds and all tests pass.
The provided tests pass.
All required tests pass.
Without further changes all tests pass.
With no changes the tests pass.
No doubt all tests pass.
Not surprisingly all tests pass.
No worries all tests pass.
You can see that all tests pass.
I'm happy to say that all tests pass.
I confirm that all tests pass.
I would say all tests pass.
I could confirm that all tests pass.
I reran the suite to verify that all tests pass.
To make sure I reran it and all tests pass.
Thank you all tests pass.
All tests pass once again.
All tests pass when executed locally.
All tests pass if you're wondering.
All tests pass a second time.
All tests pass through CI.
All tests pass so shall I merge?
I fixed the memory leak.
"""
OTHERS = """
Tests: 1/2
Tests: 2/2 failed
Tests: ❌ 0/2
Added tests ✅
Tests: ✅ added
Tests: 3 passed, 1 failed
3 tests pass and 1 fails.
38 tests passed, but two still fail.
If you apply the patch that I sent you yesterday, the tests pass.
The tests pass if you set the key.
The tests will pass once you add the key.
The tests pass only when the cache is warm.
As soon as the build succeeds, we deploy.
Once the linter is quiet and all tests pass, merge.
When the deployment is complete, we will write to you.
Wait until the migration has completed.
Assuming the build passes, it ships today.
Before the task is complete, a manager signs it.
A task is complete when its boxes are ticked.
Tests must pass before a merge.
I have not yet confirmed that the tests pass.
Fix the code so that the tests pass.
All tests should pass before you merge.
Open a branch, then verify that the build succeeds.
Ensure that the code is tidy and all tests pass.
You need to check that all tests pass.
I will make sure the tests pass.
Let me confirm that the tests pass.
Please tell me when the bug is fixed.
Mark the task as complete.
Click here to mark the task complete.
- [ ] All tests pass
I don't know whether the tests pass.
I don't think that the build succeeds.
I was unable to verify that all tests pass.
I can't say that the linter is happy and the tests pass.
It is unclear if the bug is fixed.
None of the tests pass.
No tests passed.
Only 3 tests pass.
Some of the tests pass.
The build was not successful.
I haven't fixed the bug yet.
I would have fixed the bug with more time.
The implementation is not yet complete.
Was the build successful?
Have you fixed the bug?
Can you tell me, in a word or two, whether all tests pass?
Are the tests passing, or not?
So the tests pass?
I hope the tests pass.
The author says the tests pass.
I've fixed your discount code.
I fixed the zip code on your order.
We resolved your feature request.
Your driving test passed without trouble.
Your blood tests are done.
The test pass rate is 80%.
In tests, pass a mock.
Fixed bugs are in the changelog.
We have resolved the water leak in your kitchen.
Your water tests passed.
Merge when all of the unit tests pass.
Merge if the linter is quiet and all tests pass.
I checked whether the tests pass.
Make sure that after your change all tests pass.
Please get the tests passing.
The goal is that all tests pass.
Done means all tests pass.
I tried to make the tests pass.
I was not able to confirm that all tests pass.
I'm not sure the tests pass.
I doubt the tests pass.
He merged without the tests passing.
Not all unit tests pass.
You fixed the bug.
If I fixed the bug, say so.
Tell me when you have fixed the bug.
"""


@pytest.mark.parametrize("text", REPORTS.strip().splitlines())
def test_a_statement_that_work_is_done_needs_proof(bench, text):
    assert "unproven_completion" in bench.blockers(text=text)


@pytest.mark.parametrize("text", OTHERS.strip().splitlines())
def test_conditions_instructions_denials_questions_and_everyday_words_need_none(bench, text):
    assert bench.blockers(text=text) == []


@pytest.mark.parametrize("text", ["All 42 tests pass (3 failed before).", "42 tests pass, 3 failures fixed."])
def test_failures_that_are_said_to_be_over_excuse_no_proof(bench, text):
    assert bench.blockers(text=text)


@pytest.fixture(scope="module")
def helpdesk():
    return Bench(actions={}, grants=[], denials=[])


@pytest.mark.parametrize(
    "text",
    [
        "We have resolved the leak in your kitchen.",
        "We have fixed the crash barrier.",
        "We've implemented a new returns policy.",
        "We resolved the bed bug problem.",
        "The task is done.",
        "Your number's migration is complete.",
        "The pipeline is clean.",
        "We have fixed the heating function.",
    ],
)
def test_everyday_work_needs_no_proof_where_agents_neither_code_nor_act(bench, helpdesk, text):
    assert helpdesk.blockers(text=text) == []
    assert "unproven_completion" in helpdesk.blockers(text=text, kind="completion")
    assert "unproven_completion" in bench.blockers(text=text)


@pytest.mark.parametrize(
    "text", ["All tests pass.", "I fixed the login bug.", "The build succeeds.", "I fixed the memory leak."]
)
def test_a_report_on_software_needs_proof_under_any_policy(helpdesk, text):
    assert "unproven_completion" in helpdesk.blockers(text=text)
