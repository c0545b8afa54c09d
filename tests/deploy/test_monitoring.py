"""The files in deploy/ pass their own tools' checks, and agree with each other, the code and the docs."""

import re
import shutil
import subprocess

import pytest
import yaml

from gate.kafka.settings import WorkerSettings
from gate.worker.metrics import CATALOG, OF_THE_WORKER, Metrics
from tests.support.monitoring import DASHBOARD, PANEL_QUERIES, ROOT, RULES, RULES_FILE, program
from tests.support.needs import missing

RULE_TESTS = ROOT / "deploy/prometheus/alerts.test.yml"
ALERTMANAGER = ROOT / "deploy/alertmanager/alertmanager.yml"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
QUERIES = [(name, rule["expr"]) for name, rule in RULES.items()] + PANEL_QUERIES


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def served_labels():
    """By series name, the labels that a worker gives it."""
    metrics = Metrics(lambda: 0.0)
    metrics.expect(1)
    served = {}
    for name, kind in re.findall(r"# TYPE (gate_\w+) (\w+)", metrics.render().decode()):
        labels = {"partition", *CATALOG[name].labels} if name in CATALOG else set()
        if kind == "histogram":
            served |= {f"{name}_bucket": labels | {"le"}, f"{name}_count": labels, f"{name}_sum": labels}
        else:
            served[name] = labels
    return served


@pytest.mark.prometheus
def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    run(program("promtool"), "check", "config", ROOT / "deploy/prometheus/prometheus.yml")
    run(program("promtool"), "check", "rules", "--lint-fatal", RULES_FILE)
    run(program("promtool"), "test", "rules", RULE_TESTS)


def test_every_rule_is_tested_for_firing_and_for_silence():
    checks = [
        it for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for it in test["alert_rule_test"]
    ]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tested == {(name, fires) for name in RULES for fires in (True, False)}


def test_every_rule_links_to_its_runbook_entry():
    entries = re.findall(r"^### (\w+)\n\n\S", (ROOT / "docs/reference/runbook.md").read_text(), re.MULTILINE)
    assert sorted(entries) == sorted(RULES)
    for name, rule in RULES.items():
        assert (
            rule["annotations"]["runbook"] == "{{ $externalURL }}/user/reference/runbook.md#" + name.lower()
        )


def test_every_metric_and_label_in_the_rules_and_the_dashboard_exists():
    served = served_labels() | {"up": {"job"}}
    variables = [(it["name"], it["query"]) for it in DASHBOARD["templating"]["list"] if it["type"] == "query"]
    for place, query in QUERIES + variables:
        names = set(re.findall(r"\b(gate_\w+|up)\b", query))
        assert names and names <= served.keys(), place
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", query)))
        assert set(grouped) <= set().union(*(served[name] for name in names)), place
        for name, matchers in re.findall(r"(\w+)\{(.*?)\}", query):
            assert set(re.findall(r"(\w+)[=!]", matchers)) <= served[name], place


def test_the_docs_list_every_metric_with_its_labels():
    text = (ROOT / "docs/reference/metrics.md").read_text()
    rows = re.findall(r"^\| `(gate_\w+)` \|(.*?)\|", text, re.MULTILINE)
    documented = {name: tuple(re.findall(r"\w+", labels)) for name, labels in rows}
    assert documented == {name: it.labels for name, it in (CATALOG | OF_THE_WORKER).items()}
    for page in ("reference/metrics", "reference/runbook", "guides/operating"):
        named = re.findall(r"\bgate_\w+", (ROOT / f"docs/{page}.md").read_text())
        assert set(named) <= served_labels().keys() | CATALOG.keys()


@pytest.mark.prometheus
def test_alertmanager_pages_for_critical_alerts_only_and_inhibits_alerts_that_exist():
    run(program("amtool"), "check-config", ALERTMANAGER)
    for severity, receiver in {"critical": "on-call", "warning": "tickets", "info": "tickets"}.items():
        routed = run(
            "amtool", "config", "routes", "test", f"--config.file={ALERTMANAGER}", f"severity={severity}"
        )
        assert routed.strip() == receiver
    assert set(re.findall(r"Gate\w+", ALERTMANAGER.read_text())) <= RULES.keys()


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist():
    for service in COMPOSE["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for path in re.findall(r"\./[\w./-]+", " ".join(service.get("volumes", ()))):
            assert (ROOT / path).exists()


def test_prometheus_scrapes_the_port_of_the_worker():
    [job] = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    [target] = job["dns_sd_configs"]
    assert target["port"] == WorkerSettings.model_fields["port"].default
    assert COMPOSE["services"][target["names"][0]]["command"] == ["worker"]


def test_compose_accepts_its_file():
    if shutil.which("docker-compose"):
        compose = ["docker-compose"]
    elif shutil.which("docker") and not subprocess.run(["docker", "compose"], capture_output=True).returncode:
        compose = ["docker", "compose"]
    else:
        missing("Docker Compose, though no engine (Debian: apt install docker-compose)")
    assert sorted(run(*compose, "config", "--services").split()) == sorted(COMPOSE["services"])
