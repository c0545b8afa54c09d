"""The services' log, in a process of its own as it takes over standard error."""

import json
import subprocess
import sys

TEXT = 'line\n{"level": "critical"}\u2028\x1b[2J %s \ud800'
PROGRAM = f"""
import logging, sys, warnings
from gate import logs
logs.set_up(logs.LogFormat(sys.argv[1]))
logs.hide(["horse-battery"])
logging.getLogger("gate.test").info("agent %s", {TEXT!a})
for _ in range(100):
    logging.getLogger("library").error("cannot log in with %s", "horse-battery")
logging.getLogger("library").debug("a SASL exchange")
logging.getLogger("gate.test").warning("x" * 100_000)
if sys.argv[1] == "json":
    print("a progress bar", file=sys.stderr)
    warnings.warn("deprecated")
    raise RuntimeError("crashed with horse-battery")
"""


def log_of(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True).stderr.splitlines()


def test_in_json_every_line_is_one_object_whatever_is_logged_printed_or_raised():
    ours, library, long, printed, warned, crash = map(json.loads, log_of("-c", PROGRAM, "json"))
    assert (ours["level"], ours["logger"], ours["message"]) == ("info", "gate.test", f"agent {TEXT}")
    assert library["message"] == "cannot log in with [hidden]"
    assert len(long["message"]) < 10_000
    assert printed["message"] == "a progress bar" and "deprecated" in warned["message"]
    assert crash["exception"].endswith("RuntimeError: crashed with [hidden]")


def test_in_text_a_users_words_start_no_line_and_steer_no_terminal():
    ours, library, _ = log_of("-c", PROGRAM, "text")
    assert ours.endswith(r'INFO gate.test: agent line\n{"level": "critical"}\u2028\x1b[2J %s \ud800')
    assert library.endswith("[hidden]")


def test_a_worker_that_cannot_start_says_why_in_json(tmp_path):
    flags = ["--policy", tmp_path / "absent.yaml", "--state", tmp_path, "--log-format", "json"]
    [entry] = map(json.loads, log_of("-m", "gate", "worker", *flags))
    assert entry["level"] == "error" and "absent.yaml" in entry["message"]
