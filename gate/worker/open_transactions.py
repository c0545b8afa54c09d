"""Notices a transaction that stays open on any of the gate's topics, as it blocks every reader behind it.

On an output topic nothing else would: the worker goes on committing, and its consumers see none of it.
"""

import logging
import time
from collections.abc import Mapping

from aiokafka import TopicPartition

LOOK_SECONDS = 15.0
_LOGGED_AFTER_SECONDS = 300.0

_log = logging.getLogger(__name__)


class OpenTransactions:
    def __init__(self) -> None:
        self._first_seen: dict[tuple[TopicPartition, int], float] = {}
        self._logged: set[tuple[TopicPartition, int]] = set()

    def saw(self, starts: Mapping[TopicPartition, int]) -> dict[TopicPartition, float]:
        """Takes where each log's oldest open transaction starts. Gives the ages of those seen before."""
        now, earlier = time.monotonic(), self._first_seen
        self._first_seen = {it: earlier.get(it, now) for it in starts.items()}
        lasting = {it: now - earlier[it] for it in starts.items() if it in earlier}
        stuck = {it for it, seconds in lasting.items() if seconds > _LOGGED_AFTER_SECONDS}
        for log, offset in stuck - self._logged:
            _log.error(
                "A transaction at offset %d of %s, partition %d, is still open, and blocks its readers",
                offset,
                *log,
            )
        self._logged = stuck
        return {log: seconds for (log, _), seconds in lasting.items()}
