import json

import pytest
import yaml

from gate import Gate
from gate.client import Client
from gate.embedded import Internals
from tests.support.desk import POLICY
from tests.support.kafka import ROOT, Cluster

# Ids are random here, and an exploring gate would now and then wait for a worker that the test lacks.
NO_EXPLORATION = {"learning": {"exploration": {"rate": 0}}}


@pytest.fixture(scope="module")
def running(broker, tmp_path_factory):
    with Cluster(broker, tmp_path_factory.mktemp("client")) as cluster:
        policy = yaml.safe_load((ROOT / "examples/policy.yaml").read_text())
        cluster.create_topics(2).worker(
            policy | {"learning": policy.get("learning", {}) | NO_EXPLORATION["learning"]}
        )
        yield cluster


@pytest.fixture
def open_gate(tmp_path):
    gates = []

    def opened(**changes):
        (tmp_path / "policy.json").write_text(json.dumps(POLICY | NO_EXPLORATION | changes))
        gate = Gate.open(tmp_path / "policy.json")
        gate.log = []
        Internals(gate).watch(
            lambda records: gate.log.extend((it.topic, json.loads(it.value)) for it in records)
        )
        gate.on = lambda topic: [value for name, value in list(gate.log) if name == topic]
        gate.effects = lambda: [it["status"] for it in gate.on("receipts") if it["kind"] == "effect"]
        gates.append(gate)
        return gate

    yield opened
    for gate in gates:
        gate.close()


@pytest.fixture
def gate(open_gate):
    return open_gate()


@pytest.fixture
def open_client(open_gate):
    clients = []

    def opened(gate, name="bot", **options):
        clients.append(Client.embedded(gate, name=name, **options))
        return clients[-1]

    yield opened
    for client in clients:
        client.close()


@pytest.fixture
def client(gate, open_client):
    return open_client(gate)


@pytest.fixture
def reviewing(gate, open_client):
    """Starts a reviewer who gives every case this verdict."""

    def start(verdict, **fields):
        reviewer = open_client(gate, "ana")
        reviewer.worker("human")(lambda decision: reviewer.review(decision, verdict, **fields))
        reviewer.start()

    return start
