import json

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.tables.history import read_history
from gate.tables.scores import Options, read_scores
from gate.tables.text import TableError
from tests.support.desk import POLICY

EXPORTS = {
    "langfuse.csv": "id,traceId,sessionId,name,value,stringValue,source\n"
    "s1,p1,c,right,0.9,,EVAL\ns2,p2,c,right,0,,ANNOTATION\n",
    "langsmith.jsonl": [
        {
            "run_id": "p1",
            "session_id": "x",
            "key": "right",
            "score": 0.9,
            "feedback_source": {"type": "model"},
        },
        {"run_id": "p2", "session_id": "x", "key": "right", "score": 0, "feedback_source": {"type": "app"}},
    ],
}


def write(folder, name, content):
    text = content if isinstance(content, str) else "".join(json.dumps(it) + "\n" for it in content)
    (folder / name).write_text(text)
    return folder / name


def read(path, **options):
    outcomes, _ = read_scores(path, Options("bot", {}, **options))
    return [(it["proposal_id"], it["source"], it.get("score", it.get("correct"))) for it in outcomes]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_judges_score_and_a_persons_label(tmp_path, name):
    assert read(write(tmp_path, name, EXPORTS[name])) == [("p1", "judge", 0.9), ("p2", "audit", False)]


def test_promptfoo(tmp_path):
    lines = [{"success": False, "score": 0.5, "vars": {"proposal_id": "p1"}, "provider": {"id": "echo"}}]
    assert read(write(tmp_path, "a.jsonl", lines)) == [("p1", "judge", False)]
    table = "proposal_id,[echo] {{q}},Status,Score\np1,Soon.,PASS,1.00\np2,,ERROR,\n"
    assert read(write(tmp_path, "a.csv", table)) == [("p1", "judge", True)]


@pytest.mark.parametrize(
    "broken",
    [
        {"status": "ERROR"},
        {"status": "Timed out"},
        {"score": "[ERROR] 429"},
        {"failureReason": 2, "success": False},
        {"error": "Rate limit"},
        {"error": {"message": "Rate limit"}},
        {"extra": {"error": True}},
        {"failureReason": 1, "gradingResult": {"componentResults": [{"metadata": {"graderError": True}}]}},
        {"score": float("nan")},
    ],
)
def test_a_row_whose_evaluation_broke_is_no_verdict(tmp_path, broken):
    failed = {"proposal_id": "p1", "score": 0, "failureReason": 1, "error": "Expected 30 days"}
    rows = [
        failed,
        {"proposal_id": "p2", "score": 0} | broken,
        {"proposal_id": "p3", "score": 1, "error": False},
    ]
    assert read(write(tmp_path, "a.jsonl", rows)) == [("p1", "judge", False), ("p3", "judge", True)]


ROWS = [{"traceId": "p1", "value": 1}, {"traceId": "p2", "value": 0.5}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document", [ROWS, {"data": ROWS, "meta": {}}, {"name": "nightly", "results": {"results": ROWS}}]
)
def test_one_json_document(tmp_path, document, indent):
    path = write(tmp_path, "a.json", json.dumps(document, indent=indent))
    assert read(path) == [("p1", "judge", True), ("p2", "judge", 0.5)]


@pytest.mark.parametrize("origin", ["app", "{'type': 'app', 'user_id': None}", '{""type"": ""app""}'])
def test_a_persons_label_stays_one_inside_a_cell(tmp_path, origin):
    table = f'run_id,score,feedback_source\nr1,1,"{origin}"\n'
    assert read(write(tmp_path, "a.csv", table)) == [("r1", "audit", True)]


def test_only_langfuses_session_is_a_thread(tmp_path):
    def about(*rows):
        outcomes, skipped = read_scores(write(tmp_path, "a.jsonl", rows), Options("bot", {}))
        return [it.get("thread") or it["proposal_id"] for it in outcomes], skipped["about a whole experiment"]

    project = {"session_id": "s", "key": "right", "score": 1}
    assert about(project | {"run_id": "r1"}, project) == (["r1"], 1)
    assert about({"session_id": "s", "value": 1}, {"datasetRunId": "d", "value": 1}) == (["s"], 1)


def test_a_name_is_one_name_however_its_accents_are_written(tmp_path):
    table = "proposal_id,name,re\u0301sultat\n12.0,qualit\u00e9,90%\np2,qualite\u0301,1\n"
    options = Options("bot", {"score": "r\u00e9sultat"}, ["qualite\u0301"])
    (first, second), _ = read_scores(write(tmp_path, "a.csv", table), options)
    assert (first["proposal_id"], first["score"], first["reporter"]) == ("12", 0.9, second["reporter"])


