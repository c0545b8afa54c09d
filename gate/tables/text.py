"""From a file's bytes to its text, whichever way an editor or a spreadsheet saved it."""

import gzip
import io
import sys
import zlib
from pathlib import Path

from gate.messages.encoding import text_of

MOST_BYTES = 512 * 1024 * 1024

_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1": "a Parquet file",
}


class TableError(ValueError):
    """The file cannot be read. The message names the row and the cause."""


def read_text(path: Path) -> str:
    """The text of a plain or gzipped file; `-` is standard input."""
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise TableError(f"cannot be unpacked: {error}") from None
    if len(data) > MOST_BYTES:
        raise TableError(f"is larger than {MOST_BYTES >> 20} MiB; split it")
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise TableError(f"is {kind}; save it as CSV")
    try:
        text = text_of(data)
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise TableError(
            f"row {row}: is not valid {error.encoding.upper()}; save the file as UTF-8 (in Excel, CSV UTF-8)"
        ) from None
    # Joined files carry a mark at each seam, and DOS tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if "\x00" in text:
        raise TableError("is not text; save it as CSV or JSON Lines")
    return text
