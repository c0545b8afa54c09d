"""The soak behind `make chaos`: three workers, three brokers and a server under seeded traffic and faults."""

import argparse
import asyncio
import logging
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, redirect_stdout
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from gate.kafka.manifest import CHANGELOG
from tests.faults import harm
from tests.faults.brokers import Brokers
from tests.faults.caller import Caller
from tests.faults.front import Front
from tests.faults.history import records_of
from tests.faults.rig import Rig
from tests.faults.verdict import judge
from tests.support.faulty_worker import COMMIT_STEPS
from tests.support.kafka import Cluster
from tests.support.logbook import ENDINGS

SEATS = ("a", "b", "c")
PARTITIONS = 6
FLAGS = ("--transaction-timeout-seconds", 20)
BURST_SECONDS = 6

PARTITIONINGS = [
    *(partial(harm.cut_off_after, step=step) for step in ("_send", "_send_offsets")),
    partial(harm.lose_replies_after, step="_send_offsets"),
    partial(harm.lose_requests_after, step="_begin"),
    partial(harm.cut_from_one_broker),
    partial(harm.cut_off_all),
]
MENU = [
    *PARTITIONINGS,
    partial(harm.kill_server),
    partial(harm.cold_start),
    partial(harm.slow_records),
    partial(harm.lose_leader),
    *(partial(harm.kill_after, step=step) for step in COMMIT_STEPS),
    *(partial(harm.freeze_after, step=step) for step in ("_send", "_send_offsets", "_end")),
    partial(harm.block_after, step="_await_deliveries"),
    partial(harm.hang_after, step="_await_deliveries"),
    partial(harm.leave_and_join),
    partial(harm.interrupt_restore, action="kill"),
    partial(harm.interrupt_restore, action="stop"),
    partial(harm.delete_store),
    partial(harm.corrupt_store),
    partial(harm.stale_store),
    partial(harm.diverged_store),
    partial(harm.reject_batch),
]


def soak(options, folder):
    rng, began = random.Random(options.seed), time.monotonic()
    faults = list(islice(cycle(MENU), options.faults))
    rng.shuffle(faults)
    struck, enough = [], threading.Event()  # SIGUSR1 cuts the run short, and it is judged as it stands

    def say(text):
        print(f"{time.monotonic() - began:5.0f} s  {text}", file=sys.stderr, flush=True)

    def send_until(count):
        rig.traffic.burst(count, 2_000)
        while (sent := rig.traffic.sent) < count and not enough.is_set():
            rig.wait(lambda sent=sent: rig.traffic.sent > sent, "Kafka to take proposals")

    with ExitStack() as stack:
        # What the cluster prints as it closes is in the workers' own logs.
        stack.enter_context(redirect_stdout(stack.enter_context((folder / "soak.log").open("w"))))
        brokers = stack.enter_context(Brokers(folder / "brokers", 3))
        kafka = stack.enter_context(Cluster(brokers.bootstrap, folder))
        shape = {"partitions": PARTITIONS, "timeout": "30s", "seed": options.seed}
        rig = Rig(kafka, *FLAGS, brokers=brokers, is_proxied=True, **shape)
        rig.start(*SEATS)
        # Short segments, so that restores meet a changelog that is being compacted.
        kafka.configure(CHANGELOG, {"segment.ms": "60000", "min.insync.replicas": "2"})
        stack.enter_context(rig)
        rig.heal()
        rig.front = front = stack.enter_context(Front(rig))
        caller = Caller(kafka, next(iter(rig.policy["agents"])))
        calling = kafka.run(started(caller.run()))
        signal.signal(signal.SIGUSR1, lambda *_: enough.set())
        share = options.proposals / (len(faults) + 1)
        for number, fault in enumerate(faults, 1):
            if enough.is_set():
                break
            seat = rng.choice(SEATS)
            rig.prepare(*SEATS)
            send_until(int((number - 1) * share))  # so that the faults are spread over the whole run
            rig.traffic.burst(number * share, share / BURST_SECONDS)
            time.sleep(rng.uniform(0.2, 2))
            name = " ".join([fault.func.__name__, *fault.keywords.values()])
            say(
                f"fault {number}: {name}, {seat}; {rig.traffic.sent:,} sent, {len(rig.traffic.ended):,} ended"
            )
            fault(rig, seat)
            rig.heal()
            struck.append(fault)
        send_until(options.proposals)
        caller.is_stopped = True
        kafka.run(asyncio.wait_for(calling, 60))
        say("waiting for every case to end")
        front.end_proposals()
        rig.finish(front.drain)
        say("judging")
        history = rig.history()
        verdict = judge(rig.policy, history, rig.traffic.sent, folder, PARTITIONS)
        verdict.problems["callers misinformed"] = caller.misinformed(history)
        proposed, executed, repeated = front.judge(history, verdict)
        verdict.seen.update(f"calls told {told}" for told in caller.told.values())
        aborted = kafka.run(count_endings(kafka)) - sum(verdict.seen[topic] for topic in ENDINGS)
        say("done")
    print(", ".join(f"{name} {count:,}" for name, count in sorted(verdict.seen.items())))
    for name, found in verdict.problems.items():
        print(f"{name}: {len(found):,}", *found[:3], sep="\n    ")
    counts = {name: len(it) for name, it in verdict.problems.items()}
    cuts = sum(it in PARTITIONINGS for it in struck)
    lost = counts["lost"] + counts["releases lost before an executor"]
    doubled = counts["doubled"] + counts["releases doubled after their result"]
    print(
        f"Seed {options.seed}, 3 workers, 3 brokers, 1 server, {(time.monotonic() - began) / 60:.1f} minutes",
        f"{len(struck)} faults, of which {cuts} were network partitions",
        f"{rig.traffic.sent:,} proposals on Kafka and {proposed:,} over HTTP",
        f"{executed:,} releases executed over HTTP, of which {repeated:,} came again before their result",
        f"{aborted:,} aborted endings, which only a read_uncommitted reader sees",
        f"{lost:,} lost, {doubled:,} doubled, {sum(counts.values()) - lost - doubled:,} other problems",
        sep="\n",
    )
    return rig.traffic.sent >= options.proposals and struck == faults and not verdict.failures


async def started(coroutine):
    return asyncio.create_task(coroutine)


async def count_endings(kafka):
    count = 0
    async for _ in records_of(kafka.settings, ENDINGS, PARTITIONS, "read_uncommitted"):
        count += 1
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--proposals", type=int, default=30_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=len(MENU))
    parser.add_argument("--minutes", type=int, default=45, help="give up after this long")
    options = parser.parse_args()
    for name in ("aiokafka", "gate.client"):  # or each try at a dead broker prints a line
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # Both unwind the stack, which ends the brokers and workers that this process started.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"gave up after {options.minutes} minutes"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    signal.alarm(60 * options.minutes)
    folder = Path(tempfile.mkdtemp(prefix="gate-chaos-"))
    print(f"Logs and data are in {folder}, which stays if the run fails", file=sys.stderr)
    if not soak(options, folder):
        sys.exit("FAILED")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
