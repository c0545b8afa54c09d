"""How the server fails to start, or to read its callers."""


class ConsoleError(RuntimeError):
    """The people file, the index or a setting cannot be used. The message says why."""
