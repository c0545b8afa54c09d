import json
import subprocess
import sys
from pathlib import Path

import pytest

from gate import Gate, StoreError
from gate.client import Client

POLICY = Path(__file__).parents[2] / "examples/policy.yaml"
FIELDS = {"family": "opening-hours", "text": "We open at nine.", "confidence": 0.97}


def ids_in(file):
    return [json.loads(line)["proposal_id"] for line in file.read_text().splitlines()]


def test_a_client_s_receipts_are_kept_and_the_file_may_be_moved_away(tmp_path):
    file = tmp_path / "receipts.jsonl"
    with Client.embedded(POLICY, name="shop-assistant", receipts=file) as client:
        client.decide(id="early", **FIELDS)
        moved = file.rename(tmp_path / "old.jsonl")
        client.decide(id="late", **FIELDS)
    assert (ids_in(moved), ids_in(file), file.stat().st_mode & 0o777) == (["early"], ["late"], 0o600)


def test_a_file_that_cannot_be_written_is_refused_at_once_and_frees_the_state(tmp_path):
    with pytest.raises(StoreError, match="cannot keep the receipts there: No such file"):
        Gate.open(POLICY, tmp_path, receipts=tmp_path / "missing/receipts.jsonl")
    Gate.open(POLICY, tmp_path).close()


def test_a_full_disk_loses_whole_lines_and_no_decision(tmp_path):
    file = tmp_path / "receipts.jsonl"
    program = f"""
import json, os, resource
from gate import Gate
with Gate.open({str(POLICY)!r}, receipts={str(file)!r}) as gate:
    for id in (1, 2):
        print(gate.handle("proposals", json.dumps({FIELDS} | dict(id=id, agent="shop-assistant")))[0].topic)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize({str(file)!r}) + 100,) * 2)
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert (done.stdout.split(), ids_in(file)) == (["answer", "answer"], [1])
    assert "lost 1 receipt(s): File too large" in done.stderr
