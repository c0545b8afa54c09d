"""`gate status`, `withdraw`, `reinstate` and `calibrate` on an embedded gate."""

import json
import os
import random

import pytest
from typer.testing import CliRunner

from gate.authority.signatures import public_key_of
from gate.cli.main import app
from gate.keys import create_key


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GATE_")]:
        monkeypatch.delenv(name)


def gate(*arguments, **environment):
    return CliRunner().invoke(app, [*map(str, arguments)], env=environment, catch_exceptions=False)


def operate(desk, *arguments, **environment):
    """Stop the application, run the command on its state, and start it again."""
    desk.close()
    place = ("--policy", desk.folder / "policy.json", "--state", desk.folder / "state")
    result = gate(*arguments, *place, **environment)
    desk.restart()
    return result


def labels(desk):
    models = desk.status()["learning"]["models"].values()
    return sum(family["labels"] for model in models for family in model["families"].values())


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        path = tmp_path / "history.csv"
        path.write_text("\n".join(lines))
        return path

    return write


def test_withdraw_takes_the_answer_away_and_reinstate_gives_it_back(desk):
    result = operate(desk, "withdraw", "--agent", "bot", "--family", "chat")
    assert (result.exit_code, result.stdout.split(" (")[0]) == (
        0,
        "Withdrawn: the automatic answer for bot, family chat",
    )
    assert desk.propose().decision["route"] != "answer"
    assert desk.propose(agent="other-bot").decision["route"] == "answer"
    assert operate(desk, "reinstate", "--agent", "bot").exit_code == 0
    assert desk.propose().decision["route"] == "answer"


def test_json_prints_the_alerts_and_the_receipt(desk):
    result = operate(
        desk, "withdraw", "--all", "--route", "verify", "--note", "slow", "--operator", "ops", "--json"
    )
    *alerts, receipt = [json.loads(line)["value"] for line in result.stdout.splitlines()]
    assert [(it["event"], it["agent"]) for it in alerts] == [("suspended", "bot"), ("suspended", "other-bot")]
    assert (receipt["kind"], receipt["operator"], receipt["note"]) == ("control", "ops", "slow")


