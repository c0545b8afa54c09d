"""`gate calibrate`, `evaluate` and `tradeoff` on logs, and on tables with a conversation."""

import json

import pytest

from tests.transcripts.logs import EXPORTS, POLICY, chat, gate, saved

RULES = POLICY | {
    "actions": {"get_order": {"consequence": "none"}, "refund": {"consequence": "high"}},
    "grants": [{"id": "all", "agent": "desk", "action": "*"}],
}


def refunds(count=60):
    """In every third the id is made up, which only the conversation shows."""
    for n in range(count):
        asked, is_right = f"order_{n}_4711", n % 3 > 0
        arguments = {"order_id": asked if is_right else f"order_{n}_9999"}
        log = chat(f"c{n}", ("get_order", {}), ("refund", arguments), said=f"Refund {asked}.")
        log["messages"][1]["tool_calls"][0]["correct"] = True
        log["messages"][3]["tool_calls"][0]["correct"] = is_right
        row = {"action": {"name": "refund", "arguments": arguments}, "correct": is_right}
        yield log, row | {"conversation": log["messages"][:3]}


@pytest.fixture
def files(tmp_path):
    logs, rows = zip(*refunds(), strict=True)
    return saved(tmp_path, "logs", *logs), saved(tmp_path, "table", *rows), saved(tmp_path, "policy", RULES)


def evaluated(*arguments):
    result = gate("evaluate", *arguments, "--json")
    assert result.exit_code != 2, result.output
    return json.loads(result.stdout)


def auroc(*arguments):
    return evaluated(*arguments)["overall"]["calibrated"]["auroc"]["value"]


def test_evaluate_uses_the_conversation_of_a_log_and_of_a_table(files):
    logs, table, policy = files
    assert min(auroc(logs, "--policy", policy), auroc(logs), auroc(table, "--policy", policy)) > 0.95
    assert auroc(table, "--policy", policy, "--ignore", "conversation") < 0.7


def test_calibrate_learns_the_same_from_a_log_and_a_table_and_nothing_from_reads(files, tmp_path):
    logs, table, policy = files

    def learned(state, *arguments):
        where = "--policy", policy, "--state", tmp_path / state
        assert "took 60 cases" in gate("calibrate", *arguments, "--agent", "desk", *where).stdout
        action = {"name": "refund", "arguments": {"order_id": "order_1"}}
        asked = {
            "id": 1,
            "agent": "desk",
            "action": action,
            "conversation": [{"role": "user", "content": "order_1"}],
        }
        lines = gate(
            "run", "-", *where, input=json.dumps({"topic": "proposals", "value": asked})
        ).stdout.splitlines()
        return next(it["value"]["p_correct"] for it in map(json.loads, lines) if it["topic"] == "receipts")

    assert learned("a", logs) == pytest.approx(learned("b", table), abs=0.01)
    assert learned("c", table) > learned("d", table, "--ignore", "conversation") + 0.1
    (moved := tmp_path / "moved").write_text("".join(reversed(logs.read_text().splitlines(keepends=True))))
    assert (
        "it had 60 already" in gate("calibrate", moved, "--policy", policy, "--state", tmp_path / "a").stdout
    )


@pytest.mark.parametrize("name", sorted(it.name for it in EXPORTS.glob("*.json*")))
def test_every_export_is_known_for_a_log(name, tmp_path):
    assert "give --labels" in gate("calibrate", EXPORTS / name, "--dry-run").stderr
    (labels := tmp_path / "labels.csv").write_text("call,correct\ncall_2,false\n")
    assert (
        "Read 1 cases"
        in gate("calibrate", EXPORTS / name, "--labels", labels, "--agent", "a", "--dry-run").stdout
    )


def test_a_policy_with_a_services_facts_gives_a_report(files, tmp_path):
    logs, table, _ = files
    rules = RULES | {
        "facts": {"order": {"actions": ["refund"]}},
        "grants": [RULES["grants"][0] | {"when": {"fact": "order.paid", "equals": True}}],
        "denials": [{"id": "old", "action": "refund", "when": {"fact": "order.age", "above": 30}}],
    }
    policy = saved(tmp_path, "facts", rules)
    for file in (table, logs):
        found = evaluated(file, "--policy", policy)
        assert found["overall"]["labels"] == 60 and "facts order" in " ".join(found["evidence"]["notes"])
        assert gate("tradeoff", file, "--policy", policy).exit_code == 0


def test_a_conversations_id_in_a_table_is_no_conversation(tmp_path):
    (table := tmp_path / "table.csv").write_text(
        "conversation,conversation_id,confidence,correct\nc1,c1,0.9,true\n"
    )
    assert "Read 1 cases" in gate("calibrate", table, "--agent", "desk", "--dry-run").stdout
