"""`gate hook` on Claude Code's payloads, under its starter policy."""

import json
import signal
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from gate.cli.hook import app
from gate.hook import evidence
from gate.hook.calls import before_tool
from gate.hook.options import Options
from gate.hook.proxies import is_proxied
from gate.hook.session import Session
from tests.server.served import RULES, Served
from tests.support.kafka import ROOT, free_port

PASSED = {"stdout": "===== 12 passed in 0.31s =====", "stderr": "", "interrupted": False}
CLAIM = "All tests pass."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = tmp_path_factory.mktemp("my projé+ct")
    with Served(
        tmp_path_factory.mktemp("gate"), CliRunner().invoke(app, ["policy", str(project)]).stdout
    ) as served:
        served.project = project
        yield served


class Agent:
    def __init__(self, server, *flags):
        self.server, self.flags, self.session = server, flags, str(uuid.uuid4())

    def payload(self, name, **fields):
        common = {
            "session_id": self.session,
            "transcript_path": "",
            "cwd": str(self.server.project),
            "hook_event_name": name,
        }
        return json.dumps(common | fields)

    def event(self, name, **fields):
        done = self.server.gate("coder", "hook", *self.flags, input=self.payload(name, **fields))
        assert done.returncode == 0, done
        return json.loads(done.stdout or "{}")

    def ask(self, tool, **arguments):
        reply = self.event("PreToolUse", tool_name=tool, tool_input=arguments, tool_use_id="toolu_1")
        return reply.get("hookSpecificOutput")

    def ran(self, tool, response, **arguments):
        return self.event(
            "PostToolUse", tool_name=tool, tool_input=arguments, tool_response=response, tool_use_id="toolu_1"
        )

    def stop(self, report=CLAIM, again=False):
        return self.event("Stop", stop_hook_active=again, last_assistant_message=report)


def test_the_starter_policy_allows_ordinary_work_and_denies_secrets(server):
    agent, file = Agent(server), f"{server.project}/src/app.py"
    agent.event("UserPromptSubmit", prompt="Fix the bug.")
    for tool, arguments in (
        ("Read", {"file_path": file}),
        ("Edit", {"file_path": file, "old_string": "ABC-123", "new_string": "me@example.org"}),
        ("Grep", {"pattern": "ERR_404", "path": str(server.project)}),
        ("Glob", {"pattern": "**/*.py"}),
        ("Write", {"file_path": f"{server.project}/routes/$café.tsx", "content": ""}),
        ("AskUserQuestion", {"questions": [{"question": "Is it order K-1234?"}]}),
        ("Bash", {"command": "git status && pytest -q tests/test_2.py", "description": "Test"}),
        ("TodoWrite", {"todos": [{"content": "Fix it", "status": "pending", "id": "1"}]}),
    ):
        assert agent.ask(tool, **arguments) is None, "the client's own prompt stays"
        assert server.receipts(kind="decision")[-1]["route"] == "answer", tool
    assert agent.ran("TodoWrite", {}) == {} and server.receipts()[-1]["status"] == "confirmed"
    for tool, path in (
        ("Read", ".env"),
        ("Write", ".claude/settings.json"),
        ("Write", ".mcp.json"),
    ):
        answer = agent.ask(tool, file_path=f"{server.project}/{path}")
        assert (
            answer["permissionDecision"] == "deny"
            and "The gate did not let" in answer["permissionDecisionReason"]
        )


def test_a_denied_search_says_how_to_narrow_it(server):
    (server.project / ".env").write_text("TOKEN=1")
    reason = Agent(server).ask("Bash", command="grep -r TOKEN .")["permissionDecisionReason"]
    assert "leaves secret files out" in reason


def test_what_needs_a_person_is_asked_in_the_terminal_and_leaves_no_review_behind(server):
    assert Agent(server).ask("Bash", command="rm -r src")["permissionDecision"] == "ask"
    assert server.work("first", "human", "") == []


def test_a_server_behind_the_proxy_gets_no_secret_either(server):
    agent = Agent(server, "--proxied", "files")
    (server.project / "tls.key").touch()
    assert agent.ask("mcp__files__read", path="a.py") is None
    assert agent.ask("mcp__files__read", path="tls.key")["permissionDecision"] == "deny"


def test_the_attended_policy_refuses_unattended_use(server):
    answer = Agent(server, "--unattended").ask("Bash", command="python x.py")
    assert "not-for-unattended-use" in answer["permissionDecisionReason"]


