import subprocess
import sys

from gate import Gate
from tests.cli.test_run import EXAMPLES

PRELOADING_SERVER = """
import json, os, sys
from gate import Gate, StoreError

def propose(gate, name):
    proposal = {"id": name, "agent": "shop-assistant", "family": "opening-hours", "text": "At nine."}
    return gate.handle("proposals", json.dumps(proposal))

gate = Gate.open(sys.argv[1], sys.argv[2])
propose(gate, "before")
for _ in range(3):
    if not os.fork():
        try:
            propose(gate, "in a child")
        except StoreError as error:
            print(error)
        gate.close()
        sys.exit()
    os.wait()
propose(gate, "after")
if not os.fork():
    sys.exit()
os.wait()
sys.stdout.flush()
os._exit(0)
"""


def test_a_child_is_refused_with_the_remedy_and_leaves_the_parents_state_whole(tmp_path):
    command = [sys.executable, "-c", PRELOADING_SERVER, EXAMPLES / "policy.yaml", tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == 3 and all("open it after the fork" in it for it in lines)
    with Gate.open(EXAMPLES / "policy.yaml", tmp_path) as gate:
        proposal = '{"id": "%s", "agent": "shop-assistant", "family": "opening-hours", "text": "At nine."}'
        is_known = [gate.handle("proposals", proposal % it) == [] for it in ("before", "after", "in a child")]
    assert is_known == [True, True, False]
