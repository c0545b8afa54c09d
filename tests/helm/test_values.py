"""What the chart makes of its values, and which it refuses."""

import base64
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from pydantic import SecretStr

from gate.kafka.settings import WorkerSettings
from gate.server.api.call import PARAMETERS
from gate.server.api.gateway.guardrail import BODY_BYTES
from gate.server.openid.settings import OpenIdSettings
from tests.helm.chart import CHART, Refused, installed, rendered
from tests.helm.node import expanded
from tests.support.kafka import ROOT

pytestmark = pytest.mark.kubernetes

HTTPS = {"servers": {"url": "https://gate.example.com:8443/"}}
CA, CERT, KEY = (f"-----BEGIN {it}" for it in ("CA", "CERT", "KEY"))
NO_PASSWORD = {"username": "", "password": ""}
EVERYTHING = [
    HTTPS,
    {
        "monitors": {"enabled": True, "login": {"username": "monitors", "password": "d"}},
        "notifier": {"env": {"GATE_SLACK_URL": "https://slack.example.com/hook"}},
        "ingress": {"enabled": True, "className": "nginx", "tlsSecret": "gate-tls"},
        "monitoring": {"enabled": True},
        "topics": {"acls": ["gate=User:gate"]},
    },
]


def value(path, it):
    for key in reversed(path.split(".")):
        it = {key: it}
    return it


def pods(resources):
    return {
        it["metadata"]["name"]: it["spec"]["template"]
        for it in resources.values()
        if "template" in it.get("spec", ())
    }


def given(resources, name):
    """A container's arguments, variables and files, as its program gets them."""

    def secret(name, key):
        made = resources.get(f"Secret/{name}")
        return base64.b64decode(made["data"][key]).decode() if made else f"{name}/{key}"

    spec = pods(resources)[name]["spec"]
    [container], variables = spec["containers"], {}
    for it in container["env"]:
        source = it.get("valueFrom", {}).get("secretKeyRef")
        variables[it["name"]] = secret(**source) if source else expanded(it["value"], variables)
    [sources] = [it["projected"]["sources"] for it in spec["volumes"] if it["name"] == "files"]
    files = {
        f"/etc/gate/{item['path']}": secret(it["secret"]["name"], item["key"])
        for it in sources
        for item in it["secret"]["items"]
    }
    return [expanded(it, variables) for it in container["args"]], variables, files


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Gives this process a container's variables, and the files that they name."""

    def entered(resources, pod):
        _, variables, files = given(resources, pod)
        for name, it in variables.items():
            if it in files:
                (tmp_path / name).write_text(files[it])
            monkeypatch.setenv(name, str(tmp_path / name) if it in files else it)

    return entered


def shown(settings, names):
    """With each file and each secret as its text."""
    found = {name: getattr(settings, name) for name in names}
    found |= {name: it.read_text() for name, it in found.items() if isinstance(it, Path)}
    return found | {name: it.get_secret_value() for name, it in found.items() if isinstance(it, SecretStr)}


@pytest.mark.parametrize(
    ("path", "it", "message"),
    [
        ("worker.replicas", 3, "'worker' not allowed"),
        ("workers.replica", 3, "'replica' not allowed"),
        ("workers.login.password", {"secret": "a", "keys": "b"}, "'keys' not allowed"),
        ("workers.login.password", 1234, "/workers/login/password"),
        ("workers.resources.limit", {}, "'limit' not allowed"),
        ("policy.text", {"version": 1}, "want string"),
        ("policy.text", "", "--set-file policy.text"),
        ("pods.user", 0, "/pods/user"),
        ("image.repository", "metagate:0.2.0", "/image/repository"),
        ("kafka.prefix", "", "/kafka/prefix"),
        ("kafka.securityProtocol", "PLAINTEXT", "workers.login.password would be ignored under PLAINTEXT"),
        ("kafka.saslMechanism", "OAUTHBEARER", "workers.login.token is required"),
        ("workers.login.key", "text", "no certificate"),
        ("servers.login.username", "gate", "must differ from workers.login"),
        ("servers.login.username", "admin", "must differ from topics.login"),
        ("servers.people", "", "servers.people is required"),
        ("servers.people", "gate-people", "servers.people is not the text of a people.yaml"),
        ("kafka.ca", "ca.crt", "kafka.ca is not in PEM"),
        ("topics.login.certificate", "admin.crt", "topics.login.certificate is not in PEM"),
        ("topics.acls", ["gate=gate", "server=gate-server"], "lacks monitor=gate, which the workers need"),
        ("topics.acls", ["gate=gate", "monitor=gate", "server=gate-servr"], "lacks server=gate-server"),
        ("servers.oidc.issuer", "http://keycloak.auth.svc", "issuer must be https"),
        ("schemaRegistry", {"url": "http://registry:8081", "ca": CA}, "need an https schemaRegistry.url"),
        ("servers.url", "http://gate.example.com", "must be https"),
        ("servers.url", "http://localhost.example.com", "must be https"),
        ("servers.url", "https://example.com/gate", "/servers/url"),
        ("servers.args", ["--prefix=other."], "/servers/args/0"),
        ("servers.oidc.issuer", "https://id.example.com", "needs servers.oidc.clientId"),
        ("servers.oidc.clientId", "gate", "without its issuer"),
        ("servers.env.GATE_SLACK_URL_PAY", "https://slack.example.com", "belongs in notifier.env"),
        ("servers.files", {"people.yaml": "text"}, "the chart itself writes /etc/gate/people.yaml"),
        ("workers.env.GATE_GROUP", "other", "is set by the chart"),
        ("ingress.enabled", True, "the https address that people type"),
        ("schemaRegistry.token", "text", "without its url"),
        ("schemaRegistry.url", "https://me:password@registry.example.com", "/schemaRegistry/url"),
        ("monitors.env.GATE_SCORER_TOKEN", "text", "without monitors.enabled"),
        ("networkPolicy.scrapers", [{}], "/networkPolicy/scrapers/0"),
        ("monitoring.runbookUrl", "https://example.com/{{query}}", "/monitoring/runbookUrl"),
    ],
)
def test_a_mistake_is_refused_by_its_name(path, it, message):
    with pytest.raises(Refused, match=re.escape(message)):
        rendered(value(path, it))