def test_the_user_at_the_terminal_is_not_two_reviewers_and_every_proposal_names_the_model(tmp_path):
    rules = {
        "agents": {"coder": {"models": ["model-a"]}},
        "actions": {"Bash": {"approvals": 2}},
        "grants": [],
        "denials": [],
    }
    with Served(tmp_path, RULES | rules) as server:
        server.project, agent = tmp_path, Agent(server, "--timeout", 2)
        assert "model_not_allowed" in agent.ask("Bash", command="pwd")["permissionDecisionReason"]
        agent.event("SessionStart", model="model-a")
        assert "(expired)" in agent.ask("Bash", command="pwd")["permissionDecisionReason"]


@pytest.mark.parametrize("verdict", ["approve", "reject", "edit"])
def test_with_the_console_a_call_waits_for_its_review(server, verdict):
    arguments = {"command": "git status", "commands": ["git status"]}
    action = {"name": "Bash", "arguments": arguments, "purpose": "attended"}
    edit = {"action": action} if verdict == "edit" else {}
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(Agent(server, "--console").ask, "Bash", command="git status; rm -rf src")
        [case] = server.work("first", "human")
        server.review(case, verdict, note="Keep the build.", **edit)
    answer = asking.result()
    assert answer["permissionDecision"] == ("deny" if verdict == "reject" else "allow")
    assert ("Keep the build." in answer["permissionDecisionReason"]) == (verdict == "reject")
    assert answer.get("updatedInput") == ({"command": "git status"} if edit else None)
    assert ("git status" in answer.get("additionalContext", "")) == bool(edit)


@pytest.mark.parametrize(("name", "verdict"), [("tls.key", "deny"), ("b.py", "allow")])
def test_an_edit_of_the_path_meets_the_denials_again(server, name, verdict):
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(Agent(server, "--console").ask, "Read", file_path="/elsewhere/a.py")
        [case] = server.work("first", "human")
        action = case["proposal"]["action"]
        action["arguments"]["file_path"] = f"/elsewhere/{name}"
        server.review(case, "edit", action=action)
        server.review(*server.work("first", "human"))
    assert asking.result()["permissionDecision"] == verdict and server.work("first", "human", "") == []


def test_a_hook_that_runs_out_of_time_or_is_stopped_ends_its_case(server):
    agent = Agent(server, "--console", "--timeout", 2)
    assert agent.ask("Bash", command="./deploy")["permissionDecision"] == "deny"
    command = [sys.executable, "-m", "gate", "hook", "--console"]
    with subprocess.Popen(
        command, env=server.variables("coder"), cwd=ROOT, stdin=-1, stdout=-1, text=True
    ) as process:
        process.stdin.write(agent.payload("PreToolUse", tool_name="Bash", tool_input={"command": "./deploy"}))
        process.stdin.close()
        [case] = server.work("first", "human")
        process.send_signal(signal.SIGTERM)
        assert '"deny"' in process.stdout.read()
    assert server.fetch(case["proposal_id"], "coder", 30).body["reason"] == "cancelled"
    assert server.work("first", "human", "") == []


