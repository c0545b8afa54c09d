"""A leader that has just started answers fetches from its last checkpoint of the high watermark."""

from dataclasses import replace
from itertools import count

import pytest

from gate.kafka.reader import LogReader
from tests.worker.test_restore import Partition


@pytest.mark.parametrize("stale_reads", [{0, 1}, {1, 2}], ids=["at the start", "half way"])
def test_a_restore_is_not_ended_by_a_stale_high_watermark(kafka, monkeypatch, stale_reads):
    partition = Partition(kafka)
    partition.commit("a", {"case": b"open"}, {"case": b"released"})
    read, turns = LogReader.read, count()

    async def lagging_read(self, positions):
        is_stale = next(turns) in stale_reads
        [(log, page)] = (await read(self, positions, 1)).items()  # one batch at a time
        if is_stale:
            page = replace(page, records=[], position=page.start, stable_end=page.start, end=page.start)
        return {log: page}

    monkeypatch.setattr(LogReader, "read", lagging_read)
    assert partition.restored("b") == {"case": b"released"}
