"""Where a call really goes. Only the hook sees the disk, so it tells the gate, in arguments that it adds."""

import os
import re
from collections.abc import Iterable, Iterator

from gate.hook import Json
from gate.hook.paths import absolute, canonical, names_of
from gate.hook.searches import LIKELY_SECRET, Search

REACHES = "reaches"
"""The paths that a call reads or writes, the targets of their links, and the secrets that a search shows."""
CHANGES = "changes"
"""Those of them that it writes."""
COMMANDS = "commands"
"""The commands of a shell line, one by one, without its variables, loops and redirections."""

SHELL_TOOLS = ("Bash", "Monitor")
_PATH_ARGUMENTS = {
    **dict.fromkeys(("Read", "Edit", "MultiEdit", "Write"), "file_path"),
    **dict.fromkeys(("Grep", "Glob"), "path"),
    "NotebookEdit": "notebook_path",
}
_READERS = ("Read", "Grep", "Glob")
_NAMES_A_FILE = r"(?i)path|file|uri|url|source|src|attachment"
_MOST_NAMED = 20


def as_proposed(tool: str, arguments: Json, cwd: str) -> Json:
    if tool in SHELL_TOOLS and isinstance(arguments.get("command"), str):
        from gate.hook.shell_lines import ShellLine  # its parser doubles the cost of a call

        line = ShellLine(arguments["command"], cwd)
        added = {REACHES: _listed(line.reaches), CHANGES: _listed(line.changes), COMMANDS: line.commands}
        return arguments | added
    name = _PATH_ARGUMENTS.get(tool, "")
    if isinstance(given := arguments.get(name) or (cwd if name == "path" else None), str):
        return _of_file_tool(tool, arguments, name, absolute(given.strip(), cwd))
    named = (absolute(it.removeprefix("file://"), cwd) for it in _file_names(arguments) if "\0" not in it)
    secrets = [it for path in named for it in names_of(path) if re.search(LIKELY_SECRET, it)]
    secrets = [it for it in secrets if os.path.lexists(it)]
    return arguments | ({REACHES: _listed(secrets)} if secrets else {})


def as_run(released: Json, proposed: Json, given: Json) -> Json:
    """An edited call, without what the hook added."""
    added = [it for it in (REACHES, CHANGES, COMMANDS) if it in proposed and proposed[it] != given.get(it)]
    return {name: it for name, it in released.items() if name not in added}


def _listed(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(canonical, paths)))


def _of_file_tool(tool: str, arguments: Json, name: str, path: str) -> Json:
    reached = []
    if tool == "Glob":
        pattern = os.path.expanduser(str(arguments.get("pattern", "")))
        reached = _secrets_named(path, pattern)
        path = _start_of(path, pattern)
    names = names_of(path)
    real = os.path.realpath(path)
    if tool == "Grep":
        glob = str(arguments.get("glob") or "")
        reached = _secrets_named(real, glob) or _search_of(arguments, glob).shown_in(real)
    # Rules on the tool's own argument see a link's target too. A path with two readings stays as it is.
    is_resolved = real == os.path.realpath(names[0]) and (name == "path" or real != names[0])
    added = {name: real if is_resolved else path, REACHES: _listed([*names, *reached])}
    return arguments | added | ({} if tool in _READERS else {CHANGES: _listed(names)})


def _search_of(arguments: Json, glob: str) -> Search:
    search = Search()
    search.patterns = [str(arguments.get("pattern", ""))]
    search.ignores_case, search.is_multiline = bool(arguments.get("-i")), bool(arguments.get("multiline"))
    search.types = [str(arguments["type"])] if arguments.get("type") else []
    for part in glob.split() if "{" in glob else glob.replace(",", " ").split():
        search.add_glob(part)
    return search


def _start_of(folder: str, pattern: str) -> str:
    """A pattern can lead out of its folder by itself."""
    fixed = re.split(r"[*?\[{]", pattern)[0].rpartition("/")
    start = fixed[0] or fixed[1]
    return "/" if re.search(r"\.\.|[{,][/~]", pattern[len(start) :]) else os.path.join(folder, start)


def _secrets_named(folder: str, globs: str) -> list[str]:
    parts = [it for it in re.split(r"[\s,{}]+", globs) if it and it[0] != "!"]
    paths = (os.path.join(folder, it.replace("**/", "").rstrip("*").replace("*", "x")) for it in parts)
    return [os.path.normpath(it) for it in paths if re.search(LIKELY_SECRET, it)][:_MOST_NAMED]


def _file_names(value: object, key: str = "") -> Iterator[str]:
    """What another tool's arguments may mean as files."""
    if isinstance(value, dict):
        for name, it in value.items():
            yield from _file_names(it, name)
    elif isinstance(value, list):
        for it in value:
            yield from _file_names(it, key)
    elif isinstance(value, str) and len(value) < 4_096 and re.search(_NAMES_A_FILE, key):
        yield value
