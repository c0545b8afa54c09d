"""The services' log on standard error: text for people, or one JSON object a line."""

import io
import json
import logging
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from gate.messages.problems import escaped

_REPEAT_SECONDS = 10.0
_MOST_CHARACTERS = 8_000
_SHORTEST_SECRET = 6  # hiding a shorter one would garble ordinary words, and so give it away

_secrets: set[str] = set()


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


LogFormatOption = Annotated[
    LogFormat, typer.Option(envvar="GATE_LOG_FORMAT", help="With json, each line of the log is one object.")
]


def set_up(log_format: LogFormat) -> None:
    """Call it first, so that a refusal to start has the same format."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if log_format is LogFormat.JSON else _TextFormatter())
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    set_level("info")
    if log_format is LogFormat.JSON:
        logging.captureWarnings(True)
        logging.raiseExceptions = False  # its report would go to the log that has just failed
        sys.stderr = _LoggedLines()
        sys.excepthook = lambda *error: logging.getLogger("gate").critical("Crashed", exc_info=error)


def set_level(level: str) -> None:
    # The level is ours alone: at debug, the libraries would log records and SASL exchanges.
    logging.getLogger("gate").setLevel(level.upper())


def announce(text: str) -> None:
    """Good news, which a JSON log must not take for the reason that a command stops."""
    if isinstance(sys.stderr, _LoggedLines):
        logging.getLogger("gate").info("%s", text)
    else:
        typer.echo(f"gate: {escaped(text)}", err=True)


def hide(secrets: Iterable[str]) -> None:
    """Nothing of ours logs a secret. This is for a library's message that quotes one."""
    _secrets.update(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)


def _cleaned(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    if len(text) > _MOST_CHARACTERS:  # a traceback has its cause at the end
        return f"{text[: _MOST_CHARACTERS // 2]} [...] {text[-_MOST_CHARACTERS // 2 :]}"
    return text


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _cleaned(record.getMessage()),
        }
        if record.exc_info:
            entry["exception"] = _cleaned(self.formatException(record.exc_info))
        return json.dumps(entry)  # ASCII only, so nothing in it can end a line or steer a terminal


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = _cleaned(record.getMessage())
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"]
        if record.exc_info:  # indented, so that no text in it passes for an entry
            lines += ["  " + line for line in _cleaned(self.formatException(record.exc_info)).split("\n")]
        return "\n".join(map(escaped, lines))


class _Repeats(logging.Filter):
    """While Kafka is down, aiokafka logs each of a hundred attempts a second."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        line = record.pathname, record.lineno
        is_ours = record.name.partition(".")[0] == "gate"
        if is_ours or record.created - self._shown_at.get(line, 0) > _REPEAT_SECONDS:
            self._shown_at[line] = record.created
            return True
        return False


class _LoggedLines(io.TextIOBase):
    """Stands in for standard error, where commands report why they stop and libraries print at will."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).replace("\r", "\n").split("\n")
        for line in filter(str.strip, lines):
            level = logging.ERROR if line.startswith("gate: ") else logging.WARNING
            logging.getLogger("gate.stderr").log(level, "%s", line.removeprefix("gate: "))
        return len(text)
