"""Follows docs/guides/tutorial.md from its second step on, but for the console's port."""

import os
import re
import subprocess
import sys

from tests.support.kafka import ROOT, free_port, wait_until
from tests.support.office import Visitor


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guides/tutorial.md").read_text(), re.DOTALL)


def test_the_tutorial_leads_to_an_approved_call(tmp_path):
    options = {"cwd": tmp_path, "text": True, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    for line in blocks("sh")[1].splitlines():
        done = subprocess.run([sys.executable, "-m", *line.split()], capture_output=True, **options)
        assert done.returncode == 0, done.stderr
    port = free_port()
    program = blocks("python")[0].replace("on_records=", f"site=Site(port={port}), on_records=")
    (tmp_path / "app.py").write_text("from gate.console import Site\n" + program)
    before, after = (it.replace("8066", str(port)) for it in blocks("text"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "app.py"], **pipes, **options) as app:
        try:
            printed = "".join(app.stdout.readline() for _ in before.splitlines())
            reviewer = Visitor(f"http://127.0.0.1:{port}", done.stdout.strip())
            [case] = wait_until(lambda: reviewer.get("/").rows, "the case")
            [released] = re.findall(
                r"Released (\w+), and it ran", reviewer.submit(case, verdict="approve").text
            )
            assert (printed, app.communicate("\n", 100)[0], app.returncode) == (before, after.strip(), 0)
        finally:
            app.kill()
    replayed, evaluated, explained = (
        subprocess.run([sys.executable, "-m", *line.split()], capture_output=True, **options).stdout
        for line in (*blocks("sh")[3].splitlines(), f"gate explain {released} receipts.jsonl")
    )
    assert "Recomputed 4 decisions; 0 differ" in replayed
    assert "Verdict: inconclusive" in evaluated
    assert "The reviewer first-reviewer approved it" in explained
