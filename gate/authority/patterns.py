"""Patterns for resources and names. Matching never backtracks: it costs at most pattern times text."""

import re

from gate.policy.globs import Glob

_PORT = re.compile(r"(?<=://)([^/:]*):[0-9]*(?=/|$)")


class _Segments:
    """A path in which `*` stays within a segment and `**` stands for any number of segments."""

    def __init__(self, pattern: str) -> None:
        runs: list[list[Glob]] = [[]]
        for segment in pattern.split("/"):
            if segment == "**":
                runs.append([])
            else:
                runs[-1].append(Glob(segment))
        self._head, *rest = runs
        self._tail = rest.pop() if rest else None
        self._middle = rest

    def matches(self, path: str) -> bool:
        segments = path.split("/")
        if self._tail is None:
            return len(segments) == len(self._head) and _fits(self._head, segments, 0)
        at, end = len(self._head), len(segments) - len(self._tail)
        if at > end or not _fits(self._head, segments, 0) or not _fits(self._tail, segments, end):
            return False
        for run in self._middle:
            while at + len(run) <= end and not _fits(run, segments, at):
                at += 1
            at += len(run)
        return at <= end


def _fits(run: list[Glob], segments: list[str], start: int) -> bool:
    return all(glob.matches(segments[at]) for at, glob in enumerate(run, start))


def loosely(resource: str) -> str:
    """One form for the spellings that an executor may take for the same resource."""
    if "://" in resource:
        resource = _PORT.sub(r"\1", resource)
    return resource.casefold().removeprefix("/")


class ResourcePattern:
    """Both methods expect a canonical resource."""

    def __init__(self, pattern: str) -> None:
        self._is_any = pattern in ("*", "**")
        self._is_relative = not pattern.startswith(("/", "**"))
        self._at_signs = pattern.count("@")
        self._exact = _Segments(pattern + "/*" if pattern.endswith("/**") else pattern)
        loose = loosely(pattern)
        self._flat = Glob(loose + "/*")
        self._deep = _Segments(loose + "/**") if "**" in loose else None

    def covers(self, resource: str) -> bool:
        """The narrow reading, which permits."""
        if self._is_any:
            return True
        if 0 < self._at_signs < resource.count("@"):  # `*@example.org` is one address, not a list
            return False
        # Else `*/passwd` would cover `/passwd`.
        return not (self._is_relative and resource[0] == "/") and self._exact.matches(resource)

    def touches(self, resource: str) -> bool:
        """The wide reading, which forbids: in any case, with `*` across slashes, and all that lies below."""
        loose = loosely(resource)
        if self._flat.matches(loose + "/") or (self._deep is not None and self._deep.matches(loose)):
            return True
        return loose != resource and self.covers(resource)
