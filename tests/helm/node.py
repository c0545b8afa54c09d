"""Stands in for the kubelet: runs each pod of a namespace as processes, and reports their status.

Everything comes from the pod as the API server has it. A mount is a folder, and a pod's name a loopback
address of its own, which also takes the place of 0.0.0.0.
"""

import base64
import http.client
import random
import re
import subprocess
import sys
import traceback
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from threading import Event, Lock, Thread

from gate import __version__
from tests.support.kafka import ROOT

IMAGES = {__version__: ["gate"], "0.1.0": ["tests.upgrade.release", "5dd8326"]}
_LOOK_SECONDS = 0.2


def expanded(text, variables):
    """As Kubernetes reads an argument or a variable."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda it: variables.get(it[1], it[0]) if it[1] else "$", text)


def request(address, port, path, body=None, headers=()):
    """The status, the text and the headers; status 0 where nothing listens."""
    try:
        with closing(http.client.HTTPConnection(address, port, timeout=90)) as connection:
            connection.request("GET" if body is None else "POST", path, body, dict(headers))
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers
    except ConnectionError:
        return 0, "", {}


class Node:
    def __init__(self, api, namespace, folder):
        self._api, self._base, self.folder = api, f"/api/v1/namespaces/{namespace}", folder
        self._network, self._hosts = f"127.{random.randint(1, 254)}.{random.randint(1, 254)}", {}
        self._threads, self._deleted, self._names = [], {}, defaultdict(Lock)
        self._stop, self._faults = Event(), []
        self._watcher = Thread(target=self._watch)

    def __enter__(self):
        self.folder.mkdir()
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._watcher.join()
        for thread in self._threads:
            thread.join()
        for log in sorted(self.folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-2500:]}")  # pytest shows it if the test failed
        assert not self._faults, self._faults[0]

    def address(self, host):
        """Of POD.SERVICE."""
        return f"{self._network}.{self._hosts.setdefault(host, len(self._hosts) + 1)}"

    def pods(self):
        return {it["metadata"]["name"]: it for it in self._api.call(f"{self._base}/pods")["items"]}

    def log(self, name):
        """Of every pod whose name starts so."""
        return "".join(it.read_text() for it in self.folder.glob(f"{name}*.log"))

    def _watch(self):
        try:
            while not self._stop.wait(_LOOK_SECONDS):
                pods = {it["metadata"]["uid"]: it for it in self.pods().values()}
                for uid in self._deleted.keys() - pods.keys():
                    self._deleted[uid].set()
                for uid in pods.keys() - self._deleted.keys():
                    self._deleted[uid] = Event()
                    self._threads.append(Thread(target=self._run, args=(pods[uid], self._deleted[uid])))
                    self._threads[-1].start()
        finally:
            for deleted in self._deleted.values():
                deleted.set()

    def _run(self, pod, deleted):
        """Nothing is restarted: a service that ends by itself is a fault."""
        spec, name = pod["spec"], pod["metadata"]["name"]
        with self._names[name]:  # until an earlier pod has left the volume and the address
            try:
                for container in [*spec.get("initContainers", ()), *spec["containers"]]:
                    if code := self._run_container(pod, container, deleted):
                        break
                if not deleted.is_set():
                    assert spec["restartPolicy"] == "Never", f"{name} ended:\n{self.log(name)}"
                    self._report(pod, "Failed" if code else "Succeeded")
            except Exception:
                self._faults.append(traceback.format_exc())

    def _run_container(self, pod, container, deleted):
        spec, name = pod["spec"], pod["metadata"]["name"]
        address = self.address(f"{spec.get('hostname', name)}.{spec.get('subdomain')}")
        mounts = {it["mountPath"]: self._volume(pod, it["name"]) for it in container["volumeMounts"]}

        def local(text):
            text = re.sub(
                r"(?<=--worker=)[\w-]+\.([\w-]+)",
                lambda it: self.address(it[0] if self._api.call(f"{self._base}/services/{it[1]}") else None),
                text.replace("0.0.0.0", address),
            )
            return re.sub(f"(?<![^=])({'|'.join(mounts)})(?=/)", lambda it: str(mounts[it[0]]), text)

        variables = self._variables(spec, container)
        command = [sys.executable, "-m", *IMAGES[container["image"].rpartition(":")[2]]]
        command += [local(expanded(it, variables)) for it in container["args"]]
        home = mounts["/var/lib/gate"]
        image = {"HOME": home, "TMPDIR": mounts["/tmp"], "PYTHONPATH": ROOT, "OPENBLAS_NUM_THREADS": "1"}
        environment = image | {name: local(it) for name, it in variables.items()}
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(command, env=environment, cwd=home, stdout=log, stderr=log)
        try:
            is_ready = False
            while process.poll() is None and not deleted.wait(_LOOK_SECONDS):
                if not is_ready and (is_ready := _passes_probes(container, address)):
                    self._report(pod, "Running")
        finally:
            process.kill() if self._stop.is_set() else process.terminate()
            try:
                process.wait(spec["terminationGracePeriodSeconds"])
            finally:
                process.kill()
        return process.returncode

    def _variables(self, spec, container):
        variables = {}
        for service in self._api.call(f"{self._base}/services")["items"] * spec["enableServiceLinks"]:
            name, [port] = service["metadata"]["name"].upper().replace("-", "_"), service["spec"]["ports"]
            variables[f"{name}_PORT"] = f"tcp://{service['spec']['clusterIP']}:{port['port']}"
        for it in container.get("envFrom", ()):
            variables |= self._api.call(f"{self._base}/configmaps/{it['configMapRef']['name']}")["data"]
        for it in container.get("env", ()):
            if source := it.get("valueFrom", {}).get("secretKeyRef"):
                variables[it["name"]] = self._secret(source["name"])[source["key"]].decode()
            else:
                variables[it["name"]] = expanded(it["value"], variables)
        return variables

    def _volume(self, pod, name):
        [volume] = [it for it in pod["spec"]["volumes"] if it["name"] == name]
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        folder = self.folder / (claim or f"{pod['metadata']['uid']}-{name}")
        folder.mkdir(exist_ok=True)
        for source in volume.get("projected", {}).get("sources", [volume]):
            if secret := source.get("secret"):
                files = self._secret(secret.get("name") or secret["secretName"])
                for it in secret.get("items") or [{"key": it, "path": it} for it in files]:
                    (folder / it["path"]).write_bytes(files[it["key"]])
            elif settings := source.get("configMap"):
                for key, text in self._api.call(f"{self._base}/configmaps/{settings['name']}")[
                    "data"
                ].items():
                    (folder / key).write_text(text)
        return folder

    def _secret(self, name):
        data = self._api.call(f"{self._base}/secrets/{name}")["data"]
        return {key: base64.b64decode(it) for key, it in data.items()}

    def _report(self, pod, phase):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        ready = {"type": "Ready", "status": str(phase == "Running"), "lastTransitionTime": now}
        status = {"status": {"phase": phase, "conditions": [ready]}}
        self._api.call(f"{self._base}/pods/{pod['metadata']['name']}/status", status, "PATCH")


def _passes_probes(container, address):
    ports = {it["name"]: it["containerPort"] for it in container.get("ports", ())}
    probes = [it["httpGet"] for name, it in container.items() if name.endswith("Probe")]
    return all(request(address, ports[it["port"]], it["path"])[0] == 200 for it in probes)
