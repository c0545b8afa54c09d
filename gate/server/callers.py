"""Who may sign in or call the API. The file has only hashes of tokens, and a change counts at once."""

import hashlib
import json
import logging
import os
import secrets
from collections.abc import Collection, Iterable, KeysView, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Strict, StringConstraints, TypeAdapter, ValidationError, field_validator, model_validator

from gate.extras import install_command
from gate.keys import read_key
from gate.messages.fields import Input, Name
from gate.messages.problems import Problem, problems_of
from gate.policy.document import Document, Unparsable, read_document
from gate.server.errors import ConsoleError
from gate.server.openid.accounts import ID, Account, NotAdmitted
from gate.server.openid.settings import OpenIdSettings

if TYPE_CHECKING:
    from gate.server.openid.provider import Provider

OPENID = "openid:"
"""Begins the name of somebody whom only the provider knows, and no name in the file."""
NO_ACCOUNT = "none"

_log = logging.getLogger(__name__)


class Role(StrEnum):
    AGENT = "agent"
    WORKER = "worker"
    EXECUTOR = "executor"
    REVIEWER = "reviewer"
    REPORTER = "reporter"
    OPERATOR = "operator"
    METRICS = "metrics"


REVIEWING = [Role.REVIEWER, Role.REPORTER]
SIGNING_IN = (Role.REVIEWER, Role.OPERATOR)
_OF_PEOPLE = {*REVIEWING, Role.OPERATOR}

Agents = frozenset[str] | None
"""None stands for all."""


class _Entry(Input):
    token: Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    key: str | None = None
    roles: list[Annotated[Role, Strict(False)]] = REVIEWING
    operator: Annotated[bool, Strict(False)] = False
    """As the first two releases wrote that role."""
    agents: list[Name] | None = None
    group: Name | None = None
    openid: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _reads_blank_roles_as_the_usual_ones(cls, fields: object) -> object:
        """As the first two releases did, which had no groups."""
        if not (isinstance(fields, dict) and fields.get("roles", []) is None):
            return fields
        if "group" in fields or "openid" in fields:
            raise ValueError("its roles are blank; fill them in, or write [] for none")
        return fields | {"roles": REVIEWING}

    @field_validator("openid")
    @classmethod
    def _is_an_account(cls, text: str) -> str:
        """One that fits nobody would shut nobody out, and leave its owner with two names."""
        if not ID.fullmatch(id := text.removeprefix(OPENID)):  # as the pages show it
            raise ValueError("is no account's id, which has only visible ASCII characters")
        return id

    @field_validator("agents", "group", "openid", mode="before")
    @classmethod
    def _is_not_blank(cls, value: object) -> object:
        """A list that has lost its last name must not come to mean every agent."""
        if value in (None, []):
            raise ValueError("is empty; fill it in, or leave the field out")
        if type(value) in (int, float):
            raise ValueError("is read as a number; put it in quotes")
        return value

    @model_validator(mode="after")
    def _fits_its_roles(self) -> Self:
        self.roles = self.roles + [Role.OPERATOR] * self.operator
        if Role.AGENT in self.roles and len(set(self.roles)) > 1:
            raise ValueError(
                "an agent can have no other role, or it could check, approve or label its own work"
            )
        if (self.agents or self.group or self.openid) and not _OF_PEOPLE.issuperset(self.roles):
            raise ValueError("agents, group and openid are for the roles reviewer, reporter and operator")
        if self.group and (self.token or self.key or self.openid):
            raise ValueError("a group has no token, key or openid; those belong to one person")
        return self


_ENTRIES = TypeAdapter(dict[Name, _Entry])


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    reach: Mapping[Role, Agents]
    """Each of their roles, with the agents that they have it for."""
    token_hash: str | None = None
    key: Ed25519PrivateKey | None = None
    account: str | None = None
    """Their id at the provider, where the file gives one."""

    @property
    def roles(self) -> KeysView[Role]:
        return self.reach.keys()

    @property
    def is_operator(self) -> bool:
        return Role.OPERATOR in self.reach

    @property
    def may_sign_in(self) -> bool:
        return not self.roles.isdisjoint(SIGNING_IN)

    @property
    def is_limited(self) -> bool:
        return any(it is not None for it in self.reach.values())

    def agents_as(self, *roles: Role) -> Agents:
        return _together(self.reach[it] for it in roles if it in self.reach)

    def has(self, role: Role | str, agent: str | None) -> bool:
        """For this agent; or, without one, for every agent."""
        agents = self.agents_as(Role(role))
        return agents is None or agent in agents


