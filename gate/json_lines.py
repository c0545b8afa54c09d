"""An embedded gate's messages and records as JSON Lines, for `gate run`."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from gate.embedded import Gate, Internals
from gate.messages.encoding import utf8_lines
from gate.messages.fields import read_instant
from gate.messages.jsontext import encode
from gate.messages.problems import ExplainedError
from gate.messages.record import UNEDITED, Record


class _InputLine(msgspec.Struct, forbid_unknown_fields=True):
    topic: str | None = None
    value: msgspec.Raw = msgspec.Raw(b"null")  # the bytes as written, which is what a signature covers
    time: float | str | None = None
    headers: dict[str, str] = {}
    jump: bool = False


# Old Mac line ends. This is nowhere valid within one JSON value.
_BARE_RETURN = re.compile(rb"(?<=\})[ \t]*\r\s*(?=\{)")

_read_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_read_envelope = msgspec.json.Decoder(_InputLine).decode


def numbered_lines(source: BinaryIO, name: str) -> Iterator[tuple[int, bytes]]:
    """Numbered lines in UTF-8. Windows tools write UTF-16, and a byte-order mark."""
    buffered = source if isinstance(source, io.BufferedReader) else io.BufferedReader(source)  # type: ignore[type-var]
    lines = utf8_lines(buffered)
    lines = (part for line in lines for part in (_BARE_RETURN.split(line) if b"\r" in line else [line]))
    is_first = True
    try:
        for number, line in enumerate(lines, 1):
            line = line.removeprefix(codecs.BOM_UTF8).strip()
            if is_first and (line in (b"{", b"[") or line.startswith(b"[{")):
                raise ExplainedError(
                    f"{name} is one JSON document; put one object on each line, as `jq -c` does"
                )
            if line:
                is_first = False
                yield number, line
    except UnicodeError as error:
        raise ExplainedError(f"{name} starts as UTF-16 but is not: {error}") from None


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


class Feeder:
    """Once a line has set the time, it stands until another does."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._now: float | None = None

    def feed(self, number: int, line: bytes) -> list[Record]:
        gate = self._gate
        try:
            envelope = _envelope_of(line)
            if envelope.time is not None or envelope.jump:
                now = None if envelope.time is None else read_instant(envelope.time)
                if now is not None and not envelope.jump:
                    Internals(gate).check_step(now)
                self._now = now
        except (msgspec.MsgspecError, ValueError) as error:
            return Internals(gate).refuse(line, f"line {number} is not a valid envelope: {error}", self._now)
        records = gate.set_time(self._now) if envelope.jump else []
        if envelope.topic is None:
            return records + gate.tick(self._now)
        headers = [(name, value.encode()) for name, value in envelope.headers.items()]
        return records + gate.handle(envelope.topic, bytes(envelope.value), self._now, headers)


def line_of(record: Record) -> bytes:
    line: dict[str, object] = {"topic": record.topic, "value": msgspec.Raw(record.value)}
    if headers := {name: value.decode() for name, value in record.headers if name != UNEDITED}:
        line["headers"] = headers
    return encode(line) + b"\n"
