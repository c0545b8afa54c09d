"""Which likely secrets a search of a folder would show. Where it cannot tell, it takes them to be shown."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from heapq import nsmallest

LIKELY_SECRET = (
    r"(?i)/\.env(?:[._-](?!(?:example|sample|template)$)[^/]*)?(?:/|$)|/\.ssh(?:/|$)|\.(?:key|pem|p12|pfx)$"
    r"|/(?!(?:example|sample|template)\.env$)[^/]*\.env$|/id_(?:rsa|ecdsa|ed25519)$"
    r"|/(?:\.envrc|\.pgpass|\.kube/config|\.docker/config\.json|\.config/gh/hosts\.yml)$"
    r"|/(?:\.netrc|\.pypirc|\.git-credentials|\.aws/credentials|\.claude/\.credentials\.json|metagate/tokens/.*)$"
)
"""The same files as the starter policy's `no-secrets`."""

_NOT_THE_USERS = (".git", "node_modules", "site-packages")
_SOURCE_TYPES = ("py", "js", "ts", "go", "rust", "java", "kotlin", "ruby", "c", "cpp", "md", "html", "css")
_READ_OTHERWISE_BY_RIPGREP = r"\[[^]]*(?:\[|&&|--|~~)|\\[<>]|\\b\{|[*+?}]\+|\{[^}]*\s"
_MOST_SECRETS = 20
_MOST_BYTES = 2**20


class Search:
    """No `patterns` stands for a search that may show any line."""

    def __init__(self) -> None:
        self.patterns: list[str] = []
        self.ignores_case = self.is_multiline = self.follows_links = self.skips_hidden = False
        self.included: list[str] = []
        self.excluded: list[str] = []
        self.types: list[str] = []

    def add_glob(self, glob: str) -> None:
        """As ripgrep takes it."""
        if glob[:1] == "!":
            self.excluded.append(glob[1:].removeprefix("**/"))
        else:
            self.included.append(glob)

    def shown_in(self, folder: str) -> list[str]:
        """The secrets, and the targets of any links that it follows."""
        shown = self._shown(folder, {folder})  # links must not crowd a secret out
        return nsmallest(_MOST_SECRETS, shown, key=lambda it: not re.search(LIKELY_SECRET, it))

    def _shown(self, top: str, seen: set[str]) -> Iterator[str]:
        is_secret = re.compile(LIKELY_SECRET).search
        for folder, folders, names in os.walk(top):
            folders[:] = [it for it in folders if it not in _NOT_THE_USERS and not self._skips(it)]
            for path in (os.path.join(folder, it) for it in (*names, *folders)):
                if is_secret(path) and not os.path.islink(path):
                    if self._reads(os.path.basename(path)) and self._may_match(path):
                        yield path
                elif (
                    self.follows_links
                    and os.path.islink(path)
                    and (real := os.path.realpath(path)) not in seen
                ):
                    seen.add(real)
                    yield from (path, real, *self._shown(real, seen))

    def _skips(self, folder: str) -> bool:
        return self.skips_hidden and folder[0] == "." and not self.included and not self.types

    def _reads(self, name: str) -> bool:
        if self.included:  # the last glob wins, so an exclusion beside one settles nothing
            return any(_may_cover(it, name) for it in self.included)
        if self._skips(name) or any(fnmatchcase(name, it) for it in self.excluded):
            return False
        is_no_source = name.rpartition(".")[2] in ("env", "local", "development", "production", "key", "pem")
        return not (is_no_source and self.types and all(it in _SOURCE_TYPES for it in self.types))

    def _may_match(self, path: str) -> bool:
        if not os.path.isfile(path):
            return False
        try:
            with open(path, "rb") as file:
                text = file.read(_MOST_BYTES).decode("utf-8-sig")
                if file.read(1) or "\0" in text or not self.patterns:
                    return True
            parts = [text] if self.is_multiline else text.split("\n")
            return any(any(map(self._matcher(it), parts)) for it in self.patterns)
        except PermissionError:  # the search cannot read it either
            return False
        except (UnicodeDecodeError, re.error):
            return True

    def _matcher(self, pattern: str) -> Callable[[str], object]:
        if re.search(_READ_OTHERWISE_BY_RIPGREP, pattern):
            return lambda _: True
        flags = re.MULTILINE | re.IGNORECASE * self.ignores_case | re.DOTALL * self.is_multiline
        return re.compile(pattern, flags).search


def _may_cover(glob: str, name: str) -> bool:
    endings = re.fullmatch(r"(?:[\w.*-]+/)*[\w*-]+\.(\w+|\{[\w,]+\})", glob)
    return not endings or name.lower().rpartition(".")[2] in endings[1].lower().strip("{}").split(",")