class _Listed(NamedTuple):
    people: dict[str, Person]
    by_hash: dict[str, Person]
    by_account: dict[str, Person]
    groups: dict[str, _Entry]
    """By the entry's name, since one group may have several."""


class People:
    """Raises `ConsoleError` for as long as the file is unusable: a broken edit lets nobody in."""

    def __init__(self, path: Path, *, may_be_empty: bool = False) -> None:
        self._path, self._may_be_empty = path, may_be_empty
        self._text, self._listed = b"", _parse(b"", path)
        self.provider = _provider()
        listed = self._current()
        if not (listed.people or listed.groups):
            advice = f"{path}: lists nobody; add someone with `gate serve add` or `gate console add`"
            if not may_be_empty:
                raise ConsoleError(advice)
            _log.warning("%s", advice)
        if listed.groups and not self.provider:
            _log.warning("%s: its groups let nobody in, as GATE_OIDC_ISSUER is not set", path)

    @property
    def changed_at(self) -> float:
        return self._path.stat().st_mtime

    @property
    def has_limits(self) -> bool:
        return any(it.is_limited for it in self.entries().values())

    def named(self, name: str) -> Person | None:
        return self._current().people.get(name)

    def with_token(self, token: str) -> Person | None:
        return self._current().by_hash.get(_hash(token.strip()))  # timing can tell only of the hash

    def with_account(self, account: Account) -> Person:
        """Only groups give rights, so that the provider can take them away. Raises NotAdmitted."""
        listed = self._current()
        own = listed.by_account.get(account.id)
        if own and not own.roles:
            raise NotAdmitted(f"the account {account.id} is shut out of the gate")
        if not (reach := _reach_of([it for it in listed.groups.values() if it.group in account.groups])):
            raise _without_a_role(account)
        if own is None:
            return Person(OPENID + account.id, reach)
        if (most := own.agents_as(*own.roles)) is not None:
            reach = {role: both for role, it in reach.items() if (both := most if it is None else it & most)}
        if not reach:
            raise NotAdmitted(f"the account {account.id} may not enter, as its groups are for other agents")
        return Person(own.name, reach, key=own.key)

    def mapped(self, groups: frozenset[str]) -> list[str]:
        return sorted({it.group for it in self._current().groups.values() if it.group and it.group in groups})

    def entries(self) -> dict[str, Person]:
        """The people, and each group's entry as if it were one."""
        listed = self._current()
        return listed.people | {name: Person(name, _reach_of([it])) for name, it in listed.groups.items()}

    def _current(self) -> _Listed:
        text = b"" if self._may_be_empty and not self._path.exists() else _read(self._path)
        if text != self._text:
            self._listed, self._text = _parse(text, self._path), text
        return self._listed


