"""Which encodings each kind of file may have, and that each gives the same text."""

import gzip
import io
import json
from contextlib import ExitStack

import pytest

from gate.evaluation.sources import Source
from gate.json_lines import numbered_lines
from gate.policy.document import Unparsable, read_document
from gate.tables.text import TableError, read_text

MARKED = ["utf-8", "utf-16-le", "utf-16-be"]
UNICODE = [
    *((it, mark) for it in MARKED for mark in ("", "\ufeff")),
    ("utf-32-le", "\ufeff"),
    ("utf-32-be", "\ufeff"),
]
STREAMED = [("utf-8", ""), *((it, "\ufeff") for it in MARKED)]
WORDS = [
    "plain",
    "é",
    "Größe",
    "€5 \u2013 “net”",
    "±°µ½",
    "\x1b[31mred\x1b[0m",
    "+AGE- ~{ab~}",
    "charset=koi8-r é",
    *("東京の天気", "Привет", "🙂"),
]
TABLES = [
    "text,correct\r\n{},1\r\n",
    "correct,text\n1,{}",
    "Export {}\nconfidence;correct\n0,5;1\n1;0\n0;0\n",
]


@pytest.fixture
def saved(tmp_path):
    def saved(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return saved


@pytest.mark.parametrize(("encoding", "mark"), UNICODE)
def test_a_table(saved, encoding, mark):
    for text in (it.format(word) for it in TABLES for word in WORDS):
        assert read_text(saved((mark + text).encode(encoding))) == text
        assert read_text(saved(gzip.compress((mark + text + "\x1a").encode(encoding)))) == text


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "mac-roman"])
def test_a_code_page_is_never_guessed(saved, encoding):
    with pytest.raises(TableError, match=r"row 3: is not valid UTF-8.*Excel"):
        read_text(saved("text,correct\nplain,1\nGröße,0\n".encode(encoding)))


@pytest.mark.parametrize("title", ["BMI", "ID3", "MZ", "RIFF", "OTTO", "<?xml encoding='koi8-r'?>"])
def test_a_table_whose_title_looks_like_another_format(saved, title):
    text = f"{title} export\ntext,correct\né,1\n"
    assert read_text(saved(text.encode())) == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"text,correct\na,1\n\x81\x8d,1\n", "row 3: is not valid UTF-8"),
        (b"\xef\xbb\xbftext,correct\n\xe9,1\n", "is not valid UTF-8"),
        ("text,correct\n".encode("utf-16")[:-1], "is not valid UTF-16"),
        (b"text" + bytes(range(128)), "is not text"),
    ],
)
def test_a_table_in_no_encoding_is_refused(saved, data, cause):
    with pytest.raises(TableError, match=cause):
        read_text(saved(data))


@pytest.mark.parametrize(("encoding", "mark"), UNICODE)
def test_a_policy(encoding, mark):
    for word in WORDS:
        for text in (f"name: {json.dumps(word, ensure_ascii=False)}\r\n", json.dumps({"name": word})):
            assert read_document((mark + text).encode(encoding), "p").value == {"name": word}


def test_a_policy_is_never_read_in_a_code_page():
    with pytest.raises(Unparsable, match="not valid Unicode"):
        read_document("name: café\n".encode("cp1252"), "p")


def lines_of_run(path):
    return [line for _, line in numbered_lines(io.BytesIO(path.read_bytes()), "file")]


def lines_of_receipts(path):
    with ExitStack() as stack:
        return [line.removeprefix("\ufeff".encode()).strip() for _, line in Source(path, stack).lines()]


@pytest.mark.parametrize("read", [lines_of_run, lines_of_receipts])
class TestJsonLines:
    @pytest.mark.parametrize(("encoding", "mark"), STREAMED)
    def test_each_line_comes_as_utf8(self, saved, read, encoding, mark):
        for word in WORDS:
            lines = ['{"n": 1}'] * 2_000 * (word == "é") + [f'{{"text": "{word}\u2028"}}', "{}"]
            data = (mark + "\r\n".join(lines)).encode(encoding)
            assert read(saved(data)) == [it.encode() for it in lines]

    @pytest.mark.parametrize("bad", [b'{"text": "caf\xe9"}', b"\x00\x00\x01\xff" * 9])
    def test_a_damaged_line_does_not_spoil_the_others(self, saved, read, bad):
        lines = ['{"topic": "proposals", "value": {"text": "é"}}'.encode(), bad, b"{}"]
        assert read(saved(b"\n".join(lines))) == lines
