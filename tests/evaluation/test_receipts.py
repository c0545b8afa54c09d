import gzip
import json

import pytest

from gate.evaluation.summary import evaluate
from tests.evaluation.world import cases_of, records_of

ERASE = {"name": "erase", "resource": "user/1"}


def evaluated(desk):
    return evaluate(cases_of(records_of(desk)))


def values(lines):
    return b"".join(json.dumps(json.loads(line)["value"]).encode() + b"\n" for line in lines.splitlines())


@pytest.mark.parametrize(
    "saved",
    [
        values,
        gzip.compress,
        lambda lines: lines.decode().replace("\n", "\r\n").encode("utf-16"),
        lambda lines: b"\xef\xbb\xbf\n" + lines + b'\n{"topic":"answer","value":{}}',
    ],
    ids=["bare", "gzip", "powershell", "padded"],
)
def test_receipts_read_the_same_however_they_are_saved(gate, receipts, saved):
    expected = gate("evaluate", receipts, "--json").stdout
    assert gate("evaluate", "-", "--json", stdin=saved(receipts.read_bytes())).stdout == expected


def test_files_may_overlap_and_come_in_any_order(gate, receipts, tmp_path):
    lines = receipts.read_bytes().splitlines(keepends=True)
    (tmp_path / "late").write_bytes(b"".join(lines[401:][::-1]))
    (tmp_path / "early").write_bytes(b"".join(lines[:500]))
    whole = json.loads(gate("evaluate", receipts, "--json").stdout)
    parts = json.loads(gate("evaluate", tmp_path / "late", tmp_path / "early", "--json").stdout)
    assert parts["operations"]["overturned"] == whole["operations"]["overturned"]
    assert parts["overall"]["labels"] == whole["overall"]["labels"]
    assert parts["overall"]["control"][0]["loss"] == pytest.approx(whole["overall"]["control"][0]["loss"])


