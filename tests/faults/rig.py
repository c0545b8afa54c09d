"""Real workers under traffic, to be harmed and then judged."""

import asyncio
import json
import time
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError

from gate.kafka.manifest import FORWARDED, INPUTS
from gate.kafka.reader import LogReader
from gate.kafka.topics import admin_client, group_offsets
from tests.faults.brokers import free_ports
from tests.faults.history import read_history
from tests.faults.launcher import JOURNAL
from tests.faults.network import Network
from tests.faults.traffic import Traffic, policy_for
from tests.faults.verdict import judge
from tests.support.kafka import wait_until
from tests.support.play import QUICK_TAKEOVER

PATIENCE_SECONDS = 240
IMPATIENT = (*QUICK_TAKEOVER, "--transaction-timeout-seconds", 6)


class Rig:
    """A seat is a machine: a state folder, and the worker that runs on it now."""

    def __init__(self, kafka, *flags, brokers=None, partitions=2, timeout="4s", seed=1, is_proxied=False):
        self.kafka, self.brokers, self.seats, self._flags = kafka, brokers, {}, flags
        self.front = None
        self._spares, self.networks, self._is_proxied = {}, {}, is_proxied
        kafka.create_topics(partitions)
        replicas = len(brokers.nodes) if brokers else 1
        kafka.run(kafka.admin.create_topics([NewTopic(kafka.prefix + JOURNAL, partitions, replicas)]))
        self.policy = policy_for(partitions, timeout)
        self.traffic = Traffic(kafka, self.policy, seed)

    def __enter__(self):
        async def start():
            return asyncio.create_task(self.traffic.run())

        self._playing = self.kafka.run(start())
        return self

    def __exit__(self, *_):
        self._stop_traffic()
        for network in self.networks.values():
            self.kafka.run(network.close())

    def start(self, *seats):
        for seat in seats:
            self.prepare(seat)
            worker = self.seats[seat] = self._spares.pop(seat)
            worker.port = free_ports(1)
            worker.url = f"http://127.0.0.1:{worker.port}"
            if self._is_proxied and seat not in self.networks:
                ports = [int(it.rpartition(":")[2]) for it in self.kafka.bootstrap.split(",")]
                self.networks[seat] = self.kafka.run(Network().open(ports))
            cue = worker.port, self._is_proxied and self.networks[seat].ports
            _publish(self.kafka.folder / f"cue-{worker.process.pid}", json.dumps(cue))

    def prepare(self, *seats):
        """Have a process ready for the next `start`."""
        for seat in seats:
            if seat not in self._spares:
                self._spares[seat] = self.kafka.worker(
                    self.policy, *self._flags, state=seat, wait=False, launcher=("tests.faults.launcher",)
                )

    def suffer(self, fault, seat, *arguments, **options):
        """One of `harm`'s faults, during a burst of traffic."""
        self.heal()
        self.prepare(seat)
        self.wait(lambda: self.traffic.ended, "the first ending")
        self.traffic.burst(self.traffic.sent + 100, 100)
        fault(self, seat, *arguments, **options)
        self.heal()

    def arm(self, seat, action, step):
        """Returns a function that waits for the trap to spring."""
        trap = self.kafka.folder / seat / "trap"
        trap.parent.mkdir(exist_ok=True)
        _publish(trap, f"{action} {step}")
        return lambda: self.wait(lambda: not trap.exists(), f"{seat} to {action} after {step}")

    def wait(self, condition, what):
        def holds():
            if self._playing.done():
                self._playing.result()
            with suppress(KafkaError, TimeoutError):  # the test's own clients meet the faults too
                if value := condition():
                    return value
            time.sleep(0.2)  # asking costs the workers time
            return None

        return wait_until(holds, what, PATIENCE_SECONDS)

    def heal(self, without=None):
        """Wait until the workers share all the partitions, and are deciding on them."""
        workers = {seat: worker for seat, worker in self.seats.items() if seat != without}
        states = {}

        def is_whole():
            for seat, worker in workers.items():
                assert worker.process.poll() is None, f"{seat} has exited:\n{worker.log[-3000:]}"
                code, text = worker.get("/status")
                status = json.loads(text) if code == 200 else {"not_ready": ["silent"], "partitions": {}}
                states[seat] = status["not_ready"], list(map(int, status["partitions"]))
            owned = sorted(number for _, numbers in states.values() for number in numbers)
            is_shared = all(numbers and not not_ready for not_ready, numbers in states.values())
            return is_shared and owned == list(range(self.kafka.partitions))

        self.wait(is_whole, lambda: f"the workers to share the partitions: {states}")

    def ask(self, question):
        """Runs `question(admin)` on a new client, which knows no broker that has gone."""

        async def run():
            async with asyncio.timeout(30), admin_client(self.kafka.settings) as admin:
                return await question(admin)

        return self.kafka.run(run())

    def finish(self, once_ended=lambda: None):
        """Let every case end and every input be handled, then stop the workers."""
        traffic = self.traffic
        traffic.end_proposals()
        with suppress(AssertionError):  # once nothing ends any more, the verdict says what is lost
            while not traffic.is_done:
                ended = len(traffic.ended)
                self.wait(lambda ended=ended: traffic.is_done or len(traffic.ended) > ended, "an ending")
        once_ended()
        self._stop_traffic()
        for topics in (INPUTS, [FORWARDED]):
            self.wait(lambda topics=topics: self.ask(self._is_drained(topics)), f"{topics} to be drained")
        for worker in self.seats.values():
            worker.process.terminate()
        for worker in self.seats.values():
            assert worker.wait() == 0, worker.log[-3000:]

    def history(self, isolation="read_committed"):
        return asyncio.run(read_history(self.kafka.settings, self.kafka.partitions, isolation))

    def verdict(self, isolation="read_committed", processes=1):
        return judge(self.policy, self.history(isolation), self.traffic.sent, self.kafka.folder, processes)

    def _stop_traffic(self):
        async def stopped():
            await self._playing

        self.traffic.stop()
        self.kafka.run(stopped())

    def _is_drained(self, topics):
        kafka = self.kafka
        logs = [TopicPartition(kafka.prefix + topic, n) for topic in topics for n in range(kafka.partitions)]

        async def question(admin):
            positions = dict.fromkeys(logs, 0) | await group_offsets(admin, kafka.settings.group_id, logs)
            async with LogReader(kafka.settings) as reader:
                pages = (await reader.read(positions)).values()
            return all(not page.records and page.position == page.end for page in pages)

        return question


def _publish(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)
