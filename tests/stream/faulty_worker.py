"""`gate` with one fault planted: python -m tests.stream.faulty_worker FAULT worker ..."""

import os
import signal
import sys

from gate.cli.main import main
from gate.controller.core import Core
from gate.messages.record import Record
from gate.stream.transaction import Transactions

COMMIT_STEPS = ("_begin", "_send", "_await_deliveries", "_send_offsets", "_end", "_write_locally")


def signal_after(step, number):
    """Once, in the first transaction that carries a release."""
    commit, original = Transactions.commit, getattr(Transactions, step)
    spent = []

    async def watched_commit(self, records, *rest):
        self.releases = any(record.topic == "answer" for _, record in records)
        return await commit(self, records, *rest)

    async def fatal_step(self, *arguments):
        result = await original(self, *arguments)
        if self.releases and not spent:
            spent.append(step)
            print("fault planted", flush=True)
            os.kill(os.getpid(), number)
        return result

    Transactions.commit = watched_commit
    setattr(Transactions, step, fatal_step)


def poison_records():
    """The core fails, after changing its state, on the id "raises", and emits too much for "swells"."""
    handle = Core.handle

    def faulty(self, inbound, *rest):
        records = handle(self, inbound, *rest)
        name = inbound.message and inbound.message.id
        if name == "raises":
            raise ZeroDivisionError("planted")
        return [*records, Record("receipts", b"k", bytes(2**21))] if name == "swells" else records

    Core.handle = faulty


def poison_timer():
    """The core fails on the time-outs of "cursed" and "doomed", and cannot even give up on the latter."""

    def failing_on(method, *names):
        def faulty(self, *arguments):
            records = method(self, *arguments)
            if any(record.key in names for record in records):
                raise ZeroDivisionError("planted")
            return records

        return faulty

    Core.tick = failing_on(Core.tick, b"cursed", b"doomed")
    Core.quarantine_timer = failing_on(Core.quarantine_timer, b"doomed")


if __name__ == "__main__":
    fault, _, step = sys.argv.pop(1).partition(":")
    {
        "kill": lambda: signal_after(step, signal.SIGKILL),
        "freeze": lambda: signal_after(step, signal.SIGSTOP),
        "poison-records": poison_records,
        "poison-timer": poison_timer,
    }[fault]()
    main()
