"""The files that a shell line names, found on the disk. It cannot know what a program opens by itself."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from copy import copy
from glob import iglob
from itertools import islice, pairwise

from gate.authority.shell import programs
from gate.authority.shell.reach import reach_of
from gate.authority.shell.syntax import Command, read_line
from gate.authority.shell.words import UNKNOWN, Word
from gate.hook.paths import absolute, names_of
from gate.hook.scripts import files_of_script
from gate.hook.searches import LIKELY_SECRET, Search

_USE_ONLY_NAMES = frozenset(
    "echo printf ls tree stat du find test [ basename dirname realpath readlink which type".split()  # noqa: SIM905
)
_GIT_USES_ONLY_NAMES = ("status", "check-ignore", "ls-files", "commit", "tag", "branch")
_CHANGE_ALL = ("rm", "rmdir", "mv", "tee", "touch", "truncate", "chmod", "chown", "mkdir")
_CHANGE_THE_LAST = ("cp", "ln", "install")
_COPY_FOLDERS = ("cp", "rsync", "scp", "zip", "tar")
_RECURSIVE = re.compile(r"-\w*[rRa]|--(?:rec|ar)")
_TAKES_NAMES_FROM_A_FILE = re.compile(r"--?(?:files0|fromfile|pathspec-f)")
"""Its error messages then show that file's lines."""
_BEYOND_THE_INDEX = frozenset(("--no-index", "--untracked"))
_GREPS = ("grep", "egrep", "fgrep", "rg")
_LONG_WITH_VALUE = re.compile(
    r"--(?:regexp|file|include|exclude(?:-dir)?|i?glob|type(?:-not)?|max-(?:count|depth)|(?:after-|before-)?context)"
)
_KNOWN_OPTION = re.compile(
    r"-[rRnHhlLcoqsaIwxEFPiSmABCbuN.0-9efgtT]|--(?:recursive|line-number|colou?r|no-heading|files-with-matches"
    r"|count|only-matching|word-regexp|ignore-case|smart-case|extended-regexp|fixed-strings|hidden|no-ignore"
    rf"|binary-files|follow)|{_LONG_WITH_VALUE.pattern}"
)
_SHOW_FILES = ("cat", "tac", "head", "tail", "nl", "sed", "awk", "cut", "sort", "od", "strings", "base64")
_AFTER_AN_EXPANSION = re.compile(r'(?:\$\w+|[})`])"?(/[\w./-]+)')
_ANYWHERE = "/"
_MOST_MATCHES = 10_000
_MOST_FOLDERS = 32
_MOST_PLAIN_PATHS = 200
_MOST_COMMAND_CHARACTERS = 300


