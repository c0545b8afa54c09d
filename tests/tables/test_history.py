"""History as people save it: each file reads like the clean one, or the error names row and cause."""

import gzip
import json

import pytest

from gate.messages import limits
from gate.messages.decode import decode
from gate.messages.jsontext import canonical
from gate.tables.batches import batches_of
from gate.tables.history import read_history
from gate.tables.text import TableError

CLEAN = """agent,text,confidence,signals.judge,correct
bot,"Café, at nine",0.825,1234.5,true
bot,No,0.5,-2,false
"""
EXAMPLES = [
    {"correct": True, "draft": {"text": "Café, at nine", "confidence": 0.825, "signals": {"judge": 1234.5}}},
    {"correct": False, "draft": {"text": "No", "confidence": 0.5, "signals": {"judge": -2}}},
]
GERMAN = """agent;text;confidence;signals.judge;correct
bot;Café, at nine;0,825;1.234,5;WAHR
bot;No;0,5;-2;FALSCH
"""
FLAT = [{"agent": "bot", "correct": it["correct"], **it["draft"]} for it in EXAMPLES]


@pytest.fixture
def read(tmp_path):
    def read(content, renames=None):
        path = tmp_path / "history"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_history(path, renames)

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "tabs in UTF-16": GERMAN.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title and empty rows": "Audit; March, by agent\nagent,bot\n,,,,\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "header case": CLEAN.replace("agent,text,confidence", " AGENT ,Text,Confidence"),
    "yes and 0": CLEAN.replace("true", "Yes").replace("false", "0"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("true\n", "true\n\ufeff" + CLEAN.splitlines()[0] + "\n"),
    "JSON Lines": "\n\n".join(map(json.dumps, FLAT)),
    "JSON Lines of examples": "\n".join(json.dumps({"agent": "bot", **it}) for it in EXAMPLES),
    "JSON array": json.dumps(FLAT, indent=2),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_like_the_clean_one(read, content):
    history = read(content)
    assert [(case.agent, case.example) for case in history.cases] == [("bot", it) for it in EXAMPLES]
    assert not history.unlabelled_rows


@pytest.mark.parametrize("content", ["confidence;correct\n82,5 %;1", "Confidence (%),correct\n82.5,1"])
def test_a_percentage_stays_one_so_that_no_scale_changes_it(read, content):
    assert read(content).cases[0].example["draft"] == {"confidence": "82.5%"}


@pytest.mark.parametrize(("other", "value"), [("0,5", 1.234), ("0.5", 1234)])
def test_other_cells_say_what_a_comma_means(read, other, value):
    history = read(f"signals.n;correct\n1,234;1\n{other};0")
    assert history.cases[0].example["draft"]["signals"] == {"n": value}


REFUSED = [
    ("signals.n;correct\n1,234;1\n7;0", r"row 2: signals.n: '1,234' may have a decimal mark or a thousands"),
    ("signals.n;correct\n1,2,3;1", "row 2: signals.n: '1,2,3' is not a number"),
    ("signals.n;correct\n1e999;1", "row 2: signals.n: '1e999' is too large"),
    ("Title\n\nconfidence,correct\n0.5,1\n0.5,maybe", "row 5: correct: 'maybe' is neither true nor false"),
    ("confidence,correct\n#DIV/0!,1", "row 2: confidence: '#DIV/0!' is not a number"),
    ("confidence,correct\n0,1,1", "row 2: has more cells than the header's 2"),
    ('confidence,correct,text\n0.5,1,"open\n0.6,1,b\n', "row 2: a quote is opened and never closed"),
    ("confidence,correct,correct\n0.5,1,0", "row 1: two columns are named 'correct'"),
    ("confidence,correct,CORRECT\n0.5,1,0", "row 2: two columns give correct"),
    ("confidnce,samples,correct\n0.5,[],1", "'confidnce' looks like 'confidence'"),
    ("score,correct\n0.5,1", "has no confidence or other signal"),
    ("confidence,label\n0.5,1", "has no column 'correct'"),
    ("confidence,correct\n0.5,", "has no row with a label"),
    ("confidence,correct\n", "has no rows"),
    ("a,b\n1,2", "has no header with a known column"),
    ("samples,correct\na b,1", "row 2: samples: 'a b' must be JSON"),
    ("kind,correct\nguess,1", "row 2: draft.kind: must be"),
    ('{"confidence": 1, "correct": true}\n{"confidence": 0.', "row 2: is not one whole JSON object"),
    ('{"confidence": true, "correct": true}', "row 1: confidence: True is not a number"),
    ("text,correct\né,1\n".encode() + b"\xff,1", "row 3: is not valid UTF-8"),
    (b"PK\x03\x04rest", "is a workbook"),
    (gzip.compress(CLEAN.encode())[:-12], "cannot be unpacked"),
    (" \n", "is empty"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_doubtful_file_is_refused_with_row_and_cause(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_what_is_left_out_is_reported(read):
    history = read("confidence,correct,remark\n0.5,1,x\n0.5,NA,x\nTotal\n")
    assert (len(history.cases), history.unlabelled_rows, history.ignored_columns) == (1, [3, 4], ["remark"])


def test_a_renamed_column_displaces_the_one_with_our_name(read):
    history = read("confidence,Token Prob,ok\n0.1,0.9,1", {"confidence": "token_prob", "correct": "ok"})
    assert history.cases[0].example == {"correct": True, "draft": {"confidence": 0.9}}
    with pytest.raises(TableError, match="has no column 'okay'"):
        read("confidence,correct\n0.1,1", {"final_correct": "okay"})


def test_repair_columns_become_a_past_repair(read):
    history = read("text,correct,Repair Route,repair_text,Final Correct\na,no,Retrieve,b,yes")
    assert history.cases[0].example == {
        "correct": False,
        "final_correct": True,
        "draft": {"text": "a"},
        "repair": {"route": "retrieve", "text": "b"},
    }


@pytest.mark.parametrize("text", ["a", "é" * 3_000], ids=["short", "long"])
def test_batches_fit_the_limits_and_equal_rows_all_count(read, text):
    rows = 2 * limits.EXAMPLES + 1
    batches = batches_of(read("agent,text,correct\n" + f"bot,{text},1\n" * rows).cases)
    assert sum(len(batch.cases) for batch in batches) == rows
    assert len({batch.id for batch in batches}) == len(batches)
    assert [decode("control", canonical(it.command("o" * 200))).error for it in batches] == [None] * len(
        batches
    )


def test_ids_follow_the_content_and_not_the_dialect(read):
    def ids(content):
        return {batch.id for batch in batches_of(read(content).cases)}

    assert ids(CLEAN) == ids(GERMAN) != ids(CLEAN.replace("false", "true"))
    header = "id,agent,confidence,correct\n"
    assert ids(header + "2.0,bot,0.5,1") < ids(header + "1,bot,0.5,1\n2,bot,0.5,1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("confidence,correct\n0.5,1", "row 2: names no agent"),
        ("id,agent,correct\n1,bot,1\n1,bot,0", "row 3: repeats the id '1' of row 2"),
        ("agent,correct,text\nbot,1," + "x" * limits.MESSAGE_BYTES, "row 2: has .* bytes; the limit is"),
    ],
    ids=["no agent", "same id", "too long"],
)
def test_a_row_that_cannot_be_sent_is_named(read, content, message):
    with pytest.raises(TableError, match=message):
        batches_of(read(content).cases)
