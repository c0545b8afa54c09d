"""Why Faust's tables carry no decisions: python -m tests.faults.faust_tables HOST:PORT

An `exactly_once` agent counts each input in a table and sends one output. It is killed before it commits.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from aiokafka.admin import NewTopic

from tests.support.kafka import ROOT, Cluster, wait_until

INPUTS = 10


async def run_agent(bootstrap, prefix, folder, life):
    import faust

    app = faust.App(
        prefix + "app",
        broker=f"kafka://{bootstrap}",
        processing_guarantee="exactly_once",
        broker_commit_interval=3_600,  # so that the kill is sure to fall between two commits
        broker_session_timeout=6,
        broker_heartbeat_interval=1,
        stream_recovery_delay=0,
        datadir=folder,
        web_enabled=False,
        topic_partitions=1,
        topic_disable_leader=True,
    )
    # Else a second defect hides this one at times: a table's recovery ends by dropping what was fetched.
    app.flow_control.clear = lambda: None
    counts, output = app.Table("counts", default=int, partitions=1), app.topic(prefix + "out")

    @app.agent(app.topic(prefix + "in"))
    async def decide(stream):
        async for value in stream:
            counts["all"] += 1
            await (await output.send(value={**value, "life": life, "count": counts["all"]}))
            if life == "first" and value["input"] == INPUTS - 1:
                os.kill(os.getpid(), signal.SIGKILL)

    await app.start()
    await asyncio.Event().wait()


def reproduce(kafka):
    """What a `read_committed` reader gets from the agent's two lives."""
    kafka.run(kafka.admin.create_topics([NewTopic(kafka.prefix + name, 1, 1) for name in ("in", "out")]))
    kafka.send_all([("in", {"input": number}) for number in range(INPUTS)])
    command = [sys.executable, "-m", "tests.faults.faust_tables", kafka.bootstrap, kafka.prefix, kafka.folder]
    assert subprocess.run([*command, "first"], cwd=ROOT, timeout=240).returncode == -signal.SIGKILL
    with subprocess.Popen([*command, "second"], cwd=ROOT) as second:
        try:
            last = {"life": "second", "input": INPUTS - 1}
            wait_until(lambda: any(last.items() <= it.items() for it in kafka.read("out")), "the last output")
        finally:
            second.kill()
    return kafka.read("out")


if __name__ == "__main__":
    if len(sys.argv) == 5:
        asyncio.run(run_agent(*sys.argv[1:]))
    elif len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder, Cluster(sys.argv[1], Path(folder)) as cluster:
        outputs = reproduce(cluster)
    print(*map(json.dumps, outputs), sep="\n")
    print(f"{INPUTS} inputs and one kill -9 gave {len(outputs)} committed outputs")
