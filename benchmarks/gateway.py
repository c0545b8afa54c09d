"""The time that the gate adds to a call through LiteLLM, against a model that answers at once.

python -m benchmarks.gateway through          (after `make test-gateway`, which installs LiteLLM)
python -m benchmarks.gateway posts [--bootstrap HOST:PORT]
"""

import argparse
import json
import random
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import yaml

from benchmarks.speed.measure import in_turn, ratio_of, show
from tests.gateway.exchange import PASS, Exchange
from tests.gateway.litellm import EXAMPLES, LiteLLM
from tests.gateway.model import Model
from tests.gateway.shop import ASKING, POLICY, after, granted
from tests.server.served import Served
from tests.support.kafka import Cluster

WARM_UP = 5
FILES = {"gate.yaml": "bot", "shadow.yaml": "other-bot"}


def conversation(results):
    """Earlier calls, each with a result of about 2 kB."""
    messages, draw = ASKING, random.Random(results)
    for _ in range(results):
        lines = [{"item": f"part {draw.randrange(10**6)}", "price": draw.randrange(500)} for _ in range(50)]
        messages = after(granted(), json.dumps({"total": 30, "lines": lines}), messages)
    return messages


def timed(contenders, rounds):
    """Milliseconds of the clock, by name. The contenders take turns."""
    times = {name: [] for name in contenders}
    for number in range(WARM_UP + rounds):
        for name in in_turn(list(contenders), number):
            began = time.perf_counter()
            contenders[name]()
            times[name].append(1000 * (time.perf_counter() - began))
    return {name: it[WARM_UP:] for name, it in times.items()}


def through(folder, rounds):
    """One LiteLLM has both of the files that we ship, and each request chooses one or neither."""
    with Model() as model, Served(folder / "gate", POLICY) as gate:
        guardrails = []
        for name, agent in FILES.items():
            [shipped] = yaml.safe_load((EXAMPLES / name).read_text())["guardrails"]
            settings = shipped["litellm_params"] | {"default_on": False, "api_key": gate.tokens[agent]}
            guardrails.append({"guardrail_name": name, "litellm_params": settings})
        with LiteLLM(folder / "litellm", None, model, gate.url, "", guardrails=guardrails) as proxy:

            def ask(chosen, stream, before):
                """It has the result of the call that it was last given, as an agent's request would."""
                messages = after(last[chosen], '{"total": 30}', before)
                model.says(None, made := granted())
                reply = proxy.client.chat.completions.create(
                    model="scripted",
                    messages=messages,
                    stream=stream,
                    extra_body={"guardrails": [chosen]} if chosen else {},
                )
                assert made["id"] in repr(list(reply) if stream else reply)
                last[chosen] = made

            rows, last = [], dict.fromkeys((None, *FILES), granted())
            for results, stream in ((0, False), (0, True), (20, False)):
                before = conversation(results)
                times = timed({it: partial(ask, it, stream, before) for it in last}, rounds)
                row = [f"{len(json.dumps(before)) / 1000:.0f} kB", "yes" if stream else "no"]
                row.append(f"{median(times[None]):.0f}")
                for name in FILES:
                    added = median(this - that for this, that in zip(times[name], times[None], strict=True))
                    row += [f"{added:.0f}", f"{ratio_of(times[name], times[None])[0]:.1f}"]
                rows.append(row)
        assert len(gate.receipts(kind="decision")) == len(rows) * len(FILES) * (WARM_UP + rounds)
    added = (text for name in FILES for text in (f"{name} adds, ms", "ratio"))
    show(f"Medians of {rounds} calls", ["Earlier turns", "Streamed", "LiteLLM alone, ms", *added], rows)


def posts(folder, rounds, bootstrap):
    """The two posts of one call. On Kafka they go to different servers."""
    with ExitStack() as stack:
        pairs = {"embedded": [stack.enter_context(Served(folder / "own", POLICY))] * 2}
        if bootstrap:
            kafka = stack.enter_context(Cluster(bootstrap, folder))
            kafka.create_topics(1).worker(POLICY)
            one = stack.enter_context(Served(folder / "one", POLICY, kafka=kafka))
            two = stack.enter_context(Served(folder / "two", POLICY, kafka=kafka, beside=one))
            pairs["Kafka"] = [one, two]
        last = dict.fromkeys(pairs, granted())

        def exchange(name):
            messages, last[name] = after(last[name], '{"total": 30}'), granted()
            assert Exchange(pairs[name]).both(last[name], messages=messages) == PASS

        times = timed({it: partial(exchange, it) for it in pairs}, rounds)
    rows = [[name, f"{median(it):.0f}", f"{quantiles(it, n=20)[-1]:.0f}"] for name, it in times.items()]
    show(f"Both posts of {rounds} calls", ["Gate", "Median, ms", "95th percentile, ms"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["through", "posts"])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--bootstrap")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "through":
            through(Path(scratch), options.rounds)
        else:
            posts(Path(scratch), options.rounds, options.bootstrap)
