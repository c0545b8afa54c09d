"""The official MCP client, through `gate mcp`, to real servers."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import mcp
import pytest

from gate.policy.load import parse_policy
from tests.server.served import RULES, Served
from tests.support.kafka import ROOT, free_port, wait_until
from tests.support.needs import fetched
from tests.support.office import path_of

SHOP = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]
FILESYSTEM = "@modelcontextprotocol/server-filesystem"


@pytest.fixture(scope="module")
def filesystem():
    folder = fetched(
        "mcp-filesystem-2026.8.31",
        "npm",
        "install",
        "--ignore-scripts",
        f"{FILESYSTEM}@2026.8.31",
        files={"package.json": "{}"},
    )
    return ["node", str(folder / "node_modules" / FILESYSTEM / "dist/index.js")]


def proxy(server, *arguments, **options):
    command = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "gate", "mcp", *arguments], env=server.variables("bot"), cwd=ROOT
    )
    return mcp.Client(command, **options)


async def next_review(server):
    [decision] = await asyncio.to_thread(server.work, "first", "human", "wait=60&limit=1")
    return decision


async def test_a_published_server_behind_the_gate(filesystem, tmp_path):
    files = tmp_path / "files"
    files.mkdir()
    (files / "notes.txt").write_text("Buy milk.")
    rules = RULES | {
        "families": {"default": {"consequence": "low"}},
        "actions": {
            it: {"consequence": "low", "resource_from": "path"} for it in ("read_text_file", "write_file")
        },
        "grants": [{"id": "read", "agent": "bot", "action": "read_text_file", "resource": f"{files}/**"}],
        "denials": [{"id": "no-keys", "resource": "/**/*.key"}],
        "routes": {"human": {"cost": 2}},
    }
    progress = []

    async def on_progress(*arguments):
        progress.append(arguments)

    def write(name):
        return asyncio.create_task(
            client.call_tool(
                "write_file", {"path": f"{files}/{name}", "content": "Hi."}, progress_callback=on_progress
            )
        )

    with Served(tmp_path / "gate", rules) as server:
        async with proxy(server, "--", *filesystem, str(files)) as client:
            assert "write_file" in [it.name for it in (await client.list_tools()).tools]
            assert (await client.call_tool("read_text_file", {"path": f"{files}/notes.txt"})).content[
                0
            ].text == "Buy milk."

            denied = await write("a.key")
            assert (
                denied.is_error
                and "(denied)" in denied.content[0].text
                and "no-keys" in denied.content[0].text
            )

            approved, case = write("approved.txt"), await next_review(server)
            await asyncio.to_thread(wait_until, lambda: progress, "progress")
            assert (
                not (files / "approved.txt").exists()
                and "Buy milk." in case["proposal"]["conversation"][1]["content"]
            )
            page = await asyncio.to_thread(server.visitor().submit, path_of(case), verdict="approve")
            assert "and it ran" in page.text and not (await approved).is_error

            cancelled, case = write("cancelled.txt"), await next_review(server)
            cancelled.cancel()
            assert (await asyncio.to_thread(server.fetch, case["proposal_id"], wait=60)).body[
                "reason"
            ] == "cancelled"
            assert server.review(case).status == 422

            abandoned, case = write("abandoned.txt"), await next_review(server)
        await asyncio.gather(abandoned, return_exceptions=True)
        assert server.fetch(case["proposal_id"], wait=60).body["reason"] == "cancelled"
        assert sorted(it.name for it in files.iterdir()) == ["approved.txt", "notes.txt"]
        assert [it["status"] for it in server.receipts(kind="effect")] == ["confirmed"] * 2
        assert len({it["thread"] for it in server.receipts(kind="decision")}) == 1


@contextmanager
def upstream(over, port=None):
    if over == "stdio":
        yield ["--", *SHOP]
        return
    port = port or free_port()
    process = subprocess.Popen([*SHOP, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, "the MCP server")
        yield ["--server", f"http://127.0.0.1:{port}/mcp"]
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(("over", "mode"), [("stdio", "auto"), ("http", "auto"), ("http", "legacy")])
async def test_exactly_the_released_arguments_run_and_the_rest_passes_through(embedded, over, mode):
    with upstream(over) as target:
        async with proxy(embedded, "--family", "chat", "--thread", over + mode, *target, mode=mode) as client:
            assert "K7781" in (await client.read_resource("shop://terms")).contents[0].text
            call = asyncio.create_task(client.call_tool("credit", {"resource": "cart/1", "amount": 500}))
            case = await next_review(embedded)
            assert "K7781" in case["proposal"]["conversation"][0]["content"]
            action = {
                "name": "credit",
                "resource": "cart/1",
                "amount": 40.5,
                "arguments": {"resource": "cart/1", "amount": 40.5},
            }
            embedded.review(case, "edit", action=action)
            notice, result = (await call).content
            assert (
                "amount = 40.5 in place of" in notice.text and result.text == "credited [40.5]; token: None"
            )

            call = asyncio.create_task(client.call_tool("credit", {"resource": "cart/1", "amount": 500}))
            action["arguments"] = {"resource": "cart/1", "sum": 500}
            embedded.review(await next_review(embedded), "edit", action=action)
            assert "does not fit" in (await call).content[0].text
    assert [it["status"] for it in embedded.receipts(kind="effect")][-2:] == ["confirmed", "failed"]


async def test_the_proxy_outlives_a_server_that_stops_and_starts_again(embedded):
    async def approved(amount):
        call = asyncio.create_task(client.call_tool("credit", {"resource": "cart/1", "amount": amount}))
        embedded.review(await next_review(embedded), "approve")
        return await call

    port = free_port()
    with ExitStack() as first:
        target = first.enter_context(upstream("http", port))
        async with proxy(embedded, "--family", "chat", *target, mode="legacy") as client:
            assert not (await approved(500)).is_error
            first.close()
            with pytest.raises(mcp.MCPError, match="cannot reach the MCP server"):
                await approved(500)
            with upstream("http", port):
                result = await approved(600)
    assert result.content[0].text.startswith("credited [600.0]")
    effects = [it["status"] for it in embedded.receipts(kind="effect")]
    assert effects[-3:] == ["confirmed", "failed", "confirmed"]


def test_nothing_runs_while_the_gate_is_down_or_by_a_side_door(embedded, tmp_path):
    seen = tmp_path / "seen"
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "credit", "arguments": {}}}
    lines = [
        call,
        [call | {"id": 1}],
        call | {"id": 2, "method": "Tools/Call"},
        call | {"id": 3},
        {"jsonrpc": "2.0", "method": "notifications/x"},
    ]
    command = [
        sys.executable,
        "-m",
        "gate",
        "mcp",
        "--url",
        f"http://127.0.0.1:{free_port()}",
        "--",
        "sh",
        "-c",
        f"cat > {seen}",
    ]
    with subprocess.Popen(
        command, env=embedded.variables("bot"), cwd=ROOT, stdin=-1, stdout=-1, text=True
    ) as process:
        process.stdin.write("".join(json.dumps(it) + "\n" for it in lines))
        process.stdin.flush()
        reply = next(it for it in map(json.loads, process.stdout) if it.get("id") == 3)
    assert reply["result"]["isError"] and "cannot reach the gate" in reply["result"]["content"][0]["text"]
    assert [json.loads(it)["method"] for it in seen.read_text().splitlines()] == ["notifications/x"]


def test_a_drafted_policy_grants_nothing_and_hints_only_raise(embedded, filesystem, tmp_path):
    done = embedded.gate("bot", "mcp", "--draft-policy", "desk", "--", *filesystem, tmp_path)
    policy = parse_policy(done.stdout.encode()).policy
    assert policy.grants == [] and list(policy.agents) == ["desk"]
    assert (policy.actions["read_text_file"].consequence, policy.actions["write_file"].irreversible) == (
        "medium",
        True,
    )
    granted = done.stdout.replace("  # {", "  {")
    assert len(parse_policy(granted.encode()).policy.grants) == len(policy.actions)


ASKING_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    params = request["params"]
    result = {"content": [{"type": "text", "text": json.dumps(params["arguments"])}]}
    asking = {"resultType": "input_required", "requestState": "s-1"}
    reply = {"jsonrpc": "2.0", "id": request["id"], "result": result if "requestState" in params else asking}
    print(json.dumps(reply), flush=True)
"""