@pytest.mark.parametrize("release", ["1st", "a.b", "a" * 44])
def test_a_release_whose_pods_could_not_be_named_is_refused(release):
    with pytest.raises(Refused, match="the release's name"):
        rendered(release=release)


def test_the_same_values_give_the_same_resources():
    assert rendered(*EVERYTHING) == rendered(*EVERYTHING)


def test_the_api_server_takes_every_resource_and_finds_every_pod_restricted(kubernetes, tmp_path):
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    kubernetes.call("/api/v1/namespaces", {"metadata": {"name": "warned", "labels": labels}})
    pod = {"user": None, "nodeSelector": {"pool": "1"}, "tolerations": [{"operator": "Exists"}]}
    pod |= {"volumes": [{"name": "m", "emptyDir": {}}], "volumeMounts": [{"name": "m", "mountPath": "/m"}]}
    more = {"pods": pod, "image": {"pullSecrets": ["1"], "digest": "sha256:" + "0" * 64}}
    resources = rendered(*EVERYTHING, more, release="a" * 43, namespace="warned")
    assert not any("runAsUser" in it["spec"]["securityContext"] for it in pods(resources).values())
    config = kubernetes.write_config(tmp_path / "kubeconfig")
    command = [installed("bin/kubectl"), "create", "--dry-run=server", "--warnings-as-errors", "-f", "-"]
    variables, text = {"HOME": tmp_path, "KUBECONFIG": config}, yaml.safe_dump_all(resources.values())
    done = subprocess.run(command, input=text, env=variables, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, done.stdout.count("created")) == (0, "", len(resources))


@pytest.mark.parametrize(
    "text",
    ["{{ fail 1 }}", "$(GATE_LOG_FORMAT) $$ $", '"\n---\nkind: Pod\r\n', "no", "010", "\ufeff é: #\t\\"],
)
def test_text_stays_text(text):
    resources = rendered(
        HTTPS,
        {"policy": {"text": text}, "topics": {"set": [text]}, "pods": {"annotations": {"note": text}}},
        {"workers": {"login": {"password": text}, "env": {"NO": text}, "files": {"1e3": text}}},
        value("servers.oidc", {"issuer": "https://id.example.com", "clientId": text, "clientSecret": text}),
    )
    _, variables, files = given(resources, "gate-worker")
    assert variables["GATE_SASL_PASSWORD"] == variables["NO"] == text
    assert files[variables["GATE_POLICY"]] == files["/etc/gate/1e3"] == text
    _, variables, _ = given(resources, "gate-server")
    assert variables["GATE_OIDC_CLIENT_ID"] == variables["GATE_OIDC_CLIENT_SECRET"] == text
    assert given(resources, "gate-hook-topics")[0] == ["topics", "create", f"--set={text}"]
    assert {it["metadata"]["annotations"]["note"] for it in pods(resources).values()} == {text}


@pytest.mark.parametrize(
    ("path", "restarted"),
    [
        ("policy.text", {"gate-worker", "gate-monitors"}),
        ("servers.login.password", {"gate-server", "gate-notifier"}),
        ("servers.people", set()),
    ],
)
def test_a_change_restarts_only_those_that_need_it(path, restarted):
    before, after = pods(rendered(*EVERYTHING)), pods(rendered(*EVERYTHING, value(path, "new: {}")))
    assert {name for name in before if before[name] != after[name] and "hook" not in name} == restarted


