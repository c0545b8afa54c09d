"""The two versions that take turns: the last release, taken from git, and this checkout."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
RELEASE = "5dd8326"


class Version(NamedTuple):
    name: str
    tree: Path
    """The folder that holds its `gate` package."""

    def python(self, module: str, *arguments: object, **variables: object) -> dict[str, Any]:
        """Arguments for `Popen`. `python -m` looks in its working folder first, so `gate` is this version."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GATE_")}
        variables |= {"PYTHONPATH": ROOT, "OPENBLAS_NUM_THREADS": 1, "PYTHONSAFEPATH": ""}
        return {
            "args": [sys.executable, "-m", module, *map(str, arguments)],
            "cwd": self.tree,
            "env": environment | {name: str(value) for name, value in variables.items()},
        }


TODAY = Version("This checkout", ROOT)


def release(repository: Path = ROOT, commit: str = RELEASE) -> Version:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "metagate")
    tree = cache / f"release-{commit}"
    if not tree.is_dir():
        archive = subprocess.run(["git", "-C", repository, "archive", commit, "gate"], capture_output=True)
        if archive.returncode:
            raise SystemExit(
                f"The release to compare with is the commit {commit}, which this copy lacks. "
                "Use a full clone, or run `git fetch --unshallow`."
            )
        cache.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=cache))
        subprocess.run(["tar", "-x", "-C", draft], input=archive.stdout, check=True)
        draft.rename(tree)  # so that the cache is never half full
    return Version(f"Release {commit}", tree)
