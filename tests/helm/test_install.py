"""Follows docs/guides/kubernetes.md on a real API server, whose pods run against a secured broker."""

import base64
import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from gate.server.callers import Role, add_person
from tests.docs.terminal import blocks
from tests.helm.chart import installed
from tests.helm.node import IMAGES, Node, request
from tests.kafka.secure_broker import SECRET, password_of
from tests.scorers.service import Service
from tests.support.kafka import ROOT, Cluster, wait_until
from tests.support.play import AGENTS, BOT, harmless, payment, policy

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(900)]

PAGE = "docs/guides/kubernetes.md"
_, SECRETS, INSTALL, RETIRE = (text for language, text in blocks(PAGE) if language == "sh")
VALUES, NOTIFIER = (text for language, text in blocks(PAGE) if language == "yaml")
HOST = "gate.example.com"


class Engineer:
    """Has a namespace, a prefix on Kafka, and a folder with the files that the guide asks for."""

    def __init__(self, node, kafka, secured, folder):
        self.node, self.kafka, self.folder = node, kafka, folder
        self.bootstrap = secured.listener("SASL_SSL")["bootstrap"]
        (folder / "deploy").symlink_to(ROOT / "deploy")
        shutil.copy(secured.folder / "ca.crt", folder)
        for user in ("admin", "gate", "gate-server"):
            (folder / f"{user}.password").write_text(password_of(user))
        roles = {BOT: [Role.AGENT], "olga": [Role.REVIEWER, Role.OPERATOR]}
        self.tokens = {name: add_person(folder / "people.yaml", name, roles=it) for name, it in roles.items()}
        values = yaml.safe_load(VALUES)
        values["kafka"] |= {"bootstrap": self.bootstrap, "prefix": kafka.prefix}
        values["topics"]["partitions"] = 2
        self.save("values.yaml", values)
        self.save("policy.yaml", policy(revision=1))

    def save(self, name, value):
        (self.folder / name).write_text(yaml.safe_dump(value))

    def type(self, commands, *, fails=False):
        path = f"{installed('bin')}:{Path(sys.executable).parent}:/usr/bin:/bin"
        variables = {"PATH": path, "HOME": self.folder, "KUBECONFIG": self.folder / "kubeconfig"}
        command = ["bash", "-e", "-o", "pipefail", "-c", commands]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout

    def ask(self, server, path, body=None, **headers):
        """As through the ingress."""
        address = self.node.address(f"gate-server-{server}.gate-server")
        return request(address, 8066, path, body, {"Host": HOST} | headers)

    def call(self, server, who, path, body=None):
        token = f"Bearer {self.tokens[who]}"
        status, text, _ = self.ask(server, path, body and json.dumps(body), Authorization=token)
        assert status in (200, 202), text
        return json.loads(text)

    def sign_in(self):
        """With the form of one server, at the other."""
        _, page, headers = self.ask(0, "/sign-in")
        form = {"token": self.tokens["olga"], "form_token": re.search(r'"form_token" value="(.*?)"', page)[1]}
        sent = {"Cookie": headers["Set-Cookie"].split(";")[0], "Origin": f"https://{HOST}"}
        sent["Content-Type"] = "application/x-www-form-urlencoded"
        status, page, headers = self.ask(1, "/sign-in", urlencode(form), **sent)
        assert status == 303 and "Secure" in headers["Set-Cookie"], page
        return headers["Set-Cookie"].split(";")[0]

    def approve(self, name):
        [held] = self.kafka.wait_for("human", proposal_id=name)
        verdict = {"decision_id": held["decision_id"], "digest": held["digest"], "verdict": "approve"}
        self.call(1, "olga", "/v1/reviews", verdict)
        return self.call(0, BOT, f"/v1/proposals/{name}?wait=60")["route"]

    def wait_for_revision(self, revision):
        def is_in_force():
            reports = [
                request(self.node.address(f"gate-worker-{it}.gate-worker"), 6066, "/status") for it in (0, 1)
            ]
            partitions = [it for _, text, _ in reports for it in json.loads(text)["partitions"].values()]
            return [it["policy"]["revision"] for it in partitions] == [revision] * 2

        wait_until(is_in_force, f"revision {revision} on both partitions")

    def services(self):
        return {name: it["metadata"]["uid"] for name, it in self.node.pods().items() if "hook" not in name}


