"""From a file's bytes to its text, whichever way an editor or a spreadsheet saved it."""

import codecs
import gzip
import io
import sys
import zlib
from pathlib import Path

MOST_BYTES = 512 * 1024 * 1024

_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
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
    # Joined files carry a mark at each seam, and DOS tools end a file with Ctrl-Z.
    text = _decode(data).lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if "\x00" in text:
        raise TableError("is not text; save it as CSV or JSON Lines")
    return text


def _decode(data: bytes) -> str:
    declared = next((name for mark, name in _MARKS if data.startswith(mark)), None) or _unmarked_utf16(data)
    try:
        return data.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    # What Excel saves as plain "CSV" in the West. UTF-8 with one damaged byte must not be read that way.
    if not declared and data.decode(errors="ignore").isascii():
        try:
            return data.decode("cp1252")
        except UnicodeDecodeError:
            pass
    raise TableError(f"row {line}: is not valid {(declared or 'utf-8').upper()}; save the file as UTF-8")


def _unmarked_utf16(data: bytes) -> str | None:
    start = data[:400]
    for name, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if high_bytes.count(0) > len(start) / 4:
            return name
    return None
