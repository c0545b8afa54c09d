"""The chart, and the programs that `make test-kubernetes` installs."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tests.support.kafka import ROOT
from tests.support.needs import missing

CHART = ROOT / "deploy/helm"
LEAST = {
    "image": {"repository": "registry.example.com/metagate"},
    "policy": {"text": "version: 1\n"},
    "kafka": {"bootstrap": "kafka.example.com:9093"},
    "topics": {"login": {"username": "admin", "password": "a"}},
    "workers": {"login": {"username": "gate", "password": "b"}},
    "servers": {"login": {"username": "gate-server", "password": "c"}, "people": "{}"},
}


class Refused(Exception):
    pass


def installed(name):
    path = ROOT / os.environ.get("GATE_TEST_KUBERNETES", ".venv/kubernetes") / name
    return path if path.exists() else missing(f"{name}: make test-kubernetes")


def rendered(*values, release="gate", namespace="shop", chart=CHART):
    """Each resource by its kind and name, under the least values and then these."""
    with TemporaryDirectory() as folder:
        command = [installed("bin/helm"), "template", release, chart, "--namespace", namespace]
        for number, it in enumerate([LEAST, *values]):
            (file := Path(folder, f"{number}.yaml")).write_text(json.dumps(it))
            command += ["--values", file]
        done = subprocess.run(command, env={"HOME": folder}, capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise Refused(done.stderr)
    resources = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in resources}
