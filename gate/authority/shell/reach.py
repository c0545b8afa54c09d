"""Follows a line's commands into what they start: wrappers, nested shells, `xargs` and `find -exec`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from gate.authority.shell import programs
from gate.authority.shell.syntax import Command, read_line
from gate.authority.shell.words import UNKNOWN, Word

_MOST_COMMANDS = 500
_MOST_NESTING = 8
_LOOKS_LIKE_CODE = re.compile(r"[\s;&|()$`\\]")
_PLACE_VARIABLE = re.compile(r"\w*(?:PATH|DIR|HOME|ROOT)")
_SCRIPT = re.compile(r"(?!/dev/|/proc/|-)(?!.*(?:stdin|fd/\d+)$).+")
_XARGS_OPTION = re.compile(r"-[0rtx]+|-[nPLsd].+|--null|--no-run-if-empty")


class Reach:
    """All that a line runs or may run."""

    def __init__(self, text: str) -> None:
        self.sure: list[Command] = []
        self.possible: list[Command] = []
        self.handed: list[Word] = []
        """The arguments of programs that may run them."""
        self.texts: list[str] = []
        """All arguments and values, which such a program may find in a file or a variable."""
        self.folders: list[Word] = []
        self.has_unknown_program = False
        self.is_whole = True
        """False if it may also run something that cannot be told from the line."""
        self._scripts: list[Word] = []
        self._written: list[Word] = []
        self._nesting = 0
        self._read(Word(text), None, is_sure=True)
        self.is_whole &= not any(
            Word(file.name, file.is_exact).may_be(script.name)
            for file in self._written
            for script in self._scripts
        )

    def _read(self, code: Word, input: Word | None, *, is_sure: bool) -> None:
        if not code.is_exact or self._nesting >= _MOST_NESTING or not (line := read_line(code.text)):
            self.is_whole = False
            return
        self._nesting += 1
        self.is_whole &= line.is_whole
        self.texts += line.texts
        for name, value in line.exports:
            self._export(name, value)
        for command in line.commands:
            self._follow(command._replace(input=command.input or input), is_sure=is_sure)
        self._nesting -= 1

    def _export(self, name: str, value: Word) -> None:
        """A variable such as PAGER holds a command."""
        self.has_unknown_program = True
        if name == "CDPATH":
            self.folders.append(UNKNOWN)
        elif not _PLACE_VARIABLE.fullmatch(name):
            self._hand_over([value], None)

    def _follow(self, command: Command, *, is_sure: bool) -> None:
        if not command.words:
            return
        first, *arguments = command.words
        if not first.is_exact or len(self.sure) + len(self.possible) >= _MOST_COMMANDS:
            self.is_whole = False
            return
        (self.sure if is_sure else self.possible).append(command)
        self.texts += [it.text for it in (*arguments, *command.files)]
        program = programs.program_of(first)
        self._written += [*command.files, *(arguments if program in programs.WRITERS else ())]
        if program in ("cd", "pushd"):
            places = [it for it in arguments if it.text not in ("-L", "-P", "--")] or [Word("~")]
            self.folders.append(UNKNOWN if places[0].text == "-" else places[0])
        if is_inert := programs.is_inert(program, arguments):
            return
        if program in programs.PREFIXES and (rest := self._after_prefix(program, arguments)):
            self._follow(command._replace(words=rest), is_sure=is_sure)
        elif first.name in programs.SHELLS or program in ("source", "."):
            self._shell(command, is_sure=is_sure)
        elif program == "eval":
            code = Word(" ".join(it.text for it in arguments), all(it.is_exact for it in arguments))
            self._read(code, command.input, is_sure=is_sure)
        elif first.name == "xargs":
            self._xargs(arguments, is_sure=is_sure)
        elif program == "find":
            self._find(arguments, is_sure=is_sure)
        elif programs.INTERPRETER.fullmatch(first.name):
            self._interpreter(command)
        else:
            self.is_whole &= is_inert is None
            self._scripts += [first] if program is None else []
            self._hand_over(arguments, command.input)

    def _hand_over(self, arguments: Sequence[Word], input: Word | None) -> None:
        self.has_unknown_program = True
        self.handed += arguments
        self.is_whole &= UNKNOWN not in arguments
        if input is not None:
            self._read(input, None, is_sure=False)
        for at, word in enumerate(arguments):
            if not self.is_whole:
                return
            if _LOOKS_LIKE_CODE.search(word.text):
                self.is_whole &= "\\" not in word.text  # each program has escapes of its own
                code = re.sub(r"^(?:-[\w-]+=|[\w.-]+=)?!?", "", word.text)
                self._read(Word(code, word.is_exact), None, is_sure=False)
            elif _is_followed(word, arguments[at + 1 :]):
                self._follow(Command(tuple(arguments[at:])), is_sure=False)
                return
            elif not word.is_exact:
                self.is_whole &= not any(map(Word(word.name, False).may_be, programs.SHELLS))

    def _after_prefix(self, program: str, arguments: list[Word]) -> tuple[Word, ...] | None:
        """The command that it runs, unless options make that uncertain."""
        if program == "timeout":
            own = arguments[:1]
        else:
            own = list(takewhile(lambda it: re.match(r"\w+=", it.text), arguments))
        rest = arguments[len(own) :]
        if not rest or any(it.text[:1] == "-" or not it.is_exact for it in (*own, rest[0])):
            return None
        for word in own if program != "timeout" else ():
            name, _, value = word.text.partition("=")
            self._export(name, Word(value))
        return tuple(rest)

    def _shell(self, command: Command, *, is_sure: bool) -> None:
        options, words = "", list(command.words[1:])
        while words and re.fullmatch(r"-[celuvx]*o?|--(?:login|norc|noprofile)", words[0].text):
            option = words.pop(0).text
            options += "" if option.startswith("--") else option
            del words[: option.endswith("o")]
        if not words:
            self._read(command.input or UNKNOWN, None, is_sure=is_sure)
        elif words[0].text[:1] in "-+":
            self.is_whole = False
        elif "c" in options:
            self._read(words[0], command.input, is_sure=is_sure)
        elif _SCRIPT.fullmatch(words[0].text):
            script = words[0]._replace(text=words[0].text if "/" in words[0].text else f"./{words[0].text}")
            self._follow(command._replace(words=(script, *words[1:])), is_sure=is_sure)
        else:
            self.is_whole = False

    def _interpreter(self, command: Command) -> None:
        """A program in a file is like any other. One that is given in the line cannot be read."""
        first, *words = command.words
        while "python" in first.name and words and programs.PYTHON_OPTION.fullmatch(words[0].text):
            self.is_whole &= UNKNOWN not in words[:2]
            del words[: 2 if words[0].text in ("-W", "-X") else 1]
        texts = [it.text for it in words[:2]]
        if texts[:1] == ["-m"]:  # some modules run their input
            self._hand_over(words, None if texts[1:] == ["json.tool"] else command.input)
        elif texts in (["--version"], ["-V"], ["--test"]) or (words and _SCRIPT.fullmatch(texts[0])):
            self._hand_over(words, None)
        else:
            self.is_whole = False

    def _xargs(self, arguments: list[Word], *, is_sure: bool) -> None:
        words, marker = list(arguments), None
        while words and words[0].text[:1] == "-":
            option = words.pop(0).text
            if option in ("-n", "-P", "-L", "-s", "-d", "-I") and words and words[0].is_exact:
                option += words.pop(0).text
            if option.startswith("-I") and option[2:]:
                marker = option[2:]
            elif not _XARGS_OPTION.fullmatch(option):
                self.is_whole = False
                return
        if words:
            filled = (UNKNOWN if marker and marker in it.text else it for it in words)
            self._follow(Command((*filled, UNKNOWN)), is_sure=is_sure)

    def _find(self, arguments: list[Word], *, is_sure: bool) -> None:
        self.is_whole &= UNKNOWN not in arguments
        words = iter(arguments)
        for word in words:
            if word.text in ("-exec", "-execdir", "-ok", "-okdir"):
                self.folders += [UNKNOWN] if word.text.endswith("dir") else []
                run: list[Word] = []
                for it in words:
                    if it.text == ";" or (it.text == "+" and run[-1:] == [UNKNOWN]):
                        break
                    run.append(UNKNOWN if "{}" in it.text else it)
                self._follow(Command(tuple(run)), is_sure=is_sure)


def _is_followed(word: Word, arguments: Sequence[Word]) -> bool:
    """Whether an argument names a program that would run code in its own way."""
    name = word.name
    if name in programs.SHELLS or name in ("eval", "xargs") or programs.INTERPRETER.fullmatch(name):
        return word.is_exact
    return programs.is_inert(name, arguments) is False


reach_of = lru_cache(64)(Reach)
