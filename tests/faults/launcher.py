"""`gate`, with a journal and a trap: python -m tests.faults.launcher worker --state DIR ...

Each transaction gains one record on `journal`: the order in which the core took its inputs.
The file DIR/trap holds "ACTION STEP". The worker deletes it, and suffers the action after that step.
A record is as slow as `takes_seconds` in its metadata says.
It starts once a file cue-PID, beside DIR, gives it a port, and the proxies that stand for the brokers.
"""

import asyncio
import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path

from aiokafka.conn import AIOKafkaConnection

from gate.cli.main import main
from gate.controller.core import Core
from gate.kafka.reader import LogReader
from gate.messages.record import Record
from gate.worker.transaction import Transactions
from tests.support.faulty_worker import COMMIT_STEPS

JOURNAL = "journal"
RESTORE = "restore"
REPEATED = "repeated"
"""A step: the worker's own copy of a withdrawal that had passed a reinstatement."""


class Journaled(list):
    """A batch's changes, which carry the steps that made them to the commit."""

    steps = ()


def keep_journal():
    handle, tick, drain, commit = Core.handle, Core.tick, Core.drain, Transactions.commit

    def noted_handle(self, inbound, now, wall, *, is_trusted=False):
        step = (inbound.topic, *inbound.origin, wall)
        if is_trusted and inbound.message.id.startswith("again-"):
            step = (REPEATED, inbound.value.decode(), now, wall)
        elif is_trusted:  # a command that passes a backlog, at the backlog's time
            step += (now,)
        vars(self).setdefault("steps", []).append(step)
        time.sleep(((inbound.fields or {}).get("metadata") or {}).get("takes_seconds", 0))
        return handle(self, inbound, now, wall, is_trusted=is_trusted)

    def noted_tick(self, *arguments):
        vars(self).setdefault("steps", []).append(("tick", *arguments))
        return tick(self, *arguments)

    def noted_drain(self):
        batch = drain(self)
        changes = Journaled(batch.changes)
        changes.steps = vars(self).pop("steps", ())
        return batch._replace(changes=changes)

    async def noted_commit(self, records, changes, *rest):
        self.releases = any(record.topic == "answer" for _, record in records)
        if getattr(changes, "steps", ()):
            records = [*records, (self._partition, Record(JOURNAL, b"", json.dumps(changes.steps).encode()))]
        return await commit(self, records, changes, *rest)

    Core.handle, Core.tick, Core.drain = noted_handle, noted_tick, noted_drain
    Transactions.commit = noted_commit


async def suffer(trap, step, victim):
    action, _, wanted = trap.read_text().partition(" ") if trap.exists() else ("", "", "")
    if wanted != step:
        return
    trap.unlink()
    if action == "hang":  # this partition alone: the worker goes on sending heartbeats
        await asyncio.Event().wait()
    elif action == "diverge":  # the store takes a transaction that Kafka does not, as when a log is set back
        victim._end = victim._producer.abort_transaction
        victim._write_locally = write_and_die(victim._write_locally)
    elif action == "pause":  # this partition alone, until the test has cut the network
        while not trap.with_name("unblock").exists():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        trap.with_name("unblock").unlink()
    elif action == "block":  # the whole event loop, as a stalled disk would
        while not trap.with_name("unblock").exists():
            time.sleep(0.1)  # noqa: ASYNC251
        trap.with_name("unblock").unlink()
    else:
        os.kill(
            os.getpid(), {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "stop": signal.SIGTERM}[action]
        )
        await asyncio.sleep(action == "stop")


def write_and_die(write):
    async def run(*arguments):
        await write(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    return run


def set_traps(trap):
    def trapped(step, original):
        async def run(self, *arguments):
            result = await original(self, *arguments)
            if self.releases:
                await suffer(trap, step, self)
            return result

        return run

    async def trapped_scan(self, *arguments):
        async for page in scan(self, *arguments):
            yield page
            if page.records:
                await suffer(trap, RESTORE, self)

    for step in COMMIT_STEPS:
        setattr(Transactions, step, trapped(step, getattr(Transactions, step)))
    scan, LogReader.scan = LogReader.scan, trapped_scan


def go_through(proxies):
    """Brokers tell every client the same addresses, so a worker's own way to them is set here."""
    create = AIOKafkaConnection.__init__

    def create_to_proxy(self, host, port, **options):
        create(self, host, proxies[str(port)], **options)

    AIOKafkaConnection.__init__ = create_to_proxy


def wait_for(cue):
    """A spare has done its imports by the time that it is needed."""
    importlib.import_module("gate.worker.app")
    parent = os.getppid()
    while not cue.exists():
        if os.getppid() != parent:
            sys.exit(1)
        time.sleep(0.1)
    return json.loads(cue.read_text())


if __name__ == "__main__":
    state = Path(sys.argv[sys.argv.index("--state") + 1])
    keep_journal()
    set_traps(state / "trap")
    port, proxies = wait_for(state.with_name(f"cue-{os.getpid()}"))
    if proxies:
        go_through(proxies)
    sys.argv += ["--port", str(port)]
    main()
