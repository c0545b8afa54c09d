"""How well a drafted policy fits tasks that it has not seen, and how a trial grows with its logs.

python benchmarks/trial.py drafts
python benchmarks/trial.py scale
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TASKS = {"tau2-strong-agents": "task", "workbench-office-agents": "group"}
HAND_OVER = "transfer_to_human_agents"  # neither a read nor a write of the records


def episodes(data, name):
    with gzip.open(data / name / "episodes.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def write_log(path, rows):
    """Plain transcripts, without the labels that the data sets keep beside the calls."""
    with path.open("w") as file:
        for number, row in enumerate(rows):
            messages = [
                it
                | {
                    "tool_calls": [
                        {k: v for k, v in call.items() if k not in ("correct", "is_write")}
                        for call in it["tool_calls"]
                    ]
                }
                if it.get("tool_calls")
                else it
                for it in row["messages"]
            ]
            line = {"id": f"chat-{number}", "model": row.get("run") or row["model"], "messages": messages}
            print(json.dumps(line), file=file)
    return path


def trial(output, *arguments):
    """Its CPU seconds and its peak memory in MiB."""
    with output.open("wb") as file:
        process = subprocess.Popen([sys.executable, "-m", "gate", "trial", "--json", *arguments], stdout=file)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit("gate trial failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def drafts(options, folder):
    for name, column in TASKS.items():
        rows = [it for it in episodes(options.data, name) if it[column] is not None]
        calls = [
            call for it in rows for message in it["messages"] for call in message.get("tool_calls") or ()
        ]
        writes = {it["name"] for row in rows for it in row.get("writes", ())}
        writes |= {it["name"] for it in calls if it.get("is_write")}
        # A name that no result ever answered without an error is one that the model made up.
        results = [it for row in rows for it in row["messages"] if it["role"] == "tool" and "name" in it]
        made_up = {it["name"] for it in results} - {it["name"] for it in results if not it.get("error")}
        for seed in range(options.splits):
            tasks = sorted({it[column] for it in rows})
            half = set(random.Random(seed).sample(tasks, len(tasks) // 2))
            policy, output = folder / f"{name}-{seed}.yaml", folder / "out.json"
            trial(
                output, write_log(folder / "a", [it for it in rows if it[column] in half]), "--draft", policy
            )
            trial(
                output,
                write_log(folder / "b", [it for it in rows if it[column] not in half]),
                "--policy",
                policy,
            )
            tried = json.loads(output.read_bytes())["calls"]
            wrote = [it for it in tried if it["action"] in writes]
            read = [it for it in tried if it["action"] not in {*writes, *made_up, HAND_OVER}]
            passed, granted = (
                sum(it["route"] == "answer" for it in read),
                sum(it["authority"] == "allow" for it in wrote),
            )
            print(
                f"{name}, split {seed}: {passed / len(read):.1%} of {len(read):,} reads pass, "
                f"{granted / len(wrote):.1%} of {len(wrote):,} writes are granted, "
                f"and {sum(it['route'] == 'answer' for it in wrote)} go out",
                flush=True,
            )


def scale(options, folder):
    """Each copy has other flight numbers, so that its lookups differ from the earlier ones."""
    rows = episodes(options.data, "tau2-strong-agents")
    once = write_log(folder / "once", rows).read_text().splitlines()
    for times in (1, 10):
        with (log := folder / f"{times}.jsonl").open("w") as file:
            for copy in range(times):
                for line in once:
                    print(line.replace("HAT", f"H{copy}T").replace('"chat-', f'"chat-{copy}-'), file=file)
        flags = "--draft", folder / f"{times}.yaml", "--report", folder / "page.html"
        seconds, memory = trial(folder / "out.json", log, *flags)
        size = log.stat().st_size / 2**20
        print(
            f"{times * len(rows):,} conversations, {size:.0f} MiB: {seconds:.1f} s of CPU, {memory:.0f} MiB",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["drafts", "scale"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        {"drafts": drafts, "scale": scale}[options.measure](options, Path(place))
