"""What a page tells of the form before it. That travels in a cookie, as another server may show the page."""

import base64
import hmac
from collections.abc import Sequence
from typing import NamedTuple

from gate.server.pages.sessions import seal

_MOST_BYTES = 2_400  # of all the texts, as a cookie holds 4,096 in all


class Notice(NamedTuple):
    tone: str
    """good, warn or bad."""
    text: str


def packed(notices: Sequence[Notice], browser: str) -> str:
    """Sealed for this browser, so that no other site can fake one."""
    most = _MOST_BYTES // len(notices)
    lines = (f"{it.tone} {it.text}".encode(errors="replace")[:most] for it in notices)
    text = base64.urlsafe_b64encode(b"\xff".join(lines)).decode().rstrip("=")
    return f"{text}.{seal(browser, 'notices', text)}"


def unpacked(cookie: str, browser: str) -> list[Notice]:
    text, _, sealed = cookie.partition(".")
    if not (cookie.isascii() and hmac.compare_digest(sealed, seal(browser, "notices", text))):
        return []
    try:
        lines = base64.urlsafe_b64decode(text + "==").split(b"\xff")
    except ValueError:
        return []
    return [Notice(*it.decode(errors="ignore").partition(" ")[::2]) for it in lines]
