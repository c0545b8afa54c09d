"""A stopped embedded gate's folder, held so that no gate can open it meanwhile."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gate.controller.case import Case
from gate.controller.context import CLOCK
from gate.controller.handlers.control import POLICY_KEY, edition_in
from gate.controller.handlers.erasure import ERASURE, Erasure
from gate.controller.packing import CASE
from gate.embedded import STATE_FILE
from gate.messages.ids import ref_of
from gate.messages.problems import ExplainedError
from gate.state import FORMAT, Change, State, parts_of, unpacked
from gate.store.outbox import Outbox
from gate.store.sqlite import SqliteStore
from gate.view.index import INDEX_FILE, Index


class MoveRefused(ExplainedError):
    """Nothing has changed, and the message says what to do."""


class Folder:
    def __init__(self, path: Path, store: SqliteStore, index: Index | None) -> None:
        if (policy := store.read(POLICY_KEY)) is None:
            raise MoveRefused(f"{path} holds no embedded gate's state")
        self.path, self.store, self.index, self.outbox = path, store, index, Outbox(store)
        self.edition = edition_in(policy)
        self.time = clock.now if (clock := CLOCK.get(State(store))) else 0.0
        self.erased_at = {
            parts_of(key)[1]: unpacked(key, store.read(key) or b"", Erasure).at
            for key in store.keys(ERASURE.key(""))
        }

    def entries(self) -> Iterator[Change]:
        return map(self.store.entry, self.store.keys(""))

    def case(self, agent: str, proposal_id: str | int) -> Case | None:
        stored = self.store.read(key := CASE.key(agent, ref_of(agent, proposal_id)))
        return None if stored is None else unpacked(key, stored, Case)


@contextmanager
def held(path: Path, index: Path | None, *, keep_format: bool = False) -> Iterator[Folder]:
    """With `keep_format`, the files of an earlier release stay as that release can read them."""
    if not (path / STATE_FILE).is_file():
        raise MoveRefused(f"{path} holds no embedded gate's state: it has no {STATE_FILE}")
    if index and not index.is_file():
        raise MoveRefused(f"--index: there is no file {index}")
    files = [path / STATE_FILE, index or path / INDEX_FILE]
    with ExitStack() as stack:
        state, index = (_or_its_copy(it, stack) if keep_format and it.exists() else it for it in files)
        store = stack.enter_context(closing(SqliteStore(state)))
        yield Folder(path, store, stack.enter_context(closing(Index(index))) if index.exists() else None)


def _or_its_copy(file: Path, stack: ExitStack) -> Path:
    with closing(sqlite3.connect(file, timeout=0)) as db:
        try:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if db.execute("PRAGMA user_version").fetchone()[0] >= FORMAT:
                return file
        except sqlite3.Error:  # opening it says what is wrong
            return file
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.name)
        with closing(sqlite3.connect(copy)) as target:
            db.backup(target)
    return copy
