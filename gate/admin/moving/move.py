"""The order of a move, and of undoing one.

All goes to Kafka in one transaction, which also puts the move's id into the checkpoints. The folder is sealed
just before the commit. So at no time can both decide, and after a crash the id tells whether it arrived.
"""

import time
import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gate.admin.moving import merging
from gate.admin.moving.folder import Folder, MoveRefused
from gate.admin.moving.records import Records, fits, too_large
from gate.controller.case import Case
from gate.controller.packing import CASE
from gate.kafka.manifest import CHANGELOG, CONSUMED, output_partition, partition_of
from gate.kafka.registry.subjects import output_frames
from gate.kafka.settings import Settings
from gate.kafka.stopped import CLOCK, Deployment, Survey, agent_of, deployment_at
from gate.kafka.topics import Layout, group_offsets, partition_counts, read_layout
from gate.messages.outputs import timestamp
from gate.state import Change, parts_of, unpacked
from gate.store import seal
from gate.store.seal import Seal
from gate.view import handover

_MOST_SECONDS_AHEAD = 300.0


@dataclass(frozen=True, slots=True)
class Choices:
    receipt_files: Sequence[Path] = ()
    start: float | None = None
    """From when releases are for the executors on Kafka, where the folder does not settle that."""
    accepts_policy: bool = False
    is_dry_run: bool = False


@dataclass(slots=True)
class Plan:
    agents: set[str] = field(default_factory=set)
    entries: int = 0
    shared: list[Change] = field(default_factory=list)
    partitions: int = 0
    revision: int = 0
    brings_policy: bool = True
    differences: list[str] = field(default_factory=list)
    records: dict[str, int] = field(default_factory=dict)
    left_behind: dict[str, int] = field(default_factory=dict)


async def move(folder: Folder, settings: Settings, choices: Choices) -> Plan | None:
    """None if it has moved there already."""
    async with deployment_at(settings) as deployment:
        (layout := await read_layout(deployment.admin, settings)).require_usable(settings)
        mark = Seal(uuid.uuid4().hex, await _cluster_of(deployment), settings.bootstrap, settings.prefix)
        if earlier := seal.read(folder.store):
            await _require_same_target(deployment, earlier)
            if _holds(await deployment.glance(), earlier):
                if not choices.is_dry_run:
                    seal.write(folder.store, earlier._replace(has_arrived=True))
                return None
            if earlier.has_arrived:
                raise MoveRefused(
                    f"{folder.path} has moved to {earlier.target}, which have lost its state since. "
                    "To start again from the folder as it was then, run `gate move --undo` first"
                )
            mark = earlier
        plan = _take_stock(folder)
        with closing(Records(folder, choices.start)) as records:
            records.gather(choices.receipt_files)
            plan.records, plan.left_behind = records.counts(), records.left_behind
            surveys = await deployment.survey(partial(merging.may_clash, folder, plan.agents))
            await _require_whole(deployment, surveys)
            _fit_in(folder, plan, surveys, choices.accepts_policy)
            if not choices.is_dry_run:
                await _carry(folder, plan, records, deployment, layout, surveys, mark)
    return plan


async def undo(folder: Folder, settings: Settings, *, asks_kafka: bool) -> bool:
    """Lets the folder decide again. Returns whether Kafka may have had its state."""
    if (mark := seal.read(folder.store)) is None:
        raise MoveRefused(f"{folder.path} has not moved, so there is nothing to undo")
    may_have_arrived = True
    if asks_kafka:
        async with deployment_at(settings) as deployment:
            await _require_same_target(deployment, mark)
            if await partition_counts(deployment.admin, [settings.topic(CHANGELOG)]):
                holds = _holds(survey := await deployment.glance(), mark)
                may_have_arrived = holds or mark.has_arrived
                theirs, ours = merging.policy_of(survey), _agents_of(folder) & {*folder.edition.policy.agents}
                if may_have_arrived and theirs and (both := sorted(ours.intersection(theirs.policy.agents))):
                    raise MoveRefused(
                        f"{mark.target} can still decide for {both[0]!r}, and two gates would spend its "
                        "budgets twice. Delete those topics, or apply a policy there without these agents"
                    )
    if may_have_arrived:  # and so may its releases
        folder.outbox.acknowledge_releases()
        if folder.index:
            handover.drop_releases(folder.index)
    seal.write(folder.store, None)
    return may_have_arrived


