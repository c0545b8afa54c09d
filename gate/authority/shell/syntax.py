"""Reads a Bash line into its commands. Wherever the parser and a shell might differ, it says so."""

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gate.authority.shell.words import UNKNOWN, Word, read_word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MOST_CHARACTERS = 10_000
_MOST_OPERATORS = 1_000
_MOST_DEPTH = 100

_PLAIN_SYNTAX = frozenset(
    "program list pipeline subshell redirected_statement file_redirect file_descriptor command command_name "  # noqa: SIM905
    'word number string string_content raw_string concatenation && || | |& ; & ( ) " > >& &>'.split()
)
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12&]?> ?/dev/null")
_ODD_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]|[^\S \t\n]|[\u200b-\u200f\ufeff\ud800-\udfff]")
_GAP = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*")
_GAP_IN_A_COMMAND = re.compile(rb"(?:[ \t]|(?<=[ \t])\\\n)*")
_SUBSTITUTION = re.compile(r"`|\$[(\[]|\$\{(?!\w+\})")
_ESCAPED = re.compile(r"\\.")
# Bash evaluates the values of variables in arithmetic, subscripts and prompts, and runs what they hold.
_WITHOUT_EVALUATION = {
    "expansion": re.compile(r"\$\{#?\w+(?:(?::?[-=+?]|[#%/^,])[\w \t./:*#%,^=+-]*)?\}"),
    "arithmetic_expansion": re.compile(r"\$\(\([\d\s()+*/%-]*\)\)"),
    "compound_statement": re.compile(r"\{.*", re.DOTALL),
    "test_command": re.compile(r"(?!.*-v\b)(?!\[\[.*-(?:eq|ne|[lg][te])\b).*", re.DOTALL),
    "command_substitution": re.compile(r"\$\((?!\().*|`[^\\`]*`", re.DOTALL),
    "c_style_for_statement": re.compile(r"(?!)"),
    "subscript": re.compile(r"(?!)"),
    "array": re.compile(r"[^\[]*"),
}


class Command(NamedTuple):
    words: tuple[Word, ...]
    input: Word | None = None
    """The text of a here-document, or UNKNOWN for a pipe."""
    files: tuple[Word, ...] = ()
    """What it is redirected to or from."""


@dataclass
class Line:
    commands: list[Command] = field(default_factory=list)
    exports: list[tuple[str, Word]] = field(default_factory=list)
    """Variables that a program may see, with their values."""
    texts: list[str] = field(default_factory=list)
    """Here-documents, and values that stay in the shell."""
    is_plain: bool = True
    """It has only words, quotes, operators between commands, and redirections that write no file."""
    is_whole: bool = True
    """The shell itself runs nothing but these commands."""


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


@lru_cache(64)
def read_line(text: str) -> Line | None:
    from tree_sitter import Parser

    is_too_long = len(text) > MOST_CHARACTERS or sum(map(text.count, "|&;(")) > _MOST_OPERATORS
    if is_too_long or _ODD_CHARACTER.search(text):
        return None
    reader = _Reader(text.encode())
    root = Parser(_bash()).parse(reader.source).root_node
    if root.has_error:
        return None
    try:
        reader.visit(root, None, [], 0)
        reader.skip_to(len(reader.source))
    except _Misread:
        return None
    return reader.line


class _Misread(Exception):
    """A shell may split the line in another way than the parser has."""