class ShellLine:
    def __init__(self, text: str, cwd: str) -> None:
        reach, line = reach_of(text), read_line(text)
        commands = reach.sure + reach.possible
        self.commands = [spelt(it.words) for it in line.commands] if line else [text]
        self.changes: list[str] = []
        self._folders = [os.path.realpath(cwd)]
        self._endings = [os.path.normpath(it) for it in _AFTER_AN_EXPANSION.findall(text)]
        """Of paths such as `$HOME/.netrc`, whose start is not known before the line runs."""
        for word in (*reach.folders, *_git_folders(commands)):  # any `cd` may fail, or be in a subshell
            entered = (
                (absolute(word.text, it) for it in self._folders) if word.is_exact else self._existing(word)
            )
            self._folders = [*self._folders, *entered][:_MOST_FOLDERS]
        self._is_lost = UNKNOWN in reach.folders or len(self._folders) == _MOST_FOLDERS
        self._reached = self._folders + [_ANYWHERE] * self._is_lost
        self._finds = [it.words for it in commands if it.words[0].name == "find"]
        self._openers = [
            it for it in commands if not _uses_only_names(it) and it.words[0].name not in ("git", "mkdir")
        ]
        for command in commands:
            self._follow(command)
        reads_inline = re.search(r"(?:\$\(|`)\s*<", text)  # `$(<file)` has no command
        if line is None or reads_inline or any(map(_reads_the_unknown, commands)):
            self._mentions([text, re.sub(r"\{[^{}]*\}", "*", text)])
        if line is None or any(UNKNOWN in it.words and not _uses_only_names(it) for it in commands):
            self._reached += [_ANYWHERE, *_secrets_among(self._endings)]

    @property
    def reaches(self) -> list[str]:
        """Beyond a bound, files stand as their folder, unless they are likely secrets."""
        paths = list(dict.fromkeys(name for it in self._reached + self.changes for name in names_of(it)))
        rest = paths[_MOST_PLAIN_PATHS:]
        secrets = [it for it in rest if re.search(LIKELY_SECRET, it)][:_MOST_PLAIN_PATHS]
        return paths[:_MOST_PLAIN_PATHS] + secrets + ([os.path.commonpath(rest)] if rest else [])

    def _follow(self, command: Command) -> None:
        program, arguments = command.words[0].name, command.words[1:]
        operands = [it for it in arguments if it.text[:1] != "-"]
        self._change([it for it in command.files if not _is_stream(it)])
        if program in _CHANGE_ALL:
            self._change(operands[program in ("chmod", "chown") :])
        elif program in _CHANGE_THE_LAST:
            self._change(operands[-1:])
        elif program == "sed" and any(re.match(r"-\w*i|--in-place", it.text) for it in arguments):
            self.changes += [
                name for it in operands for path in self._existing(it) for name in names_of(path)
            ]
            self._change([it for it in operands[-1:] if it == UNKNOWN])
        elif program == "git" and not _BEYOND_THE_INDEX.isdisjoint(it.text for it in arguments):
            program, arguments = _as_plain_program(arguments)
        if program == "sed" or program in programs.AWKS:
            self._script(program, arguments)
        elif program in (*_COPY_FOLDERS, "mv", "ln"):
            self._carry(program, arguments)
        if program in _GREPS:
            self._grep(program, arguments)
        elif not _uses_only_names(command):
            paths = [path for it in arguments for piece in _pieces(it) for path in self._existing(piece)]
            self._reached += paths
            if self._is_lost and program in _SHOW_FILES:
                self._reached += _secrets_among([f"/{it.text}" for it in operands])
            if program == "diff":
                self._reached += [it for path in paths for it in Search().shown_in(path)]
            elif program in _SHOW_FILES and UNKNOWN in arguments and self._finds:
                self._search_found(Search())
        if programs.INTERPRETER.fullmatch(program):
            self._mentions([it.text for it in (*arguments, command.input) if it])

    def _script(self, program: str, arguments: Sequence[Word]) -> None:
        read, written = files_of_script(program, arguments)
        self._reached += [path for it in read for path in self._existing(it)]
        self._change([it for it in written if not _is_stream(it)])
        if not programs.is_inert(program, arguments):
            self._mentions([it.text for it in arguments])

    def _carry(self, program: str, arguments: Sequence[Word]) -> None:
        """A folder takes its secrets along, to a place where no rule may know them."""
        sources, target = _sources_and_target(program, arguments)
        search = Search()
        search.follows_links = any(re.match(r"-\w*L|--deref|--copy-l", it.text) for it in arguments)
        search.excluded = [it.text.partition("=")[2] for it in arguments if it.text.startswith("--exclude=")]
        paths = [path for it in sources for path in self._existing(it)]
        is_flat = program == "cp" and not any(it == UNKNOWN or _RECURSIVE.match(it.text) for it in arguments)
        secrets = [] if is_flat else [it for path in paths for it in search.shown_in(os.path.realpath(path))]
        # A folder may be renamed, if its secrets stay known by their names and the line does not open them.
        name = os.path.basename(target.text.rstrip("/"))
        users = [it for it in self._openers if any(name in word.text for word in it.words + it.files)]
        is_kept = program not in _COPY_FOLDERS and len(users) < 2
        self._reached += [
            it for it in secrets if not (is_kept and _secrets_among([f"/{os.path.basename(it)}"]))
        ]
        for folder in filter(os.path.isdir, self._existing(target)):
            self._change([Word(os.path.join(folder, os.path.basename(it.rstrip("/")))) for it in paths])

    def _existing(self, word: Word) -> Iterator[str]:
        if word == UNKNOWN or not word.text or "\0" in word.text:
            return
        for folder in list(self._folders):
            if not word.is_exact:
                found = iglob(os.path.expanduser(word.text), root_dir=folder)
                yield from (os.path.join(folder, it) for it in islice(found, _MOST_MATCHES))
            elif any(map(os.path.lexists, (path := absolute(word.text, folder), os.path.normpath(path)))):
                yield path

    def _change(self, words: Sequence[Word]) -> None:
        self.changes += self._endings if UNKNOWN in words else []
        for word in words:
            paths = (
                (absolute(word.text, it) for it in self._folders) if word.is_exact else self._existing(word)
            )
            for path in islice(paths, _MOST_PLAIN_PATHS):
                self.changes += names_of(path)
                if os.path.basename(os.path.normpath(path)) == ".claude":  # its settings go with it
                    self.changes.append(os.path.join(os.path.normpath(path), "settings.json"))

    def _mentions(self, texts: list[str]) -> None:
        """Code and variables cannot be followed, so any secret that they name counts."""
        for text in texts:
            for token in set(re.findall(r"[\w.~/*-]+", re.sub(r"\$\{?HOME\}?\"?", "~", text))):
                found = self._existing(Word(token, "*" not in token)) if "." in token else ()
                self._reached += [it for it in found if re.search(LIKELY_SECRET, os.path.realpath(it))]

    def _grep(self, program: str, arguments: Sequence[Word]) -> None:
        options, operands = _parsed(arguments, is_rg := program == "rg")
        names = {name for name, _ in options}
        files = [it for name, it in options if name in ("-f", "--file")]
        patterns = [it for name, it in options if name in ("-e", "--regexp")]
        if not (patterns or files):
            patterns, operands = operands[:1], operands[1:]
        search = Search()
        # Another option may have taken the next word as its value, and then that is no pattern.
        is_understood = all(map(_KNOWN_OPTION.fullmatch, names))
        if not files and all(it.is_exact for it in patterns) and is_understood:
            search.patterns = [
                _as_python(part, program, names) for it in patterns for part in it.text.split("\n")
            ]
        search.ignores_case = not names.isdisjoint(("-i", "-S", "--ignore-case", "--smart-case"))
        search.follows_links = any(re.match("-L|--follow" if is_rg else "-[RS]|--der", it) for it in names)
        search.skips_hidden = is_rg and names.isdisjoint(("-u", "-.", "--hidden", "--unrestricted"))
        for name, value in options:
            if name in ("-g", "--glob", "--iglob", "--include"):
                search.add_glob(value.text)
            elif name == "--exclude":
                search.excluded.append(value.text)
            elif name in ("-t", "--type"):
                search.types.append(value.text)
        paths = [path for it in operands + files for path in self._existing(it)]
        self._reached += paths
        if UNKNOWN in operands:
            self._search_found(search)
        if "--files" not in names and (
            is_rg or any(re.match("-[rRd]|--(?:rec|der|dir)", it) for it in names)
        ):
            for folder in paths if paths or (operands and is_understood) else self._folders:
                self._reached += search.shown_in(os.path.realpath(folder))

    def _search_found(self, search: Search) -> None:
        """Of files that are not known before the line runs: all that its `find` may list, or all here."""
        search = copy(search)
        search.skips_hidden, search.included = False, _names_found(self._finds)
        starts = [path for words in self._finds for it in words[1:2] for path in self._existing(it)]
        for folder in starts or self._folders:
            self._reached += search.shown_in(os.path.realpath(folder))


