"""Hands an embedded gate all the messages that came during its last commit, so that they share the next."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from gate.embedded import Internals
from gate.messages.record import Record

_MOST_MESSAGES = 128
_MOST_CONSULTATIONS = 1_024  # they only wait; the scorers keep the queue, in which agents take turns


class Batcher:
    def __init__(self, internals: Internals) -> None:
        self._internals = internals
        self._waiting: list[tuple[Record, asyncio.Future[list[Record]]]] = []
        self._committing: asyncio.Task[None] | None = None
        # Apart from the loop's own threads, so that slow monitors never hold up a commit.
        self._consultations = ThreadPoolExecutor(_MOST_CONSULTATIONS, "gate-consult")
        self._tasks: set[asyncio.Task[list[Record]]] = set()

    async def handle(self, message: Record) -> list[Record]:
        """A caller who leaves does not stop the message."""
        task = asyncio.create_task(self._handle(message))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    async def close(self) -> None:
        if self._committing:
            await asyncio.wait([self._committing])
        self._consultations.shutdown(wait=False)

    async def _handle(self, message: Record) -> list[Record]:
        loop = asyncio.get_running_loop()
        self._waiting.append((message, answer := loop.create_future()))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit())
        records: list[Record] = await answer
        if any(it.topic == "monitor-requests" for it in records):
            return await loop.run_in_executor(self._consultations, self._internals.consult, records)
        return records

    async def _commit(self) -> None:
        while batch := self._waiting[:_MOST_MESSAGES]:
            del self._waiting[:_MOST_MESSAGES]
            messages, answers = zip(*batch, strict=True)
            try:
                parts = await asyncio.to_thread(self._internals.handle_together, list(messages))
            except Exception as error:
                for answer in answers:
                    answer.set_exception(error)
            else:
                for answer, records in zip(answers, parts, strict=True):
                    answer.set_result(records)