def add_person(
    path: Path,
    name: str,
    *,
    key: Path | None = None,
    roles: Sequence[Role] = REVIEWING,
    agents: Sequence[str] | None = None,
    openid: str | None = None,
) -> str:
    """Append an entry, and return its token, which is kept nowhere."""
    text = path.read_bytes() if path.exists() else b""
    if name in _entries_in(_document(text, path)):
        raise ConsoleError(f"{path}: lists {name!r} already; for a new token, delete that line first")
    token = secrets.token_urlsafe(32)
    fields = {"token": _hash(token), "key": key and str(key.resolve()), "roles": roles}
    given = {field: it for field, it in (fields | {"agents": agents, "openid": openid}).items() if it}
    line = json.dumps({name: given}, ensure_ascii=False)[1:-1] + "\n"
    addition = (b"" if text[-1:] in (b"", b"\n") else b"\n") + line.encode(errors="surrogatepass")
    _parse(text + addition, path)
    with open(path, "ab", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
        file.write(addition)
    return token


def unknown_agents(path: Path, known: Collection[str]) -> list[str]:
    """Describes each limit to an agent that is not known. Raises ConsoleError where a server would."""
    _parse(text := _read(path), path)
    document = _document(text, path)
    return [
        document.describe(Problem((name, "agents"), f"the policy has no agent {agent!r}"))
        for name, entry in _entries_in(document).items()
        for agent in entry.agents or ()
        if agent not in known
    ]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConsoleError(
            f"{path}: {error.strerror}; `gate serve add` or `gate console add` makes it"
        ) from None


def _without_a_role(account: Account) -> NotAdmitted:
    if account.groups:
        cause, details = "none of its groups has a role here", f"Its groups are {sorted(account.groups)}"
    else:
        cause = "the provider named no groups"
        details = (
            f"Check GATE_OIDC_GROUPS_CLAIM and GATE_OIDC_SCOPES; its claims are {sorted(account.claims)}"
        )
    return NotAdmitted(f"the account {account.id} may not enter, as {cause}", details)


def _provider() -> "Provider | None":
    if (settings := OpenIdSettings.load()) is None:
        return None
    try:
        from gate.server.openid.provider import Provider
    except ImportError:
        raise ConsoleError(f"GATE_OIDC_ISSUER is set, which needs: {install_command('sso')}") from None
    return Provider(settings)


def _hash(token: str) -> str:
    # Tokens are 256 random bits, so a slow hash would add nothing.
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _together(parts: Iterable[Iterable[str] | None]) -> Agents:
    agents: set[str] = set()
    for part in parts:
        if part is None:
            return None
        agents.update(part)
    return frozenset(agents)


def _reach_of(entries: Sequence[_Entry]) -> dict[Role, Agents]:
    roles = {role for it in entries for role in it.roles}
    return {role: _together(it.agents for it in entries if role in it.roles) for role in roles}


def _document(text: bytes, path: Path) -> Document:
    try:
        return read_document(text, str(path))
    except Unparsable as error:
        if str(error) == "is empty":
            return Document(str(path), {})
        raise ConsoleError(f"{path}:{error.line}: {error}" if error.line else f"{path}: {error}") from None


def _entries_in(document: Document) -> dict[str, _Entry]:
    if document.problems:
        raise ConsoleError(document.describe(document.problems[0]))
    try:
        return _ENTRIES.validate_python(document.value)
    except ValidationError as error:
        problem = problems_of(error, _Entry)[0]
        if not problem.path:
            problem = Problem((), "the file must map names to entries")
        elif problem.path[1:] == ("token",):
            problem = problem._replace(text="must be sha256: and a token's hash, as `gate serve add` writes")
        raise ConsoleError(document.describe(problem)) from None


def _parse(text: bytes, path: Path) -> _Listed:
    entries = _entries_in(document := _document(text, path))
    listed = _Listed({}, {}, {}, {name: it for name, it in entries.items() if it.group})
    has_reviewing_group = any(Role.REVIEWER in it.roles for it in listed.groups.values())

    def refuse(name: str, why: str) -> ConsoleError:
        return ConsoleError(document.describe(Problem((name,), why)))

    for name, entry in entries.items():
        if entry.group:
            continue
        if name.startswith(OPENID):
            raise refuse(name, f"a name that begins with {OPENID} could be mistaken for an account's")
        if has_reviewing_group and Role.REVIEWER in entry.roles and entry.openid is None:
            raise refuse(
                name,
                "could approve once under this name and again through a group. Add `openid:` with their "
                f"account's id at the provider, or `openid: {NO_ACCOUNT}` if they have no account",
            )
        try:
            key = read_key(path.parent / entry.key) if entry.key else None
        except OSError as error:
            raise ConsoleError(f"{error.filename}: {error.strerror}") from None
        account = None if entry.openid == NO_ACCOUNT else entry.openid
        person = listed.people[name] = Person(name, _reach_of([entry]), entry.token, key, account)
        marks = (listed.by_hash, "token", entry.token), (listed.by_account, "openid", account)
        for known, field, it in marks:
            if it and known.setdefault(it, person) is not person:
                raise refuse(name, f"has the same {field} as {known[it].name!r}")
    return listed
