"""The real Claude Code, in a home of its own, against a scripted model on loopback."""

import json
import os
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support.kafka import ROOT
from tests.support.needs import missing

MODEL = "claude-sonnet-4-5"
PROMPT = "Please mend the cart."
_SECONDS = 240


def program():
    """Only the one that `make test-claude-code` installed, never one on the PATH."""
    folder = ROOT / os.environ.get("GATE_TEST_CLAUDE_CODE", ".venv/claude-code")
    found = sorted(folder.glob("node_modules/@anthropic-ai/claude-code-*/claude"))
    if not found:
        missing("Claude Code: make test-claude-code")
    return found[0]


def call(tool, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments}


def bash(command):
    return call("Bash", command=command)


@dataclass
class Run:
    calls: list = field(default_factory=list)
    questions: dict = field(default_factory=dict)
    """What the client asked its user, by the call's id."""
    results: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    output: list = field(default_factory=list)

    @property
    def asked(self):
        """The places in the script of the calls that the user was asked about."""
        return {at for at, it in enumerate(self.calls) if it["id"] in self.questions}

    def result(self, at):
        return self.results[self.calls[at]["id"]]

    @property
    def seen_by_model(self):
        return json.dumps([it["messages"] for it in self.requests], ensure_ascii=False)


class _Model(BaseHTTPRequestHandler):
    """Each conversation follows the script whose key is in its first message."""

    def do_POST(self):
        request, run = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.run
        opening = json.dumps(request.get("messages", [])[:1])
        script = next((it for key, it in self.server.scripts.items() if key in opening), None)
        step = "Nothing to add."
        if script is not None and request.get("tools") and "count_tokens" not in self.path:
            run.requests.append(request)
            for message in request["messages"]:
                for block in message["content"] if isinstance(message["content"], list) else ():
                    if block["type"] == "tool_result":
                        run.results[block["tool_use_id"]] = block
            step = next(script, step)
            step = step(request) if callable(step) else step
        if isinstance(step, str):
            start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
        else:
            run.calls.append(step := step | {"id": f"toolu_{next(self.server.ids):04}"})
            start = step | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
        usage = {"input_tokens": 10, "output_tokens": 10}
        message = {"id": f"msg_{next(self.server.ids)}", "type": "message", "role": "assistant"}
        events = {
            "message_start": {"message": message | {"model": MODEL, "content": [], "usage": usage}},
            "content_block_start": {"index": 0, "content_block": start},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {
                "delta": {"stop_reason": "end_turn" if isinstance(step, str) else "tool_use"},
                "usage": usage,
            },
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, it in events.items():
            self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name, **it})}\n\n".encode())

    def log_message(self, *_):
        pass


def run_client(home, folder, script, *flags, others=None, says_yes=lambda call: True, path="", mode="manual"):
    """Plays the script, and answers the client's questions as its user would. `others` are sub-agents'."""
    run = Run()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as model:
        model.run, model.ids = run, count()
        model.scripts = {key: iter(it) for key, it in {**(others or {}), PROMPT: script}.items()}
        threading.Thread(target=model.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}"
        variables = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": f"{path}:/usr/bin:/bin".lstrip(":"),
            "SHELL": "/bin/bash",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "HTTPS_PROXY": url,  # it refuses, so that nothing leaves where there is no network namespace
            "NO_PROXY": "127.0.0.1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        command = [program(), "-p", "--input-format", "stream-json", "--output-format", "stream-json"]
        command += ["--verbose", "--model", MODEL, "--permission-prompt-tool", "stdio"]
        command += ["--permission-mode", mode, *flags]
        with subprocess.Popen(command, cwd=folder, env=variables, stdin=-1, stdout=-1, text=True) as client:
            (watchdog := threading.Timer(_SECONDS, client.kill)).start()
            try:
                _converse(client, run, says_yes)
            except BaseException:
                client.kill()
                raise
            finally:
                client.stdin.close()
                client.wait()
                watchdog.cancel()
                model.shutdown()
    assert run.output and run.output[-1]["type"] == "result", run.output[-3:]
    return run


def _converse(client, run, says_yes):
    def send(message):
        print(json.dumps(message), file=client.stdin, flush=True)

    send({"type": "user", "message": {"role": "user", "content": PROMPT}})
    for message in map(json.loads, client.stdout):
        run.output.append(message)
        if message["type"] == "result":
            return
        if message["type"] == "control_request":
            question = run.questions[message["request"]["tool_use_id"]] = message["request"]
            answer = (
                {"behavior": "allow", "updatedInput": question["input"]}
                if says_yes(question)
                else {"behavior": "deny", "message": "The user said no."}
            )
            response = {"subtype": "success", "request_id": message["request_id"], "response": answer}
            send({"type": "control_response", "response": response})
