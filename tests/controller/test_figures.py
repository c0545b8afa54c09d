"""Status counts as the gate goes, and `gate report` counts from receipts. They must agree."""

import json
import random
import re

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.cli.status_tables import print_status
from gate.learning import recent_figures


def model_of(desk):
    return desk.status()["learning"]["models"]["default"]


def play(desk, count, draws, accuracy=None):
    """A few reviews and repairs stay open. Each review and each audit brings a label."""
    for _ in range(count):
        confidence = draws.choice([0.99, 0.99, 0.99, 0.9, 0.5])
        is_right, id = draws.random() < (accuracy or confidence), draws.getrandbits(48)
        out, was_reviewed = desk.propose(id=id, family="orders", confidence=confidence), False
        while out.decision["route"] not in ("answer", "declined") and draws.random() < 0.98:
            if was_reviewed := out.decision["route"] == "human":
                out = desk.review(out.decision, "approve" if is_right else "reject")
            else:
                out = desk.result(out.decision, "failed")
        if was_reviewed or out.on("audit"):
            desk.outcome(id, is_right, "review" if was_reviewed else "audit")


def test_status_gives_the_figures_of_the_report(open_desk, tmp_path):
    desk = open_desk(audit_rate=0.2, routes={"verify": {"cost": 0.3}, "human": {"cost": 0.8}})
    play(desk, 300, random.Random(1))
    (tmp_path / "receipts.jsonl").write_text("".join(json.dumps(it) + "\n" for it in desk.log.on("receipts")))
    report = json.loads(
        CliRunner().invoke(app, ["report", str(tmp_path / "receipts.jsonl"), "--json"]).stdout
    )
    figures = model_of(desk)["figures"]
    assert figures["endings"] == report["endings"]
    assert min(figures["endings"][it] for it in ("open", "approved", "rejected", "automatic")) > 0
    for name in ("accuracy", "wrong_released", "wrong_stopped", "harm_avoided"):
        assert figures[name] == pytest.approx(report[name], rel=0.01), name
    assert figures["costs"]["reviews"] == pytest.approx(report["costs"]["reviews"])


def test_too_few_labels_give_no_figure_and_an_erased_case_is_not_left_open(open_desk):
    desk = open_desk()
    desk.propose()
    desk.propose(confidence=0.3, subject="ann")
    assert (model_of(desk)["accuracy"], model_of(desk)["figures"]["endings"]["open"]) == (None, 1)
    desk.control("erase", subject="ann")
    assert (model_of(desk)["window"]["proposals"], model_of(desk)["figures"]["endings"]["open"]) == (1, 0)


def test_the_tables_give_intervals_and_name_an_agent_in_shadow(open_desk, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    desk = open_desk(audit_rate=1, agents={"bot": {"shadow": True}})
    for id in range(10):
        desk.propose(id=id)
        desk.outcome(id, True, "judge", reporter="grader")
        desk.outcome(id, id > 0)
    print_status(desk.gate.status())
    said = capsys.readouterr().out
    assert "good, in shadow mode" in said and "Recent scored proposals, with" not in said
    assert re.search(r"grader .* 90% \(60% to 98%\) +too few labels +100% \(70% to 100%\)", said), said


def test_the_window_moves_on(open_desk, monkeypatch):
    monkeypatch.setattr(recent_figures, "LABELS_PER_BLOCK", 30)
    desk, draws = open_desk(audit_rate=1, routes={"human": {"cost": 50}}), random.Random(2)
    play(desk, 40, draws, accuracy=1e-9)
    desk.wait(60)
    play(desk, 100, draws, accuracy=1)
    model = model_of(desk)
    assert (model["accuracy"], model["window"]["since"]) == (pytest.approx(1, abs=0.01), desk.now)
    assert 30 <= model["window"]["labels"] <= 60
