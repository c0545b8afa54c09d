"""Whether a line surely runs a command that the patterns name, surely does not, or may."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from gate.authority.shell import programs
from gate.authority.shell.reach import Reach, reach_of
from gate.authority.shell.syntax import Command
from gate.authority.shell.words import UNKNOWN, Word

_HOMES = ("/root", "/home/*", "/users/*")
_MOST_FOLDERS = 32
_TOKEN = re.compile(r"[\w./~+-]+")
_EDITION = re.compile(r"[\d.]*(?:\.(?:exe|cmd|bat|sh|py|js))?$")


def runs_any(patterns: Sequence[str], text: str) -> bool | None:
    reach, denied = reach_of(text), [_denied(it) for it in patterns if it.strip()]
    if any(it.is_run_by(command.words) for it in denied for command in reach.sure):
        return True
    if not reach.is_whole:
        return None
    folders = _folders(reach.folders)
    if any(it.may_be_run_by(command, folders) for it in denied for command in reach.sure + reach.possible):
        return None
    if reach.has_unknown_program:
        mentioned = _mentioned(reach)
        if any(it.may_be_among(mentioned, folders) for it in denied):
            return None
    return False


class _Denied:
    """One pattern, as a program with options in any order and with operands."""

    def __init__(self, pattern: str) -> None:
        self._parts = pattern.split()
        self._program, *rest = self._parts
        self._name = self._program.rpartition("/")[2].casefold()
        self._is_open = pattern.rstrip().endswith("*")
        self._operands = [it for it in rest if not _is_option(it)]
        self._needed = [it for it in self._operands if it != "*"]
        command = " ".join([self._name, *self._needed[:1]]) if self._name == "git" else self._name
        self._synonyms = programs.SYNONYMS.get(command, {})
        self._distinct = programs.DISTINCT_OPTIONS.get(command, frozenset())
        self._options = self._options_of(map(Word, rest))

    def is_run_by(self, words: Sequence[Word]) -> bool:
        if _fits(self._parts, words, is_open=self._is_open):
            return True
        program, arguments = programs.program_of(words[0]), words[1:]
        if not _is(self._program, Word(program) if program and "/" not in self._program else words[0]):
            return False
        if program == "git":
            arguments = programs.from_git_command(arguments)
        if not self._options <= self._options_of(arguments):
            return False
        operands = [it for it in arguments if not _is_option(it.text)]
        if self._needed and all(map(_is_path, self._needed)) and self._is_open:
            return all(any(_is(part, it) for it in operands) for part in self._needed)
        # After an option, a word may be that option's value and no subcommand.
        if self._needed and not _is_path(self._needed[0]) and arguments and _is_option(arguments[0].text):
            return False
        is_exact = self._is_open or self._options == self._options_of(arguments)
        return is_exact and _fits(self._operands, operands, is_open=self._is_open)

    def may_be_run_by(self, command: Command, folders: list[Word]) -> bool:
        first, *arguments = command.words
        if first.name.casefold().startswith(f"{self._name}-") and self._needed:  # as in git-push
            arguments.insert(0, Word(first.name[len(self._name) + 1 :]))
        elif not self._may_be_program(first, folders):
            return False
        if self._name == "git" and self._needed and (rest := programs.from_git_command(arguments)):
            if rest[0].text not in programs.GIT_COMMANDS:
                return rest[0].text != "--version"
            if self._operands[0] != "*" and not rest[0].may_be(self._needed[0].casefold()):
                return False
        operands = [it for it in arguments if not _is_option(it.text)]
        # What is left out may be the default, as the branch is in `git push origin`.
        is_cut_short = operands and _fits(self._needed[: len(operands)], operands, is_open=False)
        words = [*arguments, *command.files, *_pieces(it.text for it in arguments if it.is_exact)]
        return self._may_have_options(arguments) and bool(
            is_cut_short or self._may_have_operands(words, folders)
        )

    def may_be_among(self, words: list[Word], folders: list[Word]) -> bool:
        return (
            any(self._may_be_program(it, folders) for it in words)
            and self._may_have_options(words)
            and self._may_have_operands(words, folders)
        )

    def _may_be_program(self, word: Word, folders: list[Word]) -> bool:
        if "/" in self._program and not self._name.strip("*"):
            return ("/" in word.text or bool(folders)) and _may_be_path(self._program, word, folders)
        name = word.name.casefold().removeprefix("=")
        if Word(name, word.is_exact).may_be(self._name):
            return True
        stem = _EDITION.sub("", self._name, 1)
        return bool(stem) and word.is_exact and stem == _EDITION.sub("", name[:300], 1)

    def _may_have_options(self, words: Sequence[Word]) -> bool:
        """Any option may be another spelling of the denied one, unless it is known not to be."""
        if not self._options or any(it == UNKNOWN or it.text[:1] == "+" for it in words):
            return True
        if any(not it.is_exact and it.text[0] in "*-" for it in words):
            return True
        # A `--` may end only a wrapper's options, as in `kubectl exec pod -- rm -rf /data`.
        given = self._options_of(it for it in words if it.text != "--")
        return self._options <= given or not given <= self._distinct

    def _may_have_operands(self, words: list[Word], folders: list[Word]) -> bool:
        return all(any(_may_be_operand(part, it, folders) for it in words) for part in self._needed)

    def _options_of(self, words: Iterable[Word]) -> set[str]:
        found: list[str] = []
        for text, is_exact in words:
            if text == "--":
                break
            if is_exact and _is_option(text):
                found += [f"-{it}" for it in text[1:]] if re.fullmatch(r"-[A-Za-z]{1,4}", text) else [text]
        return {self._synonyms.get(it, it) for it in found}


_denied = lru_cache(1_024)(_Denied)


def _is_option(text: str) -> bool:
    return text[:1] == "-" and text != "-"


def _is_path(part: str) -> bool:
    return part[0] in "/~." or "/" in part


def _normal(path: str) -> str:
    return posixpath.normpath(re.sub("/+", "/", path))


def _is(part: str, word: Word) -> bool:
    """Whether the word, or all that it expands to, matches."""
    if word == UNKNOWN:
        return False
    if not _is_path(part) or "://" in part:
        return Word(word.text).may_be(part)
    return Word(_normal(word.text)).may_be(_normal(part))


def _fits(parts: list[str], words: Sequence[Word], *, is_open: bool) -> bool:
    reached = {0}
    for part in parts:
        if part == "*":
            reached = set(range(min(reached), len(words) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(words) and _is(part, words[at])}
        if not reached:
            return False
    return is_open or len(words) in reached


def _may_be_operand(part: str, word: Word, folders: list[Word]) -> bool:
    part, word = part.casefold(), Word(word.text.casefold(), word.is_exact)
    if word.may_be(part):
        return True
    if _is_option(word.text) or not word.text:
        return False
    if not _is_path(part) and len(word.text) > 1 and part.startswith(word.text):  # many programs take `pub`
        return True
    return _may_be_path(part, word, folders, or_above=_is_path(part))


def _may_be_path(part: str, word: Word, folders: list[Word], *, or_above: bool = False) -> bool:
    """Whether the word may name it, something in it, or with `or_above` a folder that holds it."""
    for place in _places(word, folders):
        for wanted in map(_normal, _at_home(part.casefold())):
            steps = wanted.split("/")
            targets = [wanted, f"{wanted}/*" if wanted != "/" else "/"]
            if or_above:
                targets += ["/".join(steps[:at]) or "/" for at in range(1, len(steps))]
            if not wanted.startswith("/"):
                targets += [f"*/{it}" for it in targets[:2]]
            # The line's own folder is not known, and may be the root or any above the target.
            path = re.sub(r"^(?:\.\.?(?:/|$))+", "", place.text)
            starts = ["/".join(steps[:at]) + "/" for at in range(1, len(steps)) if "*" not in steps[at - 1]]
            readings = (
                [path] if path[:1] == "/" else [path, *(it + path for it in starts if it + "*" != wanted)]
            )
            if or_above and not path:
                return True
            if any(Word(it, place.is_exact).may_be(target) for it in readings for target in targets):
                return True
    return False


def _places(word: Word, folders: list[Word]) -> Iterator[Word]:
    for folder in [Word(""), *([] if word.text[:1] in "/~" else folders)]:
        if folder == UNKNOWN:
            yield UNKNOWN
        for path in _at_home(posixpath.join(folder.text, word.text).casefold()):
            path = _normal(path)
            yield Word(path, "*" not in path or (word.is_exact and folder.is_exact and "~" not in word.text))


def _at_home(path: str) -> list[str]:
    return [home + path[1:] for home in _HOMES] if path[:1] == "~" else [path]


def _folders(changes: list[Word]) -> list[Word]:
    """Wherever the line may be, as any `cd` may fail or be in a subshell."""
    folders: list[Word] = []
    for change in changes:
        reached = (
            Word(posixpath.join(it.text, change.text), it.is_exact and change.is_exact) for it in folders
        )
        folders = list(dict.fromkeys([*folders, change, *reached]))
        if change == UNKNOWN or len(folders) > _MOST_FOLDERS:
            return [UNKNOWN]
    return folders


def _mentioned(reach: Reach) -> list[Word]:
    return list(dict.fromkeys([*reach.handed, *_pieces([*reach.texts, *(it.text for it in reach.handed)])]))


def _pieces(texts: Iterable[str]) -> list[Word]:
    """The words in these texts, whatever quotes or punctuation a program would take off them."""
    found: list[str] = []
    for text in texts:
        for form in {text, re.sub(r"""['"\\]""", "", text), re.sub(r"\\[nt]", " ", text)}:
            found += _TOKEN.findall(form)
    found += [it[2:] for it in found if re.match(r"-\w.", it)] + [it[1:] for it in found if it[0] == "+"]
    return [Word(it) for it in dict.fromkeys(found) if it != "--"]
