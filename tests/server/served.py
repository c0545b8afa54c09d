"""A real `gate serve` process, and plain HTTP calls to it."""

import http.client
import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

from gate.server.callers import Role, add_person
from tests.support.desk import POLICY
from tests.support.kafka import ROOT, free_port, wait_until
from tests.support.office import Visitor

RULES = POLICY | {"learning": {"exploration": {"rate": 0}}}
ROLES = {
    "bot": "agent",
    "other-bot": "agent",
    "coder": "agent",
    "search": "worker",
    "backend": "executor",
    "first": "reviewer",
    "second": "reviewer",
    "grader": "reporter",
    "on-call": "operator",
}


class Reply(NamedTuple):
    status: int
    body: object
    headers: object


def credit(amount, **fields):
    action = {"name": "credit", "resource": "cart/1", "amount": amount}
    return {"family": "chat", "confidence": 0.99, "action": action, **fields}


class Served:
    """Embedded, unless it is given a cluster. With `beside`, it shares that server's callers."""

    def __init__(self, folder, rules=RULES, *flags, kafka=None, beside=None, files=None, port=0, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.state, self.port = folder, folder / "state", port or free_port()
        self.url, self.process = f"http://127.0.0.1:{self.port}", None
        self._limit = ["prlimit", f"--nofile={files}:{files}"] if files else []
        self.people = beside.people if beside else folder / "people.yaml"
        self.tokens = (
            beside.tokens
            if beside
            else {name: add_person(self.people, name, roles=[Role(role)]) for name, role in ROLES.items()}
        )
        self.policy = folder / "policy.yaml"
        self.policy.write_text(rules if isinstance(rules, str) else json.dumps(rules))
        where = (
            ("--bootstrap", kafka.bootstrap, "--prefix", kafka.prefix) if kafka else ("--policy", self.policy)
        )
        self._arguments = (
            "serve",
            *where,
            "--state",
            self.state,
            "--people",
            self.people,
            "--port",
            self.port,
            *flags,
        )
        self.environment = {name: it for name, it in os.environ.items() if not name.startswith("GATE_")}
        self.environment |= {
            "PYTHONDONTWRITEBYTECODE": "",
            "XDG_STATE_HOME": str(folder / "home"),
            **variables,
        }

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        print(self.log[-4000:])  # pytest shows it if the test failed

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    def start(self):
        with (self.folder / "serve.log").open("a") as log:
            command = [*self._limit, sys.executable, "-m", "gate", *map(str, self._arguments)]
            self.process = subprocess.Popen(command, env=self.environment, cwd=ROOT, stdout=log, stderr=log)

        def is_ready():
            assert self.process.poll() is None, self.log
            try:
                return self.call(None, "GET", "/readyz").status == 200
            except OSError:
                return False

        wait_until(is_ready, lambda: f"the server:\n{self.log}")
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, who, method, path, body=None, headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)
        try:
            headers = dict(headers) | (
                {"Authorization": f"Bearer {self.tokens.get(who, who)}"} if who else {}
            )
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            text = response.read().decode()
            is_json = response.headers["Content-Type"] == "application/json"
            return Reply(response.status, json.loads(text) if is_json else text, response.headers)
        finally:
            connection.close()

    def propose(self, proposal, who="bot", wait=0):
        return self.call(who, "POST", f"/v1/proposals?wait={wait}", proposal)

    def fetch(self, id, who="bot", wait=0):
        return self.call(who, "GET", f"/v1/proposals/{id}?wait={wait}")

    def work(self, who, route, query="wait=30"):
        reply = self.call(who, "GET", f"/v1/work/{route}?{query}")
        assert reply.status == 200, reply
        return reply.body

    def review(self, decision, verdict="approve", who="first", **fields):
        link = {name: decision[name] for name in ("decision_id", "digest")}
        return self.call(who, "POST", "/v1/reviews", link | {"verdict": verdict, **fields})

    def visitor(self, name="first"):
        return Visitor(self.url, self.tokens[name])

    def receipts(self, **fields):
        lines = (self.state / "receipts.jsonl").read_text().split("\n")[:-1]
        return [it for it in map(json.loads, lines) if fields.items() <= it.items()]

    def variables(self, who):
        return self.environment | {"GATE_URL": self.url, "GATE_TOKEN": self.tokens[who]}

    def gate(self, who, *arguments, **options):
        command = [sys.executable, "-m", "gate", *map(str, arguments)]
        return subprocess.run(
            command, env=self.variables(who), cwd=ROOT, capture_output=True, text=True, timeout=100, **options
        )
