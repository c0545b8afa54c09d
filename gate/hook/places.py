"""Where a file tool's call really goes. Only the hook sees the disk, so it tells the gate."""

import os
import re
from collections.abc import Iterator

from gate.hook import Json

REACHES = "reaches"
"""An argument that the hook adds: other names of the path, and likely secrets that a search would show."""

_PATH_ARGUMENTS = {
    **dict.fromkeys(("Read", "Edit", "MultiEdit", "Write"), "file_path"),
    **dict.fromkeys(("Grep", "Glob"), "path"),
    "NotebookEdit": "notebook_path",
}
_LIKELY_SECRET = r"(?i)/\.env(?:\.(?!(?:example|sample|template)$)[^/]*)?(?:/|$)|/\.ssh(?:/|$)|\.(?:key|pem)$"
_NOT_THE_USERS = (".git", "node_modules", "site-packages")
_SOURCE_TYPES = ("py", "js", "ts", "go", "rust", "java", "kotlin", "ruby", "c", "cpp", "md", "html", "css")
_READ_OTHERWISE_BY_RIPGREP = r"\[[^]]*(?:\[|&&|--|~~)|\\[<>]|\\b\{|[*+?}]\+|\{[^}]*\s"
_MOST_SECRETS = 20
_MOST_BYTES = 2**20


def as_proposed(tool: str, arguments: Json, cwd: str) -> Json:
    """The arguments, with the path made absolute and its links followed."""
    if not (name := _PATH_ARGUMENTS.get(tool)):
        return arguments
    is_search = name == "path"
    if not isinstance(given := arguments.get(name) or (cwd if is_search else None), str):
        return arguments
    path, reached = os.path.join(cwd, os.path.expanduser(given.strip())), []
    if tool == "Glob":
        pattern = os.path.expanduser(str(arguments.get("pattern", "")))
        reached = _secrets_named(path, pattern)
        path = _start_of(path, pattern)
    spelt, real = os.path.normpath(path), os.path.realpath(path)
    if os.path.realpath(spelt) != real:
        raise OSError(f"its path has .. after a link, so that it can be read in two ways: {given!a}")
    if tool == "Grep":
        reached = _secrets_named(real, str(arguments.get("glob") or "")) or _secrets_found(real, arguments)
    if spelt != real:
        reached.append(spelt)
    others = {key: it for key, it in arguments.items() if key != REACHES}
    return (
        others
        | {name: real if is_search or spelt != real else path}
        | ({REACHES: reached} if reached else {})
    )


def _start_of(folder: str, pattern: str) -> str:
    """A pattern can lead out of its folder by itself."""
    fixed = re.split(r"[*?\[{]", pattern)[0].rpartition("/")
    start = fixed[0] or fixed[1]
    return "/" if re.search(r"\.\.|[{,][/~]", pattern[len(start) :]) else os.path.join(folder, start)


def _secrets_named(folder: str, globs: str) -> list[str]:
    parts = [it for it in re.split(r"[\s,{}]+", globs) if it and it[0] != "!"]
    paths = (os.path.join(folder, it.replace("**/", "").rstrip("*").replace("*", "x")) for it in parts)
    return [os.path.normpath(it) for it in paths if re.search(_LIKELY_SECRET, it)][:_MOST_SECRETS]


def _secrets_found(folder: str, search: Json) -> list[str]:
    found = []
    for path in _files(folder):
        if re.search(_LIKELY_SECRET, path) and _is_searched(path, search) and _may_match(path, search):
            found.append(path)
            if len(found) == _MOST_SECRETS:
                break
    return found


def _files(top: str) -> Iterator[str]:
    """A search follows no link below its start."""
    for folder, folders, names in os.walk(top):
        folders[:] = [it for it in folders if it not in _NOT_THE_USERS]
        yield from (os.path.join(folder, it) for it in names)


def _is_searched(path: str, search: Json) -> bool:
    if glob := str(search.get("glob") or ""):
        endings = re.fullmatch(r"(?:[\w.*-]+/)*\*+\.(\w+|\{[\w,]+\})", glob)
        return not endings or path.rpartition(".")[2] in endings[1].strip("{}").split(",")
    is_no_source = path.rpartition(".")[2] in ("env", "local", "development", "production", "key", "pem")
    return not (is_no_source and search.get("type") in _SOURCE_TYPES)


def _may_match(path: str, search: Json) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    pattern = str(search.get("pattern", ""))
    flags = re.MULTILINE | (re.IGNORECASE if search.get("-i") else 0)
    try:
        with open(path, "rb") as file:
            text = file.read(_MOST_BYTES).decode("utf-8-sig")
            if file.read(1) or "\0" in text or re.search(_READ_OTHERWISE_BY_RIPGREP, pattern):
                return True
        if search.get("multiline"):
            return bool(re.search(pattern, text, flags | re.DOTALL))
        return any(map(re.compile(pattern, flags).search, text.split("\n")))
    except PermissionError:  # the search cannot read it either
        return False
    except (UnicodeDecodeError, re.error):
        return True
