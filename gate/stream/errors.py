"""How the Kafka side fails where trying again cannot help."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiokafka.errors import KafkaConnectionError, KafkaError


class StreamError(RuntimeError):
    """The settings, the broker or the topics cannot be used as they are. The message says what to do."""


class OpenTransaction(TimeoutError):
    """A log could not be read to its end in time, because a transaction in it has not ended."""


@contextmanager
def explained(bootstrap: str) -> Iterator[None]:
    """Turn what aiokafka raises into a `StreamError` that a person can act on."""
    try:
        yield
    except KafkaConnectionError as error:
        raise StreamError(
            f"cannot reach Kafka at {bootstrap}; check --bootstrap, and the TLS and SASL settings"
        ) from error
    except OpenTransaction as error:
        raise StreamError(f"Kafka at {bootstrap}: {error}") from error
    except TimeoutError as error:
        raise StreamError(f"Kafka at {bootstrap} did not answer in time") from error
    except KafkaError as error:
        raise StreamError(f"Kafka at {bootstrap} refused: {error}") from error
