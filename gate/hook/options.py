"""The options of a hook's call. They are read by hand, as `argparse` would cost more than the call."""

import os

from gate.hook import DEFAULT_SECONDS, DEFAULT_URL

_SWITCHES = ("--console", "--unattended")
_WITH_VALUE = ("--url", "--timeout", "--token-file", "--project", "--proxied")


class Options:
    def __init__(self, arguments: list[str]) -> None:
        given: dict[str, list[str]] = {}
        words = iter([part for it in arguments for part in (it.split("=", 1) if it[:2] == "--" else [it])])
        for name in words:
            if name not in _SWITCHES + _WITH_VALUE:
                raise ValueError(f"there is no option {name!a}; see gate hook --help")
            if not (value := next(words, "") if name in _WITH_VALUE else name):
                raise ValueError(f"{name} needs a value")
            given.setdefault(name, []).append(value)
        last = {name: it[-1] for name, it in given.items()}
        self.url = (last.get("--url") or os.environ.get("GATE_URL") or DEFAULT_URL).rstrip("/")
        self.seconds = float(last.get("--timeout", DEFAULT_SECONDS))
        if not 1 <= self.seconds <= 86_400:
            raise ValueError("--timeout takes 1 to 86,400 seconds")
        self.token_file, self.project = last.get("--token-file"), last.get("--project")
        self.proxied = given.get("--proxied", [])
        self.is_unattended = "--unattended" in given
        self.reviews_in_console = self.is_unattended or "--console" in given

    def token(self) -> str:
        if self.token_file is None:
            return os.environ.get("GATE_TOKEN", "")
        with open(self.token_file, encoding="utf-8-sig", errors="replace") as file:
            return file.read(4_096)

    def covers(self, folder: str) -> bool:
        if self.project is None:
            return True
        project = os.path.realpath(self.project)
        return os.path.commonpath([project, os.path.realpath(folder)]) == project
