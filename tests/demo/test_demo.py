import re

from typer.testing import CliRunner

from gate.cli.main import app


def test_the_demo_tells_the_whole_story_and_writes_a_report(tmp_path):
    report = tmp_path / "report.html"
    result = CliRunner().invoke(app, ["demo", "--report", str(report)], env={"COLUMNS": "160"})
    assert result.exit_code == 0, result.exception
    told = result.stdout
    beats = ["traffic is simulated", "no_grant", "swapped in", "Warning", "Withdrawn", "Reinstated"]
    assert sorted(beats, key=told.index) == beats
    loss, always_answering = map(float, re.search(r"^all .* (\S+) +(\S+)$", told, re.MULTILINE).groups())
    assert loss < 0.7 * always_answering
    low, high = re.search(r"the saving is \S+ EUR \((\S+) to (\S+)\)", " ".join(told.split())).groups()
    saved = 5_000 * (always_answering - loss)
    assert float(low.replace(",", "")) < saved < float(high.replace(",", ""))
    assert "The gate saved about" in report.read_text()
