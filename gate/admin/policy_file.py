"""Adds grants to the text of a policy, and leaves the rest as its author wrote it, comments included."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from gate.messages.encoding import text_of
from gate.messages.jsontext import encode, read_trusted
from gate.policy.load import Edition, PolicyError, parse_policy, policy_from

Fields = dict[str, Any]


def as_yaml(grant: Fields) -> list[str]:
    """Every value is JSON, which YAML reads too, so no text can become syntax."""
    lines = []
    for name, value in grant.items():
        if name == "when":
            lines += ["when:", *(f"  - {_json(it)}" for it in value)]
        else:
            lines.append(f"{name}: {_json(value)}")
    return [f"- {lines[0]}", *(f"  {it}" for it in lines[1:])]


@contextmanager
def amending(file: Path, grants: list[Fields], revision: int) -> Iterator[Edition]:
    """Gives the amended policy. It replaces the file only if the block ends well."""
    text = _amended(text_of(file.read_bytes()), grants, revision, str(file)).encode()
    file = file.resolve()
    with TemporaryDirectory(dir=file.parent) as folder:
        (draft := Path(folder, file.name)).write_bytes(text)
        shutil.copymode(file, draft)
        yield parse_policy(text, str(file))
        draft.replace(file)


def _amended(text: str, grants: list[Fields], revision: int, name: str) -> str:
    """The grants come first. The result is read back, and must mean exactly that."""
    fields = read_trusted(parse_policy(text.encode(), name).source)
    wanted = policy_from(fields | {"revision": revision, "grants": [*grants, *fields.get("grants", [])]})
    try:
        text = _with_revision(_with_grants(text, grants), revision)
        if parse_policy(text.encode(), name).digest == wanted.digest:
            return text
    except (yaml.YAMLError, PolicyError):
        pass
    raise PolicyError(f"{name}: cannot add to the file as it is laid out; paste the grant in, and apply it")


def _with_grants(text: str, grants: list[Fields]) -> str:
    root, listed = _find(text, "grants")
    lines, flat = [line for it in grants for line in as_yaml(it)], ", ".join(map(_json, grants))
    if listed is None:
        if root.flow_style:
            return _insert(text, root.start_mark.index + 1, f'"grants": [{flat}], ')
        return _append(text, ["grants:", *(f"  {it}" for it in lines)])
    start = listed.start_mark
    if listed.flow_style:
        return _insert(text, start.index + 1, flat + ", " * bool(listed.value))
    return _insert(text, start.index, "".join(it + _line_end(text) + " " * start.column for it in lines))


def _with_revision(text: str, revision: int) -> str:
    root, stated = _find(text, "revision")
    if stated is not None:
        return f"{text[: stated.start_mark.index]}{revision}{text[stated.end_mark.index :]}"
    if root.flow_style:
        return _insert(text, root.start_mark.index + 1, f'"revision": {revision}, ')
    return _insert(text, root.start_mark.index, f"revision: {revision}{_line_end(text)}")


def _find(text: str, key: str) -> tuple[Any, Any]:
    root: Any = yaml.compose(text, yaml.SafeLoader)
    return root, next((value for name, value in root.value if name.value == key), None)


def _insert(text: str, at: int, more: str) -> str:
    return text[:at] + more + text[at:]


def _append(text: str, lines: list[str]) -> str:
    return _line_end(text).join([text.rstrip("\r\n"), *lines, ""])


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _json(value: Any) -> str:
    """What cannot be seen is spelt out, for the person who accepts it."""
    text = encode(value).decode()
    return "".join(
        it if it.isprintable() else f"\\u{ord(it):04x}" if ord(it) <= 0xFFFF else f"\\U{ord(it):08x}"
        for it in text
    )
