"""The files that a script of sed or awk opens, beside those that its command line names."""

import re
from collections.abc import Sequence

from gate.authority.shell import programs
from gate.authority.shell.words import Word

_AWK_WRITES = re.compile(r'\bprintf?\b[^\n]*?>\s*\(?\s*"([^"\n]+)"')


def files_of_script(program: str, arguments: Sequence[Word]) -> tuple[list[Word], list[Word]]:
    """Those that it reads, and those that it writes. An awk that reads files by itself is not inert."""
    if program != "sed":
        return [], [Word(name) for it in arguments for name in _AWK_WRITES.findall(it.text)]
    files = [(it["opens"], Word(it["file"])) for it in programs.sed_commands(arguments) or () if it["opens"]]
    return [it for letter, it in files if letter in "rR"], [it for letter, it in files if letter in "wW"]
