"""What a test needs from outside: programs, packages and downloads."""

import fcntl
import importlib.util
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "metagate"


def missing(what):
    """It skips, except in CI, where a skip would hide that nothing was tested."""
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(f"needs {what}")


def require_module(name, extra="dev"):
    if importlib.util.find_spec(name) is None:
        missing(f"{name}: pip install -e '.[{extra}]'")


@contextmanager
def one_download_at_a_time():
    """Tests run in several processes, and Maven does not lock its repository."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "download.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetched(name, program, *arguments, files=None):
    """A cached folder, which the command fills the first time."""
    with one_download_at_a_time(), TemporaryDirectory(dir=CACHE) as scratch:
        if (CACHE / name).is_dir():
            return CACHE / name
        if not shutil.which(program):
            missing(f"{program} to download {name}")
        work = Path(scratch, name)
        work.mkdir()
        for file, text in (files or {}).items():
            (work / file).write_text(text)
        done = subprocess.run([program, *arguments], cwd=work, capture_output=True, text=True)
        if done.returncode:
            missing(f"{name}, which {program} could not download: {done.stdout[-500:]}{done.stderr[-500:]}")
        return work.rename(CACHE / name)
