"""The files in deploy/, as the tests read them."""

import json
import shutil
from pathlib import Path

import yaml

from tests.support.needs import missing

ROOT = Path(__file__).parents[2]
RULES_FILE = ROOT / "deploy/prometheus/alerts.yml"
RULES = {
    it["alert"]: it for group in yaml.safe_load(RULES_FILE.read_text())["groups"] for it in group["rules"]
}
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/gate.json").read_text())
PANEL_QUERIES = [
    (panel["title"], target["expr"].replace("$agent", ".+").replace("$__rate_interval", "5m"))
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
]


def program(name):
    package = "prometheus-alertmanager" if name == "amtool" else "prometheus"
    return shutil.which(name) or missing(f"{name} (Debian: apt install {package})")
