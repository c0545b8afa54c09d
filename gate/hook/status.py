"""Whether Claude Code, started in a folder, would be behind the gate. It reads settings, and runs none."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from gate.hook.calling import HookCaller, Unanswered
from gate.hook.events import HANDLED_EVENTS
from gate.hook.installation import Entry, entries, projects_in, read_settings, user_settings
from gate.hook.options import Options

MANAGED_SETTINGS = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)
_SECONDS = 5.0


class HookStatus(NamedTuple):
    is_active: bool
    text: str


def status_in(folder: Path) -> HookStatus:
    trusted = [user_settings(), MANAGED_SETTINGS]
    own = [
        it
        for name in ("settings.json", "settings.local.json")
        if (it := folder / ".claude" / name) not in trusted
    ]
    files = {path: read_settings(path) for path in (trusted[0], *own, trusted[1])}  # the last one wins
    found = [(path, it) for path in files for it in entries(files[path]) if it.options.covers(str(folder))]
    if not (gates := [(path, it) for path, it in found if it.event == "PreToolUse"]):
        if projects := projects_in(files[trusted[0]]):
            return HookStatus(
                False,
                f"the hook is installed for {', '.join(projects)}, and not for {folder}. "
                "Name the folder that you mean, or run `gate hook install` for this one",
            )
        return HookStatus(
            False, "no settings that Claude Code reads here have the hook. Run `gate hook install`"
        )
    path, entry = gates[-1]
    switches = [
        it for it in files if "disableAllHooks" in files[it] and (path != MANAGED_SETTINGS or it == path)
    ]
    if switches and files[switches[-1]]["disableAllHooks"]:
        return HookStatus(False, f"{switches[-1]} sets disableAllHooks")
    if path != MANAGED_SETTINGS and files[MANAGED_SETTINGS].get("allowManagedHooksOnly"):
        return HookStatus(False, f"{MANAGED_SETTINGS} sets allowManagedHooksOnly")
    if len(gates) > 1:
        return HookStatus(False, f"the hook would run twice, from {gates[0][0]} and {path}. Remove one")
    if lacking := [
        name for name in HANDLED_EVENTS if not any(it.event == name and it.holds for _, it in found)
    ]:
        return HookStatus(False, f"in {path} it misses {', '.join(lacking)}. Run `gate hook install` again")
    # A project's settings may be a stranger's, and must not choose where a token is sent.
    if path not in trusted and (entry.options.token_file or entry.options.url != Options([]).url):
        return HookStatus(
            False, f"{path} names a gate or a token of its own. Run `gate hook install` in its place"
        )
    return _of_gate(entry, path, " It does not hold in subfolders." * (path not in trusted))


def _of_gate(entry: Entry, path: Path, caveat: str) -> HookStatus:
    options = entry.options
    if not shutil.which(entry.program):
        return HookStatus(
            False, f"{entry.program} is gone, so every call is denied. Run `gate hook install` again"
        )
    try:
        caller = HookCaller(options.url, options.token, _SECONDS).identity()
    except Unanswered as error:
        return HookStatus(False, f"it is installed, but every call is denied: {error}")
    if "agent" not in caller["roles"]:
        return HookStatus(False, f"the token is {caller['name']}'s, who lacks the role agent")
    reviews = "go to the console" if options.reviews_in_console else "are asked in the terminal"
    mode = "The gate alone approves" if options.is_unattended else "Claude Code's own permissions apply"
    return HookStatus(
        True,
        f"{path} sends calls to {options.url} as {caller['name']}.{caveat} {mode}, and reviews {reviews}",
    )
