"""Proposes over HTTP within a deadline. `http.client` alone would cost more than all the rest of a hook."""

import json
import os
import socket
import time
from collections.abc import Callable

from gate.hook import Json

_MOST_REPLY_BYTES = 4 * 2**20
_CANCEL_SECONDS = 1.0
_POLL_SECONDS = 20.0


class Unanswered(Exception):
    """The gate gave no decision. The text says why."""


class _TryAgain(Unanswered):
    """Asking again may help."""


class HookCaller:
    def __init__(self, url: str, token: Callable[[], str], seconds: float) -> None:
        self._url, self._token, self._ends = url, token, time.monotonic() + seconds
        self._margin = min(2 * _CANCEL_SECONDS, seconds / 4)

    def decide(self, proposal: Json, *, waits: Callable[[Json], bool]) -> Json:
        """The ending, or a reply in shadow mode, or a cancelled request for a review that `waits` refused."""
        id = f"hook-{os.urandom(16).hex()}"
        proposal = {**proposal, "id": id, "deadline": round(time.time() + self._left(), 3)}
        try:
            reply = self._ask("POST", "proposals", proposal)
            while not reply.get("shadow") and reply.get("route") not in ("answer", "declined"):
                is_taken_back = reply.get("route") == "human" and not waits(reply)
                if is_taken_back or self._left() <= 0:
                    ending = self._cancel(id)
                    if ending.get("route") == "answer" or ending.get("reason") == "rejected":
                        return ending
                    return reply if is_taken_back else {"route": "declined", "reason": "expired"}
                try:
                    reply = self._ask("GET", f"proposals/{id}?wait={min(self._left(), _POLL_SECONDS):.3f}")
                except _TryAgain:  # the case outlasts a restart of the server
                    time.sleep(0.2)
        except BaseException:
            self._cancel(id)
            raise
        return reply

    def report(self, decision_id: str, status: str) -> None:
        self._ask("POST", "results", {"decision_id": decision_id, "status": status})

    def identity(self) -> Json:
        return self._ask("GET", "caller")

    def _left(self) -> float:
        return self._ends - self._margin - time.monotonic()

    def _cancel(self, id: str) -> Json:
        self._ends = time.monotonic() + self._margin / 2
        try:
            return self._ask("DELETE", f"proposals/{id}")
        except Unanswered:
            return {}  # its deadline rules out a later release

    def _ask(self, method: str, path: str, body: Json | None = None) -> Json:
        scheme, _, rest = self._url.partition("://")
        address, slash, base = rest.partition("/")
        if scheme not in ("http", "https") or not (self._url.isprintable() and self._url.isascii()):
            raise Unanswered("--url must be an http or https address")
        try:
            token = self._token().strip()
        except OSError as error:
            raise Unanswered(f"the token in {error.filename} cannot be read ({error.strerror})") from None
        if not (token.isascii() and token.isprintable() and token):
            raise Unanswered("GATE_TOKEN or --token-file must hold what `gate serve add` printed")
        data = b"" if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        # In HTTP/1.0 a reply is never chunked, and ends with its connection.
        head = (
            f"{method} {slash}{base}/v1/{path} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {len(data)}\r\n"
        )
        head += f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n\r\n"
        try:
            head_of_reply, _, text = self._exchange(scheme, address, head.encode() + data).partition(
                b"\r\n\r\n"
            )
            status, reply = int(head_of_reply.split(None, 2)[1]), dict(json.loads(text))
        except OSError as error:
            raise _TryAgain(
                f"the gate at {self._url} does not answer ({error.strerror or 'too slow'})"
            ) from None
        except (ValueError, TypeError, IndexError):
            raise _TryAgain(f"what answers at {self._url} is not the gate") from None
        if status not in (200, 202):
            kind = _TryAgain if status == 429 or status >= 500 else Unanswered
            raise kind(f"the gate answered {status}: {reply.get('error')}")
        return reply

    def _exchange(self, scheme: str, address: str, request: bytes) -> bytes:
        host, _, port = address.rpartition(":")
        if not port.isdigit():
            host, port = address, "443" if scheme == "https" else "80"
        host, reply = host.strip("[]"), b""
        # As bytes, since a name as text would load the IDNA codec.
        connection = socket.create_connection((host.encode(), int(port)), self._patience())  # type: ignore[arg-type]
        if scheme == "https":
            import ssl

            connection = ssl.create_default_context().wrap_socket(connection, server_hostname=host)
        with connection:
            connection.sendall(request)
            while len(reply) < _MOST_REPLY_BYTES:
                connection.settimeout(self._patience())
                if not (part := connection.recv(2**16)):
                    break
                reply += part
        return reply

    def _patience(self) -> float:
        if (left := self._ends - self._margin / 4 - time.monotonic()) <= 0:
            raise TimeoutError
        return left
