"""Sends a policy to a gate, and keeps each revision that the gate accepted, so that it can be sent again.

The control topic is no source for a rollback: it also holds what was refused, which nobody should sign.
"""

import re
import uuid
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import typer

from gate.cli.channel import Destination, answers_by_id, channel
from gate.cli.common import fail
from gate.controller.control import policy_in_force
from gate.embedded import STATE_FILE
from gate.messages import limits
from gate.messages.jsontext import canonical, read_trusted
from gate.policy.document import printable
from gate.policy.load import Edition, policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore

_REVISION_IN_FORCE = re.compile(r"policy: revision \d+ is not above revision (\d+)")


class Rollout:
    def __init__(
        self, destination: Destination, operator: str, key: Path | None, timeout: float, history: Path | None
    ) -> None:
        self._destination, self._operator, self._key, self._timeout = destination, operator, key, timeout
        if history is None and destination.state is not None:
            history = destination.state / "policies"
        cluster = re.sub(r"[^\w.-]", "_", f"{destination.bootstrap}_{destination.prefix or 'gate.'}")
        self._history = history or Path(".gate", "policies", cluster.rstrip(".")[-200:])

    def file_of(self, revision: int) -> Path:
        return self._history / f"{revision}.json"

    def revisions(self) -> list[int]:
        return sorted(int(file.stem) for file in self._history.glob("*.json") if file.stem.isdecimal())

    def apply(self, edition: Edition) -> None:
        if error := self._send(edition):
            _refused(error)

    def roll_back(self, earlier: Edition) -> Edition:
        def numbered(revision: int) -> Edition:
            return policy_from(read_trusted(earlier.source) | {"revision": revision})

        edition = numbered(max([earlier.policy.revision, *self.revisions()]) + 1)
        error = self._send(edition)
        if in_force := _REVISION_IN_FORCE.match(error or ""):  # one that was applied from elsewhere
            edition = numbered(int(in_force[1]) + 1)
            error = self._send(edition)
        if error:
            _refused(error)
        return edition

    def _send(self, edition: Edition) -> str | None:
        """Why the gate refused it, or None once it is in force."""
        name = f"policy-{uuid.uuid4()}"
        fields = read_trusted(edition.source)
        command = {"id": name, "operator": self._operator, "command": "set_policy", "policy": fields}
        if (size := len(canonical(command))) > limits.MESSAGE_BYTES:
            fail(f"the policy makes a message of {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}")
        destination = self._destination
        if destination.state is not None:
            # Opened under the policy in force, whose operators decide whether this one may replace it.
            in_force = self._keep(_stored_policy(destination.state, edition))
            destination = replace(destination, policy=in_force)
        with channel(destination, self._key, self._timeout) as submit:
            error: str | None = answers_by_id(submit([command]))[name].get("error")
        if error is None:
            try:
                self._keep(edition)
            except OSError as cause:
                typer.echo(f"warning: the revision is in force, but no copy was kept: {cause}", err=True)
        return error

    def _keep(self, edition: Edition) -> Path:
        self._history.mkdir(mode=0o700, parents=True, exist_ok=True)  # a policy holds the audit seed
        file = self.file_of(edition.policy.revision)
        draft = file.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_bytes(edition.source)
        return draft.replace(file)


def _stored_policy(state: Path, any_edition: Edition) -> Edition:
    stored = outranked = replace(any_edition, policy=any_edition.policy.model_copy(update={"revision": -1}))
    if (state / STATE_FILE).is_file():
        with closing(SqliteStore(state / STATE_FILE)) as store:
            stored = policy_in_force(State(store), outranked)
    if stored is outranked:
        fail(f"{state} holds no embedded gate's state; a worker is reached with --bootstrap")
    return stored


def _refused(error: str) -> None:
    fail("the gate refused the policy: " + "\n".join(map(printable, error.splitlines())), 1)
