"""Which of a session's tool results still prove something: those since the last call that may have edited."""

import re

from gate.hook import Json

_READ_ONLY_TOOLS = (
    *("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch", "Skill", "AskUserQuestion", "TodoWrite"),
    *("TaskCreate", "TaskGet", "TaskUpdate", "TaskList", "EnterPlanMode", "ExitPlanMode"),
    *("StructuredOutput", "ReportFindings", "ListAgents", "SendMessage", "TaskOutput", "TaskStop", "LSP"),
    *("Task", "Agent"),  # a subagent's own calls reach the hook
)
_LAUNCHER = (
    r"(?:\w+=\S* +)*(?:timeout \S+ +)?(?:(?:uv|poetry|pdm|hatch) run +|npx +|bundle exec +)?"
    r"(?:\S*/)?(?:python[\d.]* -m +)?"
)
_TESTS = (
    r"pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|node --test|[\w.-]*tests?\.sh"
    r"|(?:npm|pnpm|yarn|bun|deno|go|cargo|dotnet|mix|swift|make|just|mvnw?|gradlew?)"
    r"(?: -\S+)*(?: run)? (?:test[\w:-]*|verify)"
)
_CHECKS = (
    r"mypy|pyright|tsc|flake8|pylint|(?:ruff check|eslint)(?!.*--fix)|ruff format --check"
    r"|(?:npm|pnpm|yarn|go|cargo|make)(?: run)? (?:build|lint|vet|check|clippy|typecheck)(?!.*--fix)"
)
_VIEWERS = (
    r"cd|ls|cat|head|tail|wc|pwd|grep|rg|echo|printf|which|true|sleep|date|stat|file|du|tree|diff|cut|tr|nl|jq"
    r"|basename|dirname|realpath|mkdir|uniq(?: -\w+)*$|sort(?!.* -\w*o)|find(?!.* -(?:delete|exec|ok|f))"
    r"|sed -n '?[\d,$]+p'?(?!.* -)|gh (?:pr (?:create|view|list|checks|diff)|issue|run (?:list|view|watch))"
    r"|git(?: -C \S+| --no-pager)* (?:status|diff|log|show|add|commit|push|fetch|tag|branch|remote|blame|grep"
    r"|ls-files|rev-parse|describe|stash list|(?:checkout -b|switch -c) \S+$)"
)
_DEEDS = {
    # The command, the MCP tool, and the line that shows success where a pipe hides the exit code.
    "git commit": (r"git(?: -[Cc] \S+)* commit", r"git_commit|push_files", r"^\[.* [0-9a-f]{7,}\] "),
    "git push": (
        r"git(?: -[Cc] \S+)* push",
        r"git_push|push_files",
        r"^ [ *+] .* -> \S|^Everything up-to-date",
    ),
    "pull request": (r"gh pr create|glab mr create", r"create_(?:pull|merge)_request", r"^https://\S+/\d+$"),
}
_ONLY_TELLS = r" (?:-h|-V|--?(?:help|version|list\S*|co|collect-only|dry-run|no-run|fixtures|markers))(?: |$)"
_SKIPS = r"^(?:\S*/)?make\b.* -[a-z]*[nqt]\b|(?i:skip\.?tests?|test\.skip)| -x test\b"
_PRINTS_NO_COUNTS = r"(?:cd|source|\.) \S+|true|tail(?: -n)?(?: -?\d+)?"  # a summary comes last
_KINDS = {"test": _TESTS, "command": _CHECKS, "view": _VIEWERS}
_QUOTED = r"""'[^']*'|"\$\(cat <<(?s:.*?)\n\s*\)"|"[^"`]*\""""
_MOST_ITEMS = 20
_OWN_NOTES = r"/\.claude/(?:plans|projects/[^/]+/memory)/[^/]+\.md$"


def bearing(tool: str, arguments: Json, output: str, exit_code: int | None) -> Json:
    """Whether a call `edits`, its `evidence`, and its `deeds`. No exit code means that it runs on."""
    if tool != "Bash":
        deeds = {name: exit_code == 0 for name, it in _DEEDS.items() if re.search(f"__(?:{it[1]})$", tool)}
        is_note = re.search(_OWN_NOTES, str(arguments.get("file_path")))
        return {"edits": not (tool in _READ_ONLY_TOOLS or deeds or is_note), "deeds": deeds}
    from gate.authority.shell.syntax import read_line  # too slow to load for other tools

    command = str(arguments.get("command", ""))
    if (line := read_line(command)) is None or not line.is_whole:
        return {"edits": True}
    commands = [" ".join(re.sub(r"\s", "_", word.text) for word in it.words) for it in line.commands]
    kinds = [
        _kind(text) if all(re.fullmatch(r"\d|/dev/null", file.text) for file in it.files) else None
        for text, it in zip(commands, line.commands, strict=True)
    ]
    found: Json = {"edits": None in kinds}
    if exit_code is None:
        return found
    bare = re.sub(r"\d?>&\d|[\d&]?> ?/dev/null|\\\n", "", re.sub(_QUOTED, "''", command))
    # Only `&&` passes a failure on.
    is_chain = not re.search(r"[;&|\n`]|\$\(", re.sub(r"&&\s*", "", bare.strip()))
    found["deeds"] = {
        name: (is_chain and exit_code == 0) or bool(re.search(shown, output, re.MULTILINE))
        for name, (start, _, shown) in _DEEDS.items()
        if any(
            re.match(rf"(?:{start})(?: |$)(?!.*(?:--dry-run|--help))(?!(?<=push )-n)", it) for it in commands
        )
    }
    since_edit = kinds[len(kinds) - kinds[::-1].index(None) :] if None in kinds else kinds
    if kind := next((it for it in ("test", "command") if it in since_edit), None):
        others = [text for text, it in zip(commands, kinds, strict=True) if it in ("view", None)]
        is_its_own = all(re.fullmatch(_PRINTS_NO_COUNTS, it) for it in others)
        found["evidence"] = {
            "kind": kind,
            "source": command[:300] if kind == "test" else "a check",
            "text": output if is_its_own else None,
            "exit_code": exit_code if exit_code or is_chain else None,
        }
    return found


def standing(entries: list[Json]) -> list[Json]:
    """A run counts until the next edit. A commit or a push counts until an edit for a later prompt."""
    runs: list[Json] = []
    deeds: dict[str, bool] = {}
    earlier: set[str] = set()
    for entry in entries:
        if entry.get("is_prompt"):
            earlier = set(deeds)
        if entry.get("edits"):
            runs, deeds = [], {name: it for name, it in deeds.items() if name not in earlier}
        if "evidence" in entry:
            runs.append(entry["evidence"])
        done = entry.get("deeds") or {}
        deeds |= ({"git push": False} if done.get("git commit") else {}) | done
        earlier -= done.keys()
    shown = [{"kind": "document", "text": f"{name} succeeded"} for name, it in deeds.items() if it]
    return runs[-_MOST_ITEMS:] + shown


def _kind(command: str) -> str | None:
    """None for all that is not known to leave the code as it is."""
    if "--output" in command:
        return None
    kinds = (kind for kind, it in _KINDS.items() if re.match(rf"{_LAUNCHER}(?:{it})(?: |$)", command))
    kind = next(kinds, None)
    return "view" if kind and re.search(f"{_ONLY_TELLS}|{_SKIPS}", command) else kind
