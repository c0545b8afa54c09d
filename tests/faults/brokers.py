"""Brokers of a test's own, which it may kill, freeze and start again."""

import os
import random
import socket
import subprocess
from contextlib import ExitStack, suppress

from tests.support.kafka import ROOT, require_java, wait_until


def are_free(first, count):
    with suppress(OSError), ExitStack() as stack:
        for port in range(first, first + count):
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        return True
    return False


def free_ports(count):
    """The first of a row, below those that the kernel hands out: it must stay free while its node is down."""
    while not are_free(first := random.SystemRandom().randrange(10_000, 19_000), count):
        pass
    return first


class Brokers:
    """One node from deploy/kafka/run, or three from deploy/kafka/cluster. Their ids start at 1."""

    def __init__(self, folder, count, *settings):
        require_java()
        self._settings = [part for setting in settings for part in ("--set", setting)]
        self.folder, self.nodes, self.processes = folder, range(1, count + 1), {}
        self._port = free_ports(2 * count)
        self.bootstrap = ",".join(f"127.0.0.1:{self._port + offset}" for offset in range(count))

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self.start(*self.nodes)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill(*self.processes)

    def start(self, *nodes):
        # Short-lived JVMs on a shared machine lose more to the optimising compiler than they gain.
        environment = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"} | os.environ
        for node in nodes:
            script, *flags = ("cluster", "--node", str(node)) if len(self.nodes) > 1 else ("run",)
            command = [
                ROOT / "deploy/kafka" / script,
                "--port",
                str(self._port),
                "--dir",
                self.folder,
                *flags,
                *self._settings,
            ]
            with self._log(node).open("w") as log:
                self.processes[node] = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        wait_until(lambda: all(map(self._has_started, nodes)), "the brokers to start", 280)

    def port_of(self, node):
        return self._port + node - 1

    def kill(self, *nodes):
        for node in nodes:
            self.processes[node].kill()
            self.processes[node].wait()

    def stop(self, *nodes):
        for node in nodes:
            self.processes[node].terminate()
            self.processes[node].wait(120)

    def _log(self, node):
        return self.folder / f"broker-{node}.log"

    def _has_started(self, node):
        log = self._log(node).read_text()
        assert self.processes[node].poll() is None, log[-3000:]
        return "Kafka Server started" in log
