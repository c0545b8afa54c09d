"""What is known of programs. One that is not known here may run any of its arguments, and its input."""

import re
from collections.abc import Sequence

from gate.authority.shell.words import UNKNOWN, Word


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SYSTEM_FOLDERS = _names("/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin")
SHELLS = _names("sh bash dash ash ksh zsh")
PREFIXES = _names("sudo doas env nohup time nice command exec builtin setsid busybox timeout")
INTERPRETER = re.compile(
    r"(?:i?python|pypy|node|nodejs|deno|bun|ruby|irb|perl|php|lua|luajit|Rscript|R|julia|tclsh|expect|"
    r"osascript|pwsh|powershell|fish|t?csh)[\d.]*"
)
PYTHON_OPTION = re.compile(r"-[uBEOIPsSqbv]+|-[WX].*")
"""Those that bring no code."""
WRITERS = _names("tee curl wget cp mv ln install sed")

_INERT = _names(
    ": true false echo cat tac nl head tail wc ls tree pwd cd pushd popd grep egrep fgrep cut tr uniq comm "
    "paste join column fold rev diff cmp file stat du df od xxd hexdump strings base64 md5sum sha1sum "
    "sha256sum basename dirname realpath readlink which type whoami id uname date sleep seq yes tee touch "
    "mkdir rmdir mktemp rm cp mv ln chmod chown ps kill jq exit return set export local unset"
)
# Inert but for these options. A long option may be cut short.
_RUNNING_OPTIONS = {
    "printf": re.compile(r"-v"),
    "test": re.compile(r"-v"),
    "sort": re.compile(r"--co"),
    "rg": re.compile(r"--pre|--hostname-bin"),
    "find": re.compile(r"-exec|-ok"),
}
AWKS = _names("awk gawk mawk nawk")
# Besides commands, files whose names the script can compute: it may as well be an interpreter's.
_AWK_BEYOND_ITS_INPUT = re.compile(r"system|\||@|^-[^Fv]|\\\n|getline(?! *\w* *(?:[;})>\n]|$))|ARGV|SYMTAB")

_GIT_GLOBAL_WITH_VALUE = _names("-C --git-dir --work-tree")
_GIT_GLOBAL = re.compile(r"--(?:no-pager|no-optional-locks|bare|git-dir=.*|work-tree=.*)|-P")
_GIT_INERT = _names(
    "add am apply blame branch cat-file check-ignore checkout cherry-pick clean commit describe diff "
    "format-patch init log ls-files ls-tree merge merge-base mv reflog reset restore rev-list rev-parse "
    "revert rm shortlog show stash status switch tag worktree --version"
)
GIT_COMMANDS = _GIT_INERT | _names("bisect clone config fetch grep pull push rebase remote submodule")
"""Built in, so that no alias can have one of these names."""

SYNONYMS = {
    "rm": {"-R": "-r", "--recursive": "-r", "--force": "-f", "--verbose": "-v"},
    "git push": {"-f": "--force", "-d": "--delete", "-u": "--set-upstream", "-q": "--quiet"},
}
DISTINCT_OPTIONS = {"rm": _names("-f -v -i"), "git push": _names("--set-upstream --quiet --tags")}
"""Known to stand for no other option of that command."""

_SED_ADDRESS = r"(?:\d+(?:~\d+)?|\$|[+~]\d+|/(?:[^/\\\n]|\\.)*/[IM]*)"
_SED_WITHOUT_RUNNING = re.compile(
    rf"[\s;]*(?:{_SED_ADDRESS}(?: *, *{_SED_ADDRESS})?)?[ !]*(?:"
    r"[sy]([^\w\s\\])(?:(?:(?!\1)[^\\\n]|\\.)*\1){2}[gpiImM\d]*(?= *(?:[;}\n]|\Z))"
    r"|[aic](?:[^\\\n]|\\.)*\\?|(?P<opens>[rRwW])[ \t]*(?P<file>[^\n]*)|#[^\n]*"
    r"|[:btT] *\w*|[qQl] *\d*|[{}=dDgGhHnNpPxz]|\Z)",
    re.DOTALL,
)
_SED_OPTION = re.compile(r"-[nErsuz]*(?:i\S*)?|--(?:quiet|silent|regexp-extended|in-place(?:=.*)?|version|)")


def program_of(word: Word) -> str | None:
    """The name under which it may be known. A file elsewhere can be anything, whatever it is called."""
    folder, _, name = word.text.rpartition("/")
    return name if word.is_exact and (word.text == name or folder in SYSTEM_FOLDERS) else None


def is_inert(program: str | None, arguments: Sequence[Word]) -> bool | None:
    """Whether it starts no other command. False if a program that mostly does not may do so here."""
    if program in _INERT:
        return True
    if program in _RUNNING_OPTIONS:
        places = arguments[:1] if program == "printf" else arguments
        return not any(it == UNKNOWN or _RUNNING_OPTIONS[program].match(it.text) for it in places)
    if program == "sed":
        return sed_commands(arguments) is not None
    if program in AWKS:
        return not any(it == UNKNOWN or _AWK_BEYOND_ITS_INPUT.search(it.text) for it in arguments)
    if program == "git":
        name = next(iter(from_git_command(arguments)), Word("--version"))
        if not name.is_exact or (name.text[:1] == "-" and name.text not in _GIT_INERT):
            return False
        return name.text in _GIT_INERT or None
    return None


def from_git_command(arguments: Sequence[Word]) -> Sequence[Word]:
    """Without the options before the subcommand that only say where git works."""
    at = 0
    while at < len(arguments) and arguments[at].is_exact:
        if _GIT_GLOBAL.fullmatch(arguments[at].text):
            at += 1
        elif arguments[at].text in _GIT_GLOBAL_WITH_VALUE and UNKNOWN not in arguments[at + 1 : at + 2]:
            at += 2
        else:
            break
    return arguments[at:]


def sed_commands(arguments: Sequence[Word]) -> list[re.Match[str]] | None:
    """None unless the whole script is known, and starts no other command."""
    scripts, operands, words = [], [], iter(arguments)
    for word in words:
        if re.fullmatch(r"-[nErsuz]*e|--expression", word.text):
            scripts.append(next(words, UNKNOWN))
        elif word == UNKNOWN or (word.text[:1] == "-" and not _SED_OPTION.fullmatch(word.text)):
            return None
        elif word.text and word.text[0] != "-":
            operands.append(word)
    scripts = scripts or operands[:1]
    script, at = "\n".join(it.text for it in scripts), 0
    commands = []
    while at < len(script):
        if not (command := _SED_WITHOUT_RUNNING.match(script, at)):
            return None
        commands.append(command)
        at = command.end()
    return commands if all(it.is_exact for it in scripts) else None
