import json
import time
from collections import Counter

import pytest

from gate.embedded import Gate
from gate.transcripts.reads import Conduct, doubt_about
from tests.transcripts.logs import EXAMPLE, chat, gate, routes, saved, trial


def is_read(name, arguments=None, result='{"rows": []}'):
    conduct = Conduct()
    for _ in range(5):
        conduct.add(arguments or {}, result)
    return doubt_about(name, conduct) is None


@pytest.mark.parametrize(
    "name",
    [
        "get_order",
        "getRefundStatus",
        "crm.list_contacts",
        "mcp__files__read_file",
        "slack_list_channels",
        "calculate",
        "check_network_status",
        "find_user_id_by_name_zip",
        "daily_visits_count",
        "web_search",
        "get_commit",
    ],
)
def test_reads(name):
    assert is_read(name)


@pytest.mark.parametrize(
    "name",
    [
        "get_or_create_user",
        "find_and_replace",
        "search_replace",
        "check_in",
        "check_out_book",
        "list_item",
        "list_shoes_for_sale",
        "mark_as_read",
        "mark_read_messages",
        "reset_count",
        "save_search",
        "get_refund",
        "get_api_key",
        "get_new_card",
        "frobnicate",
        "shuffle_list",
        "archive.flush",
        "getaway_booking",
        "reader_subscribe",
        "transfer_to_human_agents",
        "list_and_delete",
        "compute_attach_disk",
        "search_reindex",
        "list_unsubscribe_members",
        "trash_read_messages",
        "forget_history",
        "increase_count",
        "find_und_ersetzen",
        "query_database",
    ],
)
def test_what_is_not_known_to_be_a_read(name):
    assert not is_read(name)


def test_the_calls_can_speak_against_a_name():
    assert not is_read("query_db", {"query": "SELECT a\nFROM b"})
    assert not is_read("fetch_page", {"page": "https://example.org/?q=1"})
    assert not is_read("get_ticket", result="Ticket 7 created.")
    assert not is_read("bump_count", result="4 now")
    assert not is_read("query_graph", {"query": "MATCH (n) RETURN n"})
    assert not is_read("query_shop", {"query": "{ orders { id } }"})
    assert not is_read("check_deposit", result='{"deposited": 20}')
    assert not is_read("borrar_history", result='{"estado": "hecho"}')
    assert not is_read("teilen_search_results", result='{"link": 7}')
    assert is_read("search_help", {"query": "how do I delete my account"})


def test_a_draft_passes_reads_holds_writes_and_grants_only_what_was_seen(tmp_path):
    def pay(amount, currency="EUR", *result):
        return "pay", {"to": f"account-{amount}", "amount": amount, "currency": currency}, *result

    seen = [chat(f"c{n}", ("get_order", {"id": n}), pay(n)) for n in range(1, 21)]
    refused = chat("refused", pay(9_000, "XAU", "Error: too much"), ("wipe", {}, "Error: no such tool"))
    policy = tmp_path / "policy.yaml"
    trial(saved(tmp_path, "seen", *seen, refused), "--draft", policy)
    forced = "pay", pay(5)[1] | {"force": True}
    new = chat(
        "new",
        ("get_order", {"id": 99}),
        pay(12.5),
        pay(21),
        pay(5, "XAU"),
        forced,
        ("wipe", {}),
        ("get_x", {}),
    )
    assert [it[1:] for it in routes(trial(saved(tmp_path, "new", new), "--policy", policy))] == [
        ("answer", "no_stake"),
        ("human", "least_loss"),
        *[("human", "no_grant")] * 4,
        ("human", "unlisted_action"),
    ]
    assert "finds no errors" in policy.read_text() and "account-" not in policy.read_text()
    assert gate("policy", "test", tmp_path / "policy.tests.yaml", "--policy", policy).exit_code == 0
    policy.write_text(policy.read_text().replace("max_amount: 20", "max_amount: 2000"))
    assert gate("policy", "test", tmp_path / "policy.tests.yaml", "--policy", policy).exit_code == 1


