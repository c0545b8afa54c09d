"""Repeats in the host's log the alert that a gate with no monitoring yet is likeliest to need."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gate.messages.jsontext import read_trusted
from gate.messages.record import Record

_log = logging.getLogger(__name__)


def log_unserved_routes(committed: Iterable[Record]) -> None:
    for record in committed:
        if record.topic == "alerts" and (alert := read_trusted(record.value))["cause"] == "route_unserved":
            _log.warning(
                "nobody serves the route %s: a request for agent %r, family %r, got no reply in %g seconds. "
                "Have someone serve it, or take it out of the policy",
                *(alert[name] for name in ("route", "agent", "family")),
                alert["evidence"]["waited_seconds"],
            )


@contextmanager
def silenced() -> Iterator[None]:
    """For a gate whose routes nobody is meant to serve."""
    was_disabled, _log.disabled = _log.disabled, True
    try:
        yield
    finally:
        _log.disabled = was_disabled
