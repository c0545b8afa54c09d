"""Where receipts come from: files as `gate run` prints them, files of bare receipts, or Kafka."""

import codecs
import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, aclosing, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from gate.evaluation.receipts import Entry, EvidenceError, entry_of
from gate.evaluation.selection import Selection
from gate.kafka.settings import Settings
from gate.messages.encoding import utf8_lines
from gate.messages.record import Record

MOST_LINE_BYTES = 64 * 1024 * 1024

TakeRest = Callable[[Record], None]
"""Gets the records that are no entries; a bare line has the topic "". It may raise ValueError."""

_Written = tuple[Entry, str, bytes | msgspec.Raw]
_NOTHING = msgspec.Raw()


class _Line(msgspec.Struct, gc=False):
    """Just enough of a line to tell what it is."""

    topic: str | None = None
    value: msgspec.Raw = _NOTHING
    kind: str | None = None
    proposal_id: msgspec.Raw = _NOTHING
    source: msgspec.Raw = _NOTHING
    event: msgspec.Raw = _NOTHING
    format: msgspec.Raw = _NOTHING
    time: msgspec.Raw = _NOTHING


_read_line = msgspec.json.Decoder(_Line).decode


class Source:
    """A file, read once, so that a pipe will do. `-` is standard input."""

    def __init__(self, path: Path, stack: ExitStack, piece_bytes: int = MOST_LINE_BYTES) -> None:
        """A line that is longer than `piece_bytes` comes in pieces."""
        self.path = path
        self.name = "standard input" if str(path) == "-" else str(path)
        self._raw: IO[bytes] = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        self.bytes_read, self._piece_bytes = 0, piece_bytes
        self._lines = self._numbered_lines()
        self._head: list[tuple[int, bytes]] = []

    def holds_receipts(self) -> bool:
        """Anything else is taken for a table."""
        for _, line in self.peek():
            if text := _bare(line):
                try:
                    return _topic_of(_read_line(text)) is not None
                except (msgspec.MsgspecError, ValueError, RecursionError):
                    return text.startswith((b'{"topic"', b'{"proposal_id"', b'{"kind":"decision"'))
        raise EvidenceError(f"{self.name}: is empty")

    def lines(self) -> Iterator[tuple[int, bytes]]:
        return chain(self._head, self._lines)

    def peek(self) -> Iterator[tuple[int, bytes]]:
        """Like `lines`, which will give these again."""
        yield from self._head.copy()
        for line in self._lines:
            self._head.append(line)
            yield line

    @contextmanager
    def on_disk(self, most_bytes: int) -> Iterator[Path]:
        """For a reader of paths, since a pipe has been read from already. Its copy ends past `most_bytes`."""
        if str(self.path) != "-" and self.path.is_file():
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table")
            with path.open("wb") as file:
                for _, line in self.lines():
                    if file.write(line) and file.tell() > most_bytes:
                        break
            yield path

    def entries(self, take_rest: TakeRest | None = None) -> Iterator[Entry]:
        return (entry for entry, _, _ in self.entries_as_written(take_rest))

    def entries_as_written(self, take_rest: TakeRest | None = None) -> Iterator[_Written]:
        """Each with its topic and its JSON."""
        for number, line in self.lines():
            try:
                entry = _entry(text, take_rest) if (text := _bare(line)) else None
            except ValueError as error:
                hint = "" if line.endswith(b"\n") else " (is the last line cut short?)"
                raise EvidenceError(f"{self.name}: line {number}: {error}{hint}") from None
            if entry is not None:
                yield entry

    def _numbered_lines(self) -> Iterator[tuple[int, bytes]]:
        try:
            stream: io.BufferedReader[Any] = io.BufferedReader(_Counted(self._raw, self))
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
            yield from enumerate(utf8_lines(stream, self._piece_bytes), 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise EvidenceError(f"{self.name}: cannot be unpacked: {error}") from None
        except UnicodeError as error:
            raise EvidenceError(f"{self.name}: starts as UTF-16 but is not: {error}") from None


class _Counted(io.RawIOBase):
    def __init__(self, raw: IO[bytes], source: Source) -> None:
        self._raw, self._source = raw, source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._raw.read(len(buffer))
        buffer[: len(data)] = data
        self._source.bytes_read += len(data)
        return len(data)


def _bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _topic_of(line: _Line) -> str | None:
    if line.topic is not None and len(line.value):
        return line.topic
    if line.kind is not None and len(line.time) and len(line.format):
        return "receipts"
    if len(line.proposal_id) and len(line.source):
        return "outcomes"
    return "alerts" if len(line.event) and len(line.format) else None


def _entry(text: bytes, take_rest: TakeRest | None) -> _Written | None:
    try:
        line = _read_line(text)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"is not one whole JSON object: {error}") from None
    if (topic := _topic_of(line)) is None and take_rest is None:
        raise ValueError('is not a receipt, an outcome, an alert or a {"topic", "value"} line')
    value = line.value if line.topic is not None and len(line.value) else text
    entry, name = None if topic is None else entry_of(topic, value), (topic or "").rpartition(".")[2]
    if entry is None and take_rest:
        take_rest(Record(name, b"", bytes(value)))
    return None if entry is None else (entry, name, value)


async def read_kafka(
    settings: Settings,
    topics: tuple[str, ...],
    take: Callable[[Entry], None],
    take_rest: TakeRest | None = None,
) -> None:
    """All that the topics have committed so far."""
    from gate.kafka.clients import read_committed  # here, since importing aiokafka slows every start

    for topic in topics:
        async with aclosing(read_committed(settings, topic)) as records:  # type: ignore[type-var]
            async for record in records:
                try:
                    if (entry := entry_of(topic, record.value)) is None and take_rest:
                        take_rest(record)
                except ValueError as error:
                    key = record.key[:80].decode(errors="replace")
                    raise EvidenceError(f"{settings.topic(topic)}: the record {key!r} {error}") from None
                if entry is not None:
                    take(entry)


async def read_server(url: str, selection: Selection, take: Callable[[Entry], None]) -> None:
    """The receipts that `gate serve` has of the selected agent and period, and perhaps of later proposals."""
    from gate.transport.http import HttpTransport  # here, since importing aiohttp slows every start

    transport = HttpTransport(url, None)
    try:
        async for receipt in transport.receipts(selection.since, selection.agent):
            try:
                entry = entry_of("receipts", receipt)
            except ValueError as error:
                raise EvidenceError(f"{url}: a receipt {error}") from None
            if entry is not None:
                take(entry)
    finally:
        await transport.close()