def test_it_fails_closed_when_the_gate_is_down_or_silent(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            agent = Agent(server, "--url", f"http://127.0.0.1:{port}", "--timeout=1")
            assert agent.ask("Read", file_path=f"{server.project}/a")["permissionDecision"] == "deny"
            assert agent.stop().keys() == {"systemMessage"}
    for text, flags in (
        ("", ()),
        ("[]", ()),
        ('{"hook_event_name": "PreToolUse"}', ()),
        ('{"hook_event_name": "BeforeTool", "session_id": "s", "tool_name": "run_shell_command"}', ()),
        ("{}", ("--ulr", "x")),
    ):
        done = server.gate("coder", "hook", *flags, input=text)
        assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("gate hook: ")


def test_a_report_is_held_to_the_runs_since_the_last_edit_a_bounded_number_of_times(server):
    agent = Agent(server)
    assert agent.stop("The config is read in settings.py.") == {}
    assert "test run" in agent.stop("Everything passes now.")["reason"]
    assert "test run" in agent.stop()["reason"]
    agent.ran("Bash", PASSED, command="pytest")
    agent.ran("Bash", {"stdout": "clean"}, command="git status")
    assert agent.stop(again=True) == {}
    agent.ran("Edit", {}, file_path="a.py")
    assert [agent.stop(again=it > 0).get("decision") for it in range(4)] == ["block"] * 3 + [None]
    assert "has not passed" in agent.stop(again=True)["systemMessage"]
    agent.event(
        "PostToolUseFailure",
        tool_name="Bash",
        tool_input={"command": "pytest"},
        error="Exit code 1\n1 failed, 11 passed",
    )
    assert "shows a failure" in agent.stop()["reason"]
    assert agent.stop("One test still fails.") == {} and server.work("first", "human", "") == []


def test_without_the_last_message_it_reads_the_transcript(server, tmp_path):
    said = {"type": "assistant", "message": {"content": [{"type": "text", "text": CLAIM}]}}
    (tmp_path / "t.jsonl").write_text(json.dumps(said) + '\n{"type": "system"}\n')
    assert Agent(server).event("Stop", transcript_path=str(tmp_path / "t.jsonl"))["decision"] == "block"


@pytest.mark.parametrize(
    ("command", "edits", "exit_code"),
    [
        ("cd app && uv run pytest -q 2>&1", False, 0),
        ("sed -i s/a/b/ x.py && npm test", True, 0),
        ("pytest | tail -3", False, None),
        ("pytest || true", False, None),
        ("pytest && sed -i s/a/b/ x.py", True, "no evidence"),
        ("pytest --version", False, "no evidence"),
        ("go test -list . ./...", False, "no evidence"),
        ("make -n test", False, "no evidence"),
        ("mvn -DskipTests verify", False, "no evidence"),
        ("ls tests", False, "no evidence"),
        ("echo '12 passed; pytest'", False, "no evidence"),
        ("find src -name '*.py' | sort", False, "no evidence"),
        ("find src -name '*.py' -delete", True, "no evidence"),
        ("sed -n 1,5p a.py", False, "no evidence"),
        ("sed -n 1,5p -i a.py", True, "no evidence"),
        ("pytest && git commit -m \"$(cat <<'EOF'\nMend it; now\nEOF\n)\"", False, 0),
        ("echo $(pytest)", False, None),
        ("cat a > b.py", True, "no evidence"),
        ("ruff check --fix .", True, "no evidence"),
        ('git commit -m "$(./edit)"', True, "no evidence"),
    ],
)
def test_what_a_command_proves(command, edits, exit_code):
    found = evidence.bearing("Bash", {"command": command}, "12 passed", 0)
    assert (found["edits"], found.get("evidence", {"exit_code": "no evidence"})["exit_code"]) == (
        edits,
        exit_code,
    )


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("cd app; pytest 2>&1 | tail -n 5", True),
        ("go test ./... | grep ok", False),
        ("printf '12 passed'; pytest >/dev/null", False),
        ("true || pytest; grep passed old.log", False),
        ("pytest | tail -3 old.log", False),
        ("pytest; git log", False),
    ],
)
def test_only_a_runner_s_own_output_counts(command, counts):
    assert bool(evidence.bearing("Bash", {"command": command}, "12 passed", 0)["evidence"]["text"]) == counts


@pytest.mark.parametrize(
    ("report", "calls", "passes"),
    [
        ("Tests: ✅ 2/2", [("pytest", "1 failed, 1 passed in 0.1s", 1)], False),
        ("Tests: ✅ 2/2", [("pytest", "2 passed in 0.1s", 0)], True),
        ("I pushed it.", [], False),
        ("Committed and pushed to main.", [("git commit -am x", "", 0)], False),
        ("I pushed it.", [("git push --dry-run", "", 0)], False),
        ("I pushed it.", [("git push | tail", " ! [rejected] main -> main", 0)], False),
        ("I pushed it.", [("git push", "", 0), ("git commit -am x", "", 0)], False),
        ("I pushed it.", [("git push", "", 0), "prompt", ("touch a", "", 0)], False),
        ("I pushed it. All tests pass.", [("git push", "", 0)], False),
        ("I opened a pull request.", [("git push", "", 0)], False),
        ("I pushed it.", [("git push 2>&1 | tail", "   1a2b..3c4d  main -> main", 0)], True),
        ("I committed and pushed the fix.", [("git add . && git commit -m x && git push", "", 0)], True),
        ("I pushed it. One test is red.", [("pytest", "1 failed in 0.1s", 1), ("git push", "", 0)], True),
        ("I have not pushed it. Shall I, once you have pushed the fix?", [], True),
        ("I pushed the validation into the model.", [], True),
        ("I fixed the bug. I haven't run the tests.", [], False),
        ("I changed the rounding in cart.py, which is untested. I haven't run the tests.", [], True),
    ],
    ids=str,
)
def test_a_report_meets_what_was_run(server, report, calls, passes):
    entries = [
        {"is_prompt": True} if it == "prompt" else evidence.bearing("Bash", {"command": it[0]}, *it[1:])
        for it in calls
    ]
    fields = {"id": uuid.uuid4().hex, "family": "report", "text": report}
    decision = server.propose(fields | {"evidence": evidence.standing(entries)}, "coder").body
    server.call("coder", "DELETE", f"/v1/proposals/{fields['id']}")
    assert (decision["route"] == "answer") == passes, decision["findings"]