def test_outcomes_that_never_reached_the_gate_count_too(gate, receipts, tmp_path):
    records = [json.loads(line)["value"] for line in receipts.read_bytes().splitlines()]
    names = ("id", "agent", "proposal_id", "source", "correct", "final_correct")
    outcomes = [{name: it[name] for name in names} for it in records if it.get("kind") == "outcome"]
    (tmp_path / "outcomes").write_text("\n".join(map(json.dumps, outcomes)))
    (tmp_path / "rest").write_text("\n".join(json.dumps(it) for it in records if it.get("kind") != "outcome"))
    apart = gate("evaluate", tmp_path / "outcomes", tmp_path / "rest", "--json")
    assert (
        json.loads(apart.stdout)["overall"]
        == json.loads(gate("evaluate", receipts, "--json").stdout)["overall"]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"p_correct":', b'"p_correct":7,"was":', "p_correct"),
        (b'"format":1', b'"format":2', "upgrade metagate"),
        (b'"route":', b'"rout":', "route"),
        (b'"receipts"', b'"Receipts"', "unknown topic"),
        (b"}}\n", b"", "cut short"),
    ],
)
def test_a_bad_receipt_is_named_by_its_line(gate, receipts, old, new, message):
    first = receipts.read_bytes().splitlines(keepends=True)[0]
    result = gate("evaluate", "-", stdin=first + first.replace(old, new))
    assert result.exit_code == 2
    assert "line 2" in result.stderr and message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agent", "nobody"], "no receipt of a scored proposal"),
        (["--thresholds", "0.9", "0.1"], "the lower first"),
        (["--policy", "new.yaml"], "gate replay --policy"),
        (["--report", "no/such/folder.html"], "folder that exists"),
        (["missing.jsonl"], "No such file"),
    ],
)
def test_a_mistake_in_the_options_is_never_a_verdict(gate, receipts, arguments, message):
    result = gate("evaluate", receipts, *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_the_report_never_overwrites_its_input(gate, receipts):
    assert "would be overwritten" in gate("evaluate", receipts, "--report", receipts).stderr


def test_a_correction_replaces_a_label_and_a_complaint_does_not(open_desk):
    desk = open_desk(audit_rate=1)
    for name in "abc":
        desk.propose(id=name)
    desk.outcome("a", False, id="first")
    desk.outcome("a", True, supersedes="first")
    desk.outcome("b", False, source="complaint")
    desk.outcome("b", True)
    desk.outcome("c", True)
    desk.outcome("c", False)
    found = evaluated(desk)
    assert (found.overall.labels, found.overall.wrong, found.evidence.complaints) == (3, 0, 1)
    assert found.operations.labels_conflict.count == 1


def test_only_the_wrong_claims_stake_is_lost(open_desk):
    desk = open_desk(audit_rate=1)
    claims = [{"id": "a", "text": "It is red.", "consequence": "high"}, {"id": "b", "text": "It is tall."}]
    for name, wrong in (
        ("grave", {"a": False, "b": True}),
        ("slight", {"a": True, "b": False}),
        ("vague", None),
    ):
        desk.propose(id=name, claims=claims)
        desk.outcome(name, False, claims=wrong)
    grave, slight, vague = cases_of(records_of(desk))["harm"]
    assert (grave, slight) == (20, 1)
    assert 1 < vague < 21


def test_rivals_cannot_release_what_needs_approval(open_desk):
    desk = open_desk(audit_rate=1)
    desk.propose(action=ERASE)
    desk.credit(5, resource="cart/held-1")
    found = evaluated(desk)
    assert [it.routes["human"] for it in found.overall.control] == [1] * 6
    assert found.overall.cases == 1 and "declined before they were scored" in found.evidence.notes[0]


def test_split_reviews_and_waiting_cases_are_counted(desk):
    split, agreed = (desk.propose(action=ERASE).decision for _ in range(2))
    desk.review(split, "approve", "first")
    desk.review(split, "reject", "second")
    desk.review(agreed, "approve", "first")
    desk.review(agreed, "approve", "second")
    desk.propose(action=ERASE)
    desk.wait(600)
    desk.propose()
    work = evaluated(desk).operations
    assert (work.reviewers_disagree.count, work.reviewers_disagree.of) == (1, 2)
    assert (work.reviewed.count, work.review_cost) == (3, pytest.approx(3 * 2 / 4))
    assert {it.name: it.overturned.count for it in work.reviewers} == {"first": 0, "second": 1}
    assert (work.unresolved["human"].cases, work.unresolved["human"].oldest_seconds) == (1, 600)


def test_a_gate_that_floods_its_reviewers_is_not_released(desk):
    for _ in range(12):
        desk.propose(action=ERASE)
    desk.wait(7_200)
    verdict = evaluated(desk).verdict
    assert (verdict.decision, verdict.reasons[0].code) == ("do not release", "reviews_expire")


@pytest.mark.kafka
def test_kafka_gives_the_same_evaluation_as_a_file(kafka, gate, receipts):
    kafka.create_topics(1)
    lines = [json.loads(line) for line in receipts.read_bytes().splitlines()]
    kafka.send_all([(line["topic"], line["value"]) for line in lines])
    broker = ["--bootstrap", kafka.settings.bootstrap, "--prefix", kafka.prefix]
    for command in (["evaluate", "--json"], ["replay"], ["explain", "7"]):
        assert gate(*command, *broker).stdout == gate(*command, receipts).stdout != ""
    assert gate("evaluate", *broker[:3], "absent.").exit_code == 2


@pytest.mark.parametrize("other_hold", [False, True])
def test_a_reinstatement_counts_for_a_family_without_a_later_proposal(desk, other_hold):
    desk.propose()
    desk.control("withdraw", agent="bot")
    if other_hold:
        desk.control("withdraw", agent="bot", family="orders")
    desk.propose(family="orders")
    desk.wait(60)
    desk.control("reinstate", agent="bot")
    desk.propose()
    assert ("withdrawn" in {it.code for it in evaluated(desk).verdict.reasons}) == other_hold
