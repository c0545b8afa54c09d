"""Adding partitions keeps every agent's state."""

import json

from aiokafka.admin import NewPartitions

from gate.demo.cast import Cast
from gate.demo.traffic import AGENT
from gate.embedded import STATE_FILE, Gate
from gate.kafka.manifest import partition_of
from gate.kafka.stopped import agent_of
from gate.kafka.topics import partition_counts
from gate.store.sqlite import SqliteStore
from tests.support.commands import gate
from tests.support.kafka import ROOT, wait_until
from tests.support.play import ENDINGS, harmless, payment, policy, review

# One agent for each way through 2, 3 and then 4 partitions that leaves its first one.
PATHS = {tuple(partition_of(f"bot-{n}", count) for count in (2, 3, 4)): f"bot-{n}" for n in range(200)}
AGENTS = [PATHS[path] for path in [(0, 1, 0), (1, 0, 3), (0, 2, 2), (1, 1, 1)]]
POLICY = policy(agents={agent: {} for agent in AGENTS})


def test_every_entry_of_a_busy_gate_is_placed_with_its_agent(tmp_path):
    cast = Cast("run", seed=1, swap_at=200)
    with Gate.open(ROOT / "gate/demo/policy.yaml", state=tmp_path) as embedded:
        for number in range(400):
            pending = [cast.propose()]
            while pending:
                sent = pending.pop()
                for record in embedded.handle(sent.topic, sent.value, now=1_800_000_000.0 + number):
                    pending += cast.react(record.topic, json.loads(record.value))
    store = SqliteStore(tmp_path / STATE_FILE)
    owners = {key: agent_of(key) for key in store.keys("")}
    store.close()
    assert len(owners) > 400
    assert {key for key, agent in owners.items() if agent != AGENT} == {"policy", "clock"}


def partitions_of(kafka, topic):
    return kafka.run(partition_counts(kafka.admin, [kafka.prefix + topic]))[kafka.prefix + topic]


def test_reviews_ids_withdrawals_and_the_policy_survive_growing_twice(kafka):
    worker = kafka.create_topics(2).worker(POLICY)
    kafka.send(
        "control", {"id": 1, "operator": "o", "command": "set_policy", "policy": POLICY | {"revision": 7}}
    )
    for agent in AGENTS:
        kafka.send_all([("proposals", harmless("first", agent)), ("proposals", payment("pay", agent))])
    kafka.wait_for("answer", len(AGENTS))
    requests = kafka.wait_for("human", len(AGENTS))
    kafka.send("control", {"id": 2, "operator": "o", "command": "withdraw"})
    kafka.wait_for("alerts", len(AGENTS), event="withdrawn")
    assert "stop every worker" in gate(kafka, "topics", "grow", "--partitions", 3).stderr
    assert partitions_of(kafka, "changelog") == 2
    assert worker.stop() == 0

    # Sent meanwhile, to partitions that are about to be the wrong ones.
    for request in requests:
        kafka.send("reviews", review(request), partition=partition_of(request["agent"], 2))
    assert "agents moved: 3" in gate(kafka, "topics", "grow", "--partitions", 3).stdout
    # As if the command had been cut short after its first step.
    kafka.run(kafka.admin.create_partitions({kafka.prefix + "changelog": NewPartitions(4)}))
    wait_until(lambda: partitions_of(kafka, "changelog") == 4, "the new partition")
    assert "agents moved: 2" in gate(kafka, "topics", "grow", "--partitions", 4).stdout
    assert "agents moved: 0" in gate(kafka, "topics", "grow", "--partitions", 4).stdout
    assert "cannot take any away" in gate(kafka, "topics", "grow", "--partitions", 2).stderr

    worker = kafka.worker(POLICY)
    kafka.wait_for("answer", len(AGENTS), proposal_id="pay")
    for agent in AGENTS:
        kafka.send_all(
            [("proposals", harmless(name, agent), {"partition": 0}) for name in ("first", "later")]
        )
    later = kafka.wait_for(["human", *ENDINGS], len(AGENTS), proposal_id="later")
    assert "answer" not in {decision["route"] for decision in later}
    assert len(kafka.wait_for(["human", *ENDINGS], proposal_id="first")) == len(AGENTS)
    assert kafka.read("dead-letter") == []
    assert [it["policy"]["revision"] for it in worker.status()["partitions"].values()] == [7] * 4
    assert "revision 8 is in force" in gate(kafka, "policy", "rollback", 0, "--timeout", 120).stdout
    wait_until(
        lambda: [it["policy"]["revision"] for it in worker.status()["partitions"].values()] == [8] * 4,
        "each partition to find revision 0 in its history",
    )

    # Input in transit would be handled where its agent no longer is.
    assert worker.stop() == 0
    kafka.send("forwarded", harmless("in-transit"))
    assert "not handled yet" in gate(kafka, "topics", "grow", "--partitions", 5).stderr
    assert partitions_of(kafka, "changelog") == 4
