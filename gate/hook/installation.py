"""The hook's entries in Claude Code's settings. All else in a settings file stays as it is."""

import hashlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from gate.hook import Json
from gate.hook.events import HANDLED_EVENTS, TOOL_EVENTS
from gate.hook.options import Options
from gate.messages.problems import ExplainedError

_SPARE_SECONDS = 10
_REFUSAL = ["||", "exit", "2"]


class Entry(NamedTuple):
    event: str
    program: str
    options: Options
    holds: bool
    """Whether it sees every tool, and the client waits for its answer."""


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def user_settings() -> Path:
    """The only file of a user's that the client reads in whatever folder it starts."""
    return claude_folder() / "settings.json"


def hooks_for(arguments: list[str]) -> Json:
    # Isolated, so that no file in the agent's project can stand in for a module.
    line = shlex.join([sys.executable, "-I", "-m", "gate", "hook", *arguments])
    seconds, hooks = int(Options(arguments).seconds) + _SPARE_SECONDS, {}
    for event in HANDLED_EVENTS:
        # Any other failure, such as a missing program, would let the tool run.
        text = " ".join([line, *_REFUSAL]) if event == "PreToolUse" else line
        group = {"hooks": [{"type": "command", "command": text, "timeout": seconds}]}
        hooks[event] = [{"matcher": "*", **group} if event in TOOL_EVENTS else group]
    return hooks


def install(arguments: list[str], token: str) -> bool:
    """Whether the settings changed. The token goes into a file, as the agent can print its environment."""
    path, project = user_settings(), Options(arguments).project
    settings = _without(before := read_settings(path), project)
    for other in (it.options for it in entries(settings)):
        if other.covers(project or "/") or Options(arguments).covers(other.project or "/"):
            words = shlex.join(["gate", "hook", "uninstall", *filter(None, [other.project])])
            where = other.project or "every folder"
            raise ExplainedError(
                f"the hook holds in {where} already, and would run twice; first run: {words}"
            )
    token_file = _token_file(project)
    for event, groups in hooks_for([*arguments, "--token-file", str(token_file)]).items():
        settings.setdefault("hooks", {}).setdefault(event, []).extend(groups)
    token_file.parent.mkdir(0o700, parents=True, exist_ok=True)
    _replace(token_file, f"{token}\n".encode())
    return _save(path, before, settings)


def uninstall(project: str | None) -> bool:
    before = read_settings(path := user_settings())
    has_changed = _save(path, before, _without(before, project))
    _token_file(project).unlink(missing_ok=True)
    return has_changed


def projects_in(settings: Json) -> list[str]:
    return sorted({it.options.project for it in entries(settings) if it.options.project})


def read_settings(path: Path) -> Json:
    """It refuses a file that it could not write back whole."""
    try:
        text = path.read_text("utf-8-sig").strip() or "{}"
        settings = json.loads(text, object_pairs_hook=_object)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeDecodeError:
        raise ExplainedError(f"{path} is not UTF-8; save it as that") from None
    except ValueError as error:
        raise ExplainedError(f"{path} is not plain JSON: {error}") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(
        isinstance(groups, list)
        and all(isinstance(it, dict) and isinstance(it.get("hooks"), list) for it in groups)
        for groups in hooks.values()
    ):
        raise ExplainedError(f"{path} must be an object, whose `hooks` has a list of groups for each event")
    return dict(settings)


def entries(settings: Json) -> Iterator[Entry]:
    for event, groups in settings.get("hooks", {}).items():
        for group in groups:
            for hook in group["hooks"]:
                if found := _parsed(hook):
                    is_narrowed = group.get("matcher") not in (None, "", "*") or "if" in hook
                    seconds = it if isinstance(it := hook.get("timeout", 60), int | float) else 0
                    is_awaited = not hook.get("async") and seconds > found[1].seconds
                    yield Entry(event, *found, is_awaited and not is_narrowed)


def _parsed(hook: Any) -> tuple[str, Options] | None:
    """The program and the options, if the hook is ours."""
    try:
        program, *words = shlex.split(hook["command"])
        start = words.index("hook")
        if [Path(program).name, *words][start] != "gate" or words[:start] not in (
            [],
            ["-m", "gate"],
            ["-I", "-m", "gate"],
        ):
            return None
        return program, Options(words[start + 1 : -3 if words[-3:] == _REFUSAL else None])
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def _without(settings: Json, project: str | None) -> Json:
    def is_ours(hook: Any) -> bool:
        return (found := _parsed(hook)) is not None and found[1].project == project

    hooks = {}
    for event, groups in settings.get("hooks", {}).items():
        rest = [(it, [hook for hook in it["hooks"] if not is_ours(hook)]) for it in groups]
        if (
            kept := [it | {"hooks": others} for it, others in rest if others or not it["hooks"]]
        ) or not groups:
            hooks[event] = kept
    is_emptied = not hooks and settings.get("hooks") != {}
    return {
        name: it for name, it in (settings | {"hooks": hooks}).items() if name != "hooks" or not is_emptied
    }


def _object(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the key {max(names, key=names.count)!r} is there twice")
    return found


def _token_file(project: str | None) -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "metagate" / "tokens"
    return folder / hashlib.sha256(os.fsencode(f"{claude_folder()}\0{project}")).hexdigest()[:16]


def _save(path: Path, before: Json, settings: Json) -> bool:
    if settings == before:
        return False
    target = path.resolve()  # it may be a link into a repository of dotfiles
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        _replace(path.with_name(f"{path.name}.before-gate"), target.read_bytes())
    _replace(
        target, f"{json.dumps(settings, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace")
    )
    return True


def _replace(path: Path, content: bytes) -> None:
    """Whole or not at all, as a running client reads its settings again. A new file is private."""
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, file.name)
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)
