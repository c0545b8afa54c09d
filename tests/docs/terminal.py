"""A reader at a terminal, who follows a page as it is written, but for its ports and what it installs.

A `sh` block is typed. A block whose first line is a comment with a file's name is saved as that file.
A `text` block is what the reader should then see: its lines in their order, perhaps with others between them,
where `…` stands for any text.
"""

import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

from tests.support.kafka import ROOT, free_port, wait_until

SHELLS = ("sh", "bash", "shell", "console")
NOT_RUN = {  # how a line starts, and why no reader here can type it
    "pip install ": "the tests' own environment has these packages",
    "deploy/kafka/run ": "the fixture `broker` starts the tests' broker with this script",
    "make demo": "it installs the project first; .ci/run runs it, and tests/demo the demo itself",
    "make test": "it is what runs these tests",
    "make stack ": "it runs until Ctrl-C; tests/deploy/test_stack.py runs it",
    "docker ": "it needs a Docker engine; tests/deploy/test_compose.py checks the commands",
    "gate feedback train ": "it needs torch and a model; tests/feedback/test_training.py trains one",
}
_ESCAPED_FIGURE = re.compile(r"(?<!\w)(?:\\-)?\d+(?:(?:,|\\\.)\d+)*")
_READY = {  # a person would wait for these too
    "gate serve": 8066,
    "gate worker": 6066,
}


def blocks(page):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(text)) for language, text in found]


def shows(output, shown, *, same_figures=True):
    lines = iter(" ".join(line.split()) for line in output.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
        if not same_figures:
            pattern = _ESCAPED_FIGURE.sub("-?[0-9,.]+", pattern)
        if not any(re.search(pattern, it) for it in lines):
            return False
    return True


class Terminal:
    def __init__(self, folder, changes=(), **variables):
        self.folder, self._log, self._typed = folder, folder / "terminal.log", 0
        self.ports = {it: str(free_port()) for it in ("8066", "6066", "9090", "9093", "9099")}
        self._changes = dict(changes) | self.ports
        for name in ("deploy", "docs", "examples"):  # as in a clone
            (folder / name).symlink_to(ROOT / name)
        environment = {name: it for name, it in os.environ.items() if not name.startswith("GATE_")}
        environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
        environment |= {"XDG_STATE_HOME": str(folder), "XDG_CONFIG_HOME": str(folder), "COLUMNS": "120"}
        environment |= {"CLAUDE_CONFIG_DIR": str(folder / ".claude"), "PYTHONUNBUFFERED": "1"}
        with self._log.open("w") as log:
            self._shell = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail"],
                cwd=folder,
                env=environment | {name: self._changed(it) for name, it in variables.items()},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        with suppress(BrokenPipeError):
            self._shell.stdin.close()
        self._shell.wait()

    @property
    def output(self):
        return self._log.read_text()

    @property
    def variables(self):
        self.type("env -0 > variables")
        return dict(it.split("=", 1) for it in (self.folder / "variables").read_text().split("\0") if it)

    def follow(self, page, *, same_figures=True):
        """The figures of simulated traffic move with each change to the gate, so there only words count."""
        since = len(self.output)
        for language, text in blocks(page):
            if language in SHELLS:
                since = len(self.output)
                self.type(text)
            elif name := re.match(r"# ([\w.-]+\.\w+)\n", text):
                (self.folder / name[1]).write_text(self._changed(text))
            elif language == "text":
                self.see(self._changed(text), since, same_figures)

    def type(self, commands):
        lines = []
        for line in commands.splitlines():
            for service, port in _READY.items():
                if line.startswith(service) and line.endswith(" &"):
                    ready = f"until curl -sf 127.0.0.1:{port}/readyz; do kill -0 $!; sleep .1; done"
                    line = f"{line[:-1]} --port {port} & {ready}"
            if not line.startswith(tuple(NOT_RUN)):
                lines.append(line)
        self._typed += 1
        script, done = (self.folder / f".{it}-{self._typed}" for it in ("typed", "done"))
        script.write_text(self._changed("\n".join(lines)))
        print(f". {script} < /dev/null; touch {done}", file=self._shell.stdin, flush=True)
        wait_until(lambda: done.exists() or self._shell.poll() is not None, lambda: self.output)
        assert done.exists(), f"{commands}\nfailed:\n{self.output[-3000:]}"

    def see(self, shown, since, same_figures):
        """It may come from a service in the background."""
        wait_until(
            lambda: shows(self.output[since:], shown, same_figures=same_figures),
            lambda: f"\n{shown}\nin\n{self.output[since:]}",
        )

    def _changed(self, text):
        """In one pass, so that no change is changed again."""
        pattern = "|".join(rf"(?<!\d){re.escape(it)}(?!\d)" for it in self._changes)
        return re.sub(pattern, lambda match: self._changes[match[0]], text)
