"""`gate hook` on Claude Code's payloads, under its starter policy."""

import json
import signal
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from gate.authority.table import Authority
from gate.cli.hook import app
from gate.hook import evidence, places
from gate.policy.load import parse_policy
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.authority.table import NOW, proposal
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
        ("Read", "../outside"),
    ):
        answer = agent.ask(tool, file_path=f"{server.project}/{path}")
        assert (
            answer["permissionDecision"] == "deny"
            and "The gate did not let" in answer["permissionDecisionReason"]
        )


@pytest.fixture(scope="module")
def shop(server, tmp_path_factory):
    folder, outside = server.project / "shop", tmp_path_factory.mktemp("outside")
    (folder / "deep/node_modules").mkdir(parents=True)
    for name in (".env", "deep/tls.key", "deep/node_modules/test.pem", ".env.example", "app.py", "settings"):
        (folder / name).write_text(f"TOKEN=in_{name.rpartition('.')[2]}\n")
    for link, target in (
        ("notes", ".env"),
        ("out", outside),
        (".env.local", "settings"),
        ("main.py", "app.py"),
    ):
        (folder / link).symlink_to(target)
    return folder


@pytest.mark.parametrize(
    ("tool", "arguments", "ending"),
    [
        ("Grep", {"pattern": ".", "path": "shop/.env"}, "denied"),
        ("Grep", {"pattern": ".", "path": "shop/notes"}, "denied"),
        ("Grep", {"pattern": "TOKEN"}, "denied"),
        ("Grep", {"pattern": "IN_KEY$", "-i": True, "path": "shop/deep/"}, "denied"),
        ("Grep", {"pattern": "[[:alpha:]]=", "path": "shop"}, "denied"),
        ("Grep", {"pattern": "absent", "glob": ".env*"}, "denied"),
        ("Grep", {"pattern": "TOKEN", "glob": ".e?v", "type": "py"}, "denied"),
        ("Grep", {"pattern": "TOKEN", "glob": "**/*.{py,js}"}, "granted"),
        ("Grep", {"pattern": "TOKEN", "type": "py"}, "granted"),
        ("Grep", {"pattern": "in_(py|pem|example)", "path": "shop"}, "granted"),
        ("Grep", {"pattern": "a", "path": "shop/out"}, "no_grant"),
        ("Glob", {"pattern": "**/*.pem"}, "denied"),
        ("Glob", {"pattern": "*", "path": "~/.ssh"}, "denied"),
        ("Glob", {"pattern": "*/../../*"}, "not_canonical"),
        ("Glob", {"pattern": "../*"}, "no_grant"),
        ("Glob", {"pattern": "/etc/*"}, "no_grant"),
        ("Glob", {"pattern": "shop/out/**"}, "no_grant"),
        ("Glob", {"pattern": "shop/**/*.py"}, "granted"),
        ("Read", {"file_path": "shop/notes"}, "denied"),
        ("Read", {"file_path": "shop/.env.local"}, "denied"),
        ("Read", {"file_path": "shop/.env.example"}, "granted"),
        ("Read", {"file_path": "shop/main.py"}, "granted"),
        ("Write", {"file_path": "shop/out/new.txt"}, "no_grant"),
    ],
    ids=str,
)
def test_searches_and_links_keep_to_the_same_bounds_as_a_read(server, shop, starter, tool, arguments, ending):
    action = {"name": tool, "arguments": places.as_proposed(tool, arguments, str(server.project))}
    assert starter.rule(proposal(action, agent="coder"), NOW).reason == ending


@pytest.fixture(scope="module")
def starter(server):
    text = CliRunner().invoke(app, ["policy", str(server.project)]).stdout
    return Authority(parse_policy(text.encode()).policy, State(SqliteStore(None)))


def test_the_hook_proposes_where_a_call_really_goes(server, shop):
    agent = Agent(server)
    assert "leaves secret files out" in agent.ask("Grep", pattern="TOKEN")["permissionDecisionReason"]
    assert "two ways" in agent.ask("Read", file_path=f"{shop}/out/../app.py")["permissionDecisionReason"]
    assert agent.ask("Read", file_path=f"{shop}/main.py") is None


@pytest.mark.parametrize("verdict", ["approve", "reject", "edit"])
def test_any_other_call_waits_for_its_review(server, verdict):
    edit = {"action": {"name": "Bash", "arguments": {"command": "git status"}}} if verdict == "edit" else {}
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(Agent(server).ask, "Bash", command="git status; rm -rf build")
        [case] = server.work("first", "human")
        server.review(case, verdict, note="Keep the build.", **edit)
    answer = asking.result()
    assert answer["permissionDecision"] == ("deny" if verdict == "reject" else "allow")
    assert ("Keep the build." in answer["permissionDecisionReason"]) == (verdict == "reject")
    assert answer.get("updatedInput") == ({"command": "git status"} if edit else None)


def test_a_hook_that_runs_out_of_time_or_is_stopped_ends_its_case(server):
    agent = Agent(server, "--timeout", 2)
    assert agent.ask("Bash", command="make deploy")["permissionDecision"] == "deny"
    command = [sys.executable, "-m", "gate", "hook"]
    with subprocess.Popen(
        command, env=server.variables("coder"), cwd=ROOT, stdin=-1, stdout=-1, text=True
    ) as process:
        process.stdin.write(
            agent.payload("PreToolUse", tool_name="Bash", tool_input={"command": "make deploy"})
        )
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
            assert agent.stop()["decision"] == "block"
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


def test_in_shadow_mode_it_says_so_at_once(tmp_path):
    with Served(
        tmp_path, RULES | {"agents": {"coder": {}}, "grants": [], "denials": [], "shadow": True}
    ) as server:
        server.project = tmp_path
        assert "shadow mode" in Agent(server).ask("Bash", command="pwd")["permissionDecisionReason"]


def test_the_printed_settings_work_and_the_call_imports_little(server, tmp_path):
    hooks = json.loads(CliRunner().invoke(app, ["settings", "--url", server.url]).stdout)["hooks"]
    [[hook]] = [it["hooks"] for it in hooks["PreToolUse"]]
    payload = Agent(server).payload("PreToolUse", tool_name="Bash", tool_input={"command": "pwd"})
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
