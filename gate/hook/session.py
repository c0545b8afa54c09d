"""What the hook has seen of a session: a private file of JSON lines, since each event is a new process."""

import json
import os
import time
from contextlib import suppress

from gate.hook import Json

KEPT_SECONDS = 7 * 86_400
TEXT_CHARACTERS = 4_000
_CONVERSATION_BYTES = 64_000
_PROPOSAL_BYTES = 250_000
_MOST_TURNS = 100
_READ_BYTES = 512 * 1024
_MOST_BYTES = 8 * 2**20


class Session:
    def __init__(self, id: str) -> None:
        self._id = id
        home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self._folder = os.path.join(home, "metagate", "hook")
        self._path = os.path.join(self._folder, id.encode(errors="replace").hex()[:200])

    def add(self, entry: Json) -> None:
        """One write in append mode, so that the hooks of parallel calls do not mix their lines."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        with open(self._path, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(b"\n" + json.dumps(entry).encode())

    def entries(self) -> list[Json]:
        """The latest, oldest first."""
        entries = []
        for line in _tail(self._path, _READ_BYTES):
            with suppress(ValueError):  # the first is cut short
                entries.append(json.loads(line))
        return [it for it in entries if isinstance(it, dict)]

    def proposal(self, event: Json, content: Json) -> Json:
        """With the latest turns that fit, and the model, which not every event names."""
        entries = self.entries()
        turns = [turn for it in entries for turn in it.get("turns", ())]
        room = min(_CONVERSATION_BYTES, _PROPOSAL_BYTES - len(json.dumps(content)))
        kept: list[Json] = []
        for it in reversed(turns[-_MOST_TURNS:]):
            if (room := room - len(json.dumps(it))) < 0:
                break
            kept.insert(0, it)
        if kept and len(kept) < len(turns):
            kept[0] = kept[0] | {"cut": True}
        earlier = next((it["model"] for it in reversed(entries) if it.get("model")), None)
        return content | {
            "thread": self._id,
            "conversation": kept,
            "model": event.get("model") or last_reply(event).get("model") or earlier,
            "metadata": {"gate.guarded": True, "cwd": event["cwd"]},
        }

    def tidy(self) -> None:
        """Between turns: shortens this file, and deletes those of sessions that never ended."""
        with suppress(OSError):
            if os.path.getsize(self._path) > _MOST_BYTES:
                entries = self.entries()
                self.forget()
                for entry in entries:
                    self.add(entry)
            for file in os.scandir(self._folder):
                if file.stat().st_mtime < time.time() - KEPT_SECONDS:
                    os.remove(file)

    def forget(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(self._path)


def turn(role: str, text: str) -> Json:
    return {"role": role, "content": shortened(text, TEXT_CHARACTERS), "cut": len(text) > TEXT_CHARACTERS}


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n…\n{text[-most // 2 :]}"


def last_reply(event: Json) -> Json:
    """The model's latest message in the client's own transcript."""
    for line in reversed(
        _tail(event.get("agent_transcript_path") or event.get("transcript_path") or "", 2**20)
    ):
        with suppress(ValueError):
            entry = json.loads(line)
            # The client makes up a message where a request has failed.
            if entry.get("type") == "assistant" and entry["message"].get("model") != "<synthetic>":
                return dict(entry["message"])
    return {}


def _tail(path: str, size: int) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            return file.read().splitlines()
    except FileNotFoundError:
        return []