@pytest.fixture
def engineer(secured, kubernetes, tmp_path):
    with Cluster(secured.kafka.bootstrap, tmp_path) as kafka:
        namespace = kafka.prefix.rstrip(".")
        kubernetes.add_restricted_namespace(namespace)
        kubernetes.write_config(tmp_path / "kubeconfig", namespace)
        with Node(kubernetes, namespace, tmp_path / "node") as node:
            yield Engineer(node, kafka, secured, tmp_path)


@pytest.fixture
def webhook():
    with closing(Service()) as service:
        service.answers({})
        yield service


@pytest.fixture
def judge():
    with closing(Service()) as service:
        yield service


def test_install_upgrade_and_uninstall(engineer, judge, webhook):
    it = engineer
    it.type("kubectl run unrestricted --image=none", fails=True)
    it.type("kubectl create service clusterip gate --tcp=80")  # which offers every pod a GATE_PORT
    it.type(SECRETS + INSTALL)
    assert it.call(0, BOT, "/v1/proposals?wait=60", harmless("hello"))["route"] == "answer"
    it.call(1, BOT, "/v1/proposals?wait=0", payment("pay"))
    it.wait_for_revision(1)
    wait_until(lambda: {*it.call(0, "olga", "/v1/status")["agents"]} == {*AGENTS}, "every worker's agents")
    [news] = [line for line in it.node.log("gate-server-0").splitlines() if f"are at https://{HOST}" in line]
    assert json.loads(news)["level"] == "info"
    cookie = it.sign_in()
    assert [it.ask(server, "/", Cookie=cookie)[0] for server in (0, 1)] == [200, 200]
    assert it.ask(0, "/")[0] == 303

    # A policy that is wrong, or that the workers would not keep, changes nothing.
    before = it.services()
    for changes, cause in [
        ({"audit_rat": 1}, "audit_rat"),
        ({"audit_rate": 1}, "give this one `revision: 2`"),
    ]:
        it.save("policy.yaml", policy(revision=1, **changes))
        it.type(INSTALL, fails=True)
        assert cause in it.node.log("gate-hook-policy") and it.services() == before
    it.save("broken.yaml", {"servers": {"people": "olga: {roles: [reviwer]}"}})
    it.type(INSTALL.replace("--wait", "--values broken.yaml"), fails=True)
    assert "people.yaml:1: olga.roles" in it.node.log("gate-hook-policy") and it.services() == before

    # A new policy, whose judge runs in a pod of its own, and a notifier.
    slow = {"scorer": "http", "url": judge.url, "token_env": "GATE_SCORER_TOKEN", "required": True}
    it.save("policy.yaml", policy(revision=2, monitors={"slow": {"judge": slow | {"timeout": "10m"}}}))
    more = yaml.safe_load(NOTIFIER) | {
        "monitors": {
            "enabled": True,
            "replicas": 1,
            "login": {"username": "gate-monitors", "password": password_of("gate-monitors")},
            "env": {"GATE_SCORER_TOKEN": (token := "$(HOME){{.Release}}'#")},
        },
        "topics": {"acls": ["monitor=gate-monitors"]},
        "servers": {"args": ["--rate=500"]},
    }
    it.save("more.yaml", more)
    it.type(f"kubectl create secret generic gate-slack --from-literal=url={webhook.url}")
    it.type(INSTALL.replace("--wait", "--values more.yaml"))  # without the monitors' 30 s
    it.type("kubectl rollout status statefulset --timeout=300s")
    assert not before.items() & it.services().items()
    it.wait_for_revision(2)
    assert [it.ask(server, "/", Cookie=cookie)[0] for server in (0, 1)] == [200, 200]
    wait_until(lambda: webhook.calls, "news of the review")
    assert it.approve("pay") == "answer"
    wait_until(lambda: "ready, in the group" in it.node.log("gate-monitors"), "the monitors")
    assert it.call(0, BOT, "/v1/proposals?wait=80", harmless("judged"))["route"] == "answer"
    assert judge.headers[0]["Authorization"] == f"Bearer {token}"

    kinds = "all,secret,configmap,pvc,ingress,networkpolicy,pdb,podmonitor,prometheusrule"
    assert SECRET not in it.type(f"kubectl get {kinds.replace('secret,', '')} -o yaml") + it.node.log("")
    it.type("helm uninstall gate")
    kept = {f"secret/gate-{it}" for it in ("kafka", "server-kafka", "admin-kafka", "people", "slack")}
    kept |= {f"persistentvolumeclaim/state-{name}" for name in [*before, "gate-notifier-0"]} | {
        "service/gate"
    }
    wait_until(lambda: set(it.type(f"kubectl get {kinds} -o name").split()) == kept, "the rest to go")


