"""Whether every command of a line is surely one that the patterns name."""

import re
from collections.abc import Sequence

from gate.authority.shell.programs import is_inert, program_of
from gate.authority.shell.syntax import read_line
from gate.authority.shell.words import UNKNOWN, Word

# Not `:`, `,` or `%`, with which many programs start a second name, as in the refspec `feature/x:main`.
_PART_OF_A_NAME = re.compile(r"(?:[\w./@+=*\[\]-]|::| (?=\w))*")
# `ssh`, `scp` and others hand a word to a second shell, which splits it, and for which `.*` may be `..`.
_CHANGES_IF_READ_AGAIN = re.compile(r" |(?:^|/)\.[*\[]")
_IN_A_HOST = re.compile(r"://[^/]*$")


def runs_only(patterns: Sequence[str], text: str) -> bool | None:
    line = read_line(text)
    if line is None or not (line.is_plain and line.is_whole and line.commands):
        return None
    usable = [it.split() for it in patterns]
    for command in line.commands:
        fitting = [it for it in usable if _covers(it, command.words)]
        if not fitting:
            return False
        if command.words[0].text in ("cd", "pushd") and all("*" in it for it in fitting):
            # In a folder of the agent's choice, a relative path names something else.
            usable = [it for it in usable if not any("/" in part and part[0] not in "/~" for part in it)]
    return True


def _covers(pattern: list[str], words: Sequence[Word]) -> bool:
    # `find *` grants a search, not whatever follows `-exec`.
    if (
        pattern != ["*"]
        and _starts_more(words)
        and not _starts_more([Word(it) for it in pattern if it != "*"])
    ):
        return False
    reached, may_reread = {0}, not (words and is_inert(program_of(words[0]), words[1:]))
    for part in pattern:
        if part == "*":
            reached = set(range(min(reached), len(words) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(words) and _covers_word(part, words[at], may_reread)
            }
        if not reached:
            return False
    return len(words) in reached


def _starts_more(words: Sequence[Word]) -> bool:
    return bool(words) and is_inert(program_of(words[0]), words[1:]) is False


def _covers_word(part: str, word: Word, may_reread: bool) -> bool:
    text = word.text
    if word == UNKNOWN or text == part:
        return word != UNKNOWN
    if "*" not in part or not Word(text).may_be(part) or text.count("..") > part.count(".."):
        return False
    head, *middle, tail = part.split("*")
    filling = text[len(head) : len(text) - len(tail)]
    for piece in middle:
        filling = filling.replace(piece, "", 1)
    if not head and text[:1] in "-+@*":
        return False
    if may_reread and _CHANGES_IF_READ_AGAIN.search(text):
        return False
    # Outside a path, `/` and `@` would end the name that the pattern gives, as in `dev-x@prod`.
    is_in_path = ("/" in head or head.endswith("=")) and not _IN_A_HOST.search(head)
    return bool(_PART_OF_A_NAME.fullmatch(filling)) and (is_in_path or not {"/", "@"} & {*filling})
