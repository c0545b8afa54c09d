"""How a message fails to reach a gate. Only `Undecided` leaves open whether work was released."""

from typing import Any, Self

from gate.messages.problems import ExplainedError


class ClientError(RuntimeError, ExplainedError):
    """The client cannot do what was asked. The message says why."""


class Forbidden(ClientError):
    """The broker's ACLs keep this client from a topic, or its token's role from a request."""


class Refused(ClientError):
    """The message is a dead letter, or would be one."""

    def __init__(self, topic: str, error: str, code: str | None = None, revision: int | None = None) -> None:
        super().__init__(topic, error)
        self.topic, self.error, self.code, self.revision = topic, error, code, revision

    @classmethod
    def of(cls, topic: str, letter: dict[str, Any]) -> Self:
        return cls(topic, str(letter.get("error")), letter.get("code"), letter.get("revision"))

    def __str__(self) -> str:
        return f"the gate refuses this message on {self.topic}: {self.error}"


class NoEnding(ClientError):
    """The proposal is over, and has no ending to give: it was decided in shadow mode, or is not kept."""

    def __init__(self, text: str, may_have_been_released: bool = True) -> None:
        super().__init__(text)
        self.may_have_been_released = may_have_been_released


class Undecided(ClientError, TimeoutError):
    """What came of the message is unknown: it may have taken effect."""

    id: str | int | None = None
    """The message's, to look up, cancel or send again."""

    @classmethod
    def about(cls, id: str | int, text: str) -> Self:
        error = cls(text)
        error.id = id
        return error


class Unconfirmed(Undecided):
    """The broker may or may not have the message. Sending it again can settle that."""