def test_nan_is_an_empty_cell_wherever_python_writes_it(tmp_path):
    row = {
        "text": 'NaN "NaN"',
        "confidence": float("nan"),
        "signals": {"a": float("nan"), "b": 1},
        "correct": 1,
    }
    table = 'text,confidence,signals,correct\n"NaN ""NaN""",NaN,"{\'a\': nan, \'b\': 1}",1\n'
    for name, content in {"a.jsonl": [row, row], "a.json": json.dumps([row]), "a.csv": table}.items():
        draft = read_history(write(tmp_path, name, content)).cases[0].example["draft"]
        assert draft == {"text": 'NaN "NaN"', "signals": {"b": 1}}


def test_full_width_digits(tmp_path):
    path = write(tmp_path, "a.csv", "proposal_id,value\np1,\uff10\uff0e\uff15\n")
    assert read(path) == [("p1", "judge", 0.5)]
    path = write(tmp_path, "a.csv", "text,confidence,correct\nSoon.,\uff10\uff0e\uff19,1\n")
    assert read_history(path).cases[0].example["draft"]["confidence"] == 0.9


def test_a_scale_may_run_either_way(tmp_path):
    assert read(write(tmp_path, "a.csv", "proposal_id;score\np1;2\n"), scale=(5, 1)) == [
        ("p1", "judge", 0.75)
    ]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("proposal_id,score\np1,4\n", "row 2: '4' is not from 0 to 1"),
        ("proposal_id,score\np1,nice\n", "neither true nor false"),
        ("run_id,score,feedback_source\nr1,1,type='app' metadata={}\n", "a person or a judge"),
        ("proposal_id,score,status\np1,0,ERROR\n", "only rows whose evaluation broke"),
        ('{"old": [{"score": 1}], "new": [{"score": 1}]}', "as JSON Lines"),
        ("ticket,score\np1,1\n", "names no proposal"),
        ("proposal_id,name,score\np1,tone,1\np1,right,1\n", "say with --name"),
        ("proposal_id,source,score\np1,audit,0.5\n", "a person's label is right or wrong"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, table, cause):
    with pytest.raises(TableError, match=cause):
        read(write(tmp_path, "a.csv", table))


def run(file, *options):
    result = CliRunner().invoke(app, ["import", str(file), "--agent", "bot", *map(str, options)])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_nothing_is_counted_twice(open_desk, tmp_path):
    desk, file = open_desk(audit_rate=1), write(tmp_path, "a.csv", EXPORTS["langfuse.csv"])
    desk.propose(id="p1"), desk.propose(id="p2")
    desk.close()
    embedded = ("--policy", desk.folder / "policy.json", "--state", desk.folder / "state")
    assert "Nothing was sent" in run(file, "--dry-run", *embedded)
    assert "1: judged\n1: learned" in run(file, *embedded)
    assert "2: sent before" in run(file, *embedded)
    desk.restart()
    assert desk.status()["learning"]["models"]["default"]["judges"]["right"]["verdicts"] == 1


def test_a_persons_corrected_label_replaces_the_imported_one(open_desk, tmp_path):
    desk = open_desk(audit_rate=1)
    desk.propose(id="p1")
    desk.close()

    def send(*labels):
        rows = "".join(f"p1,{value},ANNOTATION,2026-03-0{day}T10:00:00Z\n" for day, value in labels)
        file = write(tmp_path, "a.csv", "traceId,value,source,updatedAt\n" + rows)
        return run(file, "--policy", desk.folder / "policy.json", "--state", desk.folder / "state")

    assert "1: learned" in send((1, 1))
    assert "1: corrected" in send((2, 0), (1, 1))
    assert "1: sent before" in send((1, 1))
    assert "1: corrected" in send((3, 1))


def test_on_kafka(kafka, tmp_path):
    kafka.create_topics(1).worker(POLICY | {"audit_rate": 1})
    for name in ("p1", "p2"):
        kafka.send(
            "proposals", {"id": name, "agent": "bot", "family": "chat", "text": "Soon.", "confidence": 0.99}
        )
    file = write(tmp_path, "a.csv", EXPORTS["langfuse.csv"])
    run(file, "--bootstrap", kafka.bootstrap, "--prefix", kafka.prefix)
    assert {it["status"] for it in kafka.wait_for("receipts", 2, kind="outcome")} == {"judged", "learned"}