def test_the_people_are_checked_with_their_keys_before_the_servers_get_them():
    servers = {"people": {"secret": "ours", "key": "people"}, "files": {"lead.key": KEY}}
    arguments, _, files = given(rendered({"servers": servers}), "gate-hook-policy")
    assert arguments[-1] == "--people=/etc/gate/people.yaml"
    assert (files["/etc/gate/people.yaml"], files["/etc/gate/lead.key"]) == ("ours/people", KEY)


def test_only_one_pod_notifies_and_it_takes_no_requests():
    resources = rendered(*EVERYTHING)
    assert [it for it in pods(resources) if "GATE_SLACK_URL" in given(resources, it)[1]] == ["gate-notifier"]
    assert resources["StatefulSet/gate-notifier"]["spec"]["replicas"] == 1
    assert selected(resources, resources["Service/gate-server"]["spec"]["selector"]) == {"gate-server"}


def selected(resources, labels):
    return {
        name for name, it in pods(resources).items() if labels.items() <= it["metadata"]["labels"].items()
    }


def test_just_those_that_ask_the_workers_may_reach_them():
    resources = rendered(*EVERYTHING, value("pods.labels", {"app.kubernetes.io/component": "mine"}))
    policy = resources["NetworkPolicy/gate-worker"]["spec"]
    assert selected(resources, policy["podSelector"]["matchLabels"]) == {"gate-worker"}
    *peers, scrapers = policy["ingress"][0]["from"]
    allowed = {name for it in peers for name in selected(resources, it["podSelector"]["matchLabels"])}
    assert allowed == {it for it in pods(resources) if "--worker=" in " ".join(given(resources, it)[0])}
    assert scrapers == {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}


def test_the_ingress_has_the_servers_host_and_room_for_its_longest_request():
    ingress = rendered(*EVERYTHING)["Ingress/gate-server"]
    assert ingress["spec"]["tls"] == [{"hosts": ["gate.example.com"], "secretName": "gate-tls"}]
    assert ingress["spec"]["rules"][0]["host"] == "gate.example.com"
    notes = {name.split("/")[1]: it for name, it in ingress["metadata"]["annotations"].items()}
    assert notes["proxy-body-size"] == f"{BODY_BYTES // 2**20}m"
    assert PARAMETERS["wait"].most < int(notes["proxy-read-timeout"])


@pytest.mark.parametrize(
    ("kafka", "login", "expected"),
    [
        ({"securityProtocol": "PLAINTEXT"}, {}, {"security_protocol": "PLAINTEXT", "sasl_username": None}),
        (
            {"securityProtocol": "SSL", "ca": CA, "group": "ours"},
            {"certificate": CERT, "key": {"secret": "user", "key": "user.key"}},
            {"tls_ca_file": CA, "tls_cert_file": CERT, "tls_key_file": "user/user.key", "group": "ours"},
        ),
        (
            {"saslMechanism": "OAUTHBEARER", "saslExtensions": "pool=a"},
            {"token": "TOKEN"},
            {"sasl_token_file": "TOKEN", "sasl_extensions": "pool=a"},
        ),
    ],
)
def test_a_worker_understands_each_way_to_log_in(kafka, login, expected, enter):
    alone = {"servers": {"replicas": 0}, "topics": {"enabled": False}}
    resources = rendered(alone, {"kafka": kafka, "workers": {"login": NO_PASSWORD | login}})
    assert pods(resources).keys() == {"gate-worker", "gate-hook-policy"}
    enter(resources, "gate-worker")
    assert shown(WorkerSettings.load(), expected) == expected


@pytest.mark.parametrize(
    ("login", "expected"),
    [
        ({"userInfo": "me:word"}, {"user_info": "me:word"}),
        (
            {"token": "T", "ca": CA, "certificate": CERT, "key": KEY, "keyPassword": "P"},
            {"token_file": "T", "ca_file": CA, "cert_file": CERT, "key_file": KEY, "key_password": "P"},
        ),
    ],
)
def test_a_worker_understands_the_registrys_values(login, expected, enter):
    url = {"url": "https://registry.example.com"}
    enter(rendered({"schemaRegistry": url | login}), "gate-worker")
    expected = {f"schema_registry_{name}": it for name, it in (url | expected).items()}
    assert shown(WorkerSettings.load(), expected) == expected


def test_a_server_understands_the_values_for_single_sign_on(enter):
    issuer = {"issuer": "https://id.example.com"}
    client = {"clientId": "gate", "clientSecret": {"secret": "id", "key": "secret"}}
    enter(rendered(HTTPS, value("servers.oidc", issuer | client)), "gate-server")
    expected = issuer | {"client_id": "gate", "client_secret": "id/secret"}
    assert shown(OpenIdSettings.load(), expected) == expected


def test_pods_run_as_the_images_user():
    [user] = re.findall(r"^USER (\d+):", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)
    assert yaml.safe_load((CHART / "values.yaml").read_text())["pods"]["user"] == int(user)
