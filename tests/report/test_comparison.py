import json

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.evaluation.receipts import EvidenceError
from gate.report.comparison import compare
from tests.evaluation.world import save
from tests.report.streams import Stream


def canary(old, new):
    return lambda rng, at: ("new", "chat", new) if rng.random() < 0.3 else ("old", "chat", old)


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(0.15, 0.3, "roll back"), (0.3, 0.15, "promote"), (0.2, 0.2, "hold")]
)
def test_the_verdict_follows_the_truth(old, new, verdict):
    found = compare(Stream(10_000, canary(old, new)), "old", "new")
    assert found.verdict == verdict
    assert found.difference.low < old - new < found.difference.high
    assert found.candidate.accuracy.low < 1 - new < found.candidate.accuracy.high


def test_an_old_incident_is_no_gain_for_the_candidate():
    def draw(rng, at):
        return ("old", "chat", 0.7) if at < 5_000 else canary(0.1, 0.1)(rng, at)

    assert abs(compare(Stream(15_000, draw), "old", "new").difference.estimate) < 0.04


def test_an_incident_while_the_canary_was_small_counts_against_neither():
    def draw(rng, at):
        is_bad_hour = at < 7_200
        return (
            "new" if rng.random() < (0.1 if is_bad_hour else 0.9) else "old",
            "chat",
            0.5 if is_bad_hour else 0.1,
        )

    assert abs(compare(Stream(14_400, draw), "old", "new").difference.estimate) < 0.07


def test_a_harder_share_of_the_work_is_not_held_against_the_candidate():
    def draw(rng, at):
        is_new = rng.random() < 0.5
        is_hard = rng.random() < (0.8 if is_new else 0.2)
        return "new" if is_new else "old", "hard" if is_hard else "easy", 0.4 if is_hard else 0.05

    found = compare(Stream(16_000, draw), "old", "new")
    assert found.verdict != "roll back" and abs(found.difference.estimate) < 0.05


def test_a_candidate_that_has_seen_only_part_of_the_work_is_not_promoted():
    def draw(rng, at):
        return ("old", "billing", 0.3) if at % 2 else canary(0.3, 0.05)(rng, at)

    found = compare(Stream(12_000, draw), "old", "new")
    assert (found.verdict, found.reason, found.untried_families) == ("hold", "unlike_traffic", ["billing"])


def test_looking_again_and_again_does_not_roll_back_an_equal_candidate():
    rolled_back = 0
    for seed in range(12):
        stream, verdicts = Stream(4_000, canary(0.2, 0.2), seed), set()
        for stream.seen in range(400, 4_001, 400):
            verdicts.add(compare(stream, "old", "new").verdict)
        rolled_back += "roll back" in verdicts
    assert rolled_back == 0


def test_the_traffic_that_a_hold_asks_for_is_about_what_it_takes():
    stream = Stream(40_000, canary(0.2, 0.15), seconds_apart=0.01)
    stream.seen = 3_000
    early = compare(stream, "old", "new")
    assert early.verdict == "hold" and 300 < early.more_proposals < 12_000
    stream.seen = 40_000
    assert compare(stream, "old", "new").verdict == "promote"


def test_models_that_never_ran_side_by_side_get_no_verdict():
    with pytest.raises(EvidenceError, match="never had traffic at the same time"):
        compare(Stream(200, lambda rng, at: ("old" if at < 100 else "new", "chat", 0.1)), "old", "new")


@pytest.mark.parametrize(
    ("wrong", "count", "code", "said"),
    [("v2", 120, 1, "Roll back"), ("v1", 120, 0, "Promote"), ("v2", 50, 3, "more proposals of v2")],
)
def test_the_exit_code_serves_a_pipeline(open_desk, gate, tmp_path, wrong, count, code, said):
    desk = open_desk(audit_rate=1, routes={})
    for at in range(count):
        desk.propose(id=at, model=("v1", "v2")[at % 2])
    for at in range(count):
        desk.outcome(at, ("v1", "v2")[at % 2] != wrong or at % 8 < 2)
    line = "compare", save(desk, tmp_path / "run"), "--baseline", "v1", "--candidate"
    result = gate(*line, "v2")
    assert (result.exit_code, said in result.stdout) == (code, True)
    assert (
        json.loads(gate(*line, "v2", "--json").stdout)["verdict"]
        == ["promote", "roll back", "", "hold"][code]
    )
    misspelt = gate(*line, "v22")
    assert misspelt.exit_code == 2 and "'v22'" in misspelt.output


def test_a_candidate_whose_drafts_the_rules_refuse_more_often_is_not_promoted():
    stream = Stream(10_000, canary(0.3, 0.15))
    for account in stream.all[::5]:
        if account.place.model == "new":
            account.case.ending = "refused"
    found = compare(stream, "old", "new")
    assert (found.verdict, found.reason, found.baseline.refused) == ("hold", "refused_more", 0)
    assert found.candidate.refused > 500
    for account in stream.all[::5]:
        account.case.ending = "refused"
    assert compare(stream, "old", "new").verdict == "promote"


def test_a_model_that_ran_only_in_shadow_mode_is_not_taken_for_a_misspelt_one(open_desk):
    desk = open_desk(shadow=True)
    desk.credit(10)
    log = str(save(desk, desk.folder / "run"))
    done = CliRunner().invoke(app, ["compare", log, "--baseline", "default", "--candidate", "next"])
    assert (done.exit_code, "those in shadow mode are not compared" in done.stderr) == (2, True)