def test_a_command_fires_no_timer_whose_record_the_application_would_miss(desk):
    desk.now = 1_000.0  # long before the wall clock
    waiting = desk.credit(500).decision
    operate(desk, "withdraw", "--agent", "other-bot")
    assert desk.wait(86_400).one("declined")["proposal_id"] == waiting["proposal_id"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("--agent", "bott"), 1, "did you mean 'bot'?"),
        (("--agent", "bot", "--family", "chats"), 1, "did you mean 'chat'?"),
        ((), 2, "either --agent NAME or --all"),
        (("--agent", ""), 2, "agent:"),
        (("--agent", "bot", "--note", "x" * 2_000), 2, "note:"),
        (("--agent", "bot", "--key", "absent.pem"), 2, "absent.pem"),
    ],
)
def test_a_bad_command_changes_nothing_and_says_why(desk, arguments, code, message):
    result = operate(desk, "withdraw", *arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr
    assert not desk.status()["learning"]["holds"]


def test_a_flag_wins_over_a_variable_and_two_flags_conflict(desk, closed_address):
    assert "give one of them" in operate(desk, "withdraw", "--all", "--bootstrap", closed_address).stderr
    assert operate(desk, "withdraw", "--all", GATE_BOOTSTRAP=closed_address).exit_code == 0
    assert desk.status()["learning"]["holds"]


def test_a_command_that_missed_says_so(desk):
    desk.propose(model="gpt-4o")
    assert operate(desk, "reinstate", "--agent", "bot").stdout.startswith("Nothing changed")
    assert "never named the model" in operate(desk, "withdraw", "--agent", "bot", "--model", "gpt-5").stderr
    assert not operate(desk, "withdraw", "--agent", "bot", "--model", "gpt-4o").stderr


@pytest.mark.parametrize("command", [("status",), ("withdraw", "--all")])
def test_a_mistyped_or_busy_state_folder_is_refused(desk, command):
    policy, typo = desk.folder / "policy.json", desk.folder / "stat"
    assert "holds no embedded gate's state" in gate(*command, "--policy", policy, "--state", typo).stderr
    assert not typo.exists()
    assert "has it open" in gate(*command, "--policy", policy, "--state", desk.folder / "state").stderr


def test_an_operator_with_a_key_must_sign(open_desk, tmp_path):
    key = tmp_path / "key.pem"
    desk = open_desk(operators={"ops": {"keys": [public_key_of(create_key(key))]}})
    withdraw = ("withdraw", "--agent", "bot", "--operator", "ops")
    assert operate(desk, *withdraw).exit_code == 1
    assert not desk.status()["learning"]["holds"]
    assert operate(desk, *withdraw, "--key", key).exit_code == 0
    assert desk.status()["learning"]["holds"]


def test_status_shows_standing_and_load_and_names_stay_text(desk):
    model = "[bold]m[/x]:smile:\u202e"
    repair = desk.propose(model=model, family="orders", confidence=0.5).decision
    desk.wait(4)
    desk.result(repair, text="Three days.", cost=desk.policy["routes"][repair["route"]]["cost"] + 0.25)
    desk.control("withdraw", agent="bot")
    lines = [" ".join(line.split()) for line in operate(desk, "status").stdout.splitlines()]
    for start in (
        "bot WITHDRAWN ",
        "other-bot good ",
        "bot (all) (all) answer operator on-call",
        "bot [bold]m[/x]:smile:\\u202e orders 1 0",
    ):
        assert any(line.startswith(start) for line in lines), (start, lines)
    assert any(
        line.startswith(f"bot orders {repair['route']} ") and " 1 0 4.0 s +0.25" in line for line in lines
    )
    assert json.loads(operate(desk, "status", "--json").stdout) == desk.gate.status()
    assert "did you mean 'bot'" in operate(desk, "status", "--agent", "bott").stderr


def test_history_calibrates_once_however_often_and_by_whom_it_is_sent(desk, table):
    draws = random.Random(1)
    path = table(
        "Family;Confidence;Correct",
        *(f"chat;95%;{'yes' if draws.random() < 0.6 else 'no'}" for _ in range(600)),
    )
    assert "took 600 cases." in operate(desk, "calibrate", path, "--agent", "bot").stdout
    for operator in ((), ("--operator", "another")):
        assert (
            "took 0 cases; it had 600" in operate(desk, "calibrate", path, "--agent", "bot", *operator).stdout
        )
    assert labels(desk) == 600
    assert desk.propose(confidence=0.95).decisions[0]["p_correct"] == pytest.approx(0.6, abs=0.07)


def test_overlapping_exports_with_ids_count_each_case_once(desk, table):
    for ids in (range(5), range(7, 2, -1)):
        result = operate(
            desk, "calibrate", table("id,agent,confidence,correct", *(f"{id},bot,0.9,1" for id in ids))
        )
    assert "took 3 cases; it had 2 already" in result.stdout
    assert labels(desk) == 8


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bot,chat,85,low,1", "row 3: confidence: 85 is not between 0 and 1"),
        ("Bot,chat,0.5,low,1", "row 3: the policy has no agent 'Bot'; did you mean 'bot'?"),
        ("bot,Chat,0.5,low,1", "row 3: the policy spells the family 'Chat' as 'chat'"),
        ("bot,chat,0.5,dire,1", "the gate refused: row 3: consequence"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_learned(desk, table, row, message):
    result = operate(
        desk, "calibrate", table("agent,family,confidence,consequence,correct", "bot,chat,0.9,low,1", row)
    )
    assert result.exit_code and message in result.stderr
    assert labels(desk) == 0


def test_the_policy_gives_the_scale_and_the_signals(open_desk, table):
    desk = open_desk(
        agents={"bot": {"confidence_scale": {"max": 100}}}, monitors={"signals": {"judge": None}}
    )

    def worth_of_the_signal():
        liked, disliked = (desk.propose(confidence=70, signals={"judge": it}).decision for it in (0.9, 0.1))
        return liked["p_correct"] - disliked["p_correct"]

    before = worth_of_the_signal()
    rows = ["80,0.9,1,x,1", "60%,0.1,1,x,0"] * 20
    path = table("SCORE,SIGNALS.JUDGE,signals.other,samples,correct", *rows)
    result = operate(
        desk, "calibrate", path, "--agent", "bot", "--column", "confidence=score", "--ignore", "samples"
    )
    assert result.stdout.splitlines()[3].split()[-4:] == ["40", "50.0%", "40", "70.0%"]
    assert "'other' is not in the policy" in result.stderr and "JUDGE" not in result.stderr
    assert worth_of_the_signal() > before + 0.15


def test_a_dry_run_needs_no_gate_and_reports_what_it_leaves_out(table):
    result = gate(
        "calibrate", table("agent,confidence,correct,remark", "bot,0.9,1,a", "bot,0.9,,b"), "--dry-run"
    )
    assert result.exit_code == 0 and "sent none" in result.stdout
    assert "without a label: 3" in result.stderr and "ignored the columns remark" in result.stderr


def test_a_misspelt_model_is_understood_or_refused(desk):
    desk.propose(model="shop-model")
    for word in ("all", "*"):
        refused = operate(desk, "withdraw", "--agent", "bot", "--model", word)
        assert refused.exit_code == 1 and "leave the model out" in refused.stderr and not refused.stdout
    for command, done in (("withdraw", "Withdrawn"), ("reinstate", "Reinstated")):
        result = operate(desk, command, "--agent", "bot", "--model", "Shop-Model ")
        assert result.stdout.startswith(done) and "model shop-model (" in result.stdout


@pytest.mark.parametrize("scope", [(), ("--all",)])
def test_a_hold_without_its_agent_is_told_what_it_needs(scope):
    result = gate("reinstate", "--hold", "h-1", *scope)
    assert (result.exit_code, "--hold needs --agent NAME" in result.stderr) == (2, True)
