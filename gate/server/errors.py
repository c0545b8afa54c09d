"""How the server fails to start, or to read its callers."""

from gate.messages.problems import ExplainedError


class ConsoleError(RuntimeError, ExplainedError):
    """The people file, the index or a setting cannot be used. The message says why."""
