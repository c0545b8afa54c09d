import csv
import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from gate.evaluation.receipts import RETRIEVE
from gate.evaluation.rehearsal import rehearse
from gate.evaluation.table import read_cases
from gate.evaluation.table_policy import policy_for
from tests.evaluation.world import POLICY

CLEAN = """family,consequence,confidence,correct,retrieve_correct,retrieve_confidence
café,low,0.9,true,true,0.8
café,high,0.55,false,true,0.75
tax,medium,0.6,false,false,0.5
"""
SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": ("Export of March\n\n" + CLEAN + ",,,,,\n").encode("utf-8-sig"),
    "spelling": """Family,CONSEQUENCE,Confidence,Correct,Retrieve correct,Retrieve confidence (%)
café,Low,90%,YES,1,80
café,20,55%,0,TRUE,75
tax,Medium,60%,no,No,50
""".encode(),
    "json lines": "\n".join(json.dumps(row) for row in csv.DictReader(CLEAN.splitlines())).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_like_the_clean_one(gate, tmp_path, name):
    (tmp_path / "cases").write_bytes(SAVED[name])
    expected = gate("evaluate", "-", "--json", stdin=CLEAN).stdout
    assert json.loads(expected)["overall"]["cases"] == 3
    assert gate("evaluate", tmp_path / "cases", "--json").stdout == expected
    assert gate("evaluate", "-", "--json", stdin=SAVED[name]).stdout == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.55", "55", "row 3: confidence: 55 is not between 0 and 1"),
        ("false,true", "false,maybe", "row 3: retrieve_correct: 'maybe' is neither true nor false"),
        ("0.75", "75", "row 3: retrieve_confidence: 75 is not between 0 and 1"),
        ("high", "grave", "row 3: consequence: 'grave' is neither one of low, medium, high"),
        (",correct,", ",ok,", "no column 'correct'"),
        ("retrieve_confidence", "retrieve_text", "row 2: retrieve_text needs the draft's text"),
    ],
)
def test_a_bad_table_names_row_and_cause(gate, old, new, message):
    result = gate("evaluate", "-", stdin=CLEAN.replace(old, new))
    assert result.exit_code == 2 and message in result.stderr


def test_a_code_fence_around_json_lines_is_named(gate, tmp_path):
    (tmp_path / "cases.jsonl").write_bytes(b"```json\n" + SAVED["json lines"])
    assert "row 1: is a comment or a code fence" in gate("evaluate", tmp_path / "cases.jsonl").stderr


def test_empty_cells_in_a_column_that_others_fill_are_pointed_out(gate):
    table = CLEAN.replace("tax,medium", ",").replace("0.55", "")
    notes = json.loads(gate("evaluate", "-", "--json", stdin=table).stdout)["evidence"]["notes"]
    assert [it for it in notes if it.startswith("Rows without")] == [
        f"Rows without a {column} are decided without one: {row}."
        for column, row in (("confidence", 3), ("family", 4), ("consequence", 4))
    ]


def test_an_empty_consequence_is_medium(gate):
    empty, clean = (gate("evaluate", "-", "--json", stdin=it) for it in (CLEAN.replace("medium", ""), CLEAN))
    assert json.loads(empty.stdout)["overall"] == json.loads(clean.stdout)["overall"]


def test_a_name_that_the_terminal_cannot_show_is_spelled_out():
    command, ascii_only = [sys.executable, "-m", "gate", "evaluate", "-"], {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, input=CLEAN.encode(), capture_output=True, env=os.environ | ascii_only)
    assert (done.returncode, rb"caf\xe9" in done.stdout) == (3, True), done.stderr


def test_a_family_typed_in_several_ways_is_one(gate):
    table = CLEAN + "cafe\u0301,low,0.9,true,true,0.8\nCafé.,low,0.9,true,true,0.8\n"
    found = json.loads(gate("evaluate", "-", "--json", stdin=table).stdout)
    assert {name: it["cases"] for name, it in found["families"].items()} == {"café": 4, "tax": 1}
    assert found["evidence"]["notes"][0] == "The family 'Café.' is read as 'café'."


def test_a_repair_that_only_some_rows_had_is_left_out(gate):
    found = json.loads(gate("evaluate", "-", "--json", stdin=CLEAN.replace("true,true", "true,")).stdout)
    assert "retrieve_correct is missing in 1 rows, first in row 2" in found["evidence"]["notes"][0]
    assert not any(it["routes"]["retrieve"] for it in found["overall"]["control"])


def test_columns_can_be_renamed_and_a_policy_sets_the_stakes(gate, tmp_path):
    (tmp_path / "policy.json").write_text(
        json.dumps(POLICY | {"consequences": {"low": 1, "medium": 6, "high": 9}})
    )
    table = "task,p,ok,with search\nroutine,0.5,no,yes\nunlisted,0.5,no,yes\n"
    columns = ["family=task", "confidence=p", "correct=ok", "retrieve_correct=with search"]
    options = [f"--column={it}" for it in columns]
    found = json.loads(
        gate("evaluate", "-", "--json", "--policy", tmp_path / "policy.json", *options, stdin=table).stdout
    )
    losses = {it["name"]: it for it in found["overall"]["control"]}
    assert losses["always answer"]["loss"]["value"] == pytest.approx((1 + 9) / 2)
    assert losses["fixed thresholds"]["routes"]["retrieve"] == 1


