"""Adds partitions to a stopped deployment, and moves each agent's state to the one that it then belongs on.

The changelog grows first and the inputs last. Workers refuse topics whose counts differ, so if this is cut
short none runs on half-moved state, and running it again finishes the job. Senders need not stop: input on
the wrong partition is forwarded.
"""

import asyncio

from aiokafka.admin import NewPartitions

from gate.kafka.changelog import Checkpoint, decode_change
from gate.kafka.errors import StreamError
from gate.kafka.manifest import CHANGELOG, CONSUMED, FORWARDED, partition_of
from gate.kafka.settings import Settings
from gate.kafka.stopped import STEP_SECONDS, Deployment, Survey, agent_of, deployment_at
from gate.state import Change


async def grow_partitions(settings: Settings, count: int) -> int:
    """Returns how many agents were moved."""
    async with deployment_at(settings) as deployment:
        if (most := max((await deployment.counts(CHANGELOG, *CONSUMED)).values())) > count:
            raise StreamError(f"the topics have {most} partitions, and Kafka cannot take any away")
        await _survey(deployment, count)  # whatever it refuses, it refuses before anything has changed
        await _widen(deployment, count, CHANGELOG)
        moved = await _move(deployment, await _survey(deployment, count))
        await _widen(deployment, count, *CONSUMED)
    return moved


async def _survey(deployment: Deployment, count: int) -> list[Survey]:
    surveys = await deployment.survey()
    for number, survey in enumerate(surveys):
        if survey.checkpoint and survey.checkpoint.partitions != count:
            await _require_nothing_in_transit(deployment, number, survey.checkpoint)
    return surveys


async def _require_nothing_in_transit(deployment: Deployment, number: int, checkpoint: Checkpoint) -> None:
    """A forwarded record is handled where it lies, and its agent may be gone from there."""
    log, handled = deployment.log(FORWARDED, number), set(checkpoint.handled_ahead)
    async for page in deployment.reader.scan(log, checkpoint.offsets.get(FORWARDED, 0)):
        if any(record.offset not in handled for record in page.records):
            raise StreamError(
                f"{log.topic} holds input that is not handled yet; "
                "pause the senders, run the workers until they have no lag, stop them, and try again"
            )


async def _widen(deployment: Deployment, count: int, *topics: str) -> None:
    async with asyncio.timeout(STEP_SECONDS):
        counts = await deployment.counts(*topics)
        if narrow := {name: NewPartitions(count) for name, it in counts.items() if it < count}:
            await deployment.admin.create_partitions(narrow)
        while min((await deployment.counts(*topics)).values()) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def _move(deployment: Deployment, surveys: list[Survey]) -> int:
    before, after = sum(it.checkpoint is not None for it in surveys), len(surveys)
    if before in (0, after):
        return 0
    agents: set[str] = set()
    async with deployment.transaction(surveys) as transaction:
        for number, survey in enumerate(surveys[:before]):
            async for page in deployment.reader.scan(deployment.log(CHANGELOG, number)):
                for change in {it.key: decode_change(it.key, it.value) for it in page.records}.values():
                    agent = agent_of(change.key)
                    home = partition_of(agent, after)
                    # What an earlier growth left behind here is no longer the agent's state.
                    if agent and partition_of(agent, before) == number != home:
                        await transaction.change(home, change)
                        await transaction.change(number, Change(change.key, None, None))
                        agents.add(agent)
                if page.position >= survey.end:  # our own open transaction lies beyond
                    break
        for number in range(before, after):
            for change in surveys[0].shared.values():
                await transaction.change(number, change)
    return len(agents)
