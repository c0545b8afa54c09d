"""Each proposal of a thread repeats the conversation so far, so a host reads a turn once and remembers it.

A turn is known by its exact bytes, so what is remembered never changes an output.
"""

import msgspec

from gate.messages import limits
from gate.messages.content import Turn
from gate.messages.jsontext import canonical, read_json, without_nulls

MOST_BYTES = 8 * 2**20
_BYTES_PER_TURN = 200  # so that many tiny turns fill it too
_KEY = b'"conversation":'


class _WithConversation(msgspec.Struct):
    conversation: list[msgspec.Raw]


_envelope = msgspec.json.Decoder(_WithConversation).decode


class KnownTurns(dict[bytes, tuple[Turn, bytes]]):
    """Each turn with its canonical form. It starts afresh when it is full."""

    size = 0

    def split(self, value: bytes) -> tuple[bytes, list[Turn], bytes] | None:
        """The message with an empty conversation, the turns and their canonical form; None if in doubt."""
        if len(value) > limits.MESSAGE_BYTES or (key := value.find(_KEY)) < 0:
            return None
        try:
            items, start = [*map(bytes, _envelope(value).conversation)], value.find(b"[", key) + 1
            if not 0 < len(items) <= limits.TURNS:
                return None
            inside = (b", " if value.startswith(b", ", start + len(items[0])) else b",").join(items)
            if not (value.startswith(inside, start) and value.startswith(b"]", start + len(inside))):
                return None
            turns, forms = zip(*map(self.__getitem__, items), strict=True)
        except (ValueError, RecursionError):
            return None
        return value[:start] + value[start + len(inside) :], [*turns], b"[%s]" % b",".join(forms)

    def __missing__(self, text: bytes) -> tuple[Turn, bytes]:
        [[fields]], form = read_json(b"[[%s]]" % text)  # as deep as it lies in the message
        if b":null" in form:
            form = canonical([[fields := without_nulls(fields)]])
        known = Turn.model_validate(fields), form[2:-2]
        if self.size + len(text) + _BYTES_PER_TURN > MOST_BYTES:
            self.clear()
        self[text] = known
        self.size += len(text) + _BYTES_PER_TURN
        return known

    def clear(self) -> None:
        super().clear()
        self.size = 0


KNOWN_TURNS = KnownTurns()
"""One for the process. An erasure empties it, and so does a host that gives up state that could be erased."""
