"""The faults. Each takes a healthy rig and a seat, proves that it struck, and leaves the rig to heal."""

import shutil
import signal
import time
from collections import Counter
from contextlib import contextmanager
from operator import itemgetter

from aiokafka.protocol.metadata import MetadataRequest

from gate.kafka.manifest import CHANGELOG
from tests.faults.launcher import RESTORE


def kill_after(rig, seat, step):
    rig.arm(seat, "kill", step)()
    assert rig.seats[seat].wait() == -signal.SIGKILL
    rig.start(seat)


def freeze_after(rig, seat, step):
    """SIGSTOP, a takeover, SIGCONT."""
    rig.arm(seat, "freeze", step)()
    rig.heal(without=seat)
    rig.seats[seat].process.send_signal(signal.SIGCONT)


def block_after(rig, seat, step):
    """The process lives and its sockets stay open, but its event loop stands still."""
    rig.arm(seat, "block", step)()
    rig.heal(without=seat)
    (rig.kafka.folder / seat / "unblock").touch()


def hang_after(rig, seat, step):
    """One partition waits for ever while the worker keeps its place in the group."""
    worker = rig.seats[seat]
    before = worker.log.count("recovering from deadline")
    rig.arm(seat, "hang", step)()
    assert worker.get("/healthz")[0] == 200
    rig.wait(lambda: worker.log.count("recovering from deadline") > before, "the deadline")


def cut_off_after(rig, seat, step):
    """It lives on behind a network partition while others take over. Then what it had sent arrives."""
    with _cut_after(rig, seat, step) as network:
        rig.heal(without=seat)
        _new_work_ends(rig)
        rig.kafka.run(network.mend())


def lose_replies_after(rig, seat, step):
    """The brokers hear it, and it hears nothing: a commit takes effect, and it never learns so."""
    with _cut_after(rig, seat, step, ways=["replies"]) as network:
        rig.heal(without=seat)
        rig.kafka.run(network.reset())


def lose_requests_after(rig, seat, step):
    """A short cut that breaks its connections, with requests on their way. It must send them again."""
    with _cut_after(rig, seat, step, ways=["requests"]) as network:
        rig.kafka.run(network.reset())
    _new_work_ends(rig)


def cut_from_one_broker(rig, seat):
    """From the leader of one of its changelogs, until it gives a transaction up."""
    worker, leaders = rig.seats[seat], _leaders(rig, CHANGELOG)
    port = rig.brokers.port_of(leaders[int(min(worker.status()["partitions"]))])
    before = worker.log.count("recovering from")
    with _cut_after(rig, seat, "_begin", ports=[port]) as network:
        rig.wait(
            lambda: worker.log.count("recovering from") > before or worker.get("/readyz")[0] == 503,
            f"{seat} to notice",
        )
        rig.kafka.run(network.mend())
    _new_work_ends(rig)


def cut_off_all(rig, _seat):
    """No worker reaches any broker, for longer than a session lasts, while senders go on."""
    for network in rig.networks.values():
        rig.kafka.run(network.cut())
    for worker in rig.seats.values():
        rig.wait(lambda worker=worker: worker.get("/readyz")[0] == 503, "the worker to notice")
        assert worker.get("/healthz")[0] == 200
    for network in rig.networks.values():
        rig.kafka.run(network.mend())
    _new_work_ends(rig)


def kill_server(rig, _seat):
    """kill -9 of the HTTP server, while its executor has work in hand."""
    rig.front.kill_during_work()


def leave_and_join(rig, seat):
    assert rig.seats[seat].stop() == 0
    rig.heal(without=seat)
    rig.start(seat)


def interrupt_restore(rig, seat, action):
    """The worker is killed, or told to leave, with a part of the changelog in a new store."""
    assert rig.seats[seat].stop() == 0
    _delete_stores(rig, seat)
    sprung = rig.arm(seat, action, RESTORE)
    rig.start(seat)
    sprung()
    assert rig.seats[seat].wait() == {"kill": -signal.SIGKILL, "stop": 0}[action]
    rig.start(seat)


def join_during_restore(rig, seat):
    """Another worker leaves and comes back while this one is frozen half way through its restore."""
    other = next(name for name in rig.seats if name != seat)
    assert rig.seats[seat].stop() == 0
    _delete_stores(rig, seat)
    sprung = rig.arm(seat, "freeze", RESTORE)
    rig.start(seat)
    sprung()
    assert rig.seats[other].stop() == 0
    rig.start(other)
    rig.heal(without=seat)
    rig.seats[seat].process.send_signal(signal.SIGCONT)


def delete_store(rig, seat):
    rig.seats[seat].kill()
    _delete_stores(rig, seat)
    _restart_and_expect(rig, seat, "is missing or incomplete")


def corrupt_store(rig, seat):
    """Every store is cut off half way, as by a disk that filled up."""
    assert rig.seats[seat].stop() == 0
    for path in _stores(rig, seat):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    _restart_and_expect(rig, seat, "reading the whole changelog")


