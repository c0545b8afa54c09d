import os
import re
import subprocess
import sys

import pytest

from tests.support.kafka import ROOT
from tests.support.needs import require_module


def output_of(*arguments):
    environment = os.environ | {"LANGSMITH_TRACING": "false", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_langgraph_runs_the_edited_call_and_tells_the_model_of_the_denied_one():
    require_module("langgraph")
    edited, issued, refused = output_of("examples/langgraph_tools.py").splitlines()
    assert "It ran with amount = 25 in place of amount = 400" in edited
    assert issued == "Issued 25 euros to customer/41."
    assert refused.startswith("The gate did not let issue_voucher run (denied)")


@pytest.mark.model
def test_the_gate_lowers_a_real_model_s_loss():
    require_module("transformers", "entailment")
    output = output_of("examples/agent/quiz.py", "--questions", "12")
    losses = {
        name: float(loss) for name, loss in re.findall(r"^([a-z ]+?) +(\d+\.\d+)", output, re.MULTILINE)
    }
    counts = {name: int(count) for count, name in re.findall(r"(\d+) (\w+)", output.splitlines()[-1])}
    assert counts["right"] + counts["wrong"] + counts["declined"] == 12
    assert counts["retrieve"] and counts["verify"]
    assert losses["gate"] < losses["no gate"]
