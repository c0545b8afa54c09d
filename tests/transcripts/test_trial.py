import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.transcripts.logs import EXAMPLE, POLICY, chat, gate, routes, saved, trial, tried

LOOK, PAY = ("get_order", {"id": 1}), ("refund", {"id": 1})
EXAMPLE_RUN = EXAMPLE / "logs.jsonl", "--policy", EXAMPLE / "policy.yaml", "--labels", EXAMPLE / "labels.csv"


def test_the_example_catches_each_wrong_call_and_says_why():
    found = trial(*EXAMPLE_RUN)
    held = [it for it in found["calls"] if it["route"] != "answer"]
    assert [(it["thread"], it["action"], it["route"], it["reason"], it["correct"]) for it in held] == [
        ("chat-3", "refund", "human", "no_grant", False),
        ("chat-4", "refund", "human", "no_grant", False),
        ("chat-5", "close_account", "declined", "denied", False),
    ]
    assert "no call of get_order" in held[1]["detail"]
    assert (found["load"]["busiest_day"], round(found["load"]["reviews_per_day"], 2)) == (1, 0.99)
    assert "catches 3 of 3 wrong ones, and holds 0 of 3 right ones" in gate("trial", *EXAMPLE_RUN).stdout


def test_a_held_call_has_happened_and_a_failed_one_has_not(tmp_path):
    policy = POLICY | {"grants": POLICY["grants"][1:]}
    failed = [chat(it, (*LOOK, it), PAY) for it in ("Error: no such order", '{"error": "gone"}')]
    found = tried(tmp_path, chat("a", LOOK, PAY), *failed, chat("d", PAY), policy=policy)
    assert [it["route"] for it in found["calls"] if it["action"] == "refund"] == ["answer", *["human"] * 3]


def test_a_malformed_call_is_declined_and_spoils_no_later_one(tmp_path):
    found = tried(tmp_path, chat("a", ("refund", '{"id": '), ("", {}), LOOK))
    assert [it[1:] for it in routes(found)] == [("declined", "malformed")] * 2 + [("answer", "no_stake")]


def test_budgets_follow_the_times_of_the_logs_or_the_stated_pace(tmp_path):
    policy = POLICY | {"grants": [POLICY["grants"][0] | {"budget": {"count": 1, "per": "10h"}}]}

    def passes(chats, *flags):
        return [
            it["route"] == "answer" for it in tried(tmp_path, *chats, policy=policy, flags=flags)["calls"]
        ]

    timed = [chat(hour, LOOK, time=f"2026-03-02T{hour}:00:00Z") for hour in ("23", "01", "02")]
    assert passes(timed) == [True, False, True]
    untimed = [chat(it, LOOK) for it in "abc"]
    assert (passes(untimed), passes(untimed, "--per-day", 2)) == ([True, False, False], [True] * 3)


def test_labels_earn_trust_only_after_their_conversation(tmp_path):
    policy = POLICY | {
        "consequences": {"none": 0, "high": 30},
        "actions": {"get_order": {"consequence": "high"}},
    }
    policy |= {"grants": POLICY["grants"][:1]}
    chats = [chat(f"c{n}", LOOK, said="Look at 1.") for n in range(60)]
    assert {it["route"] for it in tried(tmp_path, *chats, policy=policy)["calls"]} == {"human"}
    rows = "".join(f"c{n};1;yes\n" for n in range(61))
    (labels := tmp_path / "labels.csv").write_text(f"Thread;Call;Correct\n{rows}")
    found = tried(tmp_path, *chats, policy=policy, flags=["--labels", labels])
    assert (found["calls"][0]["route"], found["calls"][-1]["route"]) == ("human", "answer")
    assert found["tool_calls"]["right"] == 60 and "share: 62." in found["notes"][0]


def test_labels_by_a_calls_id_by_thread_and_in_the_log(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("thread,call,correct\n,a-1,false\na,,true\n")
    inline = chat("b", LOOK, correct=False)
    inline["messages"][1]["tool_calls"][0]["correct"] = True
    found = tried(tmp_path, chat("a", LOOK, PAY), inline, flags=["--labels", labels])
    assert [it["correct"] for it in found["calls"] + found["answers"]] == [None, False, True, True, False]


def test_an_id_that_several_calls_share_labels_none_of_them(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("thread,call,correct\n,a-0,true\nb,a-0,false\n")
    found = tried(tmp_path, chat("a", LOOK), chat("a", PAY) | {"id": "b"}, flags=["--labels", labels])
    assert [it["correct"] for it in found["calls"]] == [None, False]
    assert "several share: 2." in found["notes"][0]


def test_no_service_is_called_unless_asked(tmp_path):
    asked = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"paid": true}')

    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            policy = POLICY | {
                "facts": {
                    "order": {"url": f"http://127.0.0.1:{server.server_port}", "actions": ["get_order"]}
                },
                "grants": [POLICY["grants"][0] | {"when": {"fact": "order.paid", "equals": True}}],
            }
            found = tried(tmp_path, chat("a", LOOK), policy=policy)
            assert (asked, routes(found)) == ([], [("get_order", "human", "no_grant")])
            assert "unknown for 1 calls" in found["notes"][0]
            found = tried(tmp_path, chat("a", LOOK), policy=policy, flags=["--call-services"])
            assert (len(asked), found["calls"][0]["route"], found["notes"]) == (1, "answer", [])
        finally:
            server.shutdown()


def test_with_several_agents_one_must_be_named(tmp_path):
    policy = saved(tmp_path, "policy.json", POLICY | {"agents": {"desk": {}, "other": {}}})
    log = saved(tmp_path, "logs", chat("a", LOOK))
    assert "which of desk, other" in gate("trial", log, "--policy", policy).stderr
    assert routes(trial(log, "--policy", policy, "--agent", "other")) == [("get_order", "human", "no_grant")]


def test_logs_from_a_pipe():
    result = gate("trial", "-", "--json", input=json.dumps(chat("a", LOOK)))
    assert routes(json.loads(result.stdout)) == [("get_order", "answer", "no_stake")]


@pytest.mark.browser
def test_the_page_shows_a_held_call_as_text_and_fits_a_phone(tmp_path, browser):
    attack = "<img src=x onerror=alert(1)>\u202e" + "x" * 300
    page = tmp_path / "page.html"
    tried(
        tmp_path,
        chat(attack, ("refund", {"id": attack}), said=attack),
        chat("fine", LOOK),
        flags=["--report", page],
    )
    browser.driver.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": True},
    )
    browser.driver.get(page.as_uri())
    [story], [held] = browser.find(".story"), browser.find(".flagged")
    assert "<img src=x onerror=alert(1)>[U+202E]" in story.text and not browser.find("img")
    assert "pay needs get_order with the same id earlier in the thread" in held.text
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") == 375
