"""The mark on a state that has moved to Kafka. Two gates on one state would spend each budget twice."""

from pathlib import Path
from typing import NamedTuple

from gate.store.sqlite import SqliteStore, StoreError


class Moved(StoreError):
    """The state is sealed."""


class Seal(NamedTuple):
    id: str
    """Of the move. The deployment's checkpoints have it once the state is there."""
    cluster: str
    bootstrap: str
    prefix: str
    has_arrived: bool = False
    """Until this is known, only Kafka can tell."""

    @property
    def target(self) -> str:
        return f"the topics {self.prefix}* at {self.bootstrap}"

    def refusal(self, store: SqliteStore) -> Moved:
        folder = (store.path or Path()).parent
        if self.has_arrived:
            return Moved(
                f"{folder}: this gate has moved to Kafka ({self.target}), and decides nothing more here. "
                "Use that deployment, or go back with `gate move --undo`"
            )
        return Moved(
            f"{folder}: its move to Kafka ({self.target}) was cut short, so it decides nothing. "
            "Run `gate move` again, or go back with `gate move --undo`"
        )


def read(store: SqliteStore) -> Seal | None:
    with store.transaction() as db:
        is_sealed = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'seal'").fetchall()
        return Seal(*db.execute("SELECT * FROM seal").fetchone()) if is_sealed else None


def write(store: SqliteStore, seal: Seal | None) -> None:
    with store.transaction() as db:
        db.execute("BEGIN")
        db.execute("DROP TABLE IF EXISTS seal")
        if seal:
            db.execute(f"CREATE TABLE seal ({', '.join(Seal._fields)})")
            db.execute("INSERT INTO seal VALUES (?, ?, ?, ?, ?)", seal)