def spelt(words: Sequence[Word]) -> str:
    """One command as a plain line. A word that is not known before the line runs is `*`."""
    texts = (re.sub(r"[^ -~]|['\\]", "_", it.text[:_MOST_COMMAND_CHARACTERS]) for it in words)
    return shlex.join(texts)


def _secrets_among(paths: list[str]) -> list[str]:
    return [it for it in paths if re.search(LIKELY_SECRET, it)]


def _is_stream(file: Word) -> bool:
    return bool(re.fullmatch(r"\d|/dev/(?:null|std\w+)", file.text))


def _sources_and_target(program: str, arguments: Sequence[Word]) -> tuple[list[Word], Word]:
    operands = [it for it in arguments if it.text[:1] != "-"]
    if program in ("tar", "zip"):
        unpacks = program == "tar" and any(re.match(r"-?[a-z]*[xt][a-z]*$", it.text) for it in arguments[:1])
        return [] if unpacks else operands, UNKNOWN
    for word, following in pairwise([*arguments, UNKNOWN]) if program in ("cp", "mv", "ln") else ():
        if option := re.fullmatch(r"(?:-[a-zA-Z]*?t|--t[a-z-]*=?)(.*)", word.text):
            target = word._replace(text=option[1]) if option[1] else following
            return [it for it in operands if it is not target], target
    return operands[:-1], (operands or [UNKNOWN])[-1]


