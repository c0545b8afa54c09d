"""The pattern in which a policy names several things at once. It imports nothing, for `gate hook`."""


class Glob:
    """Text in which `*` stands for any run of characters."""

    def __init__(self, pattern: str) -> None:
        self._head, *rest = pattern.split("*")
        self._tail = rest.pop() if rest else None
        self._middle = rest

    def matches(self, text: str) -> bool:
        if self._tail is None:
            return text == self._head
        at, end = len(self._head), len(text) - len(self._tail)
        if at > end or not text.startswith(self._head) or not text.endswith(self._tail):
            return False
        for piece in self._middle:
            at = text.find(piece, at, end)
            if at < 0:
                return False
            at += len(piece)
        return True