def test_the_rehearsed_loss_of_a_repair_is_what_the_core_then_loses(tmp_path):
    generator = np.random.default_rng(0)
    p = generator.beta(3, 2, 400)
    correct = generator.random(400) < p
    after = generator.random(400) < np.where(correct, 0.95, 0.5)
    rows = [",".join(map(str, row)) for row in zip(p, correct, after, correct != after, strict=True)]
    (tmp_path / "t.csv").write_text(
        "\n".join(["confidence,correct,retrieve_correct,retrieve_changed", *rows])
    )
    past = read_cases(tmp_path / "t.csv", {})
    cases = rehearse(past, policy_for(past, None), in_order=True, advance=lambda: None)
    taken = cases["route"] == RETRIEVE
    happened = cases["exit_cost"] + (cases["exit_risk"] > 0) * cases["stake"] * ~after
    assert cases["reviewed"][taken].any() and not cases["reviewed"][taken].all()
    assert cases.known_losses[RETRIEVE][taken] == pytest.approx(happened[taken], abs=1e-4)


def test_real_confidences_give_the_published_figures_through_the_command(gate, shared_data):
    folder, model = shared_data / "stated-confidence-11-models", "gpt-4o"
    header, *lines = gzip.decompress((folder / "answers.csv.gz").read_bytes()).decode().splitlines()
    lines = [it for it in lines if it.startswith(("lsat_ar,", "sat_en,")) and f",{model}," in it]
    options = ["--column", "family=task", "--column", "confidence=stated_confidence", "--ignore", "item_id"]
    families = json.loads(
        gate("evaluate", "-", "--json", *options, stdin="\n".join([header, *lines])).stdout
    )["families"]
    published = {
        it["task"]: it
        for it in csv.DictReader((folder / "metrics.csv").read_text().splitlines())
        if it["model"] == model
    }
    assert len(families) == 2
    for task, found in families.items():
        stated = found["stated"]
        ours = [
            found["cases"],
            stated["accuracy"],
            stated["mean"],
            stated["ece"]["value"],
            stated["auroc"]["value"],
        ]
        theirs = [float(published[task][name]) for name in ("rows", "acc", "mean_conf", "ece", "auroc")]
        assert ours == pytest.approx(theirs, abs=5.1e-5)


def evaluated(gate, table, *options):
    found = json.loads(gate("evaluate", "-", "--json", *options, stdin=table).stdout)
    return found["overall"], " ".join(found["evidence"]["notes"])


def test_a_case_that_comes_twice_stops_the_command(gate):
    table = "id,model,confidence,correct\n7,big,0.9,1\n7,small,0.8,0\n"
    assert evaluated(gate, table)[0]["cases"] == 2
    result = gate("evaluate", "-", stdin=table + "7.0,BIG,0.7,1\n")
    assert result.exit_code == 2 and "row 4: repeats the id '7' of row 2; keep one row" in result.stderr
    assert evaluated(gate, table + "7,big,0.7,1\n", "--ignore", "id")[0]["cases"] == 3


def test_copies_without_an_id_are_pointed_out(gate):
    rows = "".join(f"0.{n},{n % 2}\n" for n in range(50, 75))
    assert "50 rows repeat an earlier row" in evaluated(gate, "confidence,correct\n" + rows * 3)[1]
    assert "repeat" not in evaluated(gate, "confidence,correct\n" + rows + "0.50,0\n" * 9)[1]
    assert "1 rows repeat" in evaluated(gate, "traceId,confidence,correct\na,0.5,1\nb,0.5,1\na,0.5,1\n")[1]


AGENTS = "agent,confidence,correct\n{},0.9,1\n{},0.7,0\nhelp bot,0.6,1\n"


@pytest.mark.parametrize("options", [(), ("--agent", "help bot")])
def test_an_agent_typed_in_several_ways_is_one(gate, options):
    overall, notes = evaluated(gate, AGENTS.format("Help  Bot.", "Help  Bot."), *options)
    assert overall == evaluated(gate, AGENTS.format("help bot", "help bot"))[0]
    assert "is read as" in notes


def test_agents_that_may_be_two_are_kept_apart_and_named(gate, tmp_path):
    notes = evaluated(gate, AGENTS.format("help_bot", ""))[1]
    assert "'help_bot' is judged apart from 'help bot'" in notes and "count as 'agent': 3" in notes
    (tmp_path / "t.csv").write_text(AGENTS.format("Help bot", "help bot"))
    past = read_cases(tmp_path / "t.csv", {}, agents=["help bot", "Help bot"])
    assert [it.agent for it in past.cases] == ["Help bot", "help bot", "help bot"]


@pytest.mark.parametrize(
    ("column", "cell", "read"),
    [
        ("confidence", "1.0000001192092896", 1),
        ("confidence", "-2.2e-16", 0),
        ("confidence", "1.001", 1.001),
        ("signals.cosine", "1.0000000000000004", {"cosine": 1}),
        ("samples", """['Bern', "it's Bern"]""", ["Bern", "it's Bern"]),
        ("evidence", "[{'source': 'a', 'text': None}]", [{"source": "a", "text": None}]),
    ],
)
def test_cells_as_numerical_tools_write_them(tmp_path, column, cell, read):
    with (tmp_path / "t.csv").open("w") as file:
        csv.writer(file).writerows([["correct", column], ["Passed", cell], ["I", cell]])
    cases = [it.example for it in read_cases(tmp_path / "t.csv", {}).cases]
    assert cases == [{"correct": it, "draft": {column.partition(".")[0]: read}} for it in (True, False)]


@pytest.mark.parametrize("cell", ["['a' 'b']", "{'a', 'b'}", "[b'a']", "[open('x')]", "[" * 5_000])
def test_a_list_that_python_would_misread_is_refused(gate, cell):
    result = gate("evaluate", "-", stdin=f'correct,samples\n1,"{cell}"\n')
    assert result.exit_code == 2 and "row 2: samples:" in result.stderr
