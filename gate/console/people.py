"""Who may sign in. The file holds only hashes of tokens, and a change to it takes effect at once."""

import hashlib
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import StringConstraints, TypeAdapter, ValidationError

from gate.console.errors import ConsoleError
from gate.keys import read_key
from gate.messages.fields import Input, Name


class _Entry(Input):
    token: Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    operator: bool = False
    key: str | None = None


_ENTRIES = TypeAdapter(dict[Name, _Entry])


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    token_hash: str | None
    is_operator: bool
    key: Ed25519PrivateKey | None


class People:
    """Raises `ConsoleError` for as long as the file is unusable: a broken edit lets nobody in."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text: bytes | None = None
        self._people: dict[str, Person] = {}
        if not self._current():
            raise ConsoleError(f"{path}: lists nobody; add someone with `gate console add NAME`")

    def named(self, name: str) -> Person | None:
        return self._current().get(name)

    def with_token(self, token: str) -> Person | None:
        wanted = _hash(token.strip())
        people = self._current().values()
        return next((it for it in people if secrets.compare_digest(it.token_hash or "", wanted)), None)

    def _current(self) -> dict[str, Person]:
        try:
            text = self._path.read_bytes()
        except OSError as error:
            raise ConsoleError(f"{self._path}: {error.strerror}; `gate console add NAME` makes it") from None
        if text != self._text:
            self._people, self._text = _parse(text, self._path), text
        return self._people


def add_person(path: Path, name: str, *, is_operator: bool = False, key: Path | None = None) -> str:
    """Append an entry, and return its token, which is kept nowhere."""
    text = path.read_bytes() if path.exists() else b""
    if name in _parse(text, path):
        raise ConsoleError(f"{path}: lists {name!r} already; for a new token, delete that line first")
    token = secrets.token_urlsafe(32)
    entry = _Entry(token=_hash(token), operator=is_operator, key=str(key.resolve()) if key else None)
    line = f"{json.dumps(name, ensure_ascii=False)}: {entry.model_dump_json(exclude_defaults=True)}\n"
    addition = (b"" if text[-1:] in (b"", b"\n") else b"\n") + line.encode(errors="surrogatepass")
    _parse(text + addition, path)
    with open(path, "ab", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
        file.write(addition)
    return token


def _hash(token: str) -> str:
    # Tokens are 256 random bits, so a slow hash would add nothing.
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _parse(text: bytes, path: Path) -> dict[str, Person]:
    try:
        entries = _ENTRIES.validate_python(yaml.safe_load(text) or {})
        people = {
            name: Person(name, it.token, it.operator, read_key(path.parent / it.key) if it.key else None)
            for name, it in entries.items()
        }
    except yaml.YAMLError as error:  # its text would quote the file
        mark = getattr(error, "problem_mark", None)
        raise ConsoleError(f"{path}: is not YAML" + (f" (line {mark.line + 1})" if mark else "")) from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file must map names to entries"
        raise ConsoleError(f"{path}: {place}: {problem['msg']}") from None
    except OSError as error:
        raise ConsoleError(f"{error.filename}: {error.strerror}") from None
    hashes = [it.token_hash for it in people.values() if it.token_hash]
    if len(set(hashes)) < len(hashes):
        raise ConsoleError(f"{path}: two people have the same token")
    return people