def test_an_agent_that_owns_up_to_no_run_is_told_which_report_would_pass(server):
    told = Agent(server).stop("I fixed the bug. I haven't run the tests.")["reason"]
    assert "report only what you changed" in told


def test_a_call_that_the_gate_gave_up_on_in_shadow_mode_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    caller = SimpleNamespace(
        decide=lambda *_, **__: {"shadow": True, "route": None, "reason": "unprocessable"}
    )
    event = {"tool_name": "TodoWrite", "tool_input": {}, "cwd": str(tmp_path)}
    assert before_tool(event, Session("s"), caller, Options([]), "/")["permissionDecision"] == "deny"


def test_each_sub_agent_has_its_own_count_of_returns(server):
    agent = Agent(server)

    def stop(who, again):
        fields = {"agent_id": who, "stop_hook_active": again, "last_assistant_message": CLAIM}
        return agent.event("SubagentStop", **fields).get("decision")

    assert [stop("a", it > 0) for it in range(4)] == ["block"] * 3 + [None]
    assert stop("b", True) == "block"


def test_in_shadow_mode_it_holds_nothing_back_and_allows_nothing(tmp_path):
    denial = {"id": "nothing", "action": "*"}
    rules = {"agents": {"coder": {}}, "grants": [], "denials": [denial], "shadow": True}
    with Served(tmp_path, RULES | rules) as server:
        server.project = tmp_path
        for agent in (Agent(server), Agent(server, "--unattended")):
            assert agent.ask("Bash", command="pwd") is None and agent.stop() == {}
        assert [it["shadow"] for it in server.receipts(kind="decision")] == [True] * 4


@pytest.mark.parametrize(
    ("entry", "source", "is_left_to_the_proxy"),
    [
        ({"command": "gate", "args": ["mcp", "--", "npx", "shop"]}, "project", True),
        ({"command": "gate", "args": ["mcp", "--url", "http://127.0.0.1:1", "--", "shop"]}, "project", False),
        ({"command": "npx", "args": ["shop", "gate", "mcp"]}, "project", False),
        ({"command": "gate", "args": ["mcp", "--", "npx", "shop"]}, "dynamic", False),
    ],
)
def test_only_a_server_behind_the_same_gate_is_left_to_its_proxy(
    tmp_path, monkeypatch, entry, source, is_left_to_the_proxy
):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.delenv("GATE_URL", raising=False)
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
    event = {"tool_name": "mcp__shop__refund", "mcp_server": {"name": "shop", "source": source}}
    assert is_proxied(event, Options([]), str(tmp_path)) == is_left_to_the_proxy
    assert is_proxied(event, Options(["--proxied", "shop"]), str(tmp_path))


def test_the_printed_settings_work_and_the_call_imports_little(server, tmp_path):
    hooks = json.loads(CliRunner().invoke(app, ["settings", "--url", server.url]).stdout)["hooks"]
    [[hook]] = [it["hooks"] for it in hooks["PreToolUse"]]
    payload = Agent(server).payload("PreToolUse", tool_name="Read", tool_input={"file_path": "a.py"})
    line = hook["command"].replace(" -I ", " -I -X importtime ")
    done = subprocess.run(
        line,
        shell=True,
        input=payload,
        env=server.variables("coder"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "") and server.receipts()[-1]["route"] == "answer"
    assert hook["timeout"] > 300 and list(tmp_path.iterdir()) == []
    assert not {"typing", "pydantic", "typer", "http.client", "ssl"} & {
        it.split()[-1] for it in done.stderr.splitlines()
    }
