"""Runs the services of docker-compose.yml without Docker, on loopback, until Ctrl-C: `make stack`.

Commands, variables and configuration come from that file and from deploy/. Only addresses and paths change.
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

try:
    import fcntl
except ImportError:
    sys.exit("the stack needs Linux or macOS, as this system has no fcntl; on Windows use WSL 2 or Compose")

ROOT = Path(__file__).resolve().parents[1]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PORTS = {name: int(it["ports"][0].split(":")[1]) for name, it in SERVICES.items() if "ports" in it}

_START_SECONDS = 600  # the first start downloads Kafka
_STOP_SECONDS = 45
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StackError(Exception):
    pass


class Stopped(Exception):
    """A signal came."""


class Children:
    """Each runs in a session of its own, so that Ctrl-C reaches only us and we can stop them in order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._is_stopping = False
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)

    def start(self, name: str, command: list[Any], variables: dict[str, str] | None = None) -> None:
        # A GATE_* variable of this shell must not point the simulation at a real deployment.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("GATE_")}
        with self.log_of(name).open("w") as log:
            self._running[name] = subprocess.Popen(
                [*map(str, command)],
                env=inherited | (variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def log_of(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def is_running(self, name: str) -> bool:
        return name in self._running

    def wait_until(self, condition: Callable[[], bool], what: str, seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self._is_stopping:
                raise Stopped
            if time.monotonic() > deadline:
                raise StackError(f"gave up waiting for {what}; see {self.log_of(what)}")
            self._reap()
            time.sleep(0.2)

    def stop(self) -> None:
        for process in reversed(self._running.values()):
            if process.poll() is None:  # its group also holds what it has started, such as Maven
                os.killpg(process.pid, signal.SIGTERM)
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()

    def _reap(self) -> None:
        for name, process in list(self._running.items()):
            if (code := process.poll()) is None:
                continue
            del self._running[name]
            if code or name not in ("topics", "traffic"):
                tail = "".join(self.log_of(name).read_text(errors="replace").splitlines(True)[-5:])
                raise StackError(f"{name} exited with {code}. The end of {self.log_of(name)}:\n{tail}")

    def _on_signal(self, *_: object) -> None:
        self._is_stopping = True


class Stack:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._folder = options, options.dir.resolve()
        self._address = {name: f"127.0.0.1:{getattr(options, f'{name}_port')}" for name in PORTS}
        self._address["kafka"] = options.bootstrap or self._address["kafka"]
        self._alertmanager = shutil.which("alertmanager") or shutil.which("prometheus-alertmanager")
        self._grafana = shutil.which("grafana")
        self.children = Children(self._folder)

    def check(self) -> None:
        if not (shutil.which("prometheus") and self._alertmanager):
            raise StackError(
                "needs Prometheus and Alertmanager (Debian: apt install prometheus prometheus-alertmanager)"
            )
        unused = {"kafka": self._options.bootstrap, "grafana": not self._grafana}
        for name in PORTS:
            port = getattr(self._options, f"{name}_port")
            if not unused.get(name) and _is_taken(port):
                raise StackError(f"port {port} is in use; choose another: make stack ARGS='--{name}-port N'")

    def start(self) -> None:
        children, address = self.children, self._address
        if not self._options.bootstrap:
            port, data = self._options.kafka_port, self._folder / "kafka"
            children.start("kafka", [ROOT / "deploy/kafka/run", "--port", port, "--dir", data])
            children.wait_until(lambda: b"Server started" in children.log_of("kafka").read_bytes(), "kafka")
        self._start_gate("topics")
        children.wait_until(lambda: not children.is_running("topics"), "topics")
        self._start_gate("worker")
        children.wait_until(lambda: _answers(f"{address['worker']}/readyz"), "worker")
        self._start_gate("server")
        self._start_alertmanager()
        self._start_prometheus()
        if self._grafana:
            self._start_grafana(self._grafana)
        if self._options.policy is None:
            self._start_gate("traffic")
        children.wait_until(lambda: _answers(f"{address['server']}/readyz"), "server")
        children.wait_until(lambda: _answers(f"{address['alertmanager']}/-/ready"), "alertmanager")
        children.wait_until(lambda: _answers(f"{address['prometheus']}/-/ready"), "prometheus")
        if self._grafana:
            children.wait_until(lambda: _answers(f"{address['grafana']}/api/health"), "grafana")

    def places(self) -> str:
        address = self._address
        places = {
            "Kafka": f"{address['kafka']}, prefix {self._options.prefix}",
            "Worker": f"http://{address['worker']}/metrics, or: gate status --worker {address['worker']}",
            "API, console": f"http://{address['server']}",
            "A token": f"gate serve add NAME --role reviewer --people {self._folder / 'people.yaml'}",
            "Prometheus": f"http://{address['prometheus']}/alerts",
            "Alertmanager": f"http://{address['alertmanager']}",
            "Grafana": f"http://{address['grafana']}" if self._grafana else "not installed, so left out",
            "Logs and data": self._folder,
        }
        return "\n".join(f"  {name:<14} {place}" for name, place in places.items())

    def _start_gate(self, name: str) -> None:
        service = SERVICES[name]
        variables = service["environment"] | {
            "GATE_BOOTSTRAP": self._address["kafka"],
            "GATE_PREFIX": self._options.prefix,
        }
        if name == "worker":
            variables |= {
                "GATE_POLICY": str(self._options.policy or ROOT / "gate/demo/policy.yaml"),
                "GATE_STATE": str(self._folder / "worker"),
                "GATE_HOST": "127.0.0.1",
                "GATE_PORT": str(self._options.worker_port),
            }
        command = service["command"]
        if name == "server":
            command = ["serve", "--port", self._options.server_port]
            variables |= {
                "GATE_STATE": str(self._folder / "server"),
                "GATE_PEOPLE": str(self._folder / "people.yaml"),
                "GATE_WORKERS": self._address["worker"],
            }
        self.children.start(name, [sys.executable, "-m", "gate", *command], variables)

    def _start_alertmanager(self) -> None:
        flags = [
            f"--config.file={ROOT / 'deploy/alertmanager/alertmanager.yml'}",
            f"--storage.path={self._folder / 'alertmanager'}",
            f"--web.listen-address={self._address['alertmanager']}",
            "--cluster.listen-address=",  # or it would gossip on every interface
        ]
        self.children.start("alertmanager", [self._alertmanager, *flags])

    def _start_prometheus(self) -> None:
        source, path = ROOT / "deploy/prometheus", self._folder / "prometheus.yml"
        config = yaml.safe_load((source / "prometheus.yml").read_text())
        config["rule_files"] = [str(source / name) for name in config["rule_files"]]
        [alertmanagers], [job] = config["alerting"]["alertmanagers"], config["scrape_configs"]
        alertmanagers["static_configs"] = [{"targets": [self._address["alertmanager"]]}]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [self._address["worker"]]}]
        path.write_text(yaml.safe_dump(config))
        flags = [
            f"--config.file={path}",
            f"--storage.tsdb.path={self._folder / 'prometheus'}",
            f"--web.listen-address={self._address['prometheus']}",
            f"--web.external-url=http://{self._address['prometheus']}",
            f"--web.user-assets={ROOT / 'docs'}",
        ]
        self.children.start("prometheus", ["prometheus", *flags])

    def _start_grafana(self, program: str) -> None:
        source, folder = ROOT / "deploy/grafana", self._folder / "grafana"

        def local(text: str) -> str:
            text = text.replace("/etc/grafana/dashboards", str(source / "dashboards"))
            return text.replace("prometheus:9090", self._address["prometheus"])

        for path in source.glob("provisioning/*/*.yml"):
            copy = folder / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(local(path.read_text()))
        variables = {name: local(value) for name, value in SERVICES["grafana"]["environment"].items()}
        variables |= {f"GF_PATHS_{it.upper()}": str(folder / it) for it in ("data", "logs", "provisioning")}
        variables |= {
            "GF_SERVER_HTTP_ADDR": "127.0.0.1",
            "GF_SERVER_HTTP_PORT": str(self._options.grafana_port),
        }
        base = Path(program).resolve().parents[1]
        homes = [base, base / "share/grafana", Path("/usr/share/grafana")]
        home = next((it for it in homes if (it / "conf/defaults.ini").exists()), base)
        self.children.start("grafana", [program, "server", f"--homepath={home}"], variables)


def _is_taken(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return True
    return False


def _answers(address: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{address}", timeout=5
        ).close()
    except OSError:
        return False
    return True


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError("must be a number from 1 to 65535")
    return int(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default=ROOT / ".gate/stack", help="for logs and data; they stay")
    parser.add_argument("--policy", type=Path, help="your policy, with no simulated traffic")
    parser.add_argument("--bootstrap", metavar="HOST:PORT", help="use this plaintext broker, and start none")
    parser.add_argument("--prefix", help="of the topics; gate. by default, and required with --bootstrap")
    for name, port in PORTS.items():
        parser.add_argument(f"--{name}-port", type=_port, default=port, metavar="N", help=f"default {port}")
    options = parser.parse_args()
    if options.bootstrap and not options.prefix:
        parser.error("--bootstrap needs a --prefix that no real deployment has")
    options.prefix = options.prefix or "gate."
    return options


def main() -> None:
    options = _options()
    stack = Stack(options)
    try:
        options.dir.mkdir(parents=True, exist_ok=True)
        with (options.dir / "stack.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StackError(f"a stack is already running in {options.dir}") from None
            stack.check()
            print("Starting...", flush=True)
            try:
                stack.start()
                print(f"{stack.places()}\nRunning. Ctrl-C stops it.", flush=True)
                stack.children.wait_until(lambda: False, "Ctrl-C", float("inf"))
            finally:
                with suppress(OSError):  # the terminal may be gone
                    print("Stopping...", flush=True)
                stack.children.stop()
    except Stopped:
        print("Stopped.")
    except (StackError, OSError) as error:
        sys.exit(f"stack: {error}")


if __name__ == "__main__":
    main()