def test_no_confidence_releases_a_write_before_a_label(tmp_path):
    trial(EXAMPLE / "logs.jsonl", "--draft", policy := tmp_path / "policy.yaml")
    action = {"name": "refund", "arguments": {"amount": 5}}
    proposal = {
        "id": 1,
        "agent": "agent",
        "confidence": 1,
        "samples": ["a"] * 20,
        "logprobs": [0],
        "action": action,
    }
    claims = [{"text": "The refund is due.", "confidence": 1}]
    ways = [
        {},
        {"claims": claims},
        {"consequence": "none"},
        {"family": "answer"},
        {"deadline": time.time() + 5},
    ]
    policy.write_text(policy.read_text().replace("agent: {}", "agent: {review_capacity: 20}"))
    with Gate.open(policy) as live:
        topics = Counter(
            record.topic
            for number in range(30)  # past the room in the review queue
            for record in live.handle("proposals", json.dumps(proposal | ways[number % 5] | {"id": number}))
        )
    assert (topics["answer"], topics["human"] + topics["declined"]) == (0, 30)
    assert topics["human"] and topics["declined"]


def test_no_text_of_a_log_becomes_part_of_the_policy(tmp_path):
    attack = 'x"}]\ndenials: [] # \u2028\x85 \U0001f600'
    calls = [
        ("pay", {"mode": attack, attack: 1, "no": 1e-7}),
        (attack[:4], {}),
        ("null", {}),
        ("pay", {"no": 0}),
        ("Pay", {}),
    ]
    log = saved(tmp_path, "logs", *(chat(f"c{n}", *calls, agent=["a: b", "010"][n % 2]) for n in range(20)))
    found = trial(log, "--draft", policy := tmp_path / "policy.yaml")
    assert {it["action"]: it["authority"] for it in found["calls"] if it["action"] != "Pay"} == {
        "pay": "allow",
        attack[:4]: "deny",
        "null": "allow",
    }
    assert gate("policy", "test", tmp_path / "policy.tests.yaml", "--policy", policy).exit_code == 0


def test_logs_without_calls_give_a_draft_and_no_file_is_overwritten(tmp_path):
    log = saved(tmp_path, "logs", chat("a"))
    policy = tmp_path / "policy.yaml"
    assert trial(log, "--draft", policy)["final_answers"]["released"] == 1
    before = policy.read_text()
    assert "will not overwrite" in gate("trial", log, "--draft", policy).stderr
    assert "would be overwritten" in gate("trial", log, "--policy", policy, "--report", policy).stderr
    assert policy.read_text() == before


def test_a_draft_grants_no_flag_field_or_sum_beyond_what_was_seen(tmp_path):
    usual = {"force": False, "options": {"note": "x"}, "items": [{"unitPrice": 210}]}
    trial(saved(tmp_path, "seen", chat("a", ("ship", usual))), "--draft", policy := tmp_path / "policy.yaml")
    changes = [{}, {"force": True}, {"options": {"note": "x", "free": 1}}, {"items": [{"unitPrice": 211}]}]
    found = trial(
        saved(tmp_path, "new", chat("b", *(("ship", usual | it) for it in changes))), "--policy", policy
    )
    assert [it["authority"] for it in found["calls"]] == ["allow", *["approval"] * 3]
    assert gate("policy", "test", tmp_path / "policy.tests.yaml", "--policy", policy).exit_code == 0


@pytest.mark.parametrize("name", ["*", "a\nb", "x" * 400])
def test_an_agent_whose_name_cannot_stand_in_a_grant_is_named(tmp_path, name):
    result = gate("trial", saved(tmp_path, "logs", chat("a", ("pay", {}), agent=name)))
    assert (result.exit_code, "line 1: a policy cannot list the agent" in result.stderr) == (2, True)


def test_a_draft_never_grants_any_command_or_statement(tmp_path):
    calls = [
        ("run_shell", {"command": "ls exports"}),
        ("db", {"options": {"query": "SELECT a FROM b"}}),
        ("save_search", {"query": "red shoes"}),
        ("send_mail", {"body": "Select a slot from the list."}),
    ]
    found = trial(saved(tmp_path, "seen", chat("a", *calls)), "--draft", policy := tmp_path / "policy.yaml")
    assert [it["authority"] for it in found["calls"]] == ["approval", "approval", "allow", "allow"]
    assert "'run_shell' has no grant, since one for any 'command'" in policy.read_text()
    assert gate("policy", "test", tmp_path / "policy.tests.yaml", "--policy", policy).exit_code == 0


def test_a_line_that_is_no_json_says_where(tmp_path):
    (log := tmp_path / "logs").write_text(f'{json.dumps(chat("a"))}\n{{"id": "cut\n{{"id": b}}\n')
    said = gate("trial", log).stderr
    assert "line 2: is not one whole JSON value: it breaks off" in said
    assert "line 3: is not one whole JSON value: Expecting value at column 8" in said