def test_a_call_that_asks_for_input_is_gated_once_and_its_state_lets_no_other_through(tmp_path):
    def call(id, resource, **more):
        params = {"name": "credit", "arguments": {"resource": resource, "amount": 5}, **more}
        request = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())["result"]

    command = [
        sys.executable,
        "-m",
        "gate",
        "mcp",
        "--family",
        "chat",
        "--",
        sys.executable,
        "-c",
        ASKING_SERVER,
    ]
    with (
        Served(tmp_path, RULES | {"routes": {"human": {"cost": 2}}}) as server,
        subprocess.Popen(
            command, env=server.variables("bot"), cwd=ROOT, stdin=-1, stdout=-1, text=True
        ) as process,
    ):
        assert call(1, "cart/1") == {"resultType": "input_required", "requestState": "s-1"}
        assert call(2, "cart/held-1", requestState="s-1")["isError"]
        assert "cart/1" in call(3, "cart/1", requestState="s-1")["content"][0]["text"]
    assert len(server.receipts(kind="decision", route="answer")) == 1


async def test_in_shadow_mode_a_denied_call_goes_through(tmp_path):
    with Served(tmp_path, RULES | {"shadow": True}) as server:
        async with proxy(server, "--", *SHOP) as client:
            result = await client.call_tool("credit", {"resource": "cart/held-1", "amount": 5})
        assert result.content[0].text.startswith("credited [5")
        assert [it["reason"] for it in server.receipts(kind="decision")] == ["denied"]
