"""The chart's rules and dashboard: those of deploy/, narrowed to the series that its PodMonitor labels."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.helm.chart import CHART, Refused, rendered
from tests.support.monitoring import DASHBOARD, RULES, RULES_FILE, program

pytestmark = pytest.mark.kubernetes

ON = {"monitoring": {"enabled": True}}


def target_labels(resources, name):
    [endpoint] = resources[f"PodMonitor/{name}"]["spec"]["podMetricsEndpoints"]
    return {it["targetLabel"]: it["replacement"] for it in endpoint["relabelings"]}


def scraped(series, labels):
    """A series of the rules' own tests, as it would come from a target with these labels."""
    name, _, own = series["series"].replace('job="gate"', "").rstrip("}").partition("{")
    pairs = [own.strip(", "), *(f'{key}="{it}"' for key, it in labels.items() if f"{key}=" not in own)]
    return series | {"series": f"{name}{{{', '.join(filter(None, pairs))}}}"}


def lasts_under_an_hour(case):
    return all(re.fullmatch(r"[1-5]?\dm", it["eval_time"]) for it in case["alert_rule_test"])


def widened(query):
    """Without the narrowing, which every series in it must have."""
    own = 'namespace="shop", release="gate"'
    assert not re.search(rf"\b(gate_\w+|up)\b(?!\{{{own})", query)
    return query.replace(f"{{{own}}}", "").replace(f"{own}, ", "")


@pytest.mark.parametrize("source", ["own workers", "strangers"])
def test_the_rules_fire_for_the_releases_own_workers_and_for_nobody_else(source, tmp_path):
    resources = rendered(ON)
    cases = yaml.load(RULES_FILE.with_name("alerts.test.yml").read_text(), yaml.BaseLoader)  # 0x9 is text
    cases["tests"] = [it for it in cases["tests"] if lasts_under_an_hour(it)]  # the others take long
    assert len(cases["tests"]) > 20
    (tmp_path / "alerts.yml").write_text(yaml.safe_dump(resources["PrometheusRule/gate-alerts"]["spec"]))
    targets = [target_labels(resources, "gate-worker")]
    if source == "strangers":
        targets = [target_labels(rendered(ON, namespace="staging"), "gate-worker")]
        targets += [target_labels(rendered(ON, release="other"), "other-worker")]
    for case in cases["tests"]:
        case["input_series"] = [scraped(it, labels) for it in case["input_series"] for labels in targets]
        if source == "strangers":  # beside a sound worker of its own
            case["input_series"].append(
                {"series": 'up{job="gate", namespace="shop", release="gate"}', "values": "1x99"}
            )
        for check in case["alert_rule_test"]:
            alerts = [] if source == "strangers" else check["exp_alerts"]
            own = {"namespace": "shop", "release": "gate"}
            check["exp_alerts"] = [it | {"exp_labels": it["exp_labels"] | own} for it in alerts]
    (tmp_path / "test.yml").write_text(yaml.safe_dump(cases))
    command = [program("promtool"), "test", "rules", "test.yml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_server_is_not_taken_for_a_worker():
    assert target_labels(rendered(ON), "gate-server")["job"] == "gate-server"


def test_every_rule_is_there_and_links_to_the_published_runbook():
    resources = rendered(ON, {"monitoring": {"runbookUrl": "https://wiki.example.com/$1"}})
    rules = [
        it for group in resources["PrometheusRule/gate-alerts"]["spec"]["groups"] for it in group["rules"]
    ]
    links = [f"https://wiki.example.com/$1#{name.lower()}" for name in RULES]
    assert [it["annotations"]["runbook"] for it in rules] == links
    assert [widened(it["expr"]) for it in rules] == [it["expr"] for it in RULES.values()]


def test_each_release_has_the_dashboard_for_its_own_series():
    ours, theirs = (
        rendered(ON, namespace=it)["ConfigMap/gate-dashboard"]["data"] for it in ("shop", "staging")
    )
    [(file, text)] = ours.items()
    dashboard = json.loads(text)
    assert file not in theirs and dashboard["uid"] not in str(theirs)
    for target in (it for panel in dashboard["panels"] for it in panel.get("targets", ())):
        target["expr"] = widened(target["expr"])
    for variable in dashboard["templating"]["list"]:
        variable["query"] = widened(variable["query"])
    assert dashboard | {"uid": DASHBOARD["uid"], "title": DASHBOARD["title"]} == DASHBOARD


def test_a_copy_of_the_chart_works_and_a_clone_without_links_is_refused(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    assert rendered(ON, chart=chart) == rendered(ON)
    (chart / "files/alerts.yml").write_text("../../prometheus/alerts.yml")
    with pytest.raises(Refused, match="must be a symbolic link"):
        rendered(ON, chart=chart)
