"""Who may sign in or call the API. The file has only hashes of tokens, and a change counts at once."""

import hashlib
import json
import logging
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Strict, StringConstraints, TypeAdapter, ValidationError, model_validator

from gate.keys import read_key
from gate.messages.fields import Input, Name
from gate.server.errors import ConsoleError

_log = logging.getLogger(__name__)


class Role(StrEnum):
    AGENT = "agent"
    WORKER = "worker"
    EXECUTOR = "executor"
    REVIEWER = "reviewer"
    REPORTER = "reporter"
    OPERATOR = "operator"


REVIEWING = [Role.REVIEWER, Role.REPORTER]


class _Entry(Input):
    token: Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    key: str | None = None
    roles: list[Annotated[Role, Strict(False)]] = REVIEWING
    operator: bool = False
    """As the first two releases wrote that role."""

    @model_validator(mode="after")
    def _keeps_an_agent_apart(self) -> Self:
        self.roles = self.roles + [Role.OPERATOR] * self.operator
        if Role.AGENT in self.roles and len(set(self.roles)) > 1:
            raise ValueError(
                "an agent can have no other role, or it could check, approve or label its own work"
            )
        return self


_ENTRIES = TypeAdapter(dict[Name, _Entry])


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    token_hash: str | None
    roles: frozenset[Role]
    key: Ed25519PrivateKey | None

    @property
    def is_operator(self) -> bool:
        return Role.OPERATOR in self.roles

    @property
    def may_review(self) -> bool:
        return Role.REVIEWER in self.roles

    @property
    def may_sign_in(self) -> bool:
        """The console shows every agent's cases."""
        return self.may_review or self.is_operator


class People:
    """Raises `ConsoleError` for as long as the file is unusable: a broken edit lets nobody in."""

    def __init__(self, path: Path, *, may_be_empty: bool = False) -> None:
        self._path, self._may_be_empty = path, may_be_empty
        self._text: bytes | None = None
        self._people: dict[str, Person] = {}
        self._by_hash: dict[str | None, Person] = {}
        if not self._current():
            advice = f"{path}: lists nobody; add someone with `gate serve add` or `gate console add`"
            if not may_be_empty:
                raise ConsoleError(advice)
            _log.warning("%s", advice)

    @property
    def changed_at(self) -> float:
        return self._path.stat().st_mtime

    def named(self, name: str) -> Person | None:
        return self._current().get(name)

    def with_token(self, token: str) -> Person | None:
        self._current()
        return self._by_hash.get(_hash(token.strip()))  # timing can tell only of the hash

    def _current(self) -> dict[str, Person]:
        try:
            text = b"" if self._may_be_empty and not self._path.exists() else self._path.read_bytes()
        except OSError as error:
            raise ConsoleError(
                f"{self._path}: {error.strerror}; `gate serve add` or `gate console add` makes it"
            ) from None
        if text != self._text:
            self._people, self._text = _parse(text, self._path), text
            self._by_hash = {it.token_hash: it for it in self._people.values()}
        return self._people


def add_person(path: Path, name: str, *, key: Path | None = None, roles: Sequence[Role] = REVIEWING) -> str:
    """Append an entry, and return its token, which is kept nowhere."""
    text = path.read_bytes() if path.exists() else b""
    if name in _parse(text, path):
        raise ConsoleError(f"{path}: lists {name!r} already; for a new token, delete that line first")
    token = secrets.token_urlsafe(32)
    fields = {"token": _hash(token), "key": key and str(key.resolve()), "roles": roles}
    line = (
        json.dumps({name: {field: it for field, it in fields.items() if it}}, ensure_ascii=False)[1:-1] + "\n"
    )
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
            name: Person(
                name, it.token, frozenset(it.roles), read_key(path.parent / it.key) if it.key else None
            )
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
