"""Follows the README and each guide as it is written, and checks what it leaves behind."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import mcp
import pytest

from gate.kafka.topics import partition_counts
from tests.docs.terminal import NOT_RUN, SHELLS, Terminal, blocks, shows
from tests.proxy.test_mcp import FILESYSTEM, filesystem  # noqa: F401
from tests.support.kafka import ROOT, Cluster
from tests.support.monitoring import program
from tests.support.needs import missing

FOLLOWED = set()
# They need a click in the console, or a build. The count makes a new block fail here until that test runs it.
ELSEWHERE = {
    "docs/guides/tutorial.md": ("tests/client/test_tutorial.py", 4),
    "docs/guides/other-languages.md": ("tests/languages/test_examples.py", 4),
    "docs/guides/kubernetes.md": ("tests/helm/test_install.py", 4),
}


def follows(name, folder="docs/guides/"):
    page = f"{folder}{name}.md"
    FOLLOWED.add(page)
    return pytest.mark.parametrize("page", [page], ids=[name])


def shell_blocks(page):
    return [text for language, text in blocks(page) if language in SHELLS]


def require_jq():
    return shutil.which("jq") or missing("jq (Debian: apt install jq)")


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path, GATE_URL="http://127.0.0.1:8066", PROJECT=str(tmp_path / "project")) as terminal:
        yield terminal


def test_every_shell_block_is_run():
    pages = [it.relative_to(ROOT).as_posix() for it in (ROOT / "docs/guides").glob("*.md")]
    pages.append("README.md")
    assert {it for it in pages if shell_blocks(it)} == FOLLOWED | ELSEWHERE.keys()
    for page, (test, count) in ELSEWHERE.items():
        assert page in (ROOT / test).read_text() and len(shell_blocks(page)) == count
    lines = [line for page in pages for text in shell_blocks(page) for line in text.splitlines()]
    assert [start for start in NOT_RUN if not any(it.startswith(start) for it in lines)] == []


def test_output_is_matched_by_its_lines_in_order():
    output = "held   3 of 1,100\nother\nhold h-12 ended"
    assert shows(output, "held 3 of 1,100\n\nhold h-… ended")
    assert not shows(output, "hold h-… ended\nheld 3")
    assert not shows(output, "held 4.5 of 7")
    assert shows(output, "held 4.5 of 7", same_figures=False)
    assert not shows(output, "kept 4.5 of 7", same_figures=False)


@follows("README", folder="")
def test_the_readme(page, terminal):
    for commands in shell_blocks(page):  # its one text block is a diagram
        terminal.type(commands)
    assert "close_account" in (terminal.folder / "trial.html").read_text()
    terminal.type("gate policy check --strict policy.yaml")


@follows("trial")
def test_a_trial(page, terminal):
    terminal.follow(page)
    assert "close_account" in (terminal.folder / "trial.html").read_text()
    [shown] = (text for language, text in blocks(page) if language == "yaml")
    assert shows((ROOT / "examples/trial/policy.yaml").read_text(), shown)


@follows("writing-a-policy")
def test_writing_a_policy(page, terminal):
    terminal.follow(page)
    policy = (terminal.folder / "policy.yaml").read_text()
    assert "refund-what-was-paid" in policy and re.search(r"^audit_seed: \w{32}", policy, re.MULTILINE)


@follows("shadow")
def test_shadow_mode(page, terminal):
    terminal.follow(page)
    assert "with the content of revision 1" in terminal.output


@follows("changing-a-policy")
def test_changing_a_policy(page, terminal):
    require_jq()
    terminal.follow(page)
    assert "approved-" in (terminal.folder / "policy.yaml").read_text()


@follows("erasure")
def test_erasure(page, terminal):
    terminal.follow(page)
    files = [it for it in (terminal.folder / "state").rglob("*") if it.is_file()]
    assert files and not any(b"Mill Lane" in it.read_bytes() for it in files)


@follows("report")
def test_a_report(page, terminal):
    terminal.follow(page, same_figures=False)
    assert "shop-v2" in (terminal.folder / "march.html").read_text()


@follows("releases")
def test_a_release(page, terminal):
    terminal.follow(page, same_figures=False)
    assert "The exit code is 1." in terminal.output


@pytest.fixture(scope="module")
def paged(broker, tmp_path_factory):
    """The terminal at the end of "Going to production", from which two other guides go on."""
    program("prometheus"), require_jq()
    alertmanager = shutil.which("alertmanager") or program("prometheus-alertmanager")
    folder = tmp_path_factory.mktemp("production")
    with Cluster(broker, folder) as kafka:
        changes = {"127.0.0.1:9092": broker, '"gate.': f'"{kafka.prefix}'}
        changes |= {"voucher-executor": f"{kafka.prefix}executor", "prometheus-alertmanager": alertmanager}
        for command, shown in {"gate explain p-1": "o-1", "gate dead-letters list": "p-3"}.items():
            changes[command] = (
                f"until [[ $({command}) = *{shown}* ]]; do sleep 1; done; {command}"  # or ask again
            )
        with Terminal(folder, changes, GATE_PREFIX=kafka.prefix) as terminal:
            terminal.follow("docs/guides/production.md")
            yield terminal, kafka


@pytest.mark.prometheus
@follows("production")
def test_from_nothing_to_a_page(page, paged):
    terminal, kafka = paged
    assert kafka.wait_for("human", proposal_id="p-2")[0]["reason"] == "no_grant"
    # The executor, started again, meets a release that is too late and then one that it has already run.
    [release] = kafka.wait_for("answer", proposal_id="p-1")
    for changes in (
        {"decision_id": "late", "expires_at": "2020-01-01T00:00:00Z"},
        {"expires_at": "2100-01-01T00:00:00Z"},
    ):
        proposal = release["proposal"] | {"action": release["proposal"]["action"] | {"amount": 11}}
        kafka.send("answer", release | changes | {"proposal": proposal}, partition=0)
    terminal.type("python executor.py &")
    terminal.see("Had already issued 11 EUR to customer/41", since=0, same_figures=True)
    terminal.type("kill $!")
    with closing(sqlite3.connect(terminal.folder / "shop.db")) as shop:
        assert shop.execute("SELECT count(*) FROM vouchers WHERE customer = 'customer/41'").fetchone() == (1,)


@pytest.mark.prometheus
@follows("handling-a-page")
def test_handling_a_page(page, paged):
    terminal, kafka = paged
    terminal.follow(page, same_figures=False)
    assert kafka.wait_for("alerts", event="reinstated", family="product-safety")


@pytest.mark.prometheus
@follows("operating")
def test_operating(page, paged):
    terminal, kafka = paged
    terminal.follow(page)
    kafka.wait_for(["answer", "human"], proposal_id="p-3")


@follows("deployment")
def test_deployment(page, kafka, tmp_path):
    fewer = {"--partitions 12": "--partitions 1", "--partitions 24": "--partitions 2"}
    with Terminal(tmp_path, fewer, GATE_BOOTSTRAP=kafka.bootstrap, GATE_PREFIX=kafka.prefix) as terminal:
        terminal.follow(page)
    assert kafka.run(partition_counts(kafka.admin, [name := f"{kafka.prefix}proposals"])) == {name: 2}


@follows("moving")
def test_moving_to_kafka(page, kafka, tmp_path):
    again = "until [[ $(propose p-3) = *human* ]]; do sleep 1; done; propose p-3"  # if the worker is slow
    changes = {"127.0.0.1:9092": kafka.bootstrap, "propose p-3": again}
    with Terminal(tmp_path, changes, GATE_PREFIX=kafka.prefix) as terminal:
        terminal.follow(page)
    released = {it["proposal_id"]: it["reason"] for it in kafka.wait_for("answer")}
    assert released == {"p-2": "approved"}


@follows("coding-agent")
def test_a_coding_agent(page, terminal):
    (terminal.folder / "project").mkdir()
    terminal.follow(page)
    call = {"tool_name": "Read", "tool_input": {"file_path": f"{terminal.folder}/project/a.py"}}
    event = json.dumps({"hook_event_name": "PreToolUse", "session_id": "s", **call})
    # Where the gate allows a call, the hook leaves it to the client. Without a gate it would deny.
    assert subprocess.check_output(["gate", "hook"], input=event, env=terminal.variables, text=True) == ""


@follows("mcp")
async def test_an_mcp_server(page, tmp_path, filesystem):  # noqa: F811
    npx, installed = f"npx -y {FILESYSTEM}", " ".join(filesystem)
    with Terminal(tmp_path, {npx: installed}, GATE_URL="http://127.0.0.1:8066") as terminal:
        terminal.follow(page)
        [settings] = [json.loads(text) for language, text in blocks(page) if language == "json"]
        line = " ".join(settings["args"]).replace(npx, installed).replace("FOLDER", f"{tmp_path}/notes")
        async with mcp.Client(
            mcp.StdioServerParameters(command=settings["command"], args=line.split(), env=terminal.variables)
        ) as client:
            result = await client.call_tool("read_text_file", {"path": f"{tmp_path}/notes/list.txt"})
        assert result.content[0].text == "Buy milk.\n"


@follows("rag-bot")
def test_a_rag_bot(page, terminal):
    terminal.follow(page)
    assert '"reporter":"grader"' in (terminal.folder / "state/receipts.jsonl").read_text()


@follows("gateway")
def test_a_gateway(page, terminal):
    """LiteLLM's side is in tests/gateway."""
    terminal.follow(page)
    terminal.type(
        'curl -s $GATE_URL/v1/proposals -H "Authorization: Bearer $GATE_TOKEN" -d \'{"text": "Hi."}\''
    )
    assert '"shadow":true' in terminal.output


@follows("embedding")
def test_embedding(page, terminal):
    terminal.follow(page)
    assert '"reason":"no_grant"' in terminal.output


@follows("evaluation")
def test_an_evaluation(page, terminal):
    terminal.follow(page, same_figures=False)
    assert "; 0 differ" in terminal.output and (terminal.folder / "evaluation.html").exists()


@follows("feedback")
def test_feedback(page, terminal):
    terminal.follow(page)
    assert len((terminal.folder / "data/rewards.jsonl").read_text().splitlines()) == 2
