"""An earlier release's `gate` command: python -m tests.upgrade.release COMMIT ..."""

import runpy
import sys

from benchmarks.speed.versions import release

RELEASES = ("955c3c3", "5dd8326")
"""Those that wrote format 1 and format 2."""

if __name__ == "__main__":
    sys.path.insert(0, str(release(commit=sys.argv.pop(1)).tree))
    runpy.run_module("gate", run_name="__main__")
