"""What a model behind `gate mcp` is told of a long review, an edit and a task, and what reads cost."""

import json
import subprocess
import sys

import mcp_types
import pytest

from tests.server.served import RULES, Served
from tests.support.kafka import ROOT, wait_until

SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params", {})
    arguments = params.get("arguments", {})
    if "id" not in request or arguments.get("path") == "slow":
        print("heard", method, file=sys.stderr, flush=True)
        continue
    result = {"content": [{"type": "text", "text": json.dumps(arguments)}], "isError": arguments.get("path") == "gone"}
    if method == "tools/list":
        result = {"tools": [{"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]}
    elif "task" in params:
        result = {"task": {"taskId": "t-1", "status": "working", "createdAt": "", "lastUpdatedAt": "", "ttl": None}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""  # noqa: E501
POLICY = RULES | {
    "routes": {"human": {"cost": 2}},
    "actions": RULES["actions"] | {"read": {"consequence": "low"}},
    "grants": [*RULES["grants"], {"id": "reads", "agent": "bot", "action": "read"}],
}


class Proxy:
    def __init__(self, server, process):
        self.server, self.process, self.id = server, process, 0

    def send(self, method, params, **more):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}),
            file=self.process.stdin,
            flush=True,
        )

    def ask(self, method, **params):
        self.id += 1
        self.send(method, params, id=self.id)
        return json.loads(self.process.stdout.readline())["result"]

    def credit(self, amount, resource="cart/1", **more):
        return self.ask(
            "tools/call", name="credit", arguments={"resource": resource, "amount": amount}, **more
        )

    def case(self):
        [case] = self.server.work("first", "human")
        return case


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    command = [sys.executable, "-m", "gate", "mcp", "--family", "chat", "--patience", "2", "--"]
    pipes = {"stdin": -1, "stdout": -1, "stderr": -1, "text": True, "cwd": ROOT}
    with (
        Served(tmp_path_factory.mktemp("gate"), POLICY) as server,
        subprocess.Popen(
            [*command, sys.executable, "-c", SERVER], env=server.variables("bot"), **pipes
        ) as process,
    ):
        yield Proxy(server, process)


def said(result):
    return "\n".join(it.text for it in mcp_types.CallToolResult.model_validate(result).content)


def edit_to(amount):
    arguments = {"resource": "cart/1", "amount": amount}
    return {"action": {"name": "credit", **arguments, "arguments": arguments}}


def test_a_long_review_is_told_in_time_and_the_same_call_takes_it_up(proxy):
    waiting = proxy.credit(500)
    assert waiting["isError"] and "waiting for a person's review" in said(waiting)
    proxy.server.review(proxy.case(), "edit", **edit_to(50))
    told = said(proxy.credit(500))
    assert "amount = 50 in place of amount = 500" in told and '{"amount": 50,' in told
    assert len(proxy.server.receipts(kind="decision", route="human")) == 1
    assert "waiting for a person's review" in said(proxy.credit(500))  # the release is used up
    proxy.server.review(proxy.case(), "reject", note="Once is enough.")
    assert "Once is enough" in said(proxy.credit(500))


def test_a_task_gets_its_refusal_or_its_edit_as_a_task(proxy):
    task = mcp_types.CreateTaskResult.model_validate(proxy.credit(5, "cart/held-1", task={})).task
    assert (
        mcp_types.GetTaskResult.model_validate(proxy.ask("tasks/get", taskId=task.task_id)).status
        == "completed"
    )
    result = proxy.ask("tasks/result", taskId=task.task_id)
    assert result["isError"] and "(denied)" in said(result)
    proxy.credit(600, task={})
    proxy.server.review(proxy.case(), "edit", **edit_to(6))
    assert proxy.credit(600, task={})["task"]["taskId"] == "t-1"
    assert "amount = 6 in place of" in said(proxy.ask("tasks/result", taskId="t-1"))


def test_reads_that_fail_or_are_cancelled_cause_no_review(proxy):
    reviews = len(proxy.server.receipts(route="human"))
    proxy.ask("tools/list")
    for _ in range(4):
        assert said(proxy.ask("tools/call", name="read", arguments={"path": "gone"})) == '{"path": "gone"}'
    proxy.send("tools/call", {"name": "read", "arguments": {"path": "slow"}}, id="slow")
    next(it for it in proxy.process.stderr if it.startswith("heard"))
    proxy.send("notifications/cancelled", {"requestId": "slow"})
    wait_until(lambda: proxy.server.receipts(kind="effect", status="unknown"), "the effect")
    assert not proxy.ask("tools/call", name="read", arguments={"path": "here"})["isError"]
    assert len(proxy.server.receipts(route="human")) == reviews


def test_a_client_that_leaves_takes_back_what_it_left_open(proxy):
    proxy.credit(700)
    case = proxy.case()
    proxy.process.stdin.close()
    assert proxy.server.fetch(case["proposal_id"], wait=30).body["reason"] == "cancelled"
