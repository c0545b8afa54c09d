"""Runs the real core on a real store, as a host would: once against a live world, and again from the log."""

import json
import random
from dataclasses import dataclass, field

from gate.controller.core import Core
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.store.sqlite import SqliteStore
from tests.simulation.policies import RETENTION_SECONDS
from tests.simulation.world import GARBAGE, Faults, World

# Longer than every wait in a row, and the retention that follows them.
QUIET_SECONDS = 3 * RETENTION_SECONDS


class Host:
    def __init__(self, policy, path=None):
        self.edition, self.path = policy_from(policy), path
        self.store = SqliteStore(path, durable=False)
        self.core = Core(self.edition, self.store)

    def commit(self):
        changes = self.core.drain().changes
        self.store.write(changes)
        return changes

    def restart(self):
        """Whatever was not committed is lost."""
        if self.path:
            self.store.close()
            self.store = SqliteStore(self.path, durable=False)
        self.core = Core(self.edition, self.store)

    def close(self):
        self.commit()
        entries = {key: self.store.read(key) for key in self.store.keys("")}
        self.store.close()
        return entries


@dataclass
class Run:
    policy: dict
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    log: list = field(default_factory=list)
    changed_by_dead_letters: set = field(default_factory=set)
    answers_to_repeats: list = field(default_factory=list)
    """What each repeat of an accepted message emitted."""
    end: float = 0
    state: dict = field(default_factory=dict)


def simulate(seed, faults=None, proposals=100, kind=World):
    """Commits after every event, and ends when all retention has run out."""
    world = kind(seed, faults or Faults(), proposals)
    host, run, remembered_until = Host(world.policy), Run(world.policy), {}

    def publish(records, now):
        run.outputs += records
        run.log += [(record.topic, record.value, now) for record in records]
        for record in records:
            if record.topic != "receipts":
                world.react(record.topic, json.loads(record.value))
        return host.commit()

    for topic, value, now in world.deliveries():
        wall = world.wall(now)
        publish(host.core.tick(now, wall=wall), wall or now)
        run.inputs.append((topic, value, now, wall))
        # Under another policy the sender may have left a roster, which is checked before the id.
        fields = value if value in GARBAGE else json.dumps(json.loads(value), sort_keys=True)
        content = topic, fields, host.core.policy.revision
        run.log.append((topic, value, now))
        records = host.core.handle(decode(topic, value), now, wall)
        changes = publish(records, wall or now)
        if [record.topic for record in records] == ["dead-letter"]:
            run.changed_by_dead_letters |= {change.key for change in changes}
        if now < remembered_until.get(content, 0):
            run.answers_to_repeats.append(records)
        elif records and records[0].topic != "dead-letter":
            remembered_until[content] = now + RETENTION_SECONDS
    run.end = world.now + QUIET_SECONDS
    publish(host.core.tick(run.end), run.end)
    run.state = host.close()
    return run


def replay(run, seed, batch, path=None):
    """The same inputs in batches of up to `batch`, with restarts, lost commits and other ticks."""
    rng, host, outputs, at = random.Random(seed), Host(run.policy, path), [], 0
    while at < len(run.inputs):
        events, records = run.inputs[at : at + rng.randint(1, batch)], []
        for topic, value, now, wall in events:
            if rng.random() < 0.2:
                records += host.core.tick(now - rng.choice([0, 1, 10]), rng.choice([None, 1, 2]), wall)
            records += host.core.handle(decode(topic, value), now, wall)
        fate = rng.random() * (1 + 8 / batch)
        if fate > 0.1:
            host.commit()
            outputs, at = outputs + records, at + len(events)
        if fate < 0.3:
            host.restart()
    outputs += host.core.tick(run.end)
    return outputs, host.close()
