"""Sends a policy to a gate, or has the gate go back to one that it keeps.

A copy of each accepted revision stays here too, for those that are older than the gate's history.
"""

import re
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from gate.admin.session import GateSession
from gate.controller.handlers.control import policy_in_force
from gate.embedded import STATE_FILE
from gate.messages.jsontext import read_trusted
from gate.messages.problems import escaped
from gate.messages.refusals import RefusalCode
from gate.policy.load import Edition, PolicyError, policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore, StoreError
from gate.transport.destination import Destination, InFolder, OverHttp
from gate.transport.errors import Refused

_LEAST_POLICY = {"version": 1, "consequences": {"low": 1}, "routes": {}, "agents": {"none": {}}}


class Rollout:
    def __init__(
        self, to: Destination, operator: str, history: Path | None, warn: Callable[[str], None]
    ) -> None:
        self._operator, self._warn, self._history = operator, warn, history or history_of(to)
        self.destination = to
        """Of the session for its calls."""
        if isinstance(to, InFolder):
            # Opened under the policy in force, whose operators decide whether this one may replace it.
            self.destination = to._replace(policy=self._keep(stored_policy(to.state)))

    def file_of(self, revision: int) -> Path:
        return self._history / f"{revision}.json"

    def revisions(self) -> list[int]:
        return sorted(int(file.stem) for file in self._history.glob("*.json") if file.stem.isdecimal())

    def apply(self, session: GateSession, edition: Edition) -> None:
        session.command("set_policy", self._operator, policy=read_trusted(edition.source))
        try:
            self._keep(edition)
        except OSError as cause:
            self._warn(f"the revision is in force, but no copy was kept: {cause}")

    def roll_back_to(self, session: GateSession, revision: int) -> dict[str, Any] | None:
        """The revision and digest now in force. None if only the copy here has that revision."""
        try:
            return dict(session.command("set_policy", self._operator, rollback_to=revision)["policy"])
        except Refused as refusal:
            if refusal.code != RefusalCode.UNKNOWN_REVISION:
                raise
            if self.file_of(revision).is_file():
                return None
            kept = ", ".join(map(str, self.revisions()[-20:])) or "none"
            raise PolicyError(
                f"{escaped(refusal.error.removeprefix('rollback_to: '))}. Nor is it in {self._history} "
                f"(kept there: {kept}); name its file instead"
            ) from None

    def roll_back(self, session: GateSession, earlier: Edition) -> Edition:
        def apply_after(revision: int) -> Edition:
            edition = policy_from(read_trusted(earlier.source) | {"revision": revision + 1})
            self.apply(session, edition)
            return edition

        try:
            return apply_after(max([earlier.policy.revision, *self.revisions()]))
        except Refused as refusal:
            if refusal.revision is None:
                raise
            return apply_after(refusal.revision)  # one that was applied from elsewhere

    def _keep(self, edition: Edition) -> Path:
        self._history.mkdir(mode=0o700, parents=True, exist_ok=True)  # a policy holds the audit seed
        file = self.file_of(edition.policy.revision)
        draft = file.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_bytes(edition.source)
        return draft.replace(file)


def history_of(to: Destination) -> Path:
    if isinstance(to, InFolder):
        return to.state / "policies"
    name = f"{to.url}_gate" if isinstance(to, OverHttp) else f"{to.settings.bootstrap}_{to.settings.prefix}"
    return Path(".gate", "policies", re.sub(r"[^\w.-]", "_", name).rstrip(".")[-200:])


def stored_policy(state: Path) -> Edition:
    any_edition = policy_from(_LEAST_POLICY)
    stored = outranked = replace(any_edition, policy=any_edition.policy.model_copy(update={"revision": -1}))
    if (state / STATE_FILE).is_file():
        with closing(SqliteStore(state / STATE_FILE)) as store:
            stored = policy_in_force(State(store), outranked)
    if stored is outranked:
        raise StoreError(f"{state} holds no embedded gate's state; a worker is reached with --bootstrap")
    return stored
