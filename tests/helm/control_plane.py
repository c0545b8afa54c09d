"""A real etcd, kube-apiserver and kube-controller-manager on loopback, with the Operator's CRDs."""

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import yaml

from tests.helm.chart import installed
from tests.kafka.secure_broker import issue
from tests.support.kafka import free_port, wait_until

CONTROLLERS = "statefulset,job,deployment,replicaset,garbagecollector,serviceaccount,disruption"


class Api:
    def __init__(self, folder, port):
        self.url, self.token, self._ca = f"https://127.0.0.1:{port}", secrets.token_hex(), folder / "ca.crt"
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self._ca))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)

    def call(self, path, body=None, method=None):
        """None for what does not exist."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        request.method = method or request.get_method()
        try:
            with self._opener.open(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                if error.code != 404:
                    raise OSError(f"{path}: {error.read().decode()}") from None

    def write_config(self, path, namespace="default"):
        cluster = {"server": self.url, "certificate-authority": str(self._ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": self.token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": namespace}}],
            "current-context": "it",
        }
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def add_restricted_namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        wait_until(lambda: self.call(f"/api/v1/namespaces/{name}/serviceaccounts/default"), "its account")


@contextmanager
def control_plane(folder):
    programs = {it: installed(f"bin/{it}") for it in ("etcd", "kube-apiserver", "kube-controller-manager")}
    issue(folder, "server", issue(folder, "ca"))
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    api, running = Api(folder, port), {}
    (folder / "tokens").write_text(f"{api.token},test,test,system:masters\n")

    def start(name, **flags):
        command = [programs[name], *(f"--{flag.replace('_', '-')}={it}" for flag, it in flags.items())]
        with (folder / f"{name}.log").open("w") as log:
            running[name] = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)
        stack.callback(running[name].wait)
        stack.callback(running[name].kill)

    def is_up():
        for name, process in running.items():
            assert process.poll() is None, (folder / f"{name}.log").read_text()[-3000:]
        with suppress(OSError):
            return api.call("/api/v1/namespaces/default")

    with ExitStack() as stack:
        start(
            "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",  # it would refuse a loopback address
            secure_port=port,
            tls_cert_file="server.crt",
            tls_private_key_file="server.key",
            token_auth_file="tokens",
            authorization_mode="RBAC",
            service_account_issuer=api.url,
            service_account_key_file="server.crt",
            service_account_signing_key_file="server.key",
            service_cluster_ip_range="10.0.0.0/24",
        )
        wait_until(is_up, "the API server")
        for file in installed("crds").iterdir():
            definition = yaml.load(file.read_text(), yaml.CSafeLoader)
            assert api.call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        config = api.write_config(folder / "kubeconfig")
        start(
            "kube-controller-manager",
            kubeconfig=config,
            controllers=CONTROLLERS,
            leader_elect="false",
            secure_port=0,
        )
        yield api
