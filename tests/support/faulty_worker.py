"""`gate` with one fault planted: python -m tests.support.faulty_worker FAULT worker ..."""

import ctypes
import os
import resource
import signal
import sys
import time

from gate.cli.main import main
from gate.controller.core import Core
from gate.messages.record import Record
from gate.worker.overtaking import Overtaking
from gate.worker.transaction import Transactions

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

    def faulty(self, inbound, *rest, **options):
        records = handle(self, inbound, *rest, **options)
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


def spin():
    while True:
        pass


def hog():
    """As native code does: it holds the interpreter for longer than a session, and no signal gets through."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    ctypes.PyDLL(None).sleep(12)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])


def stalling():
    """The records with these ids, and the time-outs of the cases `timer-ID`, stop the whole worker."""
    harms = {"spins": spin, "hogs": hog, "crashes": lambda: os.kill(os.getpid(), signal.SIGKILL)}
    handle, tick = Core.handle, Core.tick

    def faulty_handle(self, inbound, *rest, **options):
        if harm := harms.get(inbound.message and inbound.message.id):
            harm()
        return handle(self, inbound, *rest, **options)

    def faulty_tick(self, *arguments):
        records = tick(self, *arguments)
        for name, harm in harms.items():
            if any(record.key == f"timer-{name}".encode() for record in records):
                harm()
        return records

    Core.handle, Core.tick = faulty_handle, faulty_tick


def dawdling():
    """Proposals whose id starts with `slow` take a while, so that a few make a long backlog."""
    handle = Core.handle

    def faulty(self, inbound, *rest, **options):
        if inbound.topic == "proposals" and str(inbound.message.id).startswith("slow"):
            time.sleep(0.1)
        return handle(self, inbound, *rest, **options)

    Core.handle = faulty


def punctual():
    """As if it were never behind its input, so that a replay starts each wait when the first run did."""
    handle, tick = Core.handle, Core.tick
    Core.handle = lambda self, inbound, now, wall, **options: handle(self, inbound, now, **options)
    Core.tick = lambda self, now, limit, wall: tick(self, now, limit)
    Overtaking.moves = lambda self: iter(())  # in a slow replay, a command would pass the backlog


def limitable():
    """SIGUSR1 fills the disk, as far as a store can tell, and SIGUSR2 frees it."""
    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGUSR1, lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, hard)))
    signal.signal(signal.SIGUSR2, lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard)))


def noting_status():
    status = Core.status

    def noted(self):
        print("status built", flush=True)
        return status(self)

    Core.status = noted


if __name__ == "__main__":
    fault, _, step = sys.argv.pop(1).partition(":")
    {
        "kill": lambda: signal_after(step, signal.SIGKILL),
        "freeze": lambda: signal_after(step, signal.SIGSTOP),
        "poison-records": poison_records,
        "poison-timer": poison_timer,
        "stalling": stalling,
        "dawdling": dawdling,
        "punctual": punctual,
        "limitable": limitable,
        "noting-status": noting_status,
    }[fault]()
    main()
