"""Unicode normalisation in linear time. `unicodedata` sorts a run of combining marks in quadratic time."""

import re
import unicodedata
from typing import Literal

# Whatever decomposes to a leading combining mark is neither ASCII nor a letter, but for two Katakana signs.
_AFTER_THIRTY_MARKS = re.compile(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){30})")


def normalized(text: str, form: Literal["NFC", "NFKC"] = "NFKC") -> str:
    """As in the stream-safe format of UAX 15, no mark moves or combines across a run of 30."""
    if text.isascii():
        return text
    if len(text) - len(text.encode("ascii", "ignore")) < 30:
        return unicodedata.normalize(form, text)
    parts = _AFTER_THIRTY_MARKS.split(text)
    runs = zip(parts[::2], [*parts[1::2], ""], strict=True)
    return "".join(unicodedata.normalize(form, lead + marks) for lead, marks in runs)
