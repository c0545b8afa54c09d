"""What a test needs from outside. Without it the test skips, or fails in CI."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "metagate"


def lacking(reason):
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)


def require_module(name, extra="dev"):
    if importlib.util.find_spec(name) is None:
        lacking(f"needs {name}: pip install -e '.[{extra}]'")


def fetched(name, program, *arguments, files=None):
    """A cached folder, which the command fills the first time."""
    if not (CACHE / name).is_dir():
        if not shutil.which(program):
            lacking(f"needs {program} to download {name}")
        CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE) as scratch:
            work = Path(scratch, name)
            work.mkdir()
            for file, text in (files or {}).items():
                (work / file).write_text(text)
            done = subprocess.run([program, *arguments], cwd=work, capture_output=True, text=True)
            if done.returncode:
                lacking(f"{program} could not download {name}: {done.stdout[-500:]}{done.stderr[-500:]}")
            work.rename(CACHE / name)
    return CACHE / name