def stale_store(rig, seat):
    """The machine comes back from a snapshot of its disk."""
    folder, snapshot = rig.kafka.folder / seat, rig.kafka.folder / "snapshots" / seat
    rig.seats[seat].process.send_signal(signal.SIGSTOP)
    shutil.copytree(folder, snapshot)
    rig.seats[seat].process.send_signal(signal.SIGCONT)
    rig.arm(seat, "kill", "_write_locally")()
    rig.seats[seat].wait()
    shutil.rmtree(folder)
    snapshot.rename(folder)
    rig.start(seat)


def diverged_store(rig, seat):
    """Its store holds a transaction that Kafka does not. Others write on; then it gets every partition."""
    others = [name for name in rig.seats if name != seat]
    rig.arm(seat, "diverge", "_send_offsets")()
    assert rig.seats[seat].wait() == -signal.SIGKILL
    rig.heal(without=seat)
    _new_work_ends(rig)
    for name in others:
        assert rig.seats[name].stop() == 0
    _restart_and_expect(rig, seat, "is not known to share the changelog's history")
    rig.start(*others)


def slow_records(rig, _seat):
    rig.traffic.jam()
    _new_work_ends(rig)


def cold_start(rig, _seat):
    """Every worker and every store is lost. New ones meet a backlog, with slow records and commands in it."""
    for seat, worker in rig.seats.items():
        assert worker.stop() == 0
        _delete_stores(rig, seat)
    rig.traffic.jam()
    sent = rig.traffic.sent
    rig.wait(lambda: rig.traffic.sent >= sent + 200, "a backlog")
    rig.start(*rig.seats)


def reject_batch(rig, seat):
    """The broker refuses a transaction's receipts, and takes its other records."""
    worker = rig.seats[seat]
    before = worker.log.count("recovering from")
    durability = {"min.insync.replicas": rig.kafka.layout.configs["receipts"]["min.insync.replicas"]}
    configure(rig, "receipts", durability | {"max.message.bytes": "100"})
    rig.wait(lambda: "max.message.bytes=100" in worker.get("/readyz")[1], "the worker to name the cause")
    assert worker.log.count("recovering from") > before
    configure(rig, "receipts", durability)


def lose_leader(rig, _seat):
    """kill -9 of the broker that leads most of the changelog. Work must go on without it."""
    [(node, _)] = Counter(_leaders(rig, CHANGELOG)).most_common(1)
    rig.brokers.kill(node)
    rig.wait(lambda: all(leader not in (node, -1) for leader, _ in _replicas(rig, CHANGELOG)), "new leaders")
    _new_work_ends(rig)
    rig.brokers.start(node)
    rig.wait(lambda: all(node in in_sync for _, in_sync in _replicas(rig, CHANGELOG)), "it to catch up")


def outage(rig, _seat, seconds, *, is_silent=False):
    """Every broker is killed or, if silent, frozen with its connections open."""
    brokers = rig.brokers
    for process in brokers.processes.values():
        process.send_signal(signal.SIGSTOP if is_silent else signal.SIGKILL)
    time.sleep(seconds)
    for worker in rig.seats.values():
        rig.wait(lambda worker=worker: worker.get("/readyz")[0] == 503, "the worker to notice")
        assert worker.get("/healthz")[0] == 200
    if is_silent:
        for process in brokers.processes.values():
            process.send_signal(signal.SIGCONT)
    else:
        brokers.kill(*brokers.nodes)
        brokers.start(*brokers.nodes)
    _new_work_ends(rig)


def configure(rig, topic, changes):
    rig.wait(lambda: rig.kafka.configure(topic, changes) is None, f"{topic} to be configured")


@contextmanager
def _cut_after(rig, seat, step, **what):
    network = rig.networks[seat]
    rig.arm(seat, "pause", step)()
    held = network.held
    rig.kafka.run(network.cut(**what))
    (rig.kafka.folder / seat / "unblock").touch()
    rig.wait(lambda: network.held > held, "the cut to hold something back")
    yield network


def _new_work_ends(rig):
    names = {f"p{number}" for number in range(rig.traffic.sent, rig.traffic.sent + 20)}
    rig.wait(lambda: len(names & rig.traffic.ended) >= 10, "new proposals to end")


def _leaders(rig, topic):
    return [leader for leader, _ in _replicas(rig, topic)]


def _replicas(rig, topic):
    """Each partition's leader, and its replicas that are in sync."""
    request = MetadataRequest([rig.kafka.prefix + topic])
    [(*_, partitions)] = rig.wait(
        lambda: rig.ask(lambda admin: admin._send_request(request)), "metadata"
    ).topics
    return [(leader, in_sync) for _, _, leader, _, in_sync, *_ in sorted(partitions, key=itemgetter(1))]


def _stores(rig, seat):
    paths = list((rig.kafka.folder / seat).glob("partition-*"))
    assert paths
    return paths


def _delete_stores(rig, seat):
    for path in _stores(rig, seat):
        path.unlink()


def _restart_and_expect(rig, seat, words):
    rig.start(seat)
    rig.wait(lambda: words in rig.seats[seat].log, f"{seat} to log {words!r}")
