"""How the console fails."""


class ConsoleError(RuntimeError):
    """The people file, the index or a setting cannot be used. The message says why."""


class BadForm(ValueError):
    """What a person entered cannot be sent. The message is shown above their form."""
