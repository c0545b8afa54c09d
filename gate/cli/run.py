"""`gate run`: the embedded gate as a filter over JSON Lines."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import typer

from gate.cli.common import PolicyOption, StateOption, clear_errors, command, fail
from gate.cli.terminal import printable
from gate.embedded import Gate, Tap
from gate.messages.encoding import utf8_lines
from gate.messages.fields import read_instant
from gate.messages.jsontext import encode, read_trusted
from gate.messages.problems import suggest
from gate.messages.receipts import ROUTES
from gate.messages.record import Record

app = command()


class _InputLine(msgspec.Struct, forbid_unknown_fields=True):
    topic: str | None = None
    value: msgspec.Raw = msgspec.Raw(b"null")  # the bytes as written, which is what a signature covers
    time: float | str | None = None
    headers: dict[str, str] = {}
    jump: bool = False


class _Proposal(msgspec.Struct):
    family: str | None = None


class _Decision(msgspec.Struct):
    proposal: _Proposal


_MOST_NAMED = 10
# Old Mac line ends. This is nowhere valid within one JSON value.
_BARE_RETURN = re.compile(rb"(?<=\})[ \t]*\r\s*(?=\{)")

_read_decision = msgspec.json.Decoder(_Decision).decode
_read_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_read_envelope = msgspec.json.Decoder(_InputLine).decode


@app.command()
def run(
    file: Annotated[str, typer.Argument(help="JSON Lines, or - for standard input.")],
    policy: PolicyOption,
    state: StateOption = None,
) -> None:
    """Decide the messages of a file, and print one {"topic", "value"} line per record.

    A line is a bare proposal, or {"topic", "value", "time"?, "headers"?}. A line with only "time" fires the
    timers that are due by then. Once a line has set the time, it stands until another does. With
    --state, a time far ahead needs "jump": true, which also takes the state's clock back.
    """
    with (
        clear_errors(),
        nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source,
        Gate.open(policy, state) as gate,
    ):
        now, number, refused = None, 0, _Refusals()
        unlisted: set[str] = set()
        if unprinted := Tap(gate).read_as("run"):
            typer.echo(
                f"gate: first, {len(unprinted)} record(s) that the last run may not have printed", err=True
            )
            print_records(unprinted)
            gate.acknowledge(unprinted)
        for number, line in _lines(source, file):
            try:
                envelope = _envelope_of(line)
                if envelope.time is not None or envelope.jump:
                    now = _time_of(gate, envelope)
            except (msgspec.MsgspecError, ValueError) as error:
                records = Tap(gate).refuse(line, f"line {number} is not a valid envelope: {error}", now)
            else:
                records = _feed(gate, envelope, now)
            _warn_of_unlisted_family(gate, records, unlisted)
            refused.add(number, records)
            print_records(records)
            if unprinted is not None:
                gate.acknowledge(records)
    if not number:
        typer.echo(f"gate: {'standard input' if file == '-' else file} holds no message", err=True)
    refused.report()


class _Refusals:
    def __init__(self) -> None:
        self._count, self._first_cause = 0, ""
        self._lines: list[str] = []

    def add(self, number: int, records: list[Record]) -> None:
        if letter := next((it for it in records if it.topic == "dead-letter"), None):
            self._count += 1
            self._first_cause = self._first_cause or read_trusted(letter.value)["error"]
            if len(self._lines) <= _MOST_NAMED:
                self._lines.append(str(number) if len(self._lines) < _MOST_NAMED else "...")

    def report(self) -> None:
        if self._count:
            where = f"{self._count} dead letter(s), from line {', '.join(self._lines)}"
            typer.echo(printable(f"gate: {where}; the first: {self._first_cause}"), err=True)


def _warn_of_unlisted_family(gate: Gate, records: list[Record], named: set[str]) -> None:
    """A misspelt family is no error, but it changes the stakes."""
    families = Tap(gate).policy.families
    for record in records:
        if record.topic in ROUTES and "default" not in families and len(named) < _MOST_NAMED:
            family = _read_decision(record.value).proposal.family
            if family is not None and families and family not in families and family not in named:
                named.add(family)
                warning = f"the policy lacks the family {family!a}, so it gets the highest level"
                typer.echo(f"gate: {warning}{suggest(family, families)}", err=True)


def _lines(source: BinaryIO, name: str) -> Iterator[tuple[int, bytes]]:
    """Numbered lines in UTF-8. Windows tools write UTF-16, and a byte-order mark."""
    buffered = source if isinstance(source, io.BufferedReader) else io.BufferedReader(source)  # type: ignore[type-var]
    lines = utf8_lines(buffered)
    lines = (part for line in lines for part in (_BARE_RETURN.split(line) if b"\r" in line else [line]))
    is_first = True
    try:
        for number, line in enumerate(lines, 1):
            line = line.removeprefix(codecs.BOM_UTF8).strip()
            if is_first and (line in (b"{", b"[") or line.startswith(b"[{")):
                fail(f"{name} is one JSON document; put one object on each line, as `jq -c` does")
            if line:
                is_first = False
                yield number, line
    except UnicodeError as error:
        fail(f"{name} starts as UTF-16 but is not: {error}")


def _envelope_of(line: bytes) -> _InputLine:
    if line.startswith((b"```", b"//", b"#")):
        raise ValueError("it is a comment or a code fence, and JSON Lines has neither")
    try:
        keys = _read_keys(line).keys()
    except (msgspec.MsgspecError, ValueError, RecursionError):
        keys = {}.keys()  # the gate says what is wrong with it
    if "agent" in keys or not keys & {"topic", "value", "time", "jump"}:
        return _InputLine("proposals", msgspec.Raw(line))
    envelope = _read_envelope(line)
    if envelope.topic is None and not keys <= {"time", "jump"}:
        raise ValueError("it has no topic")
    return envelope


def _time_of(gate: Gate, envelope: _InputLine) -> float | None:
    now = None if envelope.time is None else read_instant(envelope.time)
    if now is not None and not envelope.jump:
        Tap(gate).check_step(now)
    return now


def _feed(gate: Gate, envelope: _InputLine, now: float | None) -> list[Record]:
    records = gate.set_time(now) if envelope.jump else []
    if envelope.topic is None:
        return records + gate.tick(now)
    headers = [(name, value.encode()) for name, value in envelope.headers.items()]
    return records + gate.handle(envelope.topic, bytes(envelope.value), now, headers)


def print_records(records: list[Record]) -> None:
    """In one write, so that the lines of two threads do not mix."""
    sys.stdout.buffer.write(b"".join(map(_line_of, records)))
    sys.stdout.buffer.flush()


def _line_of(record: Record) -> bytes:
    line: dict[str, object] = {"topic": record.topic, "value": msgspec.Raw(record.value)}
    if record.headers:
        line["headers"] = {name: value.decode() for name, value in record.headers}
    return encode(line) + b"\n"