def _git_folders(commands: list[Command]) -> Iterator[Word]:
    for words in (it.words for it in commands if it.words[0].name == "git"):
        own = words[: len(words) - len(programs.from_git_command(words[1:]))]
        yield from (folder for option, folder in pairwise(own) if option.text == "-C")


def _as_plain_program(arguments: Sequence[Word]) -> tuple[str, tuple[Word, ...]]:
    """Beyond its index, `git grep` is `grep -r`, and `git diff` is `diff -r`."""
    name, *rest = programs.from_git_command(arguments) or [UNKNOWN]
    if name.text not in ("grep", "diff"):
        return "git", tuple(arguments)
    return name.text, (Word("-r"), *(it for it in rest if it.text not in _BEYOND_THE_INDEX))


def _uses_only_names(command: Command) -> bool:
    program, *arguments = command.words
    if any(_TAKES_NAMES_FROM_A_FILE.match(it.text) for it in arguments):
        return False
    if program.name == "git" and (rest := programs.from_git_command(arguments)):
        return rest[0].text in _GIT_USES_ONLY_NAMES and not any(re.match("-F|--file", it.text) for it in rest)
    return program.name in _USE_ONLY_NAMES


def _reads_the_unknown(command: Command) -> bool:
    """What `gh` does not know is the text of a pull request, and a search is followed by itself."""
    is_exempt = command.words[0].name == "gh" or _uses_only_names(command)
    words = command.words[:-1] if command.words[0].name in _GREPS else command.words
    return UNKNOWN in command.files or (UNKNOWN in words and not is_exempt)


def _pieces(word: Word) -> list[Word]:
    """A file may stand in `--file=a`, `-fa`, `@a` or `HEAD:a`."""
    parts = [word.text, *re.split("[=@:]", word.text)[1:], word.text[2:] * (word.text[:1] == "-")]
    is_left_out = re.match("--(?:exclude|ignore)|:[!^(]", word.text)
    return (
        []
        if is_left_out
        else [word._replace(text=it) for it in dict.fromkeys(parts) if it.strip("/") or it == word.text]
    )


def _parsed(arguments: Sequence[Word], is_rg: bool) -> tuple[list[tuple[str, Word]], list[Word]]:
    """The options with their values, and the operands."""
    with_value = "efmABCgtTMjrdE" if is_rg else "efmABCdD"
    operands: list[Word] = []
    options, words = [], iter(arguments)
    for word in words:
        if word.text == "--":
            operands += words
        elif word.text[:2] == "--":
            name, _, value = word.text.partition("=")
            takes_next = not value and (_LONG_WITH_VALUE.fullmatch(name) or (is_rg and name == "--color"))
            options.append((name, next(words, UNKNOWN) if takes_next else word._replace(text=value)))
        elif word.text[:1] == "-":
            for at, letter in enumerate(word.text[1:], 2):
                rest = word._replace(text=word.text[at:])
                options.append(
                    (f"-{letter}", next(words, UNKNOWN) if letter in with_value and not rest.text else rest)
                )
                if letter in with_value:
                    break
        else:
            operands.append(word)
    return options, operands


def _as_python(pattern: str, program: str, options: set[str]) -> str:
    if program == "fgrep" or not options.isdisjoint(("-F", "--fixed-strings")):
        return re.escape(pattern)
    if program != "grep" or not options.isdisjoint(("-E", "-P", "--extended-regexp")):
        return pattern
    # In a basic expression these are special only after a backslash.
    return re.sub(r"\\?[|(){}+?]|\\.", lambda it: _swapped(it[0]), pattern)


def _swapped(token: str) -> str:
    return f"\\{token}" if len(token) == 1 else token[1] if token[1] in "|(){}+?" else token


def _names_found(finds: list[tuple[Word, ...]]) -> list[str]:
    """The globs to which every `find` of the line keeps. None if one of them may list any file."""
    globs = []
    for texts in ([it.text for it in words] for words in finds):
        named = [glob for test, glob in pairwise(texts) if test in ("-name", "-iname")]
        is_negated = any(
            it in ("!", "-not") and test in ("-name", "-iname", "(") for it, test in pairwise(texts)
        )
        if is_negated or len(named) <= texts.count("-o") + texts.count("-or") or "-prune" in texts:
            return []
        globs += named
    return globs