def _take_stock(folder: Folder) -> Plan:
    if folder.time > time.time() + _MOST_SECONDS_AHEAD:
        raise MoveRefused(
            f"the folder's clock stands at {timestamp(folder.time)}. On Kafka time never goes back, so "
            'nothing would time out until then. Take it back with the line {"jump": true} in `gate run`'
        )
    plan = Plan()
    for entry in folder.entries():
        key, value = entry.key, entry.value or b""
        if not fits(key.encode(), value):
            is_case = parts_of(key)[0] == CASE.name
            name = f"case {unpacked(key, value, Case).id!r}" if is_case else "/".join(parts_of(key))
            raise too_large(f"the state's entry for {name}", value)
        plan.entries += 1
        plan.agents.add(agent) if (agent := agent_of(key)) else plan.shared.append(entry)
    return plan


def _agents_of(folder: Folder) -> set[str]:
    return set(map(agent_of, folder.store.keys(""))) - {""}


async def _require_whole(deployment: Deployment, surveys: list[Survey]) -> None:
    """A move would hide from the workers what they refuse to start on."""
    if all(it.checkpoint for it in surveys):
        return
    if surveys[0].checkpoint:
        raise MoveRefused("the deployment's state was written for fewer partitions; run `gate topics grow`")
    logs = [deployment.log(topic, number) for topic in CONSUMED for number in range(len(surveys))]
    if any((await group_offsets(deployment.admin, deployment.settings.group_id, logs)).values()):
        raise MoveRefused(
            f"{deployment.settings.topic(CHANGELOG)} is empty, but the workers have handled input, so the "
            "deployment has lost its state. Restore it, or move to new topics under another --prefix"
        )


def _fit_in(folder: Folder, plan: Plan, surveys: list[Survey], accepts_policy: bool) -> None:
    merging.require_no_clash(folder, plan.agents, surveys)
    edition = merging.policy_after(folder, surveys)
    plan.partitions, plan.revision = len(surveys), edition.policy.revision
    plan.brings_policy = edition is folder.edition
    plan.differences = merging.differences(folder.edition.policy, edition.policy, plan.agents)
    if plan.differences and not accepts_policy:
        raise PolicyDiffers(plan.differences)


class PolicyDiffers(MoveRefused):
    def __init__(self, differences: list[str]) -> None:
        super().__init__(
            "the deployment's policy stays in force, and differs from the folder's as shown. "
            "Make them agree, or add --accept-policy"
        )
        self.differences = differences


async def _carry(
    folder: Folder,
    plan: Plan,
    records: Records,
    deployment: Deployment,
    layout: Layout,
    surveys: list[Survey],
    mark: Seal,
) -> None:
    clocks, count = [it for it in plan.shared if it.key == CLOCK], len(surveys)
    frames = await output_frames(deployment.settings, deployment.settings.prefix)
    put_seal = partial(seal.write, folder.store, mark)
    async with deployment.transaction(surveys, *clocks, before_commit=put_seal) as transaction:
        for number, survey in enumerate(surveys):
            transaction.checkpoints[number].moves.append(mark.id)
            for entry in merging.shared_entries(plan.shared, survey, with_policy=plan.brings_policy):
                await transaction.change(number, entry)
        for entry in folder.entries():
            if agent := agent_of(entry.key):
                await transaction.change(partition_of(agent, count), entry)
        for agent, record in records.in_order():
            at = output_partition(record, partition_of(agent, count), layout.counts[record.topic])
            await transaction.emit(at, record._replace(value=frames.get(record.topic, b"") + record.value))
    seal.write(folder.store, mark._replace(has_arrived=True))


def _holds(survey: Survey, mark: Seal) -> bool:
    return survey.checkpoint is not None and mark.id in survey.checkpoint.moves


async def _cluster_of(deployment: Deployment) -> str:
    return str((await deployment.admin.describe_cluster())["cluster_id"])


async def _require_same_target(deployment: Deployment, mark: Seal) -> None:
    """Other topics would not have the move's id, and it would seem never to have arrived."""
    if (await _cluster_of(deployment), deployment.settings.prefix) != (mark.cluster, mark.prefix):
        raise MoveRefused(
            f"this folder was moved to {mark.target}; name those with --bootstrap and --prefix. "
            "If that cluster is gone for good, `gate move --undo --force` frees the folder"
        )
