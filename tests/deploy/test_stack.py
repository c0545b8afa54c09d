"""`make stack`, for real but on the tests' broker."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest

from gate.server.callers import add_person
from tests.support.kafka import DEADLINE_SECONDS, ROOT, free_port, wait_until
from tests.support.monitoring import RULES, program
from tests.support.office import Visitor

pytestmark = pytest.mark.prometheus


@pytest.fixture
def ports():
    program("prometheus"), program("amtool")
    return {
        name: free_port() for name in ("kafka", "worker", "server", "prometheus", "alertmanager", "grafana")
    }


def command(folder, ports, *flags):
    flags += tuple(f"--{name}-port={port}" for name, port in ports.items())
    return [sys.executable, ROOT / "deploy/stack.py", "--dir", folder, *flags]


def test_prometheus_sees_the_traffic_and_ctrl_c_stops_everything(kafka, ports, tmp_path):
    def ask(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{ports['prometheus']}/api/v1/{path}", timeout=30) as response:
            return json.load(response)["data"]

    output, flags = tmp_path / "output", ["--bootstrap", kafka.bootstrap, "--prefix", kafka.prefix]
    with output.open("w") as file:
        stack = subprocess.Popen(
            command(tmp_path, ports, *flags),
            env=os.environ | {"GATE_BATCH_SIZE": "none of the shell's settings reach the services"},
            stdout=file,
            stderr=file,
        )
    try:
        wait_until(lambda: "Running" in output.read_text() or stack.poll() is not None, output.read_text)
        assert f"http://127.0.0.1:{ports['prometheus']}" in output.read_text(), output.read_text()
        wait_until(lambda: ask("query?query=sum(gate_decisions_total)%3E0")["result"], "a scraped decision")
        assert {rule["name"] for group in ask("rules")["groups"] for rule in group["rules"]} >= RULES.keys()
        token = add_person(tmp_path / "people.yaml", "first")
        assert "shop-assistant" in Visitor(f"http://127.0.0.1:{ports['server']}", token).get("/agents").text
        [alertmanager] = wait_until(lambda: ask("alertmanagers")["activeAlertmanagers"], "Alertmanager")
        assert f":{ports['alertmanager']}/" in alertmanager["url"]
    finally:
        stack.send_signal(signal.SIGINT)
        code = stack.wait(DEADLINE_SECONDS)
    assert code == 0 and output.read_text().endswith("Stopped.\n")
    for port in ports.values():
        socket.create_server(("127.0.0.1", port)).close()
    for name, last_words in {"worker": "Stopped", "traffic": "proposed"}.items():
        entries = [json.loads(line) for line in (tmp_path / f"{name}.log").read_text().splitlines()]
        assert any(last_words in entry["message"] for entry in entries)


def test_a_port_in_use_is_named_before_anything_starts(ports, tmp_path):
    with socket.create_server(("127.0.0.1", ports["worker"])):
        done = subprocess.run(command(tmp_path, ports), capture_output=True, text=True)
    assert done.returncode == 1 and "--worker-port" in done.stderr
    assert not list(tmp_path.glob("*.log"))