def _text(node: "Node") -> str:
    return (node.text or b"").decode()


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source, self.line, self._read_to = source, Line(), 0

    def skip_to(self, start: int) -> None:
        if start > self._read_to and not _GAP.fullmatch(self.source, self._read_to, start):
            raise _Misread

    def visit(self, node: "Node", input: Word | None, redirects: list["Node"], depth: int) -> None:
        """`redirects` follow this node. The parser hangs them on a whole list, not on its last command."""
        kind, line, children = node.type, self.line, node.children
        if depth > _MOST_DEPTH:
            raise _Misread
        line.is_plain &= kind in _PLAIN_SYNTAX
        if kind in _WITHOUT_EVALUATION and not _WITHOUT_EVALUATION[kind].fullmatch(_text(node).strip()):
            line.is_whole = False
        if kind == "command":
            self._command(node, input, redirects)
        elif kind in ("declaration_command", "unset_command"):
            self._declaration(node)
        elif kind == "variable_assignment":
            self._assignment(node)
        elif kind == "file_redirect":
            line.is_plain &= bool(_HARMLESS_REDIRECT.fullmatch(_text(node)))
        elif kind == "string":  # its text between expansions is not all in nodes
            self.skip_to(node.start_byte)
        if kind == "heredoc_body" or not children:
            self._leaf(node)
            return
        if kind == "redirected_statement":
            redirects = [*(it for it in children if it.type.endswith("_redirect")), *redirects]
        passes_on = kind in ("redirected_statement", "list", "pipeline", "negated_command")
        if not passes_on and kind != "command" and redirects:
            input = UNKNOWN if any("<" in _text(it) for it in redirects) else input
            line.commands.append(Command((Word(":"),), files=self._redirected(redirects)[2]))
        heir = children[0 if kind == "redirected_statement" else -1] if passes_on else None
        for child in children:
            if child.type in ("|", "|&", ">(") or kind == "function_definition":
                input = UNKNOWN
            if kind == "string":
                if _SUBSTITUTION.search(self.source[self._read_to : child.start_byte].decode()):
                    raise _Misread
                self._read_to = child.start_byte
            self.visit(child, input, redirects if child == heir else [], depth + 1)

    def _leaf(self, node: "Node") -> None:
        kind, text = node.type, _text(node)
        if kind not in ("heredoc_body", "heredoc_end"):
            self.line.is_plain &= b"\\" not in self.source[self._read_to : node.start_byte]
            self.skip_to(node.start_byte)
        if kind == "comment" and self.source[node.start_byte - 1 : node.start_byte] not in b" \t\n;&|(":
            raise _Misread
        self._read_to = node.end_byte
        self.line.is_plain &= kind == "raw_string" or not re.search(r"[\\$`]", text)
        if kind == "heredoc_body":
            self.line.texts.append(text)
        elif kind == "heredoc_start" and node.parent:
            self._document(node.parent)
        elif node.is_named and kind not in ("raw_string", "comment"):
            bare = _ESCAPED.sub("", text)
            self.line.is_whole &= not _SUBSTITUTION.search(bare)
            if kind == "word" and re.search(r"[\n;&|]|[<>]\(", bare):
                raise _Misread

    def _command(self, node: "Node", input: Word | None, redirects: list["Node"]) -> None:
        own = [it for it in node.children if it.type.endswith("_redirect")]
        parts = [it for it in node.children if it not in own and it.type != "variable_assignment"]
        for first, second in zip(node.children, node.children[1:], strict=False):
            if not _GAP_IN_A_COMMAND.fullmatch(self.source, first.end_byte, second.start_byte):
                raise _Misread
        more, given, files = self._redirected(own + redirects)
        if words := self._words(sorted(parts + more, key=lambda it: it.start_byte)):
            self.line.commands.append(Command(words, given or input, files))

    def _redirected(self, redirects: list["Node"]) -> tuple[list["Node"], Word | None, tuple[Word, ...]]:
        """In `git >log push`, the parser gives `push` to the redirection."""
        words: list[Node] = []
        files: list[Word] = []
        input = None
        for node in redirects:
            if node.type == "heredoc_redirect":
                input = self._document(node)
                words += node.children_by_field_name("argument")
                redirects += node.children_by_field_name("redirect")
            elif node.type == "herestring_redirect":
                input = read_word(_text(node).partition("<<<")[2].strip())
                self.line.texts.append(input.text)
            else:
                targets = node.children_by_field_name("destination")
                own = 0 if any(it.type in (">&-", "<&-") for it in node.children) else 1
                files += self._words(targets[:own])
                words += targets[own:]
                if "<" in _text(node)[:3] and not (files and files[-1].is_exact):
                    input = UNKNOWN
        return words, input, tuple(files)

    def _document(self, node: "Node") -> Word:
        """Finds the end as a shell does, since the parser also stops at a line that only looks like it."""
        parts = {it.type: it for it in node.children}
        if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
            raise _Misread
        start, body, end = parts["heredoc_start"], parts["heredoc_body"], parts["heredoc_end"]
        if not (marker := re.fullmatch(r"""(['"]?)([\w.-]+)\1""", _text(start))):
            raise _Misread
        first = self.source.find(b"\n", (body.prev_sibling or start).end_byte) + 1
        *lines, last = self.source[first : end.end_byte].decode().split("\n")
        if "<<-" in parts:
            *lines, last = (it.lstrip("\t") for it in (*lines, last))
        if last != marker[2] or last in lines or self.source[end.end_byte : end.end_byte + 1] not in b"\n":
            raise _Misread
        text = "\n".join(lines)
        if marker[1]:
            return Word(text)
        self.line.is_whole &= not (_SUBSTITUTION.search(_ESCAPED.sub("", text)) or "\\\n" in text + "\n")
        return UNKNOWN if re.search(r"[$\\]", text) else Word(text)

    def _words(self, nodes: list["Node"]) -> tuple[Word, ...]:
        """The parser splits some words, such as `"a"\\b`, in two."""
        spans: list[list[int]] = []
        for node in nodes:
            if spans and spans[-1][1] == node.start_byte:
                spans[-1][1] = node.end_byte
            else:
                spans.append([node.start_byte, node.end_byte])
        return tuple(read_word(self.source[start:end].decode()) for start, end in spans)

    def _declaration(self, node: "Node") -> None:
        words = self._words([it for it in node.children if it.type != "variable_assignment"])
        self.line.is_whole &= all(it.is_exact and it.text.isidentifier() for it in words)
        self.line.commands.append(Command(words))

    def _assignment(self, node: "Node") -> None:
        name, _, value = _text(node).partition("=")
        self.line.texts.append(value)
        is_local = name.islower() and node.parent is not None and node.parent.type != "command"
        if not is_local:
            self.line.exports.append((name.rstrip("+"), read_word(value)))