@pytest.mark.slow
def test_the_chart_takes_over_from_the_kustomize_files_and_a_rollback_keeps_the_policy(engineer, secured):
    it = engineer
    it.type(f"git -C {ROOT} archive 5dd8326:deploy/kubernetes --prefix=old/ | tar x; cp policy.yaml old")
    file = it.folder / "old/kustomization.yaml"
    settings = f"{it.bootstrap}\n      - GATE_PREFIX={it.kafka.prefix}"
    file.write_text(file.read_text().replace("kafka.example.com:9093", settings))
    for command in ("topics create --partitions 2", "acls apply gate=gate monitor=gate server=gate-server"):
        old = [sys.executable, "-m", *IMAGES["0.1.0"], *command.split()]
        subprocess.run(old, env=it.kafka.environment, cwd=ROOT, check=True)
    it.type(SECRETS)
    for secret, user in {"gate-kafka": "gate", "gate-server-kafka": "gate-server"}.items():
        data = {"username": user.encode(), "ca.crt": (secured.folder / "ca.crt").read_bytes()}
        it.save("patch.yaml", {"data": {key: base64.b64encode(it).decode() for key, it in data.items()}})
        it.type(f"kubectl patch secret {secret} --patch-file patch.yaml")
    it.type("kubectl apply -k old; kubectl rollout status statefulset --timeout=300s")
    assert it.call(0, BOT, "/v1/proposals?wait=60", harmless("hello"))["route"] == "answer"
    it.call(0, BOT, "/v1/proposals?wait=0", payment("pay"))
    it.kafka.wait_for("human", proposal_id="pay")
    claims = it.type("kubectl get pvc -o jsonpath={..uid}")

    before = it.services()
    it.type(INSTALL, fails=True)  # the names are taken, so the two never run side by side
    assert it.services() == before
    it.type(RETIRE + INSTALL)
    assert it.approve("pay") == "answer"
    assert [it["proposal_id"] for it in it.kafka.read("answer")] == ["hello", "pay"]
    assert it.type("kubectl get pvc -o jsonpath={..uid}") == claims
    groups = {name for name, _ in it.kafka.run(it.kafka.admin.list_consumer_groups())}
    own = {name.removeprefix(it.kafka.prefix) for name in groups if name.startswith(it.kafka.prefix)}
    assert own == {"worker", "monitors"}

    it.save("policy.yaml", policy(revision=2, audit_rate=1))
    it.type(INSTALL)
    it.wait_for_revision(2)
    before = it.services()
    it.type("helm rollback gate --wait")
    assert it.services()["gate-worker-0"] != before["gate-worker-0"]
    it.wait_for_revision(2)
