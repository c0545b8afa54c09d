"""Follows each guide as it is written, but for its ports, its broker and what it installs."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import mcp
import pytest

from tests.proxy.test_mcp import FILESYSTEM, filesystem  # noqa: F401
from tests.support.kafka import ROOT, free_port, wait_until


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@contextmanager
def followed(page, folder, changes=(), **variables):
    """Runs the shell blocks, checks the text blocks against the output, and gives the shell's variables."""
    port, worker_port, lines = free_port(), free_port(), ["set -e"]
    for language, text in blocks(page):
        if language == "yaml":
            (folder / text.split()[1]).write_text(text)
        for line in text.splitlines() if language == "sh" else ():
            if line.endswith(" &"):  # a person would wait for it too
                own = worker_port if "gate worker" in line else port
                line = f"{line[:-1]} --port {own} & until curl -sf 127.0.0.1:{own}/readyz; do sleep .1; done"
            if not line.startswith(("pip ", "make ")):
                lines.append(line)
    script = "\n".join([*lines, "env -0 > variables; touch done; wait"])
    for old, new in {"8066": str(port), "6066": str(worker_port), **dict(changes)}.items():
        script = re.sub(rf"(?<!\d){re.escape(old)}(?!\d)", new, script)
    environment = {name: it for name, it in os.environ.items() if not name.startswith("GATE_")} | variables
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    environment |= {"GATE_URL": f"http://127.0.0.1:{port}", "XDG_STATE_HOME": str(folder)}
    environment |= {"CLAUDE_CONFIG_DIR": str(folder / ".claude"), "XDG_CONFIG_HOME": str(folder)}
    output = folder / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=environment,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        wait_until(lambda: (folder / "done").exists() or shell.poll() is not None, output.read_text)
        assert (folder / "done").exists(), output.read_text()
        for shown in (text for language, text in blocks(page) if language == "text"):
            assert shown.strip() in output.read_text()
        yield dict(it.split("=", 1) for it in (folder / "variables").read_text().split("\0") if it)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


@pytest.mark.parametrize("page", ["README.md", "docs/guides/coding-agent.md"])
def test_a_coding_agent(page, tmp_path):
    (tmp_path / "project").mkdir()
    with followed(page, tmp_path, PROJECT=str(tmp_path / "project")) as variables:
        call = {"tool_name": "Read", "tool_input": {"file_path": f"{tmp_path}/project/a.py"}}
        event = json.dumps({"hook_event_name": "PreToolUse", "session_id": "s", **call})
        # Where the gate allows a call, the hook leaves it to the client. Without a gate it would deny.
        assert subprocess.check_output(["gate", "hook"], input=event, env=variables, text=True) == ""


async def test_an_mcp_server(tmp_path, filesystem):  # noqa: F811
    npx = f"npx -y {FILESYSTEM}"
    with followed("docs/guides/mcp.md", tmp_path, {npx: " ".join(filesystem)}) as variables:
        [settings] = [
            json.loads(text) for language, text in blocks("docs/guides/mcp.md") if language == "json"
        ]
        line = (
            " ".join(settings["args"])
            .replace(npx, " ".join(filesystem))
            .replace("FOLDER", f"{tmp_path}/notes")
        )
        async with mcp.Client(
            mcp.StdioServerParameters(command=settings["command"], args=line.split(), env=variables)
        ) as client:
            result = await client.call_tool("read_text_file", {"path": f"{tmp_path}/notes/list.txt"})
        assert result.content[0].text == "Buy milk.\n"


def test_a_rag_bot(tmp_path):
    with followed("docs/guides/rag-bot.md", tmp_path):
        assert '"reporter":"grader"' in (tmp_path / "state/receipts.jsonl").read_text()


def test_choosing_the_numbers(tmp_path):
    with followed("docs/guides/numbers.md", tmp_path):
        assert "0.05" in (tmp_path / "output").read_text()


def test_production(kafka, tmp_path):
    with followed(
        "docs/guides/production.md", tmp_path, {"127.0.0.1:9092": kafka.bootstrap}, GATE_PREFIX=kafka.prefix
    ):
        assert kafka.wait_for("answer")[0]["agent"] == "assistant"
